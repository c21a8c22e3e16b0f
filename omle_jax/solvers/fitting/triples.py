"""Counts of three observations in a row, which are all that OOM-UCB and the spectral estimator read."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from omle_jax.core.episodes import Episodes
from omle_jax.core.limits import check_size
from omle_jax.inference.tables import System, Tables


class Triples(NamedTuple):
    """`later` is by step t, a_t, a_{t+1}, o_{t-1}, o_t and o_{t+1}. Tied tables pool their steps.

    At t = 0 a further action stands for a_0, and the first observation for o_{-1}.
    """

    first: Float[np.ndarray, " O"]
    later: Float[np.ndarray, "K A+1 A O O O"]


def triples_shape(tables: Tables) -> tuple[int, ...]:
    return tables.horizon or 1, tables.actions + 1, tables.actions, *[tables.observations] * 3


def counted_triples(
    tables: Tables, data: Episodes, shares: Float[np.ndarray, "N H"] | float = 1.0
) -> Triples:
    """`shares` says how much each episode counts at each step. A triple with a gap in it is left out."""
    shape, (seen, taken) = triples_shape(tables), map(np.asarray, (data.observations, data.actions))
    check_size("the counts of observation triples", *shape)
    weights, steps = np.asarray(data.weights, float), np.arange(data.horizon) * (tables.horizon is not None)
    into = np.pad(taken, ((0, 0), (1, 0)), constant_values=tables.actions)[:, :-1]
    before = np.pad(seen, ((0, 0), (1, 0)))[:, :-2]
    whole = (before >= 0) & (seen[:, :-1] >= 0) & (seen[:, 1:] >= 0)
    parts = (
        np.broadcast_to(x, whole.shape)[whole]
        for x in (steps, into, taken, before, seen[:, :-1], seen[:, 1:])
    )
    amounts = np.broadcast_to(weights[:, None] * shares, whole.shape)[whole]
    later = np.bincount(np.ravel_multi_index(tuple(parts), shape), amounts, math.prod(shape))
    return Triples(np.bincount(seen[:, 0] + 1, weights, tables.observations + 1)[1:], later.reshape(shape))


def obstacle(tables: System) -> str | None:
    """Why a model of this form has no observable operators, if it has none."""
    if not isinstance(tables, Tables) or tables.is_measured:
        return "a POMDP with finitely many observations and rewards"
    if tables.emits_by_action:
        return "a first observation, and observations that depend on the state alone"
    if tables.states > tables.observations:
        return f"at most as many states as observations, not {tables.states} and {tables.observations}"
    return None
