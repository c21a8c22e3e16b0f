"""Templates: a POMDP whose shapes, zeros, labels and known rewards every fitted model will share."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from omle_jax.base.batching import capacity_for
from omle_jax.base.environment import Declaration
from omle_jax.base.episodes import Episodes
from omle_jax.base.errors import InputError, check_count
from omle_jax.base.labels import END, Labels, Names, count_and_labels, or_numbers, positions
from omle_jax.base.limits import check_size
from omle_jax.base.matching import matched
from omle_jax.base.tables import Model, tables_of
from omle_jax.inference.symbols import check_symbols
from omle_jax.learning.rewards import determined_by_observations, reward_levels
from omle_jax.learning.rows import pack, unpack
from omle_jax.models.pomdp import POMDP


class Form(NamedTuple):
    """What a user said of the model to fit; None where they left it open."""

    states: int | None
    actions: int | Sequence[Any] | None = None
    observations: int | Sequence[Any] | None = None
    stationary: bool | None = None
    emits_by_action: bool | None = None


def declared(world: Declaration, states: int, horizon: int, terminates: bool = False) -> POMDP:
    """The uniform model of a declared form. If episodes terminate, it has a last state for their end."""
    labels, reward, state_names = world.names.observations, world.observation_reward, None
    terminates = terminates or END in (labels or ())
    if terminates:
        state_names = (*or_numbers(None, states), END)
        if END not in (labels := or_numbers(labels, world.observations)):
            labels, reward = (*labels, END), None if reward is None else np.insert(reward, len(labels), 0, -1)
    states, observations = states + terminates, len(labels) if labels else world.observations
    steps = () if world.stationary else (horizon,)
    emitters = (*steps, world.actions) if world.emits_by_action else tuple(step + 1 for step in steps)
    check_size("the transition table", *steps, world.actions, states, states)
    check_size("the emission table", *emitters, states, observations)

    starts, moves, shows = np.ones(states), np.ones((states, states)), np.ones((states, observations))
    if terminates and labels is not None:
        starts[-1], moves[-1, :-1], shows[-1] = 0, 0, 0
        shows[:, labels.index(END)] = np.arange(states) == states - 1
    starts, moves, shows = (table / table.sum(-1, keepdims=True) for table in (starts, moves, shows))
    return POMDP.from_probs(
        start=starts,
        transition=np.broadcast_to(moves, (*steps, world.actions, *moves.shape)),
        emission=np.broadcast_to(shows, (*emitters, *shows.shape)),
        first_emission=shows if world.emits_by_action and world.shows_first_observation else None,
        reward=reward,
        stationary=world.stationary,
        state_names=state_names,
        action_names=world.names.actions,
        observation_names=labels,
    )


def for_data(data: Episodes, form: Form) -> POMDP:
    """The template that episodes call for. Sizes that are not given are the least that hold the data."""
    if form.states is None:
        raise InputError("fit needs states=, the number of hidden states, or a model as init=")
    seen, taken = np.asarray(data.observations), np.asarray(data.actions)
    actions, action_labels = _axis("actions", form.actions, data.names.actions, taken)
    observations, labels = _axis("observations", form.observations, data.names.observations, seen)
    shows_first, stationary = bool(np.any(seen[:, 0] >= 0)), form.stationary in (None, True)
    by_action = (
        actions > 1 and not shows_first if form.emits_by_action is None else bool(form.emits_by_action)
    )
    if not stationary and data.horizon == 0:
        raise InputError("stationary=False needs episodes with at least one action")
    world = Declaration(
        actions, observations, stationary, by_action, shows_first, names=Names(None, action_labels, labels)
    )
    terminates = bool(np.any(np.asarray(data.terminated)))
    return _with_rewards_of(
        declared(world, check_count("states", form.states), data.horizon, terminates), data
    )


def _axis(what: str, given: Any, labels: Labels | None, symbols: np.ndarray) -> tuple[int, Labels | None]:
    if given is None:
        return (int(symbols.max(initial=0)) + 1, None) if labels is None else (len(labels), labels)
    count, named = count_and_labels(what, given)
    return count, labels if named is None and len(labels or ()) == count else named


def like(init: Model, data: Episodes, form: Form) -> Model:
    """A user's model as the template, with the data's rewards if it is a POMDP that has none."""
    check_form(init, form)
    return _with_rewards_of(init, data) if isinstance(init, POMDP) else init


def for_world(init: Model, world: Declaration) -> Model:
    """A user's model as the template, with the world's known rewards if it is a POMDP that has none."""
    built, known = init.pomdp(), world.observation_reward
    if built.actions != world.actions:
        raise InputError(f"init has {built.actions} actions, but the world has {world.actions}")
    if has_rewards(built):
        return init
    if not isinstance(init, POMDP):
        raise InputError(f"{type(init).__name__}.pomdp() must state its rewards: only a POMDP is given them")
    if known is not None and init.names.observations and world.names.observations:
        found = positions(init.names.observations, world.names.observations)
        known = np.where(found < 0, 0, known[..., found])
    return init.with_rewards(known)


def check_form(init: Model, form: Form) -> None:
    """Refuse a model that contradicts what else was asked for."""
    tables_of(init)
    built = init.pomdp()
    for name, given in form._asdict().items():
        own = getattr(built, name) if np.ndim(given) == 0 else list(getattr(built.names, name) or ())
        if given is not None and own != (given if np.ndim(given) == 0 else list(given)):
            raise InputError(f"{name}={given} contradicts init, which has {name}={own}")


def has_rewards(model: POMDP) -> bool:
    return any(table is not None for table in (model.reward, model.known_state_reward, model.reward_values))


def _with_rewards_of(model: POMDP, data: Episodes) -> POMDP:
    """Give a model that has no rewards those of the data: a table by observation, or else a distribution."""
    if has_rewards(model) or data.rewards is None or not np.any(np.asarray(data.rewards)):
        return model
    data = matched(data, model.names, model.actions, model.observations)
    check_symbols(tables_of(model), data)
    table = determined_by_observations(data, model.observations, model.horizon)
    # The end shows again at every later step, so it cannot be what pays.
    if table is not None and not np.any(
        table[..., np.array(or_numbers(model.names.observations, model.observations)) == END]
    ):
        return dataclasses.replace(model, reward=jnp.asarray(table, model.logits.start.dtype))
    return with_reward_levels(model, reward_levels(np.asarray(data.rewards)[np.asarray(data.actions) >= 0]))


def with_reward_levels(model: POMDP, levels: np.ndarray, spare_slots: bool = False) -> POMDP:
    """The template with a distribution over `levels`. Masked spare slots let a new level keep the shapes."""
    has_ended = np.array(or_numbers(model.names.states, model.states)) == END
    values = np.append(levels, [0] if has_ended.any() and 0 not in levels else [])
    slots = np.arange(capacity_for(max(len(values), 4)) if spare_slots else len(values))
    used = np.where(has_ended[:, None], slots == np.argmax(values == 0), slots < len(levels))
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
