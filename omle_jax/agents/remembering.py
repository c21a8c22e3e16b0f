"""Policies for a memory model, by value iteration on its states with a KL-UCB bonus on each count.

What was never tried is hoped to lead to a state that has not been met, which pays the most at every step.
"""

import math
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool

from omle_jax.agents.selectors.selector import Task
from omle_jax.core.batching import capacity_for
from omle_jax.core.policy import Policy
from omle_jax.core.tracing import at_step
from omle_jax.solvers.families.penalties import least_ordinary
from omle_jax.solvers.memory.machine import Machine
from omle_jax.solvers.memory.registers import hashes

_LEAST_NODES, _SMALL = 16, 2**18  # a policy with at most so many edges has at least so many nodes
_HURRY = 1e-7  # a further discount, so that a reward is taken at once if waiting gains nothing
_TIE = 1e-11  # as a share of the range of rewards


class Planned(NamedTuple):
    policy: Policy
    value: float
    novelty: float  # the probability of trying something new, by the model


def planned(machine: Machine, task: Task, beta: float, top_reward: float | None) -> Planned:
    """Optimistic within `beta` nats a count. With no `top_reward` it is pessimistic instead, and pure."""
    (horizon, discount), levels, (tables, table) = task, machine.levels, machine.successors
    shown, paid, is_hopeful = (
        machine.contexts(machine.shown),
        machine.contexts(machine.paid),
        top_reward is not None,
    )
    extreme, furthest = (max(top_reward or 0, levels[-1]), np.max) if is_hopeful else (levels[0], np.min)
    least = least_ordinary(levels)

    def limit(mean: np.ndarray, furthest: float, ordinary: float) -> np.ndarray | float:
        """Fear of a huge penalty where none was ever paid would drown all other rewards."""
        return furthest if is_hopeful else np.where(mean < ordinary, furthest, max(furthest, ordinary))

    # Where nothing has ever been left to chance, caution would only shun what was seldom tried.
    beta *= is_hopeful or not (machine.paid.is_sure and machine.shown.is_sure)
    shares = machine.shares / np.maximum(machine.shares.sum(1, keepdims=True), 1e-300)
    means, variances = shares @ levels, np.sum(shares * (levels - (shares @ levels)[:, None]) ** 2, 1)
    means, variances = means[paid.nodes], variances[paid.nodes]
    rewards = _bound(means, variances, limit(means, extreme, least), paid.counts, beta)
    # A pessimist trusts the node above a split that it is new to.
    rewards = np.where((paid.counts if is_hopeful else shares.sum(1)[paid.nodes]) == 0, extreme, rewards)

    width = np.count_nonzero(machine.shown.counts, axis=1).max()
    outcomes = np.argsort(-machine.shown.counts, axis=1)[:, :width]
    probs = np.take_along_axis(machine.shown.probs, outcomes, 1)
    # After the states come one for the end, and as -1 one that has not been met.
    following = np.pad(tables, ((0, 0), (0, 0), (0, 1)), constant_values=len(table))
    values, novelty, unmet, best = np.zeros(len(table) + 2), np.zeros(len(table) + 2), 0.0, []
    ordinary = 0.0  # the least that is left to earn without a penalty
    for t in reversed(range(horizon)):
        nodes, counts = (at_step(each, t) for each in shown)
        if t == horizon - 1 or len(shown.nodes) > 1:
            after, chances = (
                following[table[:, None, None], np.arange(nodes.shape[1])[:, None], outcomes[nodes]],
                probs[nodes],
            )
            is_new = (counts if is_hopeful else chances.sum(2)) == 0
        mean = np.sum(chances * values[after], 2)
        variance = np.sum(chances * (values[after] - mean[..., None]) ** 2, 2)
        bound = _bound(mean, variance, limit(mean, furthest(values[:-2]), ordinary), counts, beta)
        onward = np.where(is_new, unmet, bound)
        worth = at_step(rewards, t) + discount * onward * (1 if is_hopeful else 1 - _HURRY)
        is_best = worth >= worth.max(1, keepdims=True) - _TIE * (levels[-1] - least)
        if not is_hopeful:
            is_best = np.eye(nodes.shape[1], dtype=bool)[np.argmax(is_best * (1 + counts), 1)]
        novelty[:-2] = np.mean(np.where(is_new, 1, np.sum(chances * novelty[after], 2)), 1, where=is_best)
        values[:-2], unmet = worth.max(1), furthest([extreme, extreme + discount * unmet])
        values[-1], novelty[-1], ordinary = unmet, 1, min(least, least + discount * ordinary)
        best.append(is_best)
    start = machine.firsts / machine.firsts.sum()
    return Planned(
        _graph(machine, best[::-1], discount),
        start @ values[machine.entries],
        start @ novelty[machine.entries],
    )


def _bound(
    mean: np.ndarray, variance: np.ndarray, extreme: np.ndarray | float, counts: np.ndarray, beta: float
) -> np.ndarray:
    """Bernstein's form of the KL bound: the outcomes seen shift, and an unseen one may be the extreme."""
    share, room = beta / np.maximum(counts, 1), np.abs(extreme - mean)
    return mean + np.sign(extreme - mean) * np.minimum(np.sqrt(2 * share * variance) + share * room, room)


def room_for(edges: tuple[int, ...]) -> int:
    """The nodes to give a policy with successors of this shape, so that few shapes are compiled."""
    return capacity_for(max(edges[1], min(_LEAST_NODES, _SMALL * edges[1] // math.prod(edges))))


def _graph(machine: Machine, best: list[Bool[np.ndarray, "S A"]], discount: float) -> Policy:
    """States that act alike from some step on share its node. One never met acts as the commonest does."""
    (tables, table), layers = machine.successors, []
    tables = tables.clip(0)
    node_of: np.ndarray = np.zeros(len(table), np.int32)
    for is_best in reversed(best):
        edges = node_of[tables]
        kinds = hashes(np.column_stack([hashes(edges.reshape(len(edges), -1))[table], is_best]))
        _, firsts, node_of = np.unique(kinds, return_index=True, return_inverse=True)
        layers.append((is_best[firsts] / is_best[firsts].sum(1, keepdims=True), edges[table[firsts]]))
    width = room_for((len(layers), max(len(probs) for probs, _ in layers), *tables.shape[1:]))
    probs, edges = (
        np.array([np.resize(each, (width, *each.shape[1:])) for each in part])
        for part in zip(*layers[::-1], strict=True)
    )
    entries = node_of[machine.entries.clip(0)][None]
    parts = probs.astype(np.float32), edges.astype(np.int32), entries.astype(np.int32), np.ones(1, np.float32)
    return Policy(*jax.device_put(parts), discount=discount)
