"""Point-based value iteration (PBVI; Pineau, Gordon and Thrun 2003) with a fixed budget, which traces.

A pass goes forward to choose `width` beliefs for each step, and backward to give each its best action and
successors. Given the previous pass's values, it favours the beliefs that greedy actions reach. Beliefs are
columns, so that every operation runs along them.
"""

from typing import NamedTuple, TypeGuard

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from omle_jax.core.policy import Policy
from omle_jax.core.tracing import at_step
from omle_jax.inference.sums import largest_with_index, short_sum
from omle_jax.inference.tables import EXACT, System, Tables
from omle_jax.models.quantising import quantised, regions_for
from omle_jax.planning import native

OTHER_ACTION_WEIGHT = 0.1  # of reaching a belief by an action that is not greedy, relative to one that is
_TIE_BREAK = 1e-12  # gives an observation of probability zero the successor that suits the prediction


class Graph(NamedTuple):
    """A policy, and the alpha vector of each of its nodes."""

    policy: Policy
    values: Float[Array, "H+1 N S"]


def plan_graph(tables: System, horizon: int, discount: float, width: int, passes: int) -> Graph:
    """Plan from nothing."""

    def again(_: Array, graph: Graph) -> Graph:
        return replan(tables, graph)

    return jax.lax.fori_loop(0, passes, again, blank_graph(tables, horizon, discount, width))


def blank_graph(tables: System, horizon: int, discount: float, width: int) -> Graph:
    """A graph that knows nothing, for `replan` to start from. Its regions suit this model, and are kept."""
    tables = quantised(tables, regions := regions_for(tables))
    width = tables.actions if _shows_state(tables) else width
    shape, slots = (horizon, width, tables.actions), tables.observations + 1
    policy = Policy(
        action_probs=jnp.full(shape, 1 / tables.actions, tables.dtype),
        successors=jnp.zeros((*shape, slots), jnp.int32),
        entries=jnp.zeros((1, slots), jnp.int32),
        entry_probs=jnp.ones(1, tables.dtype),
        discount=discount,
    )
    return Graph(policy.within(regions), jnp.zeros((horizon + 1, width, tables.states), tables.dtype))


def _shows_state(tables: System) -> TypeGuard[Tables]:
    return isinstance(tables, Tables) and tables.shows_state


def replan(tables: System, previous: Graph) -> Graph:
    """One pass, guided by a graph for the same or a nearby model."""
    if _shows_state(tables):
        return _by_value_iteration(tables, previous.policy)
    regions = previous.policy.regions
    tables = quantised(tables, regions and regions.of_entry(0))
    discount = previous.policy.discount_or(tables.discount)
    if kernel := native.kernel_of("point_based", tables):
        found = native.replanned(kernel, tables, previous.values, discount, OTHER_ACTION_WEIGHT, _TIE_BREAK)
    else:
        found = _replanned(tables, previous.values, discount)
    values, chosen, successors, entries = found
    policy = Policy(
        chosen, successors, entries[None], previous.policy.entry_probs, regions=regions, discount=discount
    )
    return Graph(policy, values)


