"""Counts of three observations in a row, which are all that OOM-UCB and the spectral estimator read."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import array_module
from omle_jax.core.limits import check_size
from omle_jax.core.tracing import tally
from omle_jax.core.types import AnyArray, Scalar
from omle_jax.inference.tables import System, Tables


class Triples(NamedTuple):
    """`later` is by step t, a_t, a_{t+1}, o_{t-1}, o_t and o_{t+1}. Tied tables pool their steps.

    At t = 0 a further action stands for a_0, and the first observation for o_{-1}.
    """

    first: Float[AnyArray, " O"]
    later: Float[AnyArray, "K A+1 A O O O"]


def triples_shape(tables: System) -> tuple[int, ...]:
    return tables.horizon or 1, tables.actions + 1, tables.actions, *[tables.observations] * 3


def counted_triples(tables: System, data: Episodes, shares: Scalar = 1.0) -> Triples:
    """`shares` [N, H] says how much each episode counts at each step. A triple with a gap is left out."""
    shape, xp = triples_shape(tables), array_module(data, shares)
    check_size("the counts of observation triples", *shape)
    seen, taken, weights = map(xp.asarray, (data.observations, data.actions, data.weights))
    into = xp.pad(taken, ((0, 0), (1, 0)), constant_values=tables.actions)[:, :-1]
    before = xp.pad(seen, ((0, 0), (1, 0)))[:, :-2]
    is_whole = (before >= 0) & (seen[:, :-1] >= 0) & (seen[:, 1:] >= 0)
    steps = np.arange(data.horizon) * (tables.horizon is not None)
    cells = xp.ravel_multi_index((steps, into, taken, before, seen[:, :-1], seen[:, 1:]), shape, mode="clip")
    later = tally(cells, xp.where(is_whole, weights[:, None] * shares, 0), math.prod(shape))
    return Triples(tally(seen[:, 0] + 1, weights, tables.observations + 1)[1:], later.reshape(shape))


def obstacle(tables: System) -> str | None:
    """Why a model of this form has no observable operators, if it has none."""
    if not isinstance(tables, Tables) or tables.is_measured:
        return "a POMDP with finitely many observations and rewards"
    if tables.emits_by_action:
        return "a first observation, and observations that depend on the state alone"
    if tables.states > tables.observations:
        return f"at most as many states as observations, not {tables.states} and {tables.observations}"
    return None
