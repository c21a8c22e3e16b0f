"""A Markov game in the one layout that solving and optimism read, on the host or traced."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from omle_jax.core.errors import array_module
from omle_jax.core.types import AnyArray
from omle_jax.inference.tables import Distributions


class Rules(NamedTuple):
    """Actions and observations are joint. The axes K and B are those of `Tables`."""

    opening: Float[AnyArray, "O+1 S"]  # P(o_0, s_0), with a last row for a missing o_0
    transition: Float[AnyArray, "K A S S"]
    emission: Float[AnyArray, "K B S O"]
    reward: Float[Any, "K A S P"]  # expected, that of the next observation included
    first_reward: Float[Any, " P"]  # expected, of o_0

    @classmethod
    def of(cls, probs: Distributions, shown: AnyArray, hidden: AnyArray) -> "Rules":
        """From tables, the rewards [1 or K + 1, O, P] on observations, and those [K, A, S, P] on states."""
        xp = array_module(probs, shown, hidden)
        emission, first = (without_end(table, shown.shape[1]) for table in probs[2:4])
        rows = xp.zeros((shown.shape[1], len(probs.start)), emission.dtype) if first is None else first.T
        opening = xp.concatenate([rows, xp.full_like(rows[:1], first is None)]) * probs.start
        with jax.default_matmul_precision("highest"):
            on_arrival = emission @ shown[-len(emission) :, None]
            reward = hidden + probs.transition @ on_arrival
            return cls(opening, probs.transition, emission, reward, opening[:-1].sum(1) @ shown[0])


def without_end(emission: Any, observations: int) -> Any:
    """Nothing is paid after an episode has ended, so its `(end)` may pass for the first observation."""
    if emission is None or emission.shape[-1] == observations:
        return emission
    return emission[..., :-1] + emission[..., -1:] * (np.arange(observations) == 0)
