"""The migration of results folders in format 1, whose worlds were drawn by NumPy from the same seeds.

A run that was stopped there must go on in the world that it began in.
"""

import dataclasses
import math
import warnings
from collections.abc import Collection
from pathlib import Path

import jax
import msgspec
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.draws import generator
from omle_jax.experiments import folders
from omle_jax.experiments.config import worlds
from omle_jax.experiments.config.reading import read_config
from omle_jax.experiments.config.schema import Config
from omle_jax.games.forms.pomg import POMG
from omle_jax.models.pomdp import POMDP

_CHANGED_DEFAULTS = ("name", "states", "stationary")  # of the learner


def as_begun(resolved: Config, given: Collection[str], folder: Path) -> Config:
    """A sweep's cell with the defaults that it began with, for those keys that the sweep does not give."""
    if not folders.is_format_1(folder):
        return resolved
    held = read_config(folder / folders.CONFIG)
    kept = {name: getattr(held.learner, name) for name in _CHANGED_DEFAULTS if f"learner.{name}" not in given}
    begun = msgspec.structs.replace(
        resolved,
        learner=msgspec.structs.replace(resolved.learner, **kept),
        discount=resolved.discount if "discount" in given else held.discount,
    )
    then = [f"discount {begun.discount:g}"] * (begun.discount != resolved.discount)
    then += [f"learner.{key} {each}" for key, each in kept.items() if each != getattr(resolved.learner, key)]
    if then:
        warnings.warn(
            f"{folder.parent} goes on with {', '.join(then)}, with which release 0.1.0 began it."
            " For the present defaults, choose another --out.",
            stacklevel=1,
        )
    return begun


def as_drawn_then(env: worlds.Env, world: worlds.World, key: PRNGKeyArray) -> worlds.World:
    """The world that `env` stood for, given the one that it stands for now."""
    if isinstance(env, worlds.Lock | worlds.MultistepLock | worlds.GaussianLock):
        return world._replace(env=_recoded(world.env, generator(key).integers(env.actions, size=env.length)))
    if isinstance(env, worlds.Random):
        *probs, reward = _tables(
            env.states, env.actions, env.observations, env.alpha, jax.random.key(env.seed)
        )
        return world._replace(env=POMDP.from_probs(*probs, reward=reward))
    if isinstance(env, worlds.RandomGame):
        acts = (env.actions,) * env.players
        sees = (env.observations,) * env.players
        keys = jax.random.split(jax.random.key(env.seed))
        start, transition, emission, _ = _tables(
            env.states, math.prod(acts), math.prod(sees), env.alpha, keys[0]
        )
        tables = start, transition.reshape(*acts, env.states, -1), emission.reshape(-1, *sees)
        paid = generator(keys[1]).random((env.players, *acts, env.states))
        return world._replace(env=POMG.from_probs(*tables, state_reward=paid))
    return world


def _recoded(lock: POMDP, code: np.ndarray) -> POMDP:
    """Each step's actions turn until the right one is the code's."""
    turns = np.asarray(lock.transition)[:, :, 0, 0].argmax(1) - code
    steps, actions = np.arange(len(code))[:, None], (np.arange(lock.actions) + turns[:, None]) % lock.actions
    logits, support = (
        each._replace(transition=each.transition[steps, actions]) for each in (lock.logits, lock.support)
    )
    paid = jax.tree.map(lambda table: table[steps, actions], lock.known_state_reward)
    return dataclasses.replace(lock, logits=logits, support=support, known_state_reward=paid)


def _tables(
    states: int, actions: int, observations: int, alpha: float, key: PRNGKeyArray
) -> list[np.ndarray]:
    rng = generator(key)
    drawn = emission = rng.dirichlet(np.ones(observations), states)
    if alpha > 0:
        own = rng.permutation(observations)[:states, None] == np.arange(observations)
        blends = ((1 - share) * drawn + share * own for share in np.linspace(0, 1, 201))
        emission = next((blend for blend in blends if np.linalg.svdvals(blend)[-1] >= alpha), own)
    return [
        rng.dirichlet(np.ones(states)),
        rng.dirichlet(np.ones(states), (actions, states)),
        emission,
        rng.random(observations),
    ]
