"""Policies for a memory model, by value iteration on its states with a KL-UCB bonus on each count.

What was never tried is hoped to lead to a state that has not been met, which pays the most at every step.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from omle_jax.agents.selectors.selector import Task
from omle_jax.core.batching import capacity_for
from omle_jax.core.policy import Policy
from omle_jax.core.tracing import at_step
from omle_jax.solvers.memory.machine import Machine
from omle_jax.solvers.memory.registers import hashes

_TIE = 1e-9  # as a share of the range of rewards


class Planned(NamedTuple):
    policy: Policy
    value: float
    novelty: float  # the probability of trying something new, by the model


def planned(machine: Machine, task: Task, beta: float, top_reward: float | None) -> Planned:
    """Optimistic within `beta` nats a count. With no `top_reward`, it avoids what is untried, and is pure."""
    (horizon, discount), levels, (tables, table) = task, machine.levels, machine.successors
    shown, paid = machine.contexts(machine.shown), machine.contexts(machine.paid)
    hoped = levels[0] if top_reward is None else max(top_reward, levels[-1])
    unknown = max if top_reward is not None else min
    spread = machine.paid.probs @ levels**2 - (machine.paid.probs @ levels) ** 2
    rewards = _upper(machine.means[paid.nodes], spread[paid.nodes], hoped, paid.counts, beta)
    is_untried = (paid.counts if top_reward is not None else machine.paid.counts.sum(1)[paid.nodes]) == 0
    rewards = np.where(is_untried, hoped, rewards)

    width = np.count_nonzero(machine.shown.counts, axis=1).max()
    outcomes = np.argsort(-machine.shown.counts, axis=1)[:, :width]
    probs = np.take_along_axis(machine.shown.probs, outcomes, 1)
    # After the states come one for the end, and as -1 one that has not been met.
    following = np.pad(tables, ((0, 0), (0, 0), (0, 1)), constant_values=len(table))
    values, novelty, unmet, best = np.zeros(len(table) + 2), np.zeros(len(table) + 2), 0.0, []
    for t in reversed(range(horizon)):
        nodes, counts = (at_step(each, t) for each in shown)
        if t == horizon - 1 or len(shown.nodes) > 1:
            after, chances = following[table[:, None, None], np.arange(nodes.shape[1])[:, None], outcomes[nodes]], probs[nodes]
            is_new = (counts if top_reward is not None else chances.sum(2)) == 0
        mean = np.sum(chances * values[after], 2)
        variance = np.sum(chances * (values[after] - mean[..., None]) ** 2, 2)
        onward = np.where(is_new, unmet, _upper(mean, variance, values[:-2].max(), counts, beta))
        worth = at_step(rewards, t) + discount * onward
        is_best = worth >= worth.max(1, keepdims=True) - _TIE * (levels[-1] - levels[0])
        if top_reward is None:
            is_best = np.eye(nodes.shape[1], dtype=bool)[np.argmax(is_best * (1 + counts), 1)]
        novelty[:-2] = np.mean(np.where(is_new, 1, np.sum(chances * novelty[after], 2)), 1, where=is_best)
        values[:-2], unmet = worth.max(1), unknown(hoped, hoped + discount * unmet)
        values[-1], novelty[-1] = unmet, 1
        best.append(is_best)
    start = machine.firsts / machine.firsts.sum()
    return Planned(_graph(machine, best[::-1], discount), start @ values[machine.entries], start @ novelty[machine.entries])


def _upper(mean: np.ndarray, variance: np.ndarray, highest: float, counts: np.ndarray, beta: float) -> np.ndarray:
    """Bernstein's form of the KL-UCB bound: the outcomes seen shift, and an unseen one may be the highest."""
    share, room = beta / np.maximum(counts, 1), np.maximum(highest - mean, 0)
    return mean + np.minimum(np.sqrt(2 * share * np.maximum(variance, 0)) + share * room, room)


def _graph(machine: Machine, best: list[Bool[np.ndarray, "S A"]], discount: float) -> Policy:
    """States that act alike from some step on share its node. One never met acts as the commonest does."""
    (tables, table), layers = machine.successors, []
    tables, node_of = tables.clip(0), np.zeros(len(table), np.int32)
    for is_best in reversed(best):
        edges = node_of[tables]
        kinds = hashes(np.column_stack([hashes(edges.reshape(len(edges), -1))[table], is_best]))
        _, firsts, node_of = np.unique(kinds, return_index=True, return_inverse=True)
        layers.append((is_best[firsts] / is_best[firsts].sum(1, keepdims=True), edges[table[firsts]]))
    width = capacity_for(max(len(probs) for probs, _ in layers))  # so that few shapes are compiled
    probs, edges = (np.array([np.resize(each, (width, *each.shape[1:])) for each in part]) for part in zip(*layers[::-1], strict=True))
    entries = node_of[machine.entries.clip(0)][None]
    return Policy(probs.astype(np.float32), edges.astype(np.int32), entries.astype(np.int32), np.ones(1, np.float32), discount=discount)
