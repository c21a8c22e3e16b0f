"""The exact value of a policy without a horizon: a linear solve in the Markov chain on (node, state)."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from omle_jax.core.batching import capacity_for
from omle_jax.core.errors import InputError, is_traced
from omle_jax.core.policy import Policy
from omle_jax.core.stochastic import StochasticGraph
from omle_jax.inference.tables import System
from omle_jax.planning.discounted_sum import discounted_sum

_LEAST_WIDTH, _FEW_STATES = 16, 16
_MOST_BLOCK_ENTRIES = 2**22


class Moves(eqx.Module):
    """The pairs of a node and an action that a policy takes, in B blocks of K that share their action."""

    actions: Int[Array, " B"]
    nodes: Int[Array, "B K"]
    probs: Float[Array, "B K"]  # 0 for the padding
    edges: Int[Array, "B K O"]

    @classmethod
    def every(cls, policy: Policy) -> "Moves":
        probs, edges = policy.action_probs[0].T, jnp.swapaxes(policy.successors[0, ..., :-1], 0, 1)
        return cls(jnp.arange(len(probs)), jnp.indices(probs.shape)[1], probs, edges)

    @classmethod
    def taken(cls, policy: Policy, states: int) -> "Moves":
        probs, edges = np.asarray(policy.action_probs)[0], np.asarray(policy.successors)[0, ..., :-1]
        counts = np.count_nonzero(probs, axis=0)
        # Each action's last block is padded, which adds at most half to the work.
        width = max(capacity_for(int(counts.sum()) // (4 * int(np.count_nonzero(counts)))), _LEAST_WIDTH)
        width = max(min(width, counts.max(), _MOST_BLOCK_ENTRIES // (edges.shape[-1] * states)), 1)
        padded = [
            np.pad(own, (0, -len(own) % width), constant_values=-1) for own in map(np.flatnonzero, probs.T)
        ]
        nodes = np.concatenate(padded).reshape(-1, width).astype(np.int32)
        actions = np.repeat(np.arange(len(counts), dtype=np.int32), -(-counts // width))
        at = nodes.clip(0), actions[:, None]
        return cls(*jax.device_put((actions, at[0], probs[at] * (nodes >= 0), edges[at])))


def laid_out(policy: Policy, states: int) -> tuple[Policy, Moves]:
    """An endless policy with a model's axes, as its moves and the rest. A concrete one sheds what is idle."""
    if is_traced(policy):
        moves = Moves.every(policy)
    else:
        policy = policy if isinstance(policy, StochasticGraph) else _reachable(policy)
        is_small = policy.action_probs.shape[1] <= _LEAST_WIDTH and states <= _FEW_STATES
        if is_small and not isinstance(policy, StochasticGraph):  # so that all small graphs share a program
            nodes = np.arange(_LEAST_WIDTH) % policy.action_probs.shape[1]
            policy = replace(
                policy, action_probs=policy.action_probs[:, nodes], successors=policy.successors[:, nodes]
            )
        moves = Moves.every(policy) if is_small else Moves.taken(policy, states)
    return replace(policy, successors=None), moves  # type: ignore[arg-type]


def endless_value(system: System, policy: Policy, moves: Moves) -> Float[Array, ""]:
    if (discount := policy.discount_or(system.discount)) >= 1:
        raise InputError(
            "without a horizon, the value needs a discount below 1: give the model or the policy one,"
            " as discount=0.95, or use a policy with a horizon"
        )
    blank = jnp.zeros((policy.action_probs.shape[1], system.states), system.dtype)

    def by_node(by_move: Array) -> Array:
        return blank.at[moves.nodes].add(moves.probs[..., None].astype(system.dtype) * by_move)

    def continued(values: Array) -> Array:
        later = policy.by_edge(values)
        blocks = moves.actions, moves.edges
        return by_node(jax.lax.map(lambda each: system.continued_by(0, each[0], later[each[1]]), blocks))

    def opened(values: Array) -> Array:
        by_entry = jnp.sum(policy.by_edge(values)[policy.entries] * system.first_outcomes(), axis=(1, 2))
        return jnp.sum(policy.entry_probs.astype(system.dtype) * by_entry)

    reward = by_node(system.step_reward()[0][moves.actions, None])
    unit = jax.grad(lambda state: system.probabilities(0, state[:, None])[0])(blank[0])
    work = moves.edges.size * system.states
    return system.start_reward() + discounted_sum(
        jax.grad(opened)(blank), continued, reward, unit, discount, work
    )


def _reachable(policy: Policy) -> Policy:
    """For a value only: a model's later observations are never missing, so those edges are not followed."""
    probs, successors, entries = map(np.asarray, (policy.action_probs, policy.successors, policy.entries))
    reached, newest = np.zeros(probs.shape[1], bool), np.unique(entries)
    while newest.size:
        reached[newest] = True
        heads = successors[0, newest][probs[0, newest] != 0, :-1]
        newest = np.unique(heads[~reached[heads]])
    numbers = (reached.cumsum(dtype=np.int32) - 1) * reached
    return replace(
        policy,
        action_probs=probs[:, reached],  # type: ignore[arg-type]
        successors=numbers[successors[:, reached]],
        entries=numbers[entries],
    )
