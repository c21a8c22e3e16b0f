"""A state in larger shapes. This happens on the host, between programs."""

import dataclasses
from typing import Any

import jax
import numpy as np

from omle_jax.agents.agent import Agent, State
from omle_jax.core.batching import pad
from omle_jax.core.buffer import Buffer
from omle_jax.core.labels import Names
from omle_jax.core.policy import Policy


def with_capacity(state: State, capacity: int) -> State:
    def padded(numbers: Any) -> Any:
        return np.pad(numbers, (0, capacity - len(numbers)))

    estimate = state.estimate
    fit, merged = (
        each._replace(log_probs=padded(each.log_probs)) for each in (estimate.fit, estimate.merged.fit)
    )
    buffer = Buffer(pad(estimate.buffer.episodes, capacity), padded(estimate.buffer.recent))
    return state._replace(
        estimate=estimate._replace(buffer=buffer, fit=fit, merged=estimate.merged._replace(fit=merged))
    )


def with_end(before: State, agent: Agent, state: State, names: Names) -> State:
    """All that `before` knows, in the first state of an agent whose models end. The fit begins anew."""
    if before.episodes > 0:
        data = dataclasses.replace(before.estimate.buffer.episodes, names=names)
        state = agent.update(state, data, jax.random.wrap_key_data(before.key_data))
    estimate = state.estimate._replace(forecast=before.estimate.forecast)
    state = state._replace(episodes=before.episodes, estimate=estimate, is_pending=before.is_pending)
    if before.policy.action_probs.shape != state.policy.action_probs.shape:
        return state  # a user's selector may size its policies by the states

    def carried(policy: Policy) -> Policy:
        """The end is the last observation, and leads where a missing one does."""
        slots = np.arange(state.policy.entries.shape[-1]).clip(max=policy.entries.shape[-1] - 1)
        successors, entries = policy.successors[..., slots], policy.entries[..., slots]
        return dataclasses.replace(policy, successors=successors, entries=entries, names=state.policy.names)

    tried = before.tried._replace(policies=carried(before.tried.policies))
    return state._replace(policy=carried(before.policy), last=carried(before.last), tried=tried)
