"""Playing a policy in a model."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from omle_jax.base.batching import capacity_for, first_rows
from omle_jax.base.draws import pick
from omle_jax.base.endings import is_final
from omle_jax.base.episodes import MISSING, Episodes
from omle_jax.base.errors import check_count, check_key
from omle_jax.base.matching import policy_for
from omle_jax.base.policy import Policy, check_policy
from omle_jax.base.tables import Model, Tables, at_step, tables_of

_SMALLEST_BATCH_STEPS = 2**12  # sampling this much costs less than a call does


def simulate(model: Model, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes:
    """Sample episodes of the policy's horizon. One that shows `(end)` or an outcome terminates there.

    A step's reward is that of its state and action plus that of the observation that follows, undiscounted.
    The reward of o_0 belongs to no step, so it counts in `value` but not in the episodes' rewards.
    """
    count, tables = check_count("episodes", episodes), tables_of(model)
    check_policy(policy, tables.names)
    capacity = capacity_for(max(count, _SMALLEST_BATCH_STEPS // policy.horizon))
    played = _simulate(tables, policy, capacity, check_key(key))
    return jax.tree.map(lambda field: first_rows(field, count), played)


@eqx.filter_jit
def _simulate(tables: Tables, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes:
    policy = policy_for(policy, tables)
    draws = jax.random.uniform(key, (episodes, policy.horizon + 1, 4), tables.dtype)
    seen, taken, paid = jax.vmap(lambda draws: _play(tables, policy, draws[0], draws[1:]))(draws)
    ended = jnp.asarray(is_final(tables.names, tables.observations))[seen[:, 1:]]
    lengths = jnp.where(ended.any(1), ended.argmax(1) + 1, policy.horizon)
    data = Episodes.from_arrays(seen, taken, lengths=lengths, rewards=paid, terminated=ended.any(1))
    return replace(data, names=tables.names._replace(states=None))


def _play(tables: Tables, policy: Policy, opening: Array, draws: Array) -> tuple[Array, Array, Array]:
    probs = tables.probs

    def step(carry: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple[tuple[Array, Array], tuple]:
        (state, node), (t, draw) = carry, inputs
        action = pick(policy.action_probs[t, node], draw[0])
        arrival = pick(at_step(probs.transition, t)[action, state], draw[1])
        seen = pick(at_step(probs.emission, t)[action if tables.emits_by_action else 0, arrival], draw[2])
        if tables.reward_values is None:
            paid = at_step(tables.state_reward, t)[action, state]
        else:
            paid = tables.reward_values[pick(at_step(probs.reward, t)[action, state], draw[3])]
        paid += at_step(tables.observation_reward, t)[seen]
        return (arrival, policy.successors[t, node, action, seen]), (seen, action, paid)

    state = pick(probs.start, opening[0])
    first = (
        jnp.int32(MISSING) if probs.first_emission is None else pick(probs.first_emission[state], opening[1])
    )
    node = policy.entries[pick(policy.entry_probs, opening[2]), first]
    _, (seen, taken, paid) = jax.lax.scan(step, (state, node), (jnp.arange(policy.horizon), draws))
    return jnp.concatenate([first[None], seen]), taken, paid
