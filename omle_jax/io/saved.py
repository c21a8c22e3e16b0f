"""Models and policies on disk: safetensors arrays under a JSON header with a format version."""

from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from omle_jax.base.errors import InputError
from omle_jax.base.policy import Policy
from omle_jax.base.tables import Distributions, Names
from omle_jax.io.files import complaints_about, write_whole
from omle_jax.io.pomdp_file import read_pomdp
from omle_jax.models.pomdp import POMDP

FORMAT_VERSION = 1
SUFFIX = ".safetensors"
_HEADER = "omle-jax"
_REWARD_ARRAYS = ("reward", "known_state_reward", "reward_values")
_POLICY_ARRAYS = ("action_probs", "successors", "entries", "entry_probs")


class _Header(msgspec.Struct, tag_field="kind"):
    version: int


class _ModelHeader(_Header, tag="POMDP"):
    stationary: bool
    emits_by_action: bool
    names: Names


class _PolicyHeader(_Header, tag="Policy"):
    discount: float


def save(obj: POMDP | Policy, path: str | Path) -> None:
    """Write a model or a policy. An existing file is replaced only once the new one is whole."""
    header: _Header
    if isinstance(obj, POMDP):
        header = _ModelHeader(FORMAT_VERSION, obj.stationary, obj.emits_by_action, obj.names)
        arrays = {name: getattr(obj, name) for name in _REWARD_ARRAYS}
        for part in ("logits", "support"):
            arrays |= {f"{part}.{name}": table for name, table in getattr(obj, part)._asdict().items()}
    elif isinstance(obj, Policy):
        header = _PolicyHeader(FORMAT_VERSION, obj.discount)
        arrays = {name: getattr(obj, name) for name in _POLICY_ARRAYS}
    else:
        raise InputError(f"save takes a POMDP or a Policy, such as run.policy, not {type(obj).__name__}")
    present = {name: np.ascontiguousarray(array) for name, array in arrays.items() if array is not None}
    write_whole(path, safetensors.numpy.save(present, {_HEADER: msgspec.json.encode(header).decode()}))


def load(path: str | Path) -> Any:
    """The model or policy that `save` wrote. No code is run from the file."""
    try:
        with complaints_about(path), open(path, "rb"), safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {})[_HEADER]
            arrays = jax.device_put({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        if (version := msgspec.json.decode(text)["version"]) > FORMAT_VERSION:
            raise InputError(f"{path}: format version {version} needs a newer omle-jax")
        header = msgspec.json.decode(text, type=_ModelHeader | _PolicyHeader)
        if isinstance(header, _PolicyHeader):
            return Policy(*(arrays[name] for name in _POLICY_ARRAYS), discount=header.discount)
        return _model(header, arrays)
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError, TypeError):
        raise InputError(f"{path}: this is not a whole model or policy saved by omle-jax") from None


def read_any(path: str | Path) -> POMDP | Policy:
    """A saved object or a .pomdp file, whatever its name: a saved file's ninth byte opens its header."""
    with complaints_about(path), open(path, "rb") as file:
        is_saved = file.read(9)[5:] == b"\0\0\0{"
    return load(path) if is_saved else read_pomdp(path)


def read_model(path: str | Path) -> POMDP:
    found = read_any(path)
    if not isinstance(found, POMDP):
        raise InputError(f"{path}: this is a saved policy, and a model is needed")
    return found


def _model(header: _ModelHeader, arrays: dict[str, Any]) -> POMDP:
    def tables(part: str) -> Distributions:
        required = (arrays[f"{part}.{name}"] for name in Distributions._fields[:3])
        return Distributions(*required, *(arrays.get(f"{part}.{name}") for name in Distributions._fields[3:]))

    return POMDP(
        logits=tables("logits"),
        support=tables("support"),
        **{name: arrays.get(name) for name in _REWARD_ARRAYS},
        names=header.names,
        stationary=header.stationary,
        emits_by_action=header.emits_by_action,
    )
