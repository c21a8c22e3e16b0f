"""Writing Cassandra's .pomdp format."""

import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from omle_jax.core.errors import InputError, check_number
from omle_jax.core.labels import Labels, or_numbers
from omle_jax.inference.tables import Model, Tables, tables_of
from omle_jax.io.files import write_whole
from omle_jax.io.pomdp_file import KEYWORDS, LABELS_COMMENT

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_KINDS = ("states", "actions", "observations")
_RESERVED = (*KEYWORDS, "uniform", "identity", "reset", "include", "exclude", "reward", "cost")


def write_pomdp(model: Model, path: str | Path, discount: float = 1.0) -> None:
    """Write a model with tied tables. The format has no o_0, and only expected rewards."""
    tables = jax.device_get(tables_of(model))
    if tables.density is not None:
        raise InputError("a .pomdp file cannot hold vector observations: use save")
    if tables.horizon is not None:
        raise InputError("a .pomdp file cannot hold tables for each step: use save")
    if tables.probs.first_emission is not None:
        warnings.warn(
            f"{path} leaves out the first observation, which a .pomdp file cannot hold", stacklevel=2
        )
    write_whole(path, "\n".join([*_preamble(tables, discount), *_statements(tables), ""]).encode())


def _preamble(tables: Tables, discount: float) -> Iterator[str]:
    yield from (f"discount: {_number(check_number('discount', discount, 0, 1))}", "values: reward")
    for kind, labels in zip(_KINDS, tables.names, strict=False):
        count = getattr(tables, kind)
        if labels is not None and not _are_names(labels):
            yield f"{LABELS_COMMENT} {kind}: {json.dumps(labels)}"
        yield f"{kind}: {' '.join(labels) if labels is not None and _are_names(labels) else count}"


def _are_names(labels: Labels) -> bool:
    """Whether every solver's grammar takes them. Other labels go in a comment, which only we read."""
    return all(_NAME.fullmatch(label) and label not in _RESERVED for label in labels)


def _statements(tables: Tables) -> Iterator[str]:
    states, actions, seen = (
        or_numbers(labels if labels and _are_names(labels) else None, getattr(tables, kind))
        for kind, labels in zip(_KINDS, tables.names, strict=False)
    )
    yield "start: " + " ".join(map(_number, tables.probs.start))
    for keyword, table, columns in (
        ("T", tables.probs.transition[0], states),
        ("O", tables.probs.emission[0], seen),
    ):
        for action, matrix in zip(actions if len(table) > 1 else "*", table, strict=True):
            yield ""
            if np.count_nonzero(matrix) * 4 < matrix.size:
                for row, column in np.argwhere(matrix):
                    cell = f"{keyword}: {action} : {states[row]} : {columns[column]}"
                    yield f"{cell} {_number(matrix[row, column])}"
            else:
                yield f"{keyword}: {action}"
                yield from (" ".join(map(_number, row)) for row in matrix)
    yield ""
    by_state, by_observation = tables.state_reward[0], tables.observation_reward[0]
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
