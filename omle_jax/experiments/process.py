"""JAX's settings for the command's own process. The library changes no global setting."""

import os
import platform
import re
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import platformdirs

_exported: list[str] = []  # the variables that `configure_jax` set


def configure_jax() -> None:
    """Keep compiled programs, and make each core a device, so that seeds can be sharded over them.

    It does not load JAX, which reads the environment when it is loaded.
    """
    # A cluster's nodes share a home folder, but one's machine code may not run on another.
    cache = platformdirs.user_cache_path("omle-jax") / platform.node()
    # Under Slurm or in a container, not all cores are this process's.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for name, value in (
        ("jax_compilation_cache_dir", str(cache)),
        ("jax_persistent_cache_min_compile_time_secs", 0),
        ("jax_num_cpu_devices", cores),
    ):
        if name.upper() in os.environ:
            continue
        if "jax" not in sys.modules:
            os.environ[name.upper()] = str(value)
            _exported.append(name.upper())
        else:
            with suppress(RuntimeError):  # the devices are fixed once they have been used
                sys.modules["jax"].config.update(name, value)
    if "XLA_FLAGS" not in os.environ:
        os.environ["XLA_FLAGS"] = xla_flags()
        _exported.append("XLA_FLAGS")


def xla_flags() -> str:
    # On a GPU, XLA would pick kernels by timing them, and some of those round differently in each run.
    flags = "--xla_gpu_deterministic_ops=true"
    # Its older CPU code generator compiles a learner faster, in half the memory. Later versions lack it.
    return flags + " --xla_cpu_use_fusion_emitters=false" * version("jaxlib").startswith("0.10.")


def leave_devices_to_jobs() -> None:
    """After JAX is loaded and before it is used, as it would then take most of a GPU's memory."""
    sys.modules["jax"].config.update("jax_platforms", "cpu")
    while _exported:  # a job would inherit this machine's cache and count of cores
        del os.environ[_exported.pop()]


def dropped_from_cache(warning: str) -> bool:
    """Whether JAX warns of an entry that it cannot read. It never overwrites one, so that is deleted."""
    if program := re.match(r"Error reading persistent compilation cache entry for '(.+?)': ", warning):
        with suppress(OSError):
            for entry in Path(sys.modules["jax"].config.jax_compilation_cache_dir).iterdir():
                if re.fullmatch(rf"{re.escape(program[1])}-[0-9a-f]+-cache", entry.name):
                    entry.unlink(missing_ok=True)
            return True
    return False
