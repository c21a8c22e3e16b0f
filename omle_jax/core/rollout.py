"""The one scan that plays any policy in any world that traces."""

import inspect
from dataclasses import replace
from typing import NamedTuple, Protocol, runtime_checkable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, PRNGKeyArray, PyTree

from omle_jax.core.batching import capacity_for, first_rows
from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.errors import InputError, check_key, explaining_tracers, is_traced
from omle_jax.core.labels import Names, whole_number
from omle_jax.core.origin import blurred_column, moved
from omle_jax.core.policy import Policy
from omle_jax.core.types import Scalar

_SMALLEST_BATCH_STEPS = 2**12  # sampling this much costs less than a call does
_MUST_TRACE = (
    "the policy and the world run under jit, so they must compute with jax.numpy: no int(), NumPy or Python"
    " `if` on an observation, a memory or a state"
)


@runtime_checkable
class Actor(Protocol):
    """A policy as three pure functions of a memory, which is a pytree of fixed shape.

    An observation is a position or a vector, with -1 or NaN for a missing one, and an action is a position.
    If `start` has an argument `key`, each episode gives it one of its own.
    """

    def start(self, observation: Array, /) -> PyTree: ...

    def act(self, memory: PyTree, /) -> ArrayLike: ...

    def update(self, memory: PyTree, observation: Array, /) -> PyTree: ...


class Outcome(NamedTuple):
    """What follows an action, as in Gymnasium."""

    observation: Array
    reward: Scalar
    terminated: Bool[Array, ""]
    truncated: bool | Array = False


class World(Protocol):
    """One episode's dynamics, as a pytree. `t` counts actions from 0."""

    @property
    def names(self) -> Names: ...

    @property
    def actions(self) -> int: ...

    def matched(self, policy: Policy) -> Policy:
        """The policy with this world's axes."""

    def noise(self, key: PRNGKeyArray, count: int) -> PyTree:
        """The randomness of `count` calls of `reset` or `step`, along a first axis."""

    def reset(self, noise: PyTree) -> tuple[PyTree, Array]:
        """The first state and observation."""

    def step(self, state: PyTree, t: Array, action: Array, noise: PyTree) -> tuple[PyTree, Outcome]: ...


def rollout(
    world: World, policy: Actor, horizon: int, episodes: int, key: PRNGKeyArray, keep_states: bool = False
) -> Episodes:
    """Play episodes side by side. Under a trace, the reward of an action that the world lacks is NaN."""
    key, count = check_key(key), episodes
    if not is_traced(world, policy, key):  # similar calls then share a program
        count = capacity_for(max(episodes, _SMALLEST_BATCH_STEPS // horizon))
    if _is_reusable(policy):
        played = _compiled(world, policy, horizon, count, key, keep_states)
    else:
        played = eqx.filter_jit(lambda world, key: _play(world, policy, horizon, count, key, keep_states))(
            world, key
        )
    data, taken = jax.tree.map(lambda field: first_rows(field, episodes), played)
    if not is_traced(taken) and (wrong := np.setdiff1d(taken, np.arange(world.actions))).size:
        raise InputError(
            f"the policy took the action {wrong[0]}, but the world has actions 0 to {world.actions - 1}"
            if not isinstance(policy, Policy)
            else "the environment showed an observation that is not in its space, or the policy holds NaN"
        )
    return data.as_readings()


def _is_reusable(policy: Actor) -> bool:
    """Whether a compiled program can be kept for it. An object that is no pytree may change unseen."""
    leaves, structure = jax.tree.flatten(eqx.filter(policy, eqx.is_array, inverse=True))
    try:
        hash((*leaves, structure))
    except TypeError:
        return False
    return not jax.tree_util.all_leaves([policy])


def _play(
    world: World, policy: Actor, horizon: int, episodes: int, key: PRNGKeyArray, keep_states: bool
) -> tuple[Episodes, Array]:
    """The episodes, and the lowest and highest action of each, for the host to check."""
    actor = _in_world(policy, world)
    with explaining_tracers(_MUST_TRACE):
        seen, states, taken, (_, paid, terminated, truncated) = jax.vmap(
            lambda keys: _episode(world, actor, horizon, keys, keep_states)
        )(jax.random.split(key, (episodes, 2)))
    over = terminated | truncated
    lengths = jnp.where(over.any(1), over.argmax(1) + 1, horizon)
    happened = jnp.arange(horizon + 1) <= lengths[:, None]
    ended = terminated[jnp.arange(episodes), lengths - 1]
    paid = jnp.where((taken >= 0) & (taken < world.actions), paid, jnp.nan)
    data = Episodes.from_arrays(seen, taken, lengths=lengths, rewards=paid, terminated=ended)
    kept = jnp.where(happened, states, MISSING) if keep_states else None
    taken = jnp.where(happened[:, 1:], taken, 0)
    return replace(data, states=kept, names=world.names), jnp.stack([taken.min(1), taken.max(1)], axis=1)


_compiled = eqx.filter_jit(_play)


def _in_world(policy: Actor, world: World) -> Actor:
    """A world shows vectors as measured from its origin. Regions move there, and others get raw readings."""
    origin = world.names.origin
    if isinstance(policy, Policy):
        own = world.matched(policy).by_position()
        return replace(own, regions=own.regions and own.regions.measured_from(origin)._replace(origin=None))
    if column := blurred_column(origin, None, world.names.columns):
        raise InputError(
            f"{column} lies so far from zero that a policy of your own would see it blurred by float32: use"
            " a Policy, or play it in to_gymnasium(model), or set JAX_ENABLE_X64=1"
        )
    return policy


def _episode(
    world: World, policy: Actor, horizon: int, keys: PRNGKeyArray, keep_states: bool
) -> tuple[Array, Array, Array, Outcome]:
    def read(seen: Array) -> Array:
        return seen if isinstance(policy, Policy) else moved(seen, world.names.origin, None)

    def step(carry: PyTree, inputs: tuple[Array, PyTree]) -> tuple[PyTree, tuple[PyTree, Array, Outcome]]:
        (state, memory), (t, noise) = carry, inputs
        action = whole_number("the policy's action", policy.act(memory))
        state, outcome = world.step(state, t, action, noise)
        memory = policy.update(memory, read(outcome.observation))
        return (state, memory), (state if keep_states else 0, action, outcome)

    noise = world.noise(keys[0], horizon + 1)
    state, first = world.reset(jax.tree.map(lambda rows: rows[0], noise))
    seeded = {"key": keys[1]} if "key" in inspect.signature(policy.start).parameters else {}
    steps = jnp.arange(horizon), jax.tree.map(lambda rows: rows[1:], noise)
    states, actions, outcomes = jax.lax.scan(step, (state, policy.start(read(first), **seeded)), steps)[1]
    seen = jnp.concatenate([first[None], outcomes.observation])
    return seen, jnp.append(state if keep_states else 0, states), actions, outcomes
