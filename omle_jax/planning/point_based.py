"""A point-based planner of fixed width, compiled, for use inside the learning loop.

A pass goes forward to choose `width` beliefs for each step, and backward to give each its best action and
successors. Given the previous pass's values, it favours the beliefs that greedy actions reach.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.base.policy import Policy
from omle_jax.base.sums import short_sum
from omle_jax.base.tables import EXACT, Tables, at_step
from omle_jax.planning.value import action_values, on_arrival

_OTHER_ACTION_WEIGHT = 0.1  # of reaching a belief by an action that is not greedy, relative to one that is
_TIE_BREAK = 1e-12  # gives an observation of probability zero the successor that suits the prediction


class Graph(NamedTuple):
    """A policy, and the value of each of its nodes in each state."""

    policy: Policy
    values: Float[Array, "H+1 N S"]


def plan_graph(tables: Tables, horizon: int, discount: float, width: int, passes: int) -> Graph:
    """Plan from nothing."""

    def again(_: Array, graph: Graph) -> Graph:
        return replan(tables, graph)

    return jax.lax.fori_loop(0, passes, again, blank_graph(tables, horizon, discount, width))


def blank_graph(tables: Tables, horizon: int, discount: float, width: int) -> Graph:
    """A graph that knows nothing, for `replan` to start from."""
    shape, slots = (horizon, width, tables.actions), tables.observations + 1
    policy = Policy(
        action_probs=jnp.full(shape, 1 / tables.actions, tables.dtype),
        successors=jnp.zeros((*shape, slots), jnp.int32),
        entries=jnp.zeros((1, slots), jnp.int32),
        entry_probs=jnp.ones(1, tables.dtype),
        discount=discount,
    )
    return Graph(policy, jnp.zeros((horizon + 1, width, tables.states), tables.dtype))


def replan(tables: Tables, previous: Graph) -> Graph:
    """One pass, guided by a graph for the same or a nearby model."""
    horizon, width, _ = previous.policy.action_probs.shape
    discount, reward = previous.policy.discount, tables.step_reward()
    informed = jnp.any(previous.values != 0)

    def greedy(t: Array, beliefs: Array, scores: Array) -> Array:
        now = jnp.dot(beliefs, at_step(reward, t).T, precision=EXACT)
        best = jnp.argmax(now + discount * short_sum(scores[:, :, :-1].max(-1), -1), axis=1)
        return jax.nn.one_hot(best, tables.actions, dtype=tables.dtype)

    def expand(carry: tuple[Array, Array], t: Array) -> tuple[tuple[Array, Array], Any]:
        beliefs, reach = carry
        outcomes = _outcomes(tables, t, beliefs)
        chosen = greedy(t, beliefs, _scores(outcomes, previous.values[t + 1]))
        favour = jnp.where(informed, jnp.maximum(chosen, _OTHER_ACTION_WEIGHT), 1)
        mass = outcomes[:, :, :-1] * (reach[:, None] * favour)[:, :, None, None]
        return _representatives(mass.reshape(-1, tables.states), width), (beliefs, outcomes)

    def back_up(later: Array, inputs: tuple[Array, Array, Array]) -> tuple[Array, Any]:
        t, beliefs, outcomes = inputs
        scores = _scores(outcomes + _TIE_BREAK * outcomes[:, :, -1:], later)
        successors = jnp.argmax(scores, axis=-1).astype(jnp.int32)
        chosen = greedy(t, beliefs, scores)
        arriving = on_arrival(tables, t, later[successors[..., :-1]])
        worth = action_values(tables, t, at_step(reward, t), discount, arriving)
        values = short_sum(chosen[..., None] * worth, 1)
        return values, (values, chosen, successors)

    steps, first = jnp.arange(horizon), tables.first_outcomes()
    _, (beliefs, outcomes) = jax.lax.scan(expand, _representatives(first, width), steps)
    at_end = jnp.zeros_like(previous.values[0])
    inputs = steps, beliefs, outcomes
    at_start, (values, chosen, successors) = jax.lax.scan(back_up, at_end, inputs, reverse=True)
    entries = jnp.argmax(_scores(first + _TIE_BREAK * tables.probs.start, at_start), axis=-1).astype(
        jnp.int32
    )
    policy = Policy(chosen, successors, entries[None], previous.policy.entry_probs, discount=discount)
    return Graph(policy, jnp.concatenate([values, at_end[None]]))


def _outcomes(tables: Tables, t: Array, beliefs: Float[Array, "N S"]) -> Float[Array, "N A O+1 S"]:
    """P(observation, next state) after each action; the last slot is for a missing observation."""
    predicted = jnp.einsum("ns,asu->nau", beliefs, at_step(tables.probs.transition, t), precision=EXACT)
    factors = jnp.swapaxes(at_step(tables.probs.emission, t), 1, 2)
    return predicted[:, :, None] * jnp.pad(factors, ((0, 0), (0, 1), (0, 0)), constant_values=1)


def _scores(outcomes: Float[Array, "... S"], values: Float[Array, "N S"]) -> Float[Array, "... N"]:
    return jnp.dot(outcomes, values.T, precision=EXACT)


def _representatives(mass: Float[Array, "C S"], width: int) -> tuple[Float[Array, "N S"], Float[Array, " N"]]:
    """Choose beliefs that cover the candidates, and the probability that each stands for.

    Each next choice is the candidate whose probability times squared Hellinger distance from those already
    chosen is largest, so likely beliefs come first and near-duplicates last.
    """
    reach = short_sum(mass, 1)
    beliefs = jnp.where(reach[:, None] > 0, mass / jnp.where(reach > 0, reach, 1)[:, None], 1 / mass.shape[1])
    roots = jnp.sqrt(beliefs).T

    def choose(distance: Array, _: None) -> tuple[Array, Array]:
        pick = jnp.argmax(reach * distance)
        return jnp.minimum(distance, short_sum((roots - roots[:, pick, None]) ** 2, 0)), pick

    _, picks = jax.lax.scan(choose, jnp.full_like(reach, 2), length=width)
    nearest = jnp.argmax(jnp.dot(roots.T, roots[:, picks], precision=EXACT), axis=1)
    covered = jnp.dot(reach, jax.nn.one_hot(nearest, width, dtype=reach.dtype), precision=EXACT)
    return beliefs[picks], covered / covered.sum()
