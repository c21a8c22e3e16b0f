"""Compiling the kernel on first use, for this processor and a number of states."""

import ctypes
import os
import shlex
import subprocess
import tempfile
from functools import cache
from importlib import resources
from pathlib import Path

import jax

_BYTES = {"float32": 4, "float64": 8}
_FLAGS = (
    "-O2",
    "-march=native",
    "-ffp-contract=fast",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-shared",
    "-fPIC",
)
MOST_STATES = 128  # past which XLA's matrix products are as fast


def kernel_for(states: int, dtype: str) -> str | None:
    """Its name among XLA's targets. None where XLA must do the work, as it must without a C compiler."""
    if states > MOST_STATES or dtype not in _BYTES or os.environ.get("OMLE_JAX_KERNEL") == "0":
        return None
    return _registered(states, dtype)


@cache
def _registered(states: int, dtype: str) -> str | None:
    name, compiler = f"omle_jax_recursion_{states}_{dtype}", shlex.split(os.environ.get("CC", "cc"))
    sizes = f"-DSTATES={states}", f"-DREAL_BYTES={_BYTES[dtype]}"
    source = resources.files(__package__) / "handler.c"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        library = Path(folder, f"{name}.so")
        words = [
            *compiler,
            *_FLAGS,
            *sizes,
            f"-I{jax.ffi.include_dir()}",
            str(source),
            "-o",
            str(library),
            "-lm",
        ]
        try:
            subprocess.run(words, check=True, capture_output=True)
            handler = ctypes.CDLL(str(library)).recursion
        except (OSError, subprocess.CalledProcessError):
            return None
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
    return name
