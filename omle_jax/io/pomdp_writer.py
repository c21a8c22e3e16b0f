"""Writing Cassandra's .pomdp format."""

import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy.sparse import coo_array

from omle_jax.core.errors import InputError, check_number
from omle_jax.core.labels import Labels, or_numbers
from omle_jax.inference.tables import Model, StateSystem, state_system_of
from omle_jax.io.files import write_whole
from omle_jax.io.ownership import SIGNATURE, check_replaceable
from omle_jax.io.pomdp_file import KEYWORDS, LABELS_COMMENT

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_KINDS = ("states", "actions", "observations")
_RESERVED = (*KEYWORDS, "uniform", "identity", "reset", "include", "exclude", "reward", "cost")


def write_pomdp(model: Model, path: str | Path, discount: float | None = None) -> None:
    """Write a model with tied tables, if every policy has the same value in the file as in the model."""
    tables = jax.device_get(state_system_of(model))
    check_tables(path, tables)
    check_replaceable(path, ".pomdp")
    discount = tables.discount if discount is None else discount
    lines = [f"# {SIGNATURE}", *_preamble(tables, discount), *_statements(tables), ""]
    if _first_observation_tells(tables):
        warnings.warn(f"{path} leaves out the first observation, on which no value depends", stacklevel=2)
    write_whole(path, "\n".join(lines).encode())


def check_tables(path: str | Path, tables: StateSystem) -> None:
    tables.check_given(f"{path}: a .pomdp file")
    check_holds(
        path, tables.density is not None, tables.horizon is not None, _needs_first_observation(tables)
    )


def check_holds(path: str | Path, vectors: bool, tables_by_step: bool, first_observation: bool) -> None:
    """Refuse a model with any of what the format lacks."""
    lacks = {
        "vector observations": vectors,
        "tables for each step": tables_by_step,
        "an observation before the first action, and the model's values depend on it": first_observation,
    }
    for what in filter(lacks.get, lacks):
        raise InputError(f"{path}: a .pomdp file cannot hold {what}: use save, or the suffix .safetensors")


def _first_observation_tells(tables: StateSystem) -> bool:
    shown = tables.probs.first_emission
    return shown is not None and bool(np.ptp(shown[tables.probs.start > 0], axis=0).any())


def _needs_first_observation(tables: StateSystem) -> bool:
    """Whether it pays, or tells a policy something that it could earn by."""
    if tables.probs.first_emission is None:
        return False
    pays = np.any(tables.probs.start @ tables.probs.first_emission * tables.rewards.first)
    has_stakes = tables.actions > 1 and (tables.rewards.by_state.any() or tables.rewards.by_observation.any())
    return bool(pays or (has_stakes and _first_observation_tells(tables)))


def _preamble(tables: StateSystem, discount: float) -> Iterator[str]:
    yield from (f"discount: {_number(check_number('discount', discount, 0, 1))}", "values: reward")
    for kind, labels in zip(_KINDS, tables.names[:3], strict=False):
        count = getattr(tables, kind)
        if labels is not None and not _are_names(labels):
            yield f"{LABELS_COMMENT} {kind}: {json.dumps(labels)}"
        yield f"{kind}: {' '.join(labels) if labels is not None and _are_names(labels) else count}"


def _are_names(labels: Labels) -> bool:
    """Whether every solver's grammar takes them. Other labels go in a comment, which only we read."""
    return all(_NAME.fullmatch(label) and label not in _RESERVED for label in labels)


def _statements(tables: StateSystem) -> Iterator[str]:
    states, actions, seen = (
        or_numbers(labels if labels and _are_names(labels) else None, getattr(tables, kind))
        for kind, labels in zip(_KINDS, tables.names[:3], strict=False)
    )
    yield "start: " + " ".join(map(_number, tables.probs.start))
    for keyword, table, columns in (
        ("T", tables.transitions(), states),
        ("O", tables.probs.emission[0], seen),
    ):
        for action, matrix in zip(actions if len(table) > 1 else "*", table, strict=True):
            yield ""
            if (cells := coo_array(matrix)).nnz * 4 < len(states) * len(columns):
                for row, column, probability in zip(cells.row, cells.col, cells.data, strict=True):
                    yield f"{keyword}: {action} : {states[row]} : {columns[column]} {_number(probability)}"
            else:
                yield f"{keyword}: {action}"
                yield from (" ".join(map(_number, row)) for row in cells.toarray())
    yield ""
    by_state, by_observation = tables.rewards.by_state[0], tables.rewards.by_observation[0]
    for symbol in np.flatnonzero(by_observation):
        yield f"R: * : * : * : {seen[symbol]} {_number(by_observation[symbol])}"
    for action, state in np.argwhere(by_state):
        yield f"R: {actions[action]} : {states[state]} : * : * {_number(by_state[action, state])}"
        for symbol in np.flatnonzero(by_observation):
            total = by_state[action, state] + by_observation[symbol]
            yield f"R: {actions[action]} : {states[state]} : * : {seen[symbol]} {_number(total)}"


def _number(value: Any) -> str:
    """The shortest digits that give the number back, with no exponent, which some solvers cannot read."""
    return np.format_float_positional(value, trim="0")
