"""Several processes, joined by `jax.distributed`, that share a command's seeds and its folder."""

import os
import re
import secrets
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import jax
from jax.experimental import multihost_utils

from omle_jax.core.errors import InputError, check_count
from omle_jax.io.files import complaints_about

Item = TypeVar("Item")

_POLL_SECONDS = 1.0


def join(coordinator: str | None, processes: int | None, process: int | None, out: Path | None) -> None:
    """Before any other use of JAX. Without arguments, this process works alone."""
    if coordinator is None and processes is None and process is None:
        return
    if not re.fullmatch(r".+:\d{1,5}", coordinator or ""):
        raise InputError("several processes need --coordinator HOST:PORT, the address of process 0")
    if out is None:
        raise InputError("several processes need --out, a folder that they all share")
    count = check_count("--processes", processes)
    number = check_count("--process", process, 0, count - 1)
    # Processes on one host see the same GPUs, and the first would take three quarters of each.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax.distributed.initialize(coordinator, count, number, cluster_detection_method="deactivate")
    report = os.dup(1)
    os.dup2(2, 1)  # Gloo greets on standard output when the processes first meet
    try:
        _check_shared(out)
    finally:
        os.dup2(report, 1)
        os.close(report)


def _check_shared(folder: Path) -> None:
    """Each process would otherwise wait for ever on results that it cannot see."""
    mark = folder / f".{multihost_utils.broadcast_one_to_all(secrets.randbits(31))}"
    if writes_reports():
        with complaints_about(folder):
            folder.mkdir(parents=True, exist_ok=True)
            mark.touch()
    meet()
    seen = multihost_utils.process_allgather(mark.exists())
    mark.unlink(missing_ok=True)
    if not seen.all():
        raise InputError(
            f"--out must be a folder that all share, but process {seen.argmin()} has another {folder}"
        )


def are_several() -> bool:
    return jax.process_count() > 1


def writes_reports() -> bool:
    return jax.process_index() == 0


def share(items: Sequence[Item]) -> Sequence[Item]:
    return items[jax.process_index() :: jax.process_count()]


def meet() -> None:
    if are_several():
        multihost_utils.sync_global_devices("omle-jax")


def wait_until(are_all_done: Callable[[], bool]) -> None:
    """Hours may pass, which a collective would not wait for. JAX ends this process if another one dies."""
    while are_several() and not are_all_done():
        time.sleep(_POLL_SECONDS)
