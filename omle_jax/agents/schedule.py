"""How many episodes a round plays."""

import math

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from omle_jax.core.errors import array_module, is_traced
from omle_jax.core.limits import MAX_EPISODES
from omle_jax.core.policy import Policy
from omle_jax.core.tracing import as_leaf
from omle_jax.core.types import AnyArray, Integer, Scalar
from omle_jax.planning.units import stake
from omle_jax.planning.value import graph_value
from omle_jax.solvers.confidence.sets import Choice, ConfidenceSet


class Schedule(eqx.Module):
    """Uniform play comes first, and then rounds that grow with the data.

    Attributes:
        growth: a round's episodes as a share of those so far.
        first_visits: the steps of uniform play for each state and action.
        trial_share: of a round, which is all that a risky policy gets at first, since little may refute it.
        high_stake: a policy is risky if, by the fit, it loses this share of what it stands to gain,
        least_stake: and this share of the last policy's `stake`.
    """

    growth: Scalar = eqx.field(converter=as_leaf, default=0.07)
    first_visits: float = eqx.field(static=True, default=4)
    trial_share: float = eqx.field(static=True, default=0.1)
    high_stake: float = eqx.field(static=True, default=0.25)
    least_stake: float = eqx.field(static=True, default=0.05)

    def first_round(self, states: int, actions: int, horizon: int) -> int:
        return max(1, round(self.first_visits * states * actions / horizon))

    def later_round(self, episodes: Integer, is_trial: bool | Array = False) -> Int[AnyArray, ""]:
        xp = array_module(self, episodes, is_trial)
        # Less a hair, or rounding would take 0.07 × 100 to 8.
        wanted = self.growth * episodes * xp.where(is_trial, self.trial_share, 1) * (1 - 1e-6)
        return xp.ceil(wanted).clip(1, MAX_EPISODES).astype(np.int32)

    def most_rounds(self, episodes: int, has_trials: bool) -> int:
        """A bound on the rounds of a run."""
        if (
            is_traced(self.growth)
            or (rate := float(self.growth) * (self.trial_share if has_trials else 1)) * episodes <= 1
        ):
            return episodes
        return min(
            episodes, 2 + math.ceil(1 / rate + math.log(episodes * min(rate, 1)) / math.log1p(0.999 * rate))
        )

    def is_risky(self, confidence: ConfidenceSet, choice: Choice, last: Policy) -> Array:
        system_of = confidence.standardised()
        before, now = (graph_value(system_of(), policy) for policy in (last, choice.policy))
        gain = graph_value(system_of(choice.params), choice.policy) - now
        return before - now > jnp.maximum(self.high_stake * gain, self.least_stake * stake(before))
