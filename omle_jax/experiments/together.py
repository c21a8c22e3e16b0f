"""Many runs at once. Their bookkeeping takes turns on this thread, and their calls fill the machine.

On an accelerator, calls of the same shapes run under `vmap` as one program. On a CPU that is slower than
running them one to a core.
"""

import itertools
import os
import time
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from omle_jax.core.calls import Call, Work

_WIDEST = 32
# A compiled program holds over a thousand memory mappings, and Linux kills a process at 65,530.
_MOST_PROGRAMS = 24
_BATCHES_PER_WORKER = 2  # one runs while the next is prepared


@dataclass
class Job:
    work: Work[None]
    charge: Callable[[float], None]  # told the seconds that the job has just used


def width_for(runs: int) -> int:
    """How many calls share a program. Rounding may depend on it, so count the finished runs too."""
    return 1 if jax.default_backend() == "cpu" else min(_WIDEST, -(-runs // jax.local_device_count()))


def together(jobs: Iterable[Job], width: int) -> None:
    """Do all the jobs, on every local device. An error that one does not handle stops them all."""
    workers, waiting = _Workers(width), iter(jobs)
    ready: dict[Hashable, list[tuple[Job, Call]]] = {}
    running: dict[Future[tuple[list[Any], float]], list[Job]] = {}
    met: set[Hashable] = set()
    unforgotten = 0

    def advance(job: Job, resume: Callable[[Any], Call], answer: Any) -> None:
        began = time.perf_counter()
        try:
            call = resume(answer)
        except StopIteration:
            return
        job.charge(time.perf_counter() - began)
        ready.setdefault(_program(call), []).append((job, call))

    try:
        while True:
            room = _BATCHES_PER_WORKER * workers.count * width - sum(map(len, running.values()))
            while sum(map(len, ready.values())) < room and (job := next(waiting, None)):
                advance(job, job.work.send, None)
            unforgotten += len(ready.keys() - met)
            met |= ready.keys()
            if unforgotten > _MOST_PROGRAMS:
                wait(running)
                jax.clear_caches()
                unforgotten = 0
            for alike in map(iter, ready.values()):
                while batch := list(itertools.islice(alike, width)):
                    running[workers.submit([call for _, call in batch])] = [job for job, _ in batch]
            ready.clear()
            if not running:
                return
            # Batches that ended apart would stay apart, and each would still pay for the whole width.
            for future in wait(running, return_when=FIRST_COMPLETED if width == 1 else ALL_COMPLETED).done:
                for lane, job in enumerate(owners := running.pop(future)):
                    if future.exception() is None:
                        answers, seconds = future.result()
                        job.charge(seconds / len(owners))
                        advance(job, job.work.send, answers[lane])
                    else:
                        advance(job, job.work.throw, future.exception())
    finally:
        workers.pool.shutdown(cancel_futures=True)


class _Workers:
    """A thread for each device, or for each core if the CPU is the one device."""

    def __init__(self, width: int) -> None:
        devices = jax.local_devices()
        if jax.default_backend() == "cpu" and len(devices) == 1:
            devices = devices * _cores()
        self.width, self.count, self.pool = width, len(devices), ThreadPoolExecutor(len(devices))
        self.idle: SimpleQueue[Any] = SimpleQueue()
        for device in devices:
            self.idle.put(device)

    def submit(self, calls: list[Call]) -> Future[tuple[list[Any], float]]:
        return self.pool.submit(self._answers, calls, jax.config.read("jax_enable_x64"))

    def _answers(self, calls: list[Call], in_float64: bool) -> tuple[list[Any], float]:
        function, lanes = calls[0].function, [call.arguments for call in calls]
        device, began = self.idle.get(), time.perf_counter()
        try:
            with jax.default_device(device), jax.enable_x64(in_float64):
                lanes += lanes[:1] * (self.width - len(lanes))
                answers = [function(*lanes[0])] if self.width == 1 else _side_by_side(function, lanes)
                return jax.block_until_ready(answers), time.perf_counter() - began
        finally:
            self.idle.put(device)


@eqx.filter_jit
def _side_by_side(function: Callable[..., Any], lanes: list[tuple[Any, ...]]) -> list[Any]:
    stacked = jax.tree.map(
        lambda *leaves: jnp.stack(leaves) if eqx.is_array(leaves[0]) else leaves[0], *lanes
    )
    answers = eqx.filter_vmap(function)(*stacked)
    return [jax.tree.map(lambda leaf, lane=lane: leaf[lane], answers) for lane in range(len(lanes))]


def _program(call: Call) -> Hashable:
    leaves, structure = jax.tree.flatten(call.arguments)
    return call.function, structure, *((x.shape, x.dtype) if eqx.is_array(x) else x for x in leaves)


def _cores() -> int:
    """Those that this process may use, which under Slurm or in a container are not all."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
