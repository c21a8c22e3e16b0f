"""Compiled programs that the command keeps on disk, which spares its next process their tracing.

JAX's own cache finds a program by its trace, and tracing a learner takes longer than a small run does.
"""

import functools
import hashlib
import io
import math
import os
import pickle
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import equinox as eqx
import jax
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jaxtyping import Array, PyTree

from omle_jax.core.cache import programs_folder, source_digest
from omle_jax.core.errors import is_traced
from omle_jax.inference.linalg import load_lapack
from omle_jax.kernels import build

Function = TypeVar("Function", bound=Callable[..., Any])

_LIBRARIES = ("equinox", "jax", "jaxlib", "numpy", "optax", "scipy")
_LEAST_SECONDS = "jax_persistent_cache_min_compile_time_secs"
_held: dict[Path, "_Program"] = {}


def release_programs() -> None:
    _held.clear()


def kept(function: Function) -> Function:
    """`eqx.filter_jit`, for a function of positional arguments that gives only arrays."""
    jitted: Any = eqx.filter_jit(function)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        folder = None if is_traced(arguments) or jax.config.values["jax_disable_jit"] else programs_folder()
        if not folder or not (name := _name(arguments)):
            return jitted(*arguments)
        if (file := folder / f"{function.__name__}-{name}") not in _held:
            _held[file] = _read(file) or _written(file, _compiled(jitted, arguments))
        compiled, places = _held[file]
        results = compiled(jax.tree.leaves(eqx.filter(arguments, eqx.is_array)))
        return jax.tree.map(results.__getitem__, places)

    return cast(Function, call)


class _Program(NamedTuple):
    compiled: Any  # from a list of arrays to another
    places: PyTree  # the result, with each array's place in that list


class _OfKnownCode(pickle.Pickler):
    """Refuses a user's class or function, which may have changed under the same name."""

    def reducer_override(self, value: Any) -> Any:
        if callable(value) and str(getattr(value, "__module__", "builtins")).split(".")[0] not in (
            "builtins",
            "omle_jax",
            *_LIBRARIES,
        ):
            raise pickle.PicklingError
        return NotImplemented


def _name(arguments: PyTree) -> str | None:
    """A digest of all that a program depends on, if that can be told."""
    leaves, structure = jax.tree.flatten(arguments)
    kinds = [str(jax.typeof(leaf)) if eqx.is_array(leaf) else [leaf] for leaf in leaves]
    settings = repr(jax.config.values), os.environ.get("XLA_FLAGS"), build.is_available()
    pickler = _OfKnownCode(text := io.BytesIO())
    pickler.fast = True  # or equal values would differ by which of them are one object
    try:
        pickler.dump((structure, kinds, settings, _platform(), source_digest()))
    except (pickle.PicklingError, AttributeError, ImportError, TypeError, ValueError):
        return None
    return hashlib.sha256(text.getvalue()).hexdigest()[:32]


@functools.cache
def _platform() -> tuple[Any, ...]:
    """The fingerprint has the processor's instructions."""
    from jaxlib.xla_client import get_topology_for_devices  # private, so a later JAX may lack it

    devices = jax.local_devices()
    fingerprint = get_topology_for_devices(devices).fingerprint()
    return *map(version, _LIBRARIES), fingerprint, devices[0].client.platform_version, list(map(str, devices))


def _compiled(function: Callable[..., PyTree], arguments: PyTree) -> _Program:
    (arrays, rest), found = eqx.partition(arguments, eqx.is_array), []

    def kept_program(leaves: list[Array]) -> list[Array]:
        result = function(*eqx.combine(jax.tree.unflatten(jax.tree.structure(arrays), leaves), rest))
        leaves, structure = jax.tree.flatten(result)
        found.append(jax.tree.unflatten(structure, range(len(leaves))))
        return leaves

    # It stays out of JAX's own cache: a program that was read from there cannot be written again.
    least = jax.config.values[_LEAST_SECONDS]
    jax.config.update(_LEAST_SECONDS, math.inf)
    try:
        return _Program(jax.jit(kept_program).lower(jax.tree.leaves(arrays)).compile(), *found)
    finally:
        jax.config.update(_LEAST_SECONDS, least)


def _read(file: Path) -> _Program | None:
    with suppress(Exception):  # whatever is wrong with it, it is made again
        (code, inputs, outputs), places, numbers, kernels = pickle.loads(zlib.decompress(file.read_bytes()))
        if b"lapack_" in code:
            load_lapack()
        if all(map(build.is_loaded, kernels)):
            devices = [jax.local_devices()[at] for at in numbers]
            return _Program(deserialize_and_load(code, inputs, outputs, execution_devices=devices), places)
    return None


def _written(file: Path, program: _Program) -> _Program:
    if build.has_failed():
        return program
    # A full disk, or a back end that cannot give up its code, must not end the run.
    with suppress(Exception), tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        parts, devices = serialize(program.compiled), program.compiled.runtime_executable().local_devices()
        kernels = [each for each in build.requested if each.target.encode() in parts[0]]
        entry = parts, program.places, list(map(jax.local_devices().index, devices)), kernels
        Path(scratch, "new").write_bytes(zlib.compress(pickle.dumps(entry), 1))
        Path(scratch, "new").replace(file)
    return program
