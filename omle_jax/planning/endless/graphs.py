"""A policy graph with cycles on the host: its values, where it spends its time, and better edges for it."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from omle_jax.planning.backup import Graph
from omle_jax.planning.dynamics import Step
from omle_jax.planning.endless.fixed_point import Solution, fixed_point


class Chain:
    """The Markov chain on (node, state) of a graph whose nodes are sorted by action."""

    def __init__(self, step: Step, graph: Graph) -> None:
        self.step, states = step, step.reward.shape[1]
        edges = np.searchsorted(graph.actions, np.arange(len(step.reward) + 1))
        self.blocks = [(action, slice(*edges[action : action + 2])) for action in np.flatnonzero(np.diff(edges))]
        shown = [(step.shown[action], graph.successors[nodes].astype(np.int32)) for action, nodes in self.blocks]
        columns = [(own[:, seen.indices] * states + seen.tocoo().row).ravel() for seen, own in shown]
        data = [np.tile(seen.data, len(own)) for seen, own in shown]
        sizes = [np.tile(np.diff(seen.indptr), len(own)) for seen, own in shown]
        parts = np.concatenate(data), np.concatenate(columns), np.concatenate([[0], *sizes]).cumsum(dtype=np.int32)
        self.observed = sparse.csr_array(parts, (graph.values.size,) * 2)

    def values(self, guess: np.ndarray, tolerance: float, sweeps: int, has_time: Callable[[], bool]) -> Solution:
        def backed_up(values: np.ndarray) -> np.ndarray:
            arriving = (self.observed @ values.ravel()).reshape(values.shape)
            for action, nodes in self.blocks:
                arriving[nodes] = self.step.backed_up(action, arriving[nodes])
            return arriving

        return fixed_point(backed_up, guess, self.step.discount, tolerance, sweeps, has_time)

    def occupancy(self, start: Float[np.ndarray, "N S"], discount: float, sweeps: int) -> Float[np.ndarray, "N S"]:
        """The discounted visits, over this many steps."""
        mass, total, turned = start.copy(), start.copy(), self.observed.T
        for _ in range(sweeps):
            for action, nodes in self.blocks:
                mass[nodes] = mass[nodes] @ self.step.transition[action]
            mass = discount * (turned @ mass.ravel()).reshape(mass.shape)
            total += mass
        return total


def reachable(successors: Int[np.ndarray, "N O"], firsts: np.ndarray) -> Int[np.ndarray, " K"]:
    is_reached, latest = np.zeros(len(successors), bool), np.unique(firsts)
    while len(latest):
        is_reached[latest] = True
        latest = np.unique((following := successors[latest])[~is_reached[following]])
    return np.flatnonzero(is_reached)


def part_of(graph: Graph, nodes: Int[np.ndarray, " K"]) -> tuple[Graph, Int[np.ndarray, " N"]]:
    """These nodes, which lead only to each other, sorted by action; and each old node's new number."""
    nodes = nodes[np.argsort(graph.actions[nodes], kind="stable")]
    numbers = np.full(len(graph.actions), -1)
    numbers[nodes] = np.arange(len(nodes))
    return Graph(graph.actions[nodes], numbers[graph.successors[nodes]], graph.values[nodes]), numbers
