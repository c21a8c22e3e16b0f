"""`train`: whole runs on the device, as one loop of select, play and update."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from omle_jax.agents.agent import Agent, State
from omle_jax.agents.kept import kept
from omle_jax.agents.records import Round
from omle_jax.agents.status import Status, check_status, status_of
from omle_jax.core.errors import InputError
from omle_jax.core.limits import check_size
from omle_jax.core.policy import Policy
from omle_jax.core.spec import Environment
from omle_jax.core.types import AnyArray
from omle_jax.envs.adapters import environment
from omle_jax.inference.tables import Model
from omle_jax.inference.unbatched import anywhere, largest

_BATCH_SHARE, _SMALLEST_BATCH, _LARGEST_BATCH = 16, 32, 4096  # a batch is a share of the buffer


class Trained(NamedTuple):
    """What `train` returns. R bounds the rounds of any run. Those after the last have 0 episodes, and NaN.

    Attributes:
        policy: the recommendation. Its probabilities are NaN if a traced run failed, where any other raises.
        model: the final fit.
        history: a `Round` of arrays [R].
        policies: with `keep_policies`, the one chosen in each round, on a leading axis R.
    """

    policy: Policy
    model: Model
    history: Round[Array, Array]
    policies: Policy | None


class Rounds(NamedTuple):
    """Where a run stands after some rounds, and their records."""

    state: State
    status: Array
    played: Array
    history: Round[Array, Array]
    policies: Policy | None


def train(
    agent: Agent, world: object, key: PRNGKeyArray, *, env_params: PyTree = None, keep_policies: bool = False
) -> Trained:
    """Play all of an agent's episodes in a world, as one program that works under `jit` and `vmap`.

    Args:
        agent: from `Agent.of`.
        world: a model, or a gymnax-style environment.
        key: the source of all randomness.
        env_params: for a gymnax-style environment, in place of its `default_params`.
        keep_policies: whether to return every round's policy, as for computing regret.
    """
    if not isinstance(agent, Agent):
        raise InputError(
            f"agent must come from Agent.of(world, episodes=...), not be a {type(agent).__name__}"
        )
    if not isinstance(env := environment(world, env_params), eqx.Module):
        raise InputError(
            "a Gymnasium environment cannot be traced: use learn, or call select and update yourself"
        )
    agent = agent.expecting(env.spec.has_gaps)
    state, status, _, history, policies = run_rounds(
        agent, env, agent.init(key), jnp.int32(agent.rounds + 1), keep_policies
    )
    check_status(status, agent.estimator)
    return Trained(*agent.conclude(state, status), history, policies)


def mean_return(state: State, discount: float) -> Array:
    """Of the episodes since the last fit."""
    data: Any = state.estimate.buffer.recent_episodes
    return jnp.average(
        jnp.sum(data.rewards * discount ** jnp.arange(data.horizon), axis=1), weights=data.weights
    )


@kept
def run_rounds(
    agent: Agent, env: Environment, state: State, turns: Int[AnyArray, ""], keep_policies: bool = True
) -> Rounds:
    """Take at most this many turns, and record `agent.rounds` of them. A run's last turn is its final fit.

    A round that fails or overfills the buffer is undone. Under `vmap` all final fits share a turn.
    """
    size = min(max(agent.capacity // _BATCH_SHARE, _SMALLEST_BATCH), _LARGEST_BATCH)
    if keep_policies:
        check_size("the policies of all rounds", agent.rounds, *state.policy.successors.shape)

    def play_round(state: State, keys: PRNGKeyArray) -> tuple[State, Round]:
        state, policy, record = agent.select(state, keys[0])

        def add_batch(number: Array, state: State) -> State:
            batch = agent.admitted(state, env.play(policy, size, jax.random.fold_in(keys[1], number)))
            is_wanted = number * size + jnp.arange(size) < record.episodes
            return agent.record(state, dataclasses.replace(batch, weights=batch.weights * is_wanted))

        state = jax.lax.fori_loop(0, largest(-(-record.episodes // size)), add_batch, state)
        return state, record._replace(mean_return=mean_return(state, agent.task.discount))

    def turn(carry: tuple[Rounds, Array]) -> tuple[Rounds, Array]:
        (before, status, played, history, policies), keys = carry[0], carry[0].state.keys()
        is_playing = (status == Status.RUNNING) & (before.episodes < agent.episodes)
        is_final = ~anywhere(is_playing)
        state, record = jax.lax.cond(is_final, lambda: (before, unplayed), lambda: play_round(before, keys))
        key = jnp.where(is_final, jax.random.wrap_key_data(before.key_data), keys[2])
        state = agent.refit(state, key, is_final)

        fault = status_of(agent.estimator, state.estimate)
        is_active = is_playing | (is_final & (status == Status.RUNNING))
        is_kept = is_active & ((fault == Status.RUNNING) | (fault == Status.NEEDS_END))
        row = jnp.where(is_kept & is_playing, played, agent.rounds)
        history, policies = jax.tree.map(
            lambda rows, new: rows.at[row].set(new, mode="drop"),
            (history, policies),
            (record, policies and state.policy),
        )
        status = jnp.where(is_active, jnp.where(is_kept & is_final, jnp.int32(Status.DONE), fault), status)
        state = optax.tree.where(is_kept, state, before)
        return Rounds(state, status, played + (is_kept & is_playing), history, policies), carry[1] + 1

    def unfinished(carry: tuple[Rounds, Array]) -> Array:
        return anywhere((carry[0].status == Status.RUNNING) & (carry[1] < turns))

    unplayed = Round(jnp.int32(0), *[jnp.array(jnp.nan, state.estimate.counts.dtype)] * 7)
    blank = jax.tree.map(
        lambda x: jnp.broadcast_to(x, (agent.rounds, *x.shape)),
        (unplayed, state.policy if keep_policies else None),
    )
    first = Rounds(state, jnp.int32(Status.RUNNING), jnp.int32(0), *blank)
    return jax.lax.while_loop(unfinished, turn, (first, jnp.int32(0)))[0]
