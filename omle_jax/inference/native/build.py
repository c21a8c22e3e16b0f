"""Compiling the kernel on first use, for this processor and a number of states."""

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
import warnings
from functools import cache
from importlib import resources
from pathlib import Path

import jax

_BYTES = {"float32": 4, "float64": 8}
_FLAGS = shlex.split(
    "-O2 -march=native -ffp-contract=fast -fno-strict-aliasing -fno-math-errno -shared -fPIC"
)
MOST_STATES = 128  # past which XLA's matrix products are as fast


def is_available() -> bool:
    return os.environ.get("OMLE_JAX_KERNEL") != "0" and shutil.which(_compiler()[0]) is not None


def kernel_for(states: int, dtype: str) -> str | None:
    """Its name among XLA's targets. None where XLA must do the work, as it must without a C compiler."""
    if states > MOST_STATES or dtype not in _BYTES or not is_available():
        return None
    return _registered(states, dtype)


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or "cc")


@cache
def _registered(states: int, dtype: str) -> str | None:
    name = f"omle_jax_recursion_{states}_{dtype}"
    sizes = f"-DSTATES={states}", f"-DREAL_BYTES={_BYTES[dtype]}"
    source, headers = resources.files(__package__) / "handler.c", f"-I{jax.ffi.include_dir()}"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        library = Path(folder, f"{name}.so")
        words = [*_compiler(), *_FLAGS, *sizes, headers, str(source), "-o", str(library), "-lm"]
        try:
            subprocess.run(words, check=True, capture_output=True, text=True, errors="replace")
            handler = ctypes.CDLL(str(library)).recursion
        except (OSError, subprocess.CalledProcessError) as error:
            cause = getattr(error, "stderr", None) or error
            warnings.warn(f"the CPU kernel could not be built, so XLA does its work: {cause}", stacklevel=1)
            return None
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
    return name
