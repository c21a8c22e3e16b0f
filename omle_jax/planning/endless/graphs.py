"""A policy graph with cycles, on the host: its values, where it spends its time, and better edges for it."""

from collections.abc import Callable

import numpy as np
import scipy
from jaxtyping import Int
from scipy import sparse

from omle_jax.planning.backup import Graph, best_choices
from omle_jax.planning.beliefs import Beliefs, normalised, stacked, summed, weighted, worth
from omle_jax.planning.dynamics import Step
from omle_jax.planning.endless.envelope import Envelope
from omle_jax.planning.endless.fixed_point import fixed_point

Mass = tuple[Int[np.ndarray, " K"], Beliefs]  # some nodes, and the probability of being at each in each state

_MOST_DIRECT = 512  # pairs of a node and a state
_SWEEPS, _CHEAP_WORK = (200, 2000), 2**25  # a small chain may take more
_FOLLOWED_STEPS, _FOLLOWED_NODES = 100, 256
_MOST_WORK = 2**25  # entries of the branches that are followed


def solved(step: Step, graph: Graph, tolerance: float, has_time: Callable[[], bool] = lambda: True) -> Graph:
    """The graph with values that it earns at least, found from those that it has."""
    states, order = graph.values.shape[1], np.argsort(graph.actions, kind="stable")
    edges = np.searchsorted(graph.actions[order], np.arange(len(step.reward) + 1))
    blocks = [
        (action, slice(*edges[action : action + 2])) for action in np.flatnonzero(np.diff(edges)).tolist()
    ]
    places = np.argsort(order).astype(np.int32)
    leading = [(step.shown[action], places[graph.successors[order[nodes]]]) for action, nodes in blocks]
    layout = (
        np.concatenate([np.tile(seen.data, len(own)) for seen, own in leading]),
        np.concatenate([(own[:, seen.indices] * states + seen.tocoo().row).ravel() for seen, own in leading]),
        np.concatenate([[0], *(np.tile(np.diff(seen.indptr), len(own)) for seen, own in leading)]).cumsum(
            dtype=np.int32
        ),
    )
    observed = sparse.csr_array(layout, (graph.values.size,) * 2)

    def backed_up(values: np.ndarray) -> np.ndarray:
        arriving = (observed @ values.ravel()).reshape(values.shape)
        for action, nodes in blocks:
            arriving[nodes] = step.backed_up(action, arriving[nodes])
        return arriving

    guess = graph.values[order]
    if guess.size <= _MOST_DIRECT:
        moves = sparse.block_diag([step.transition[action] for action in graph.actions[order]], "csr")
        staying = np.eye(guess.size) - step.discount * (moves @ observed).toarray()
        # The transpose needs no pivoting, which would spread a huge penalty's rounding to every state.
        guess = scipy.linalg.lu_solve(
            scipy.linalg.lu_factor(staying.T), step.reward[graph.actions[order]].ravel(), 1
        ).reshape(guess.shape)
    sweeps = int(np.clip(_CHEAP_WORK // observed.nnz, *_SWEEPS))
    found = fixed_point(backed_up, guess, step.discount, tolerance, sweeps, has_time)
    return graph._replace(values=found.values[places] + found.least)


def entering(graph: Graph, first: Beliefs) -> Mass:
    """Each of these weighted beliefs at its best node."""
    return summed(first, Envelope(graph.values).best(first))


def value_of(graph: Graph, first: Beliefs) -> float:
    return float((first @ graph.values.T).max(1).sum())


def occupancy(step: Step, graph: Graph, mass: Mass) -> Mass:
    """About how often each node is visited in each state, by following the heaviest nodes for a while."""
    total, work = mass, 0
    for _ in range(_FOLLOWED_STEPS):
        nodes, rows = heaviest(mass, _FOLLOWED_NODES, _MOST_WORK // (16 * step.emission.shape[1]))
        mass = following(step, graph.actions, graph.successors, (nodes, rows))
        total = summed(stacked([total[1], mass[1]]), np.append(total[0], mass[0]))
        work += rows.size * step.emission.shape[1]
        if work > _MOST_WORK or mass[1].sum() < 1e-3 * (1 - step.discount) * total[1].sum():
            break
    return total


def heaviest(mass: Mass, count: int, entries: int) -> Mass:
    """At most this many nodes, with about at most this many entries."""
    nodes, rows = mass
    kept = np.argsort(-rows.sum(1))[: min(count, 1 + entries * len(nodes) // max(rows.size, 1))]
    return nodes[kept], rows[kept]


def following(step: Step, actions: np.ndarray, successors: np.ndarray, mass: Mass) -> Mass:
    """One step on, discounted."""
    branches = step.branches(mass[1], actions[mass[0]])
    arriving = weighted(branches.belief, step.discount * branches.probability)
    return summed(arriving, successors[mass[0][branches.parent], branches.observation])


def rewired(step: Step, graph: Graph, witnesses: Beliefs) -> Graph:
    """Each edge leads to the best of the graph's nodes for what follows its own node's witness."""
    envelope, branches = Envelope(graph.values), step.branches(witnesses, graph.actions)
    successors = envelope.suited(step)[graph.actions]
    successors[branches.parent, branches.observation] = envelope.best(branches.belief)
    return graph._replace(successors=successors)


def improved(
    step: Step, graph: Graph, first: Beliefs, tolerance: float, rounds: int, rng: np.random.Generator
) -> Graph:
    """Policy graph improvement (Pajarinen and Peltonen 2011): back up each node for the mass it gets.

    Changing many at once can lose, so after a loss a smaller random share of them is tried.
    """
    share, is_new = 1.0, True
    for _ in range(rounds):
        if is_new:
            nodes, mass = occupancy(step, graph, entering(graph, first))
            beliefs = normalised(mass)
            actions, successors, gained = best_choices(step, beliefs, step.branches(beliefs), _Among(graph))
            gains = mass.sum(1) * (gained - worth(beliefs, graph.values, nodes))
        if not (is_useful := gains > tolerance).any():
            break
        is_changed = is_useful & (rng.random(len(nodes)) < share)
        is_changed[rng.choice(np.flatnonzero(is_useful))] = True
        trial = Graph(graph.actions.copy(), graph.successors.copy(), graph.values)
        trial.actions[nodes[is_changed]], trial.successors[nodes[is_changed]] = (
            actions[is_changed],
            successors[is_changed],
        )
        trial = solved(step, trial, tolerance)
        is_new = value_of(trial, first) > value_of(graph, first)
        graph, share = (trial, min(2 * share, 1)) if is_new else (graph, share / 3)
    return graph


class _Among:
    """A graph's own nodes, as those that a backup may lead to."""

    def __init__(self, graph: Graph) -> None:
        self.values, self.envelope = graph.values, Envelope(graph.values)

    def best(self, beliefs: Beliefs) -> tuple[np.ndarray, np.ndarray]:
        return (nodes := self.envelope.best(beliefs)), worth(beliefs, self.values, nodes)

    def suited(self, step: Step) -> Int[np.ndarray, "A O"]:
        return self.envelope.suited(step)


def reachable(successors: Int[np.ndarray, "N O"], firsts: np.ndarray) -> Int[np.ndarray, " K"]:
    is_reached, latest = np.zeros(len(successors), bool), np.unique(firsts)
    while len(latest):
        is_reached[latest] = True
        latest = np.unique((after := successors[latest])[~is_reached[after]])
    return np.flatnonzero(is_reached)


def part_of(graph: Graph, nodes: Int[np.ndarray, " K"]) -> Graph:
    """These nodes, in rising order, which lead only to each other."""
    return Graph(graph.actions[nodes], np.searchsorted(nodes, graph.successors[nodes]), graph.values[nodes])
