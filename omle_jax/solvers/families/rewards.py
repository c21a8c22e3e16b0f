"""Giving a template the rewards of its episodes: a table by observation, or a distribution over levels."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, array_module, is_traced
from omle_jax.core.matching import check_digits, matched
from omle_jax.core.tracing import tally
from omle_jax.core.types import AnyArray, Scalar
from omle_jax.inference.symbols import check_kind, check_symbols
from omle_jax.inference.tables import Model, System, system_of
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families.levels import MOST_LEVELS, Levels, reward_levels

NEEDS_REWARD_VALUES = "not all rewards come with observations, so the KrausPSR needs reward_values"


def pays_nothing(model: Model) -> bool:
    rewards = jax.device_get(system_of(model).rewards)
    return not (rewards.first.any() or rewards.by_observation.any() or rewards.by_state.any())


def placed(system: System, data: Episodes) -> Episodes:
    """The episodes in a model's terms, and checked against its sizes unless they are traced."""
    check_kind(system, data)
    check_digits(data, system.names)
    data = matched(data, system)
    if not is_traced(data):
        check_symbols(system, data)
    return data


def with_rewards_of(model: POMDP, data: Episodes, are_normal: bool = False) -> POMDP:
    """Give a model that has no rewards those of the data: a table by observation, or else a distribution."""
    if are_normal and data.rewards is None:
        raise InputError("normal_rewards needs episodes with rewards")
    if not _lacks_rewards_of(model, data):
        return model
    data = placed(system := system_of(model), data)
    if are_normal:
        paid, weights = unexplained_rewards(data, None)
        xp = array_module(paid)
        return with_normal_rewards(model, xp.mean(paid, where=weights > 0), xp.std(paid, where=weights > 0))
    table, explains_all = _by_observation(system, data)
    if is_traced(explains_all):  # it needs both parts then, of which one ends up idle
        model = replace(model, reward=jnp.where(explains_all, table, 0).astype(system.dtype))
    elif explains_all:
        return replace(model, reward=jnp.asarray(table, system.dtype))
    levels = levels_of(model, data, MOST_LEVELS)
    if is_traced(levels):
        return with_reward_levels(replace(model, interpolates_rewards=True), levels)
    is_the_end = (np.cumsum(levels.values == 0) == 1) & (levels.values == 0)
    is_kept = levels.is_used | (model.termination.has_end & is_the_end)
    model = with_reward_levels(model, Levels(levels.values[is_kept], levels.is_used[is_kept]))
    paid, weights = unexplained_rewards(data, model.reward)
    return replace(model, interpolates_rewards=len(np.unique(paid[weights > 0])) > MOST_LEVELS)


def with_observed_rewards_of(model: KrausPSR, data: Episodes) -> KrausPSR:
    """The same for a PSR, whose form must already have room for any reward that observations do not tell."""
    if not _lacks_rewards_of(model, data):
        return model
    table, explains_all = _by_observation(system := system_of(model), placed(system, data))
    if is_traced(explains_all):
        raise InputError("a KrausPSR that is fitted to traced episodes with rewards must state its own")
    if not explains_all:
        raise InputError(NEEDS_REWARD_VALUES)
    return model.with_rewards(table)


def with_normal_rewards(model: POMDP, mean: Scalar, deviation: Scalar) -> POMDP:
    """The template with a mean for each action and state, and one deviation."""
    xp = array_module(mean, deviation)
    dtype = model.logits.start.dtype
    ended = model.termination.has_ended(model.states)
    means = xp.where(ended, 0, xp.full(model.logits.transition.shape[:-1], mean))
    noise = xp.log(xp.where(deviation > 0, deviation, 1))
    return replace(
        model, known_state_reward=jnp.asarray(means, dtype), log_reward_noise=jnp.asarray(noise, dtype)
    )


