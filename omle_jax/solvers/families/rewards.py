"""Giving a template the rewards of its episodes: a table by observation, or a distribution over levels."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from omle_jax.core.batching import capacity_for
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError
from omle_jax.core.matching import matched
from omle_jax.core.termination import has_ended, pays_at_end
from omle_jax.inference.symbols import check_kind, check_symbols
from omle_jax.inference.tables import Model, system_of, tables_of
from omle_jax.models.form import has_rewards
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families.levels import reward_levels
from omle_jax.solvers.families.rows import pack, unpack

NEEDS_REWARD_VALUES = "not all rewards come with observations, so the KrausPSR needs reward_values"


def pays_nothing(model: Model) -> bool:
    tables = jax.device_get(system_of(model))
    return not (tables.first_reward.any() or tables.observation_reward.any() or tables.state_reward.any())


def with_rewards_of(model: POMDP, data: Episodes, are_normal: bool = False) -> POMDP:
    """Give a model that has no rewards those of the data: a table by observation, or else a distribution."""
    if are_normal and data.rewards is None:
        raise InputError("normal_rewards needs episodes with rewards")
    if has_rewards(model) or data.rewards is None or not np.any(np.asarray(data.rewards)):
        return model
    check_kind(tables := tables_of(model), data)
    check_symbols(tables, data := matched(data, model.names, model.actions, model.observations))
    if are_normal:
        return with_normal_rewards(model, unexplained_rewards(data, None)[0])
    table = _determined_by_observations(data, model.observations, model.horizon)
    if table is not None and not pays_at_end(table, model.names):
        return dataclasses.replace(model, reward=jnp.asarray(table, model.logits.start.dtype))
    return with_reward_levels(model, reward_levels(*unexplained_rewards(data, None)))


def with_observed_rewards_of(model: KrausPSR, data: Episodes) -> KrausPSR:
    """The same for a PSR, whose form must already have room for any reward that observations do not tell."""
    if has_rewards(model) or data.rewards is None or not np.any(np.asarray(data.rewards)):
        return model
    system = system_of(model)
    check_symbols(system, data := matched(data, system.names, system.actions, system.observations))
    if (table := _determined_by_observations(data, system.observations, system.horizon)) is None:
        raise InputError(NEEDS_REWARD_VALUES)
    return model.with_rewards(table)


def with_normal_rewards(model: POMDP, rewards: np.ndarray) -> POMDP:
    """The template with a mean for each action and state, and one deviation: at first those of `rewards`."""
    dtype, ended = model.logits.start.dtype, has_ended(model.names, model.states)
    means = np.where(ended, 0, np.full(model.logits.transition.shape[:-1], rewards.mean()))
    means, noise = jax.device_put((means.astype(dtype), np.log(np.array(rewards.std() or 1, dtype))))
    return dataclasses.replace(model, known_state_reward=means, log_reward_noise=noise)


def with_reward_levels(model: POMDP, levels: np.ndarray, spare_slots: bool = False) -> POMDP:
    """The template with a distribution over `levels`. Masked spare slots let a new level keep the shapes."""
    ended = has_ended(model.names, model.states)
    values = np.append(levels, [0] if ended.any() and 0 not in levels else [])
    slots = np.arange(capacity_for(max(len(values), 4)) if spare_slots else len(values))
    used = np.where(ended[:, None], slots == np.argmax(values == 0), slots < len(levels))
    values = np.pad(values, (0, len(slots) - len(values)), mode="edge").astype(model.logits.start.dtype)
    shape = (*model.logits.transition.shape[:-1], len(slots))
    logits, used, values = jax.device_put(
        (np.zeros(shape, values.dtype), np.broadcast_to(used, shape), values)
    )
    return dataclasses.replace(
        model,
        logits=model.logits._replace(reward=logits),
        support=model.support._replace(reward=used),
        reward_values=values,
    )


def relevelled(mass: np.ndarray, before: POMDP, after: POMDP) -> np.ndarray:
    """Rows of probabilities or counts, with each reward level's share moved to the nearest new level."""
    if after.reward_values is None:
        return mass
    distance = np.abs(np.asarray(before.reward_values)[:, None] - np.asarray(after.reward_values))
    move = np.eye(distance.shape[1], dtype=mass.dtype)[distance.argmin(1)]
    tables = unpack(mass, before.support)
    return np.asarray(pack(tables._replace(reward=tables.reward @ move)))


def unexplained_rewards(
    data: Episodes, observation_reward: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """Every step's reward, less the part that is known to come with its observation, and its weight."""
    episode, step, seen, paid = _steps(data)
    if observation_reward is not None:
        table = np.asarray(observation_reward)
        paid = paid - np.where(seen < 0, 0, table[seen] if table.ndim == 1 else table[step + 1, seen])
    return paid, np.asarray(data.weights)[episode]


def _determined_by_observations(data: Episodes, observations: int, horizon: int | None) -> np.ndarray | None:
    """The table [O], or [H + 1, O] given a horizon, that explains every reward; None if there is none."""
    _, step, seen, paid = _steps(data)
    row = np.zeros_like(step) if horizon is None else step + 1
    table = np.zeros((1 if horizon is None else horizon + 1, observations + 1))
    if data.dimensions is not None or seen.max() >= observations or row.max() >= len(table):
        return None
    table[row, seen] = paid
    table[:, -1] = 0  # a missing observation pays nothing
    if np.any(table[row, seen] != paid):
        return None
    return table[0, :-1] if horizon is None else table[:, :-1]


def _steps(data: Episodes) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The episode, step, following observation and reward of every action."""
    episode, step = np.nonzero(np.asarray(data.actions) >= 0)
    return (
        episode,
        step,
        data.symbols[episode, step + 1],
        np.asarray(data.rewards)[episode, step],
    )
