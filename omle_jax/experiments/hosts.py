"""Several processes, joined by `jax.distributed`, that share a command's seeds and its folder."""

import re
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
from jax.experimental import multihost_utils

from omle_jax.base.errors import InputError, check_count

Item = TypeVar("Item")

_POLL_SECONDS = 1.0


def join(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """Before any other use of JAX. Without arguments, this process works alone."""
    if coordinator is None and processes is None and process is None:
        return
    if not re.fullmatch(r".+:\d{1,5}", coordinator or ""):
        raise InputError("several processes need --coordinator HOST:PORT, the address of process 0")
    count = check_count("--processes", processes)
    number = check_count("--process", process, 0, count - 1)
    jax.distributed.initialize(coordinator, count, number, cluster_detection_method="deactivate")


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
