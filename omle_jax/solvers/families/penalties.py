"""Rewards so far below the rest that a floor on probabilities, or a doubt, must not count through them."""

import numpy as np
from jaxtyping import Float

from omle_jax.core.types import AnyArray
from omle_jax.solvers.families.tabular import LEAST_PROBABILITY, WIDE_REWARDS, WIDEST_REWARDS

_FAR_BELOW = 16  # times the spread of the better rewards


def least_ordinary(levels: Float[np.ndarray, " R"]) -> float:
    """The lowest reward that is no penalty. Of two, neither is one, as that is only a matter of scale."""
    levels = np.unique(np.asarray(levels, float))
    is_above_one = np.diff(levels)[:-1] > _FAR_BELOW * (levels[-1] - levels[1:-1])
    return float(levels[1:-1][is_above_one].max(initial=levels[0]))


def floor_beside(*rewards: AnyArray | None) -> float:
    """The least probability of a finished model, which is too small for any of these rewards to count."""
    paid = np.unique(np.concatenate([[0.0], *(np.ravel(each) for each in rewards if each is not None)]))
    units = np.ptp(paid) / np.diff(paid).min(initial=1)
    return LEAST_PROBABILITY / (min(units, WIDEST_REWARDS) ** 2 if units > WIDE_REWARDS else 1)
