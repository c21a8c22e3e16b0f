"""The class of models to search: a template POMDP, whose shapes, zeros and rewards every member shares."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from omle_jax.base.environment import Declaration
from omle_jax.base.episodes import Episodes
from omle_jax.base.errors import InputError, check_count
from omle_jax.base.limits import check_size
from omle_jax.learning.rewards import determined_by_observations, reward_levels
from omle_jax.learning.rows import pack, unpack
from omle_jax.models.pomdp import POMDP


class Form(NamedTuple):
    """What a user said of the model to fit; None where they left it open."""

    states: int | None
    actions: int | None
    observations: int | None
    stationary: bool | None
    emits_by_action: bool | None


def template(world: Declaration, states: int, horizon: int) -> POMDP:
    """The uniform model of a declared form."""
    steps = () if world.stationary else (horizon,)
    if world.emits_by_action:
        emission = (*steps, world.actions, states, world.observations)
    else:
        emission = (*(() if world.stationary else (horizon + 1,)), states, world.observations)
    has_first_table = world.emits_by_action and world.shows_first_observation
    return POMDP.from_probs(
        start=_uniform("start", states),
        transition=_uniform("the transition table", *steps, world.actions, states, states),
        emission=_uniform("the emission table", *emission),
        first_emission=_uniform("first_emission", states, world.observations) if has_first_table else None,
        reward=world.observation_reward,
        stationary=world.stationary,
        action_names=world.names.actions,
        observation_names=world.names.observations,
    )


def template_for(data: Episodes, form: Form) -> POMDP:
    """The template that episodes call for. Sizes that are not given are the least that hold the data."""
    if form.states is None:
        raise InputError("fit needs states=, the number of hidden states, or a model as init=")
    seen, taken = np.asarray(data.observations), np.asarray(data.actions)
    shows_first = bool(np.any(seen[:, 0] >= 0))
    least = Form(
        states=form.states,
        actions=int(taken.max(initial=0)) + 1,
        observations=int(seen.max(initial=0)) + 1,
        stationary=True,
        emits_by_action=bool(np.any(taken > 0) and not shows_first),
    )
    states, actions, observations, stationary, by_action = (
        default if given is None else given for given, default in zip(form, least, strict=True)
    )
    if not stationary and data.horizon == 0:
        raise InputError("stationary=False needs episodes with at least one action")
    sizes = check_count("actions", actions), check_count("observations", observations)
    world = Declaration(*sizes, bool(stationary), bool(by_action), shows_first)
    return _with_rewards_of(template(world, check_count("states", states), data.horizon), data)


def template_like(init: POMDP, data: Episodes, form: Form) -> POMDP:
    """A user's model as the template, unless it contradicts what else they asked for."""
    if not isinstance(init, POMDP):
        raise InputError(f"init must be a POMDP, not {type(init).__name__}")
    for name, given in form._asdict().items():
        if given is not None and given != getattr(init, name):
            raise InputError(f"{name}={given} contradicts init, which has {name}={getattr(init, name)}")
    return _with_rewards_of(init, data)


def _with_rewards_of(model: POMDP, data: Episodes) -> POMDP:
    """Give a model that has no rewards those of the data: a table by observation, or else a distribution."""
    has_rewards = (
        model.reward is not None or model.known_state_reward is not None or model.reward_values is not None
    )
    if has_rewards or data.rewards is None or not np.any(np.asarray(data.rewards)):
        return model
    dtype = model.logits.start.dtype
    table = determined_by_observations(data, model.observations, model.horizon)
    if table is not None:
        return dataclasses.replace(model, reward=jnp.asarray(table, dtype))
    levels = reward_levels(np.asarray(data.rewards)[np.asarray(data.actions) >= 0])
    return with_reward_levels(model, levels, slots=len(levels))


def with_reward_levels(model: POMDP, levels: np.ndarray, slots: int) -> POMDP:
    """The template with a distribution over `levels`. Masked spare slots let a new level keep the shapes."""
    shape = (*model.logits.transition.shape[:-1], slots)
    values = np.pad(levels, (0, slots - len(levels)), mode="edge").astype(model.logits.start.dtype)
    used = np.broadcast_to(np.arange(slots) < len(levels), shape)
    logits, used, values = jax.device_put((np.zeros(shape, values.dtype), used, values))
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
    move, tables = (
        np.eye(distance.shape[1], dtype=mass.dtype)[distance.argmin(1)],
        unpack(mass, before.support),
    )
    return np.asarray(pack(tables._replace(reward=tables.reward @ move)))


def _uniform(what: str, *shape: int) -> np.ndarray:
    check_size(what, *shape)
    return np.full(shape, 1 / shape[-1])