def _replanned(tables: System, previous: Float[Array, "H+1 N S"], discount: float) -> list[Array]:
    horizon, width = len(previous) - 1, previous.shape[1]
    reward, informed = tables.step_reward(), jnp.any(previous != 0)

    def greedy(t: Array, beliefs: Array, onward: Float[Array, "O+1 A N"]) -> Float[Array, "A N"]:
        now = jnp.dot(at_step(reward, t), beliefs, precision=EXACT)
        # A true reduction, or XLA would work all this out again for each use of the result.
        best = jnp.argmax(now + discount * short_sum(onward[:-1], 0), axis=0)
        return jax.nn.one_hot(best, tables.actions, dtype=tables.dtype, axis=0)

    def padded(mass: Array) -> Float[Array, "S C"]:
        candidates = max(tables.observations * tables.actions * width, tables.observations + 1)
        return jnp.pad(mass, ((0, 0), (0, candidates - mass.shape[1])))

    def expand(mass: Float[Array, "S C"], t: Array) -> tuple[Array, Array]:
        beliefs, reach = _representatives(mass, tables.probabilities(t, mass), width)
        outcomes = tables.outcomes(t, beliefs)
        chosen = greedy(t, beliefs, largest_with_index(_dot_products(previous[t + 1], outcomes))[0])
        favour = jnp.where(informed, jnp.maximum(chosen, OTHER_ACTION_WEIGHT), 1)
        return padded((outcomes[:, :-1] * (reach * favour)).reshape(len(mass), -1)), beliefs

    def back_up(later: Array, inputs: tuple[Array, Array]) -> tuple[Array, PyTree]:
        t, beliefs = inputs
        outcomes = tables.outcomes(t, beliefs)
        onward, successors = largest_with_index(
            _dot_products(later, outcomes + _TIE_BREAK * outcomes[:, -1:])
        )
        chosen, successors = greedy(t, beliefs, onward).T, successors.T
        worth = at_step(reward, t) + discount * tables.continued(t, later[successors[..., :-1]])
        values = short_sum(chosen[..., None] * worth, 1)
        return values, (values, chosen, successors)

    steps, first = jnp.arange(horizon), tables.first_outcomes().T
    _, beliefs = jax.lax.scan(expand, padded(first), steps)
    at_end = jnp.zeros_like(previous[0])
    at_start, (values, chosen, successors) = jax.lax.scan(back_up, at_end, (steps, beliefs), reverse=True)
    entries = largest_with_index(_dot_products(at_start, first + _TIE_BREAK * tables.start[:, None]))[1]
    return [jnp.concatenate([values, at_end[None]]), chosen, successors, entries]


def _by_value_iteration(tables: Tables, like: Policy) -> Graph:
    """Where the state shows, a node for each action is enough: each state leads to that of its best."""
    reward = tables.step_reward()

    def back_up(later: Float[Array, "A S"], t: Array) -> tuple[Array, Array]:
        onward = jnp.dot(at_step(tables.probs.transition, t), later.max(0), precision=EXACT)
        return (worth := at_step(reward, t) + like.discount_or(tables.discount) * onward), worth

    at_end = jnp.zeros_like(reward[0])
    values = jnp.concatenate(
        [jax.lax.scan(back_up, at_end, jnp.arange(like.horizon), reverse=True)[1], at_end[None]]
    )
    best = jnp.concatenate([values, values.mean(2, keepdims=True)], axis=2).argmax(1).astype(jnp.int32)
    own_action = jnp.broadcast_to(jnp.eye(tables.actions, dtype=tables.dtype), like.action_probs.shape)
    successors = jnp.broadcast_to(best[1:, None, None], like.successors.shape)
    return Graph(Policy(own_action, successors, best[:1], like.entry_probs, discount=like.discount), values)


def _dot_products(values: Float[Array, "N S"], outcomes: Float[Array, "S ..."]) -> Float[Array, "N ..."]:
    flat = jnp.dot(values, outcomes.reshape(len(outcomes), -1), precision=EXACT)
    return flat.reshape(-1, *outcomes.shape[1:])


def _representatives(
    mass: Float[Array, "S C"], reach: Float[Array, " C"], width: int
) -> tuple[Float[Array, "S N"], Float[Array, " N"]]:
    """Choose beliefs that cover the candidates, and the probability that each stands for.

    Each next choice is the candidate whose probability times squared Hellinger distance from those already
    chosen is largest, so likely beliefs come first and near-duplicates last.
    The entries of a PSR's states keep their signs.
    """
    beliefs = jnp.where(reach > 0, mass / jnp.where(reach > 0, reach, 1), 1 / len(mass))
    roots, reach = jnp.copysign(jnp.sqrt(jnp.abs(beliefs)), beliefs), jax.nn.relu(reach)

    def choose(carry: tuple[Array, Array], number: Array) -> tuple[tuple[Array, Array], Array]:
        distance, nearest = carry
        root = roots[:, largest_with_index(reach * distance)[1]]
        apart = short_sum((roots - root[:, None]) ** 2, 0)
        return (jnp.minimum(distance, apart), jnp.where(apart < distance, number, nearest)), root

    numbers = jnp.arange(width, dtype=reach.dtype)
    (_, nearest), chosen = jax.lax.scan(choose, (jnp.full_like(reach, 2), jnp.zeros_like(reach)), numbers)
    covered = jnp.dot((numbers[:, None] == nearest).astype(reach.dtype), reach, precision=EXACT)
    return chosen.T * jnp.abs(chosen.T), covered / covered.sum()
