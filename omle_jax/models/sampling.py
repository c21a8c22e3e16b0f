"""Playing a policy in a model."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from omle_jax.core.batching import capacity_for, first_rows
from omle_jax.core.draws import pick
from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.errors import check_count, check_key
from omle_jax.core.limits import check_size
from omle_jax.core.policy import Policy, check_policy
from omle_jax.core.termination import is_final
from omle_jax.inference.operators import Operators
from omle_jax.inference.tables import EXACT, Model, Tables, at_step, policy_for, system_of

_SMALLEST_BATCH_STEPS = 2**12  # sampling this much costs less than a call does


def simulate(model: Model, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes:
    """Episodes of one agent. `omle_jax.simulate` describes them."""
    count, tables = check_count("episodes", episodes), system_of(model)
    check_policy(policy, tables.names)
    check_size("the episodes", count, policy.horizon + 1, *filter(None, [tables.dimensions]))
    capacity = capacity_for(max(count, _SMALLEST_BATCH_STEPS // policy.horizon))
    played = _simulate(tables, policy, capacity, check_key(key))
    return jax.tree.map(lambda field: first_rows(field, count), played)


@eqx.filter_jit
def _simulate(tables: Any, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes:
    policy = policy_for(policy, tables)
    draws = jax.random.uniform(key, (episodes, policy.horizon + 1, 4), tables.dtype)
    if isinstance(tables, Operators):
        emitted, taken, paid = jax.vmap(lambda draws: _play_by_predictions(tables, policy, draws))(draws)
        seen = emitted
    else:
        keys = jax.random.split(key, (*draws.shape[:2], 2)) if tables.is_measured else None
        emitted, seen, taken, paid = jax.vmap(lambda *probability: _play(tables, policy, *probability))(
            draws, keys
        )
    ended = jnp.asarray(is_final(tables.names, tables.observations))[emitted[:, 1:]]
    lengths = jnp.where(ended.any(1), ended.argmax(1) + 1, policy.horizon)
    data = Episodes.from_arrays(seen, taken, lengths=lengths, rewards=paid, terminated=ended.any(1))
    labels = tables.names.observations if tables.dimensions is None else None
    return replace(data, names=tables.names._replace(states=None, observations=labels))


def _play_by_predictions(system: Operators, policy: Policy, draws: Array) -> tuple[Array, Array, Array]:
    """With no hidden state to pay for, a reward that is not scored is its expectation given the history."""
    system.step_reward()

    def drawn(t: Any, mass: Array, draw: Array) -> tuple[Array, Array]:
        probabilities = system.probabilities(t, mass.T)
        at = pick(jnp.where(probabilities > jnp.finfo(mass.dtype).eps, probabilities, 0), draw)
        return at, mass[at] / probabilities[at]

    def step(carry: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple[tuple[Array, Array], tuple]:
        (state, node), (t, draw) = carry, inputs
        action = pick(policy.action_probs[t, node], draw[0])
        outcomes = jnp.matmul(state, at_step(system.matrices, t)[action], precision=EXACT)
        at, after = drawn(t + 1, outcomes.reshape(-1, system.states), draw[1])
        level, seen = jnp.divmod(at, system.observations)
        expected = jnp.sum(at_step(system.state_reward, t)[action] * state)
        paid = expected if system.reward_values is None else system.reward_values[level]
        paid += at_step(system.observation_reward, t)[seen]
        return (after, policy.successors[t, node, action, seen]), (seen, action, paid)

    first, state = drawn(0, system.opening, draws[0, 0])
    node = policy.entries[pick(policy.entry_probs, draws[0, 2]), first]
    _, (seen, taken, paid) = jax.lax.scan(step, (state, node), (jnp.arange(policy.horizon), draws[1:]))
    return jnp.append(first if system.shows_first_observation else MISSING, seen), taken, paid


def _play(tables: Tables, policy: Policy, draws: Array, keys: Any) -> tuple[Array, ...]:
    """What was emitted, what was seen of that, the actions and the rewards."""
    probs, entry = tables.probs, pick(policy.entry_probs, draws[0, 2])

    def shown(t: Any, emitted: Array) -> tuple[Array, Array]:
        """The observation, and the policy's slot for it."""
        if tables.density is None:
            return emitted, emitted
        drawn = tables.density.sample(keys[t, 0], 1)[0].astype(tables.dtype)
        point = drawn.at[emitted].get(mode="fill", fill_value=jnp.nan, wrap_negative_indices=False)
        return point, emitted if policy.regions is None else policy.regions.of_entry(entry).nearest(point)

    def step(carry: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple[tuple[Array, Array], tuple]:
        (state, node), (t, draw) = carry, inputs
        action = pick(policy.action_probs[t, node], draw[0])
        arrival = pick(at_step(probs.transition, t)[action, state], draw[1])
        emitted = pick(at_step(probs.emission, t)[action if tables.emits_by_action else 0, arrival], draw[2])
        if tables.reward_values is None:
            paid = at_step(tables.state_reward, t)[action, state]
        else:
            paid = tables.reward_values[pick(at_step(probs.reward, t)[action, state], draw[3])]
        if tables.reward_noise is not None:
            paid += at_step(tables.reward_noise, t)[action, state] * jax.random.normal(
                keys[t, 1], (), paid.dtype
            )
        paid += at_step(tables.observation_reward, t)[emitted]
        seen, slot = shown(t + 1, emitted)
        return (arrival, policy.successors[t, node, action, slot]), (emitted, seen, action, paid)

    state = pick(probs.start, draws[0, 0])
    first = (
        jnp.int32(MISSING) if probs.first_emission is None else pick(probs.first_emission[state], draws[0, 1])
    )
    opening, slot = shown(0, first)
    steps = jnp.arange(policy.horizon), draws[1:]
    _, (emitted, seen, taken, paid) = jax.lax.scan(step, (state, policy.entries[entry, slot]), steps)
    return jnp.append(first, emitted), jnp.concatenate([opening[None], seen]), taken, paid
