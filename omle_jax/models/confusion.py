"""How many steps a model needs to reveal its states, and which it confuses until then."""

from collections.abc import Iterator
from typing import NamedTuple

import equinox as eqx
import numpy as np
import scipy

from omle_jax.core.labels import Labels, or_numbers
from omle_jax.inference.tables import Tables
from omle_jax.models.revealing import m_step_rows

_LEAST_STEPS, _MOST_STEPS = 3, 8
_MOST_CELLS = 2**24  # of the rows for m > 1
_ZERO = 1e-6


class Revealed(NamedTuple):
    m: int
    sigma: float
    confused: list[Labels]  # in each group, some blend of the states looks exactly like another


def by_steps(tables: Tables) -> Iterator[Revealed]:
    """For m = 1, 2, 3, and on to the first m that reveals, as far as the horizon and the sizes allow."""
    cells = (tables.horizon or 1) * tables.actions * tables.observations * tables.states**2
    room = _MOST_STEPS if tables.horizon is None else tables.horizon + (not tables.emits_by_action)
    for m in range(1, 1 + (min(room, _MOST_STEPS) if cells <= _MOST_CELLS else 1)):
        yield (found := _revealed(tables, m))
        if m >= _LEAST_STEPS and not found.confused:
            return


def _revealed(tables: Tables, m: int) -> Revealed:
    rows = np.asarray(eqx.filter_jit(m_step_rows)(tables, m), float)
    rows = np.pad(rows, ((0, 0), (0, max(0, rows.shape[2] - rows.shape[1])), (0, 0)))
    _, values, directions = np.linalg.svd(rows, full_matrices=False)
    worst = values[:, -1].argmin()
    unseen = directions[worst, values[worst] < _ZERO]
    group = scipy.sparse.csgraph.connected_components(np.abs(unseen.T @ unseen) > _ZERO)[1]
    labels = np.array(or_numbers(tables.names.states, tables.states), object)
    labels = labels[~tables.termination.is_closing(np.arange(tables.states))]
    confused = [tuple(labels[group == each]) for each in np.flatnonzero(np.bincount(group) > 1)]
    return Revealed(m, 0.0 if len(unseen) else float(values[worst, -1]), confused)
