"""The few values that stand for all the rewards seen. A reward between two of them counts for both."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from omle_jax.core.errors import array_module
from omle_jax.core.tracing import repeat_while, tally
from omle_jax.core.types import AnyArray, Scalar

MOST_LEVELS = 15
_QUANTILES = 5  # of the levels, the two ends included


class Levels(NamedTuple):
    """Of equal values the first is the one that is scored. The others are spare slots."""

    values: Float[Array, " R"]
    is_used: Bool[Array, " R"]  # whether an episode that has not ended can pay it


def reward_levels(
    rewards: Float[AnyArray, " n"],
    weights: Float[AnyArray, " n"],
    count: int = MOST_LEVELS,
    *,
    top: Scalar | None = None,
    has_end: bool = False,
    known: Scalar = 0.0,
    importance: Float[AnyArray, " n"] | None = None,
) -> Levels:
    """`count` slots for the distinct rewards in order, or if there are more for some that span them.

    Args:
        rewards: [n], of which those without weight are ignored.
        weights: [n].
        count: the number of those slots.
        top: gets a further slot, so that optimism can count on a reward that was never seen.
        has_end: adds a slot for the zero that an ended episode pays.
        known: the size of any reward that was subtracted, whose rounding must not make further values.
        importance: [n], of having a level near each reward; by default its weight.
    """
    xp, dtype = array_module(rewards, weights, top), rewards.dtype
    importance = weights if importance is None else importance
    if xp is np:  # in float64, a long log keeps its digits
        distinct, position = np.unique(rewards, return_inverse=True)
        rewards = distinct.astype(float)
        weights, importance = np.bincount(position, weights), np.bincount(position, importance)
    highest = xp.max(rewards, where=weights > 0, initial=-np.inf)
    highest = xp.where(highest > -np.inf, highest, 0 if top is None else top)
    order = xp.argsort(values := xp.where(weights > 0, rewards, highest))
    values, weights, importance = values[order], weights[order], importance[order]
    resolution = 4 * np.finfo(dtype).eps * (xp.abs(values) + known) * (known > 0)
    ranks = xp.cumsum(xp.diff(values, prepend=values[:1]) > resolution)
    levels = values[xp.searchsorted(ranks, xp.minimum(xp.arange(count), ranks[-1]))]
    # Values that are each within rounding of the next can reach far.
    are_many = (ranks[-1] >= count) | xp.any(values - levels[xp.minimum(ranks, count - 1)] > 2 * resolution)
    levels = xp.where(are_many, _knots(values, weights, importance, count, are_many), levels)

    is_apart = top is not None and top - levels[-1] > resolution[-1]
    further = ([] if top is None else [xp.where(is_apart, top, levels[-1])]) + [0.0] * has_end
    levels = xp.append(levels, xp.asarray(further, dtype)).astype(dtype)
    is_seen = tally(nearest_level(levels, values), weights, len(levels)) > 0
    is_between = are_many & (levels > values[0]) & (levels < highest)
    is_first = xp.argmax(levels[:, None] == levels, axis=1) == (slots := xp.arange(len(levels)))
    is_only = (slots == 0) & ~is_seen.any()
    return Levels(levels, is_seen | (is_between & is_first) | is_only | ((slots == count) & is_apart))


def nearest_level(levels: Float[AnyArray, " R"], rewards: Float[AnyArray, " n"]) -> Int[Array, " n"]:
    """The first slot among those nearest to each reward."""
    xp = array_module(levels, rewards)
    ordered = xp.sort(levels)
    firsts = xp.argmax(ordered[:, None] == levels, axis=1)
    return firsts[xp.searchsorted((ordered[1:] + ordered[:-1]) / 2, rewards)]


def _knots(
    values: AnyArray, weights: AnyArray, importance: AnyArray, count: int, is_needed: Array
) -> Float[Array, " count"]:
    """Some quantiles of sorted values, and then one by one the value that most lowers the added variance.

    Shared between the levels a and b, a reward r keeps its mean and gains the variance (r - a)(b - r).
    """
    xp, mass = array_module(values, weights), weights.cumsum()
    shares = np.linspace(0, 1, min(_QUANTILES, count))[1:-1].astype(values.dtype)
    inner = values[xp.searchsorted(mass, shares * mass[-1])]
    first = xp.concatenate([values[:1], inner, xp.full(count - len(inner) - 1, values[-1])])
    places = (values - values[0]) / xp.maximum(values[-1] - values[0], np.finfo(values.dtype).tiny)

    def add(state: tuple[Any, Any]) -> tuple[Any, Any]:
        levels, left = state
        upper = xp.searchsorted(levels, values).clip(1)
        ends = xp.searchsorted(values, levels)
        low, high = ends[upper - 1], ends[upper]
        above, below = places - places[low], places[high] - places
        between = xp.where((above > 0) & (below > 0), importance, 0)
        rising, falling = (between * above).cumsum(), (between * below).cumsum()
        gains = below * (rising - rising[low]) + above * (falling[high] - falling)
        # The last level repeats until no slot is left.
        return xp.sort(xp.append(levels[:-1], values[xp.argmax(gains)])), left - 1

    left = xp.where(is_needed, count - len(inner) - 2, 0)
    return repeat_while(lambda state: state[1] > 0, add, (first, left))[0]
