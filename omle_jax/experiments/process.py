"""JAX's settings for the command's own process. The library changes no global setting."""

import os
import platform
import sys
from contextlib import suppress

import platformdirs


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
        if "jax" not in sys.modules:
            os.environ.setdefault(name.upper(), str(value))
        elif name.upper() not in os.environ:
            with suppress(RuntimeError):  # the devices are fixed once they have been used
                sys.modules["jax"].config.update(name, value)
