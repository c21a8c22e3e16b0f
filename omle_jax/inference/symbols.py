"""Episodes as column numbers of a model's tables, a chunk at a time, with episodes on the last axis."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from omle_jax.base.episodes import MISSING, Episodes
from omle_jax.base.errors import InputError, refuse_any
from omle_jax.base.tables import Tables


class Symbols(NamedTuple):
    """What n episodes select from each table. -1 selects nothing: a missing value, or a step past the end."""

    first: Int[Array, " n"]  # o_0
    action: Int[Array, "H n"]
    emission: Int[Array, "H n"]  # o, or a · O + o where emissions depend on the action
    reward: Int[Array, "H n"] | None  # a · R + the level of the reward, if the model scores rewards


def encode(tables: Tables, data: Episodes) -> Symbols:
    """The symbols of `data`. One that is out of range selects a column past the table's end."""
    action, seen = data.actions.T, data.observations.T[1:]
    emission = seen
    if tables.emits_by_action:
        row = jnp.where(seen < tables.observations, action, tables.actions)
        emission = jnp.where(seen < 0, MISSING, row * tables.observations + seen)
    reward = None
    if tables.reward_values is not None and data.rewards is not None:
        steps = jnp.minimum(jnp.arange(data.horizon), len(tables.observation_reward) - 1)[:, None]
        explained = jnp.where(seen < 0, 0, tables.observation_reward[steps, seen])
        distance = jnp.abs((data.rewards.T - explained)[..., None] - tables.reward_values)
        level = jnp.argmin(distance, axis=-1).astype(action.dtype)
        reward = jnp.where(action < 0, MISSING, action * len(tables.reward_values) + level)
    return Symbols(data.observations[:, 0], action, emission, reward)


def check_symbols(tables: Tables, data: Episodes) -> None:
    """Refuse episodes that the model has no table entry for."""
    seen, taken = np.asarray(data.observations), np.asarray(data.actions)
    for name, symbols, count in (
        ("observations", seen, tables.observations),
        ("actions", taken, tables.actions),
    ):
        refuse_any(name, symbols, symbols >= count, f"is {{}}, but the model has {name} 0 to {count - 1}")
    if tables.probs.first_emission is None and np.any(seen[:, 0] >= 0):
        raise InputError(
            f"episode {np.argmax(seen[:, 0] >= 0)} has a first observation, but the model shows nothing"
            " before the first action, as one from a .pomdp file never does: leave o_0 empty, or use a model"
            " with a first_emission, such as the fit saved as .safetensors"
        )
    tables.check_horizon("the longest episode", int(np.any(taken >= 0, axis=0).sum()))