def levels_of(model: POMDP, data: Episodes, count: int, top: Scalar | None = None) -> Levels:
    """For what the model's rewards on observations leave of the episodes'."""
    known = 0.0 if model.reward is None else abs(model.reward).max()
    paid, weights = unexplained_rewards(data, model.reward)
    # Each action's rewards need levels that are close beside their own spread.
    xp, actions = array_module(paid, weights), data.actions.ravel().clip(0)
    sizes = tally(actions, weights, model.actions) + 1e-30
    squares = (paid - (tally(actions, weights * paid, model.actions) / sizes)[actions]) ** 2
    variances = tally(actions, weights * squares, model.actions) / sizes
    least = xp.min(variances, where=variances > 0, initial=np.finfo(paid.dtype).max)
    importance = weights * (least / xp.maximum(variances, least) / sizes)[actions]
    has_end = model.termination.has_end
    return reward_levels(paid, weights, count, top=top, has_end=has_end, known=known, importance=importance)


def within_rewards_seen(model: Model, data: Episodes) -> Model:
    """The model in which an action that paid many values pays only within their range.

    Otherwise it could pay another action's extremes, with any probability too small for the log to rule out.
    """
    if not isinstance(model, POMDP) or not model.interpolates_rewards or data.rewards is None:
        return model
    data = placed(system_of(model), data)
    (paid, weights), levels = unexplained_rewards(data, model.reward), np.asarray(model.reward_values)
    is_possible = np.ones((model.actions, 1, len(levels)), bool)
    for action in range(model.actions):
        if len(own := np.unique(paid[(np.ravel(data.actions) == action) & (weights > 0)])) > MOST_LEVELS:
            low = levels.max(where=levels <= own[0], initial=levels.min())
            high = levels.min(where=levels >= own[-1], initial=levels.max())
            is_possible[action] = (low <= levels) & (levels <= high)
    is_possible = is_possible | model.termination.has_ended(model.states)[:, None]
    return replace(model, support=model.support._replace(reward=model.support.reward & is_possible))


def with_reward_levels(model: POMDP, levels: Levels) -> POMDP:
    """The template with a uniform distribution over the levels that are used."""
    xp, shape = array_module(levels), (*model.logits.transition.shape[:-1], len(levels.values))
    pays_zero = xp.arange(shape[-1]) == xp.argmax(levels.values == 0)
    support = xp.where(model.termination.has_ended(model.states)[:, None], pays_zero, levels.is_used)
    dtype = model.logits.start.dtype
    return replace(
        model,
        logits=model.logits._replace(reward=jnp.asarray(np.zeros(shape, dtype))),
        support=model.support._replace(reward=jnp.asarray(xp.broadcast_to(support, shape))),
        reward_values=jnp.asarray(levels.values, dtype),
    )


def unexplained_rewards(data: Episodes, observation_reward: AnyArray | None) -> tuple[Any, Any]:
    """Each step's reward, less the part that is known to come with its observation, and its weight."""
    xp = array_module(data, observation_reward)
    paid, seen = xp.asarray(data.rewards), data.symbols[:, 1:]
    if observation_reward is not None:
        table = xp.atleast_2d(xp.asarray(observation_reward))
        paid = paid - xp.where(
            seen < 0, 0, table[np.arange(1, data.horizon + 1).clip(max=len(table) - 1), seen]
        )
    return paid.ravel(), xp.where(xp.asarray(data.actions) >= 0, xp.asarray(data.weights)[:, None], 0).ravel()


def _lacks_rewards_of(model: POMDP | KrausPSR, data: Episodes) -> bool:
    if model.has_rewards or data.rewards is None:
        return False
    return is_traced(data.rewards) or bool(np.any(np.asarray(data.rewards)))


def _by_observation(system: System, data: Episodes) -> tuple[Any, ArrayLike]:
    """A table [O], or [H + 1, O] for a model with a horizon, and whether it explains every reward."""
    if data.dimensions is not None:
        return None, False
    xp = array_module(data)
    shape = (1 if system.horizon is None else system.horizon + 1, system.observations + 1)
    seen, paid = data.symbols[:, 1:], xp.asarray(data.rewards)
    # A missing observation takes the last column.
    cells = np.arange(1, data.horizon + 1).clip(max=shape[0] - 1), seen
    table = xp.zeros(shape, paid.dtype)
    if xp is np:
        table[cells] = paid
    else:
        table = table.at[cells].set(paid)
    is_end = np.arange(system.observations) == system.termination.end
    table = table * np.append(~is_end, False)  # neither a missing observation nor the end can pay
    return table[0, :-1] if system.horizon is None else table[:, :-1], xp.all(table[cells] == paid)
