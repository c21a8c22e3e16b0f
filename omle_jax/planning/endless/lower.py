"""The lower bound without a horizon: one policy graph that grows, with a sound alpha vector for each node."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.linalg import spsolve

from omle_jax.planning.backup import Graph, back_up
from omle_jax.planning.beliefs import Beliefs, worth
from omle_jax.planning.dynamics import Step
from omle_jax.planning.endless.graphs import Chain, part_of, reachable

_PRODUCTS_AT_ONCE = 2**18
_MOST_ENTRIES = 2**26  # of the alpha vectors
_MOST_SWEEPS = 200


class Envelope:
    """The search for the best of some vectors. It runs in float32, on their differences from the highest."""

    def __init__(self, values: Float[np.ndarray, "K S"], nodes: Int[np.ndarray, " K"]) -> None:
        self.top = values.max(0)
        self.blocks: list[np.ndarray] = []
        self.nodes = nodes[:0]
        self.add(values, nodes)

    def add(self, values: Float[np.ndarray, "K S"], nodes: Int[np.ndarray, " K"]) -> None:
        """Blocks of like size are joined, so that they stay few and each vector is seldom copied."""
        self.blocks.append((values - self.top).clip(-1e37).T.astype(np.float32, order="C"))
        self.nodes = np.append(self.nodes, nodes)
        while len(self.blocks) > 1 and self.blocks[-2].size < max(3 * self.blocks[-1].size, 2**16):
            self.blocks[-2:] = [np.hstack(self.blocks[-2:])]

    def best(self, beliefs: Beliefs) -> Int[np.ndarray, " N"]:
        rough, count = beliefs.astype(np.float32), beliefs.shape[0]
        if not sparse.issparse(rough):
            rough[rough < 1e-20] = 0  # subnormal products are slow
        chosen, highest, first = np.zeros(count, int), np.full(count, -np.inf), 0
        for block in self.blocks:
            size = max(256, _PRODUCTS_AT_ONCE // block.shape[1])
            for rows in (slice(at, at + size) for at in range(0, count, size)):
                products = (rough if count <= size else rough[rows]) @ block
                own = products.argmax(1)
                found = products[np.arange(len(own)), own]
                np.putmask(chosen[rows], found >= highest[rows], first + own)
                np.maximum(highest[rows], found, out=highest[rows])
            first += block.shape[1]
        return self.nodes[chosen]


class LowerBound:
    """A backup may lead only to the nodes of the `envelope`. Others stay for as long as those lead to them."""

    def __init__(self, step: Step) -> None:
        """It begins with the policies that repeat one action."""
        self.step, (actions, observations, states) = step, step.emission.shape
        staying = (sparse.eye_array(states) - step.discount * sparse.csc_array(each) for each in step.transition)
        values = [spsolve(matrix.tocsc(), paid) for matrix, paid in zip(staying, step.reward, strict=True)]
        own = np.arange(actions)
        self._room = max(_MOST_ENTRIES // (states + observations), 4 * actions)
        self._store = Graph(np.empty(self._room, int), np.empty((self._room, observations), int), np.empty((self._room, states)))
        self.size = 0
        self._choose(self._append(Graph(own, np.repeat(own[:, None], observations, 1), np.array(values))))

    @property
    def graph(self) -> Graph:
        return Graph(*(part[: self.size] for part in self._store))

    @property
    def values(self) -> Float[np.ndarray, "K S"]:
        return self._store.values

    @property
    def room(self) -> int:
        """For further nodes."""
        return self._room - self.size

    def best(self, beliefs: Beliefs) -> tuple[Int[np.ndarray, " N"], Float[np.ndarray, " N"]]:
        return (nodes := self.envelope.best(beliefs)), worth(beliefs, self.values, nodes)

    def suited(self, step: Step) -> Int[np.ndarray, "A O"]:
        return self._suited

    def back_up(self, beliefs: Beliefs, least_gain: float) -> None:
        if beliefs.shape[0] <= self.room:
            new = back_up(self.step, beliefs, self.step.branches(beliefs), self, self.best(beliefs)[1] + least_gain)
            if len(new.actions):
                self.envelope.add(new.values, self._append(new))

    def prune(self, beliefs: Beliefs) -> None:
        """Choose only among the nodes that are best at one of these beliefs."""
        self._choose(np.unique(self.envelope.best(beliefs)))
        if self.room < self._room // 4:
            kept = reachable(self.graph.successors, self.envelope.nodes)
            numbers = np.searchsorted(kept, np.arange(self.size))
            for new, old in enumerate(kept):  # in place, as a copy would double the memory
                for part in self._store:
                    part[new] = part[old]
            self.size = len(kept)
            self.graph.successors[:] = numbers[self.graph.successors]
            self._choose(numbers[self.envelope.nodes])

    def close_cycles(self, beliefs: Beliefs, weights: np.ndarray, tolerance: float, has_time: Callable[[], bool]) -> None:
        """Add a copy of the best nodes at these beliefs whose edges stay among them, and solve for its values.

        That is policy iteration (Hansen 1998), and does at once what backups do in 1 / (1 - discount) rounds.
        """
        nodes, own = np.unique(self.envelope.best(beliefs), return_inverse=True)
        if len(nodes) > self.room:
            return
        shares = weights / np.bincount(own, weights)[own]
        witnesses = sparse.csr_array((shares, (own, np.arange(len(own))))) @ beliefs
        graph = Graph(*(part[nodes] for part in self._store))
        graph = part_of(rewired(self.step, graph, witnesses), np.arange(len(nodes)))[0]
        found = Chain(self.step, graph).values(graph.values, tolerance, _MOST_SWEEPS, has_time)
        import os
        if os.environ.get('D'): print(len(nodes), (beliefs[:1]@self.values[nodes].T).max(), (beliefs[:1]@found.values.T).max(), found.least, found.most)
        new = Graph(graph.actions, graph.successors + self.size, found.values + found.least)
        self.envelope.add(new.values, self._append(new))

    def _append(self, new: Graph) -> Int[np.ndarray, " K"]:
        nodes = np.arange(self.size, self.size + len(new.actions))
        for part, rows in zip(self._store, new, strict=True):
            part[self.size : self.size + len(nodes)] = rows
        self.size += len(nodes)
        return nodes

    def _choose(self, nodes: Int[np.ndarray, " K"]) -> None:
        self.envelope = Envelope(self.values[nodes], nodes)
        self._suited = suited_nodes(self.step, self.envelope)


def suited_nodes(step: Step, envelope: Envelope) -> Int[np.ndarray, "A O"]:
    return envelope.best(step.emission.reshape(-1, step.emission.shape[2])).reshape(len(step.reward), -1)


def rewired(step: Step, graph: Graph, witnesses: Beliefs) -> Graph:
    """Each edge leads to the best of these nodes for the belief that follows its node's witness."""
    envelope, branches = Envelope(graph.values, np.arange(len(graph.actions))), step.branches(witnesses, graph.actions)
    successors = suited_nodes(step, envelope)[graph.actions]
    successors[branches.parent, branches.observation] = envelope.best(branches.belief)
    return graph._replace(successors=successors)
