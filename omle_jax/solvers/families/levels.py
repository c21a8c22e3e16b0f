"""The few values that stand for all the rewards seen. The likelihood reads a reward as its nearest."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from omle_jax.core.errors import array_module
from omle_jax.core.tracing import repeat_while, tally
from omle_jax.core.types import AnyArray, Scalar

MOST_LEVELS = 15
_MOST_LLOYD_STEPS = 1000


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
) -> Levels:
    """`count` slots for the distinct rewards in order, or for the means of groups if there are more.

    Args:
        rewards: [n], of which those without weight are ignored.
        weights: [n].
        count: the number of those slots.
        top: gets a further slot, so that optimism can count on a reward that was never seen.
        has_end: adds a slot for the zero that an ended episode pays.
        known: the size of any reward that was subtracted, whose rounding must not make further values.
    """
    xp, dtype = array_module(rewards, weights, top), rewards.dtype
    if xp is np:
        distinct, position = np.unique(
            rewards, return_inverse=True
        )  # in float64, a long log keeps its digits
        rewards, weights = distinct.astype(float), np.bincount(position, weights)
    highest = xp.max(rewards, where=weights > 0, initial=-np.inf)
    highest = xp.where(highest > -np.inf, highest, 0 if top is None else top)
    order = xp.argsort(values := xp.where(weights > 0, rewards, highest))
    values, weights = values[order], weights[order]
    resolution = 4 * np.finfo(dtype).eps * (xp.abs(values) + known)
    ranks = xp.cumsum(xp.diff(values, prepend=values[:1]) > resolution)
    levels = values[xp.searchsorted(ranks, xp.minimum(xp.arange(count), ranks[-1]))]
    levels = xp.where(ranks[-1] < count, levels, _group_means(values, weights, count, ranks[-1] >= count))

    # A top that was the nearest level to some reward would raise that reward.
    is_apart = top is not None and top - highest > highest - levels[-1] + resolution[-1]
    further = ([] if top is None else [xp.where(is_apart, top, levels[-1])]) + [0.0] * has_end
    levels = xp.append(levels, xp.asarray(further, dtype)).astype(dtype)
    is_seen = tally(nearest_level(levels, values), weights, len(levels)) > 0
    is_only = (xp.arange(len(levels)) == 0) & ~is_seen.any()
    return Levels(levels, is_seen | is_only | ((xp.arange(len(levels)) == count) & is_apart))


def nearest_level(levels: Float[AnyArray, " R"], rewards: Float[AnyArray, " n"]) -> Int[Array, " n"]:
    """The first slot among those nearest to each reward."""
    xp = array_module(levels, rewards)
    ordered = xp.sort(levels)
    firsts = xp.argmax(ordered[:, None] == levels, axis=1)
    return firsts[xp.searchsorted((ordered[1:] + ordered[:-1]) / 2, rewards)]


def _group_means(values: AnyArray, weights: AnyArray, count: int, is_needed: Array) -> Float[Array, " count"]:
    """Lloyd's algorithm on sorted values. Each level ends as the mean of the rewards nearest to it."""
    xp, middle = array_module(values, weights), values[len(values) // 2]
    mass, paid = (xp.append(0, xp.cumsum(each)) for each in (weights, weights * (values - middle)))

    def regroup(state: tuple[Any, ...]) -> tuple[Any, ...]:
        cuts, _, steps, _ = state
        edges = xp.concatenate(
            [xp.array([0]), xp.searchsorted(values, cuts, "right"), xp.array([len(values)])]
        )
        sizes, sums = xp.diff(mass[edges]), xp.diff(paid[edges])
        means = xp.where(sizes > 0, middle + sums / xp.where(sizes > 0, sizes, 1), values[0])
        levels = xp.maximum.accumulate(means)  # an empty group repeats the one before, and so splits it
        after = (levels[1:] + levels[:-1]) / 2
        return after, levels, steps + 1, xp.any(after != cuts)

    # Half of the first cuts follow the bulk of the rewards, and half their range, where the rare ones lie.
    bulk, span = (
        np.linspace(0, 1, size + 2)[1:-1].astype(values.dtype) for size in (count // 2, (count - 1) // 2)
    )
    cuts = xp.sort(xp.append(xp.interp(bulk * mass[-1], mass[1:], values), values[0] + span * xp.ptp(values)))
    first = cuts, xp.zeros(count, values.dtype), np.int32(0), is_needed
    return repeat_while(lambda state: state[3] & (state[2] < _MOST_LLOYD_STEPS), regroup, first)[1]
