"""Compiling a kernel on first use, for this processor, a precision and a number of states."""

import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
import warnings
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from omle_jax.core.cache import cache_folder
from omle_jax.core.devices import backend

_BYTES = {"float32": 4, "float64": 8}
_FLAGS = shlex.split("-O2 -march=native -ffp-contract=fast -fno-strict-aliasing -fno-math-errno -fPIC")
MOST_STATES = 128  # past which XLA's matrix products are as fast


class Kernel(NamedTuple):
    source: str
    states: int
    dtype: str

    @property
    def target(self) -> str:
        """Its name among XLA's."""
        return f"omle_jax_{self.source}_{self.states}_{self.dtype}"

    def __call__(self, shapes: list[jax.ShapeDtypeStruct], *arrays: ArrayLike) -> list[jax.Array]:
        """It reads real numbers in its own precision, and whole ones in 32 bits."""
        given = (jnp.asarray(each) for each in arrays)
        cast = (each.astype(np.int32 if each.dtype.kind in "iu" else self.dtype) for each in given)
        return list(jax.ffi.ffi_call(self.target, shapes, vmap_method="expand_dims")(*cast))


requested: set[Kernel] = set()  # in this process


def is_available() -> bool:
    return os.environ.get("OMLE_JAX_KERNEL") != "0" and shutil.which(_compiler()[0]) is not None


def has_failed() -> bool:
    """Whether XLA does the work of some kernel that could not be built."""
    return not all(map(is_loaded, requested))


@cache
def compiler_version() -> str:
    answer = subprocess.run(
        [*_compiler(), "--version"], check=False, capture_output=True, text=True, errors="replace"
    )
    return answer.stdout.partition("\n")[0]


def kernel_for(source: str, states: int, dtype: np.dtype) -> Kernel | None:
    """None where XLA must do the work, as it must on an accelerator or without a C compiler."""
    if backend() != "cpu" or states > MOST_STATES or dtype.name not in _BYTES or not is_available():
        return None
    return kernel if is_loaded(kernel := Kernel(source, states, dtype.name)) else None


@cache
def is_loaded(kernel: Kernel) -> bool:
    """Once this is true, programs can call the kernel."""
    requested.add(kernel)
    try:
        with tempfile.TemporaryDirectory(dir=cache_folder("kernels"), ignore_cleanup_errors=True) as scratch:
            handler = _library(kernel, Path(scratch)).handler
    except (OSError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "stderr", None) or error
        warnings.warn(f"a CPU kernel could not be built, so XLA does its work: {cause}", stacklevel=1)
        return False
    jax.ffi.register_ffi_target(kernel.target, jax.ffi.pycapsule(handler), platform="cpu")
    return True


def _library(kernel: Kernel, scratch: Path) -> ctypes.CDLL:
    sizes = f"-DSTATES={kernel.states}", f"-DREAL_BYTES={_BYTES[kernel.dtype]}"
    source = resources.files(__package__) / f"{kernel.source}.c"
    words = [*_compiler(), *_FLAGS, *sizes, f"-I{jax.ffi.include_dir()}", str(source)]
    # With its macros, the preprocessed source also names the compiler and the processor's instructions.
    digest = hashlib.sha256(f"{words}{_output(*words, '-E', '-dD', '-P')}".encode()).hexdigest()
    library = (cache_folder("kernels") or scratch) / f"{kernel.target}-{digest[:32]}.so"
    with suppress(OSError):  # it is absent or damaged
        return ctypes.CDLL(str(library))
    _output(*words, "-shared", "-o", str(scratch / "new.so"), "-lm")
    return ctypes.CDLL(str((scratch / "new.so").replace(library)))


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or "cc")


def _output(*words: str) -> str:
    return subprocess.run(words, check=True, capture_output=True, text=True, errors="replace").stdout
