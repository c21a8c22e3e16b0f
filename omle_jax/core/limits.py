"""Sizes past which input is refused before anything is allocated."""

import math
from collections.abc import Sequence

import jax
import numpy as np
from jax.typing import DTypeLike

from omle_jax.core.errors import InputError, is_traced, refuse_any
from omle_jax.core.types import AnyArray

USE_FLOAT64 = "build the model in float64, with JAX_ENABLE_X64=1"

MAX_TABLE_ENTRIES = 200_000_000
MAX_SPARSE_ENTRIES = 50_000_000  # A × S × the most states that follow one
MAX_HORIZON = 10_000  # of planning and learning; episodes and simulations may be longer
MAX_LABELS = 10_000  # different actions or observations in a file or a simulator
MAX_DIMENSIONS = 1_000  # of a vector observation
MAX_TERMS = 200  # numbers and labels among a model's covariates
MAX_ERRORS = 2_000  # parameters of a fit with standard errors, each of which takes two passes
MAX_MEASUREMENT = 1e15  # or observed reward: its square must fit a float32
MAX_COUNT = 2**24  # in a column of counts: float32 holds every whole number up to here
MAX_REWARD = 1e30  # of a model, where one such as -1e20 forbids an action; a sum of them must fit a float32
MAX_EPISODES = 100_000_000  # of one run
MAX_TREE_NODES = 1_000_000
MAX_WINDOW = 100  # the m of the revealing condition
MAX_PLAYERS = 16
MAX_SETTING = 1e12  # a learner's β, γ or growth

_LEAST_BLUR = 1e-4  # of a reward, that is refused
_MOST_SORTED = 2**16


def check_rewards(name: str, rewards: np.ndarray, limit: float = MAX_REWARD) -> np.ndarray:
    """`rewards`, if they are within the limit or traced."""
    if not is_traced(rewards):
        complaint = f"is {{}}: rewards must be finite, and the limit is {limit:g} either way"
        refuse_any(name, rewards, ~(np.abs(rewards) <= limit), complaint)
    return rewards


def rounded_rewards(name: str, rewards: AnyArray, dtype: DTypeLike) -> jax.Array:
    """In this precision, unless it would blur the differences between rewards that share an offset."""
    if not is_traced(rewards):
        check_kept_apart(name, np.asarray(rewards), dtype)
    return jax.numpy.asarray(rewards, dtype)


def check_kept_apart(name: str, rewards: np.ndarray, dtype: DTypeLike) -> None:
    """Refuse rewards that rounding moves by over 1% of the spread among those of about their size."""
    harmless = _LEAST_BLUR / float(np.finfo(dtype).eps)  # type: ignore[arg-type]
    if -harmless <= rewards.min(initial=0) and rewards.max(initial=0) <= harmless:
        return
    values = np.unique(rewards if rewards.size <= _MOST_SORTED else _extremes(rewards)).astype(float)
    reach, errors = np.abs(values) / 2, np.abs(values - values.astype(dtype))
    lowest, past = np.searchsorted(values, values - reach), np.searchsorted(values, values + reach, "right")
    spreads = values[past - 1] - values[lowest]
    for value in values[(errors > np.maximum(spreads / 100, _LEAST_BLUR)) & (spreads > 1e-12 * reach)]:
        raise InputError(
            f"{name} has {value:.15g}, which {np.dtype(dtype)} cannot keep apart from rewards near it:"
            " subtract a constant from them, or work in float64, with JAX_ENABLE_X64=1"
        )


def _extremes(rewards: np.ndarray) -> np.ndarray:
    """The least and the greatest in each half octave, which tell the same spreads without a sort."""
    values = np.asarray(rewards, float).ravel()
    bins = (values.view(np.uint64) >> 51).view(np.int64)  # the sign, the exponent and one more bit
    low, high = np.full(2**13, np.inf), np.full(2**13, -np.inf)
    np.minimum.at(low, bins, values)
    np.maximum.at(high, bins, values)
    return np.append(low[low <= high], high[low <= high])


def check_size(what: str, *shape: int, limit: int = MAX_TABLE_ENTRIES) -> None:
    """Refuse an array of this shape if it is past the limit."""
    if math.prod(shape) > limit:
        sizes = " × ".join(f"{size:,}" for size in shape)
        raise InputError(f"{what} would have {sizes} entries; the limit is {limit:,}")


def check_arrivals(counts: np.ndarray, actions: Sequence[str] | None, states: Sequence[str] | None) -> None:
    """Refuse a sparse transition with these numbers [A, S] of next states, and name its longest row."""
    action, state = divmod(int(counts.argmax()), counts.shape[1])
    row = f"action {actions[action] if actions else action} in state {states[state] if states else state}"
    what = (
        f"{row} can lead to {counts.max():,} states, and every row is padded to the longest: the transition"
    )
    check_size(what, *counts.shape, int(counts.max()), limit=MAX_SPARSE_ENTRIES)
