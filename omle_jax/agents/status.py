"""Whether a run can go on. A compiled program cannot raise, so it reports this, and the host raises."""

from enum import IntEnum

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from omle_jax.agents.estimator import Estimate, Estimator
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, array_module, is_traced
from omle_jax.core.labels import or_numbers
from omle_jax.core.termination import CANNOT_END
from omle_jax.core.types import Integer
from omle_jax.inference.tables import System, system_of
from omle_jax.solvers.fitting.search import not_revealing


class Status(IntEnum):
    RUNNING = 0
    DONE = 1  # the state holds the final fit
    NEEDS_ROOM = 2  # the buffer cannot hold the episodes
    NEEDS_END = 3  # an episode has terminated, and the models have no state for that
    UNKNOWN_SYMBOL = 4
    IMPOSSIBLE = 5  # an episode has probability 0 in every model
    NOT_REVEALING = 6
    OTHER_REWARDS = 7  # the world does not pay what the agent takes as known
    CANNOT_END = 8  # an episode has terminated, which nothing in the user's model can stand for


@eqx.filter_jit
def status_of(estimator: Estimator, estimate: Estimate) -> Array:
    data, system = estimate.buffer.episodes, estimator.system(estimate)
    template = system_of(estimator.family.template)
    faults = {
        Status.NEEDS_ROOM: estimate.buffer.has_overflowed,
        Status.UNKNOWN_SYMBOL: jnp.any(data.symbols >= system.observations)
        | jnp.any(data.actions >= system.actions),
        Status.NEEDS_END: data.ends_early & (not estimator.has_guess and not system.termination.has_end),
        Status.CANNOT_END: data.ends_early & estimator.has_guess & ~template.lets_episodes_end(),
        Status.OTHER_REWARDS: estimator.trusts_rewards & _pays_otherwise(template, data),
        Status.IMPOSSIBLE: ~(jnp.isfinite(estimate.fit.log_probs).all() & (data.weights >= 0).all()),
        Status.NOT_REVEALING: ~estimate.is_revealing,
    }
    return jnp.select(list(faults.values()), list(map(jnp.int32, faults)), jnp.int32(Status.RUNNING))


def _pays_otherwise(system: System, data: Episodes) -> Array:
    rounding = 1e-5 * jnp.abs(system.rewards.by_observation).max()
    is_known = (data.actions >= 0) & (data.symbols[:, 1:] >= 0) & (data.weights[:, None] > 0)
    return jnp.any(is_known & (jnp.abs(system.rewards.hidden(data).T) > rounding))


def check_status(status: Integer, estimator: Estimator) -> None:
    """Raise for a fault, unless it is traced."""
    if is_traced(status):
        return
    if status == Status.NEEDS_ROOM:
        raise InputError("the agent has no room for so many episodes: make it with more episodes=")
    if status == Status.NEEDS_END:
        raise InputError("an episode terminated, but the agent was made for a world in which none does")
    if status == Status.CANNOT_END:
        raise InputError(CANNOT_END)
    if status == Status.UNKNOWN_SYMBOL:
        system = system_of(estimator.family.template)
        known = ", ".join(or_numbers(system.names.observations, system.observations)[:12])
        raise InputError(f"the world showed an observation that the learner's models lack: they have {known}")
    if status == Status.IMPOSSIBLE:
        raise InputError("an episode was played that is impossible in every model with the zeros of init")
    if status == Status.OTHER_REWARDS:
        raise InputError("the agent was made for a world with other rewards: call Agent.of for each world")
    if status == Status.NOT_REVEALING:
        raise not_revealing(float(estimator.alpha or 0), estimator.m)


def check_played(data: Episodes, horizon: int) -> None:
    """Refuse episodes that no learner can use. Traced ones are judged by their shapes alone."""
    if data.rewards is None or (
        array_module(data) is np and not np.any(np.asarray(data.actions)[np.asarray(data.weights) > 0] >= 0)
    ):
        raise InputError("a learner needs episodes with at least one action, and with their rewards")
    if data.horizon > horizon:
        raise InputError(f"the episodes have up to {data.horizon} actions, but the horizon is {horizon}")
