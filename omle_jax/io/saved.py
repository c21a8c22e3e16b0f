"""Saved objects: safetensors arrays under a JSON header with a format version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import safetensors
import safetensors.numpy

from omle_jax.agents.algorithms import Algorithm
from omle_jax.core.errors import InputError
from omle_jax.inference.tables import Model
from omle_jax.io.archive import format_1
from omle_jax.io.archive.encoding import is_savable, put_together, taken_apart
from omle_jax.io.archive.schema import SCHEMAS
from omle_jax.io.files import complaints_about, write_whole

FORMAT_VERSION = 2
SUFFIX = ".safetensors"
_HEADER = "omle-jax"
_BUILDERS = {1: format_1.BUILDERS, 2: {kind: schema.build for kind, schema in SCHEMAS.items()}}


def save(obj: object, path: str | Path) -> None:
    if not is_savable(obj):
        raise InputError(
            f"save takes a model, a game, a policy, a plan, episodes, a fit, a run or a learner,"
            f" not {type(obj).__name__}"
        )
    content, arrays = taken_apart(obj)
    header = msgspec.json.encode(
        {"version": FORMAT_VERSION, "content": content, "sha256": _digest(content, arrays)}
    )
    write_whole(path, safetensors.numpy.save(arrays, {_HEADER: header.decode()}))


def load(path: str | Path, like: Model | None = None, learner: Algorithm | None = None) -> Any:
    try:
        with complaints_about(path), open(path, "rb"), safetensors.safe_open(path, "numpy") as file:
            header = msgspec.json.decode((file.metadata() or {})[_HEADER])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["version"] > FORMAT_VERSION:
            raise InputError(f"{path}: format version {header['version']} needs a newer omle-jax")
        if header["sha256"] != _digest(header["content"], arrays):
            raise InputError(f"{path}: this file was damaged or changed after it was saved")
        try:
            return put_together(header["content"], arrays, _BUILDERS[header["version"]], like, learner)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    except (
        safetensors.SafetensorError,
        msgspec.DecodeError,
        KeyError,
        UnicodeError,
        TypeError,
        AttributeError,
        RecursionError,
        pa.ArrowException,
    ):
        raise InputError(f"{path}: this is not a whole file saved by omle-jax") from None


def _digest(content: object, arrays: dict[str, np.ndarray]) -> str:
    """Safetensors checks lengths alone, and a flipped bit would load as another model."""
    layout = sorted((name, array.dtype.name, array.shape) for name, array in arrays.items())
    # The JSON is that of the standard library, whose spelling of numbers is fixed.
    digest = hashlib.sha256(json.dumps([content, layout]).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
