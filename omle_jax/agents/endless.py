"""Learning without a horizon: episodes are cut off, and the recommendation is endless."""

import math
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from omle_jax.agents.recommendation import Recommender, Tried
from omle_jax.core.batching import first_steps
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError
from omle_jax.core.policy import Policy
from omle_jax.inference.tables import Model, System, system_of
from omle_jax.planning.plan import plan
from omle_jax.planning.units import stake, standardised
from omle_jax.planning.value import graph_value

_WEIGHT_LEFT = 0.2  # of the discounted sum, after the cut
_SHORTEST, _LONGEST = 8, 64  # a few steps are needed to tell states apart, and a round's cost grows with them
SWEEPS = 12  # a count and not a time, so that a seed repeats


def effective_horizon(discount: float) -> int:
    """The number of actions after which an episode is cut off."""
    return min(max(steps_until(_WEIGHT_LEFT, discount), _SHORTEST), _LONGEST)


def steps_until(weight: float, discount: float) -> int:
    """After this many, a reward counts for at most `weight`."""
    return math.ceil(math.log(weight) / math.log(discount)) if discount else 1


def cut_off(data: Episodes, horizon: int) -> Episodes:
    """The episodes without their padding past the horizon. A step there is refused, and never dropped."""
    if data.horizon <= horizon:
        return data
    if np.any(np.asarray(data.actions)[:, horizon] >= 0):
        raise InputError(
            f"without a horizon the learner takes episodes of {horizon} actions, and these have up to"
            f" {int(data.lengths.max())}: to use them all, give horizon=, or call fit and then plan"
        )
    return first_steps(data, horizon)


def recommend(model: Model, discount: float, tried: Tried, recommender: Recommender) -> Policy:
    """The plan for the fit. The `tried` policies end and cannot win a tie, so their actions do."""
    system, tie = _favouring(system_of(model), tried, recommender.tie)
    precision = float(tie) / 10
    return plan(_AsModel(system), None, discount, seconds=None, sweeps=SWEEPS, precision=precision).policy


class _AsModel(eqx.Module):
    system: System

    def tables(self) -> System:
        return self.system


@eqx.filter_jit
def _favouring(system: System, tried: Tried, share: float) -> tuple[System, Array]:
    """The standardised model, in which an action that was seldom taken costs up to a tie; and that tie."""
    system = standardised(system)

    def paying(by_state: Array) -> System:
        return replace(system, rewards=replace(system.rewards, by_state=by_state))

    def total(by_state: Array) -> Array:
        return jnp.sum(tried.episodes * jax.vmap(graph_value, (None, 0))(paying(by_state), tried.policies))

    # A value's gradient in the rewards is the discounted number of visits.
    earned, visits = jax.value_and_grad(total)(system.rewards.by_state)
    tie = share * jnp.where(earned == 0, 1, stake(earned / tried.episodes.sum().clip(1)))
    return paying(system.rewards.by_state - tie / (1 + visits)), tie
