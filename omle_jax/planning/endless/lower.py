"""The lower bound without a horizon: one policy graph that grows, with a sound alpha vector for each node."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

from omle_jax.planning.backup import Graph, back_up
from omle_jax.planning.beliefs import Beliefs, summed, weighted, worth
from omle_jax.planning.dynamics import Step
from omle_jax.planning.endless.envelope import Envelope
from omle_jax.planning.endless.graphs import improved, reachable, rewired, solved, value_of

_MOST_ENTRIES = 2**26  # of the alpha vectors and the edges
_MOST_BRANCH_ENTRIES = 2**22  # of one batch of backups
_FEW_NODES, _IMPROVEMENTS = 48, 4


class LowerBound:
    """A backup leads only to nodes of the `envelope`. Any other stays for as long as those lead to it."""

    def __init__(self, step: Step) -> None:
        """It begins with the policies that repeat one action."""
        self.step, (actions, observations, states) = step, step.emission.shape
        self.capacity, self.size = max(_MOST_ENTRIES // (states + actions * observations), 4 * actions), 0
        # The system gives memory to these only as they fill.
        self._store = Graph(
            *(
                np.empty((self.capacity, *row), kind)
                for row, kind in (((), int), ((observations,), int), ((states,), float))
            )
        )
        own, paid = np.arange(actions), np.abs(step.reward[step.reward != 0])
        tolerance, edges = 1e-6 * paid.min(initial=1), np.zeros((1, observations), int)
        blind = [solved(step, Graph(own[[at]], edges, step.reward[[at]]), tolerance).values[0] for at in own]
        self._choose(self._append(Graph(own, edges + own[:, None], np.array(blind))))

    @property
    def graph(self) -> Graph:
        return Graph(*(part[: self.size] for part in self._store))

    @property
    def values(self) -> Float[np.ndarray, "K S"]:
        return self._store.values

    def best(self, beliefs: Beliefs) -> tuple[Int[np.ndarray, " N"], Float[np.ndarray, " N"]]:
        return (nodes := self.envelope.best(beliefs)), worth(beliefs, self.values, nodes)

    def suited(self, step: Step) -> Int[np.ndarray, "A O"]:
        return self._suited

    def back_up(self, beliefs: Beliefs, least_gain: float, has_time: Callable[[], bool]) -> None:
        size = 1 + _MOST_BRANCH_ENTRIES * beliefs.shape[0] // (
            self.step.emission[..., 0].size * beliefs.size + 1
        )
        for batch in (beliefs[at : at + size] for at in range(0, beliefs.shape[0], size)):
            if has_time() and self.size + batch.shape[0] <= self.capacity:
                self._add(
                    back_up(
                        self.step, batch, self.step.branches(batch), self, self.best(batch)[1] + least_gain
                    )
                )

    def prune(self, beliefs: Beliefs) -> None:
        """Leave in the envelope only the nodes that are best at one of these beliefs."""
        nodes = np.unique(self.envelope.best(beliefs))
        if self.size > 0.75 * self.capacity:
            nodes = np.searchsorted(self._keep_reachable(nodes), nodes)
        self._choose(nodes)

    def finished(self, roots: Beliefs) -> Graph:
        """All that the best nodes at the roots lead to. The bound cannot be used afterwards."""
        self._keep_reachable(self.envelope.best(roots))
        return self.graph if self.size > self.capacity // 8 else Graph(*map(np.copy, self.graph))

    def _keep_reachable(self, nodes: Int[np.ndarray, " K"]) -> Int[np.ndarray, " N"]:
        """Gives the old numbers of the nodes that stay."""
        kept = reachable(self.graph.successors, nodes)
        for at in range(0, len(kept), 256):  # in place, as a copy would double the memory
            for part in self._store:
                part[at : min(at + 256, len(kept))] = part[kept[at : at + 256]]
        self.size = len(kept)
        self.graph.successors[:] = np.searchsorted(kept, self.graph.successors)
        return kept

    def close_cycles(
        self,
        beliefs: Beliefs,
        weights: np.ndarray,
        first: Beliefs,
        tolerance: float,
        has_time: Callable[[], bool],
    ) -> Graph | None:
        """Add a copy of the best nodes at these beliefs whose edges stay among them, and solve its values.

        That is policy iteration (Hansen 1998), and does at once what backups do in 1 / (1 - discount) rounds.
        """
        nodes, witnesses = summed(weighted(beliefs, weights), self.envelope.best(beliefs))
        if self.size + len(nodes) > self.capacity:
            return None
        before = Graph(*(part[nodes] for part in self._store))
        graph = solved(self.step, rewired(self.step, before, witnesses), tolerance, has_time)
        if (
            len(nodes) <= _FEW_NODES
            and value_of(graph, first) < value_of(before, first) - tolerance
            and has_time()
        ):
            graph = improved(self.step, graph, first, tolerance, _IMPROVEMENTS, np.random.default_rng(0))
        self._add(graph._replace(successors=graph.successors + self.size))
        return graph

    def _add(self, new: Graph) -> None:
        if len(new.actions):
            self.envelope.add(new.values, self._append(new))

    def _append(self, new: Graph) -> Int[np.ndarray, " K"]:
        nodes = np.arange(self.size, self.size + len(new.actions))
        for part, rows in zip(self._store, new, strict=True):
            part[self.size : self.size + len(nodes)] = rows
        self.size += len(nodes)
        return nodes

    def _choose(self, nodes: Int[np.ndarray, " K"]) -> None:
        self.envelope = Envelope(self.values[nodes], nodes)
        self._suited = self.envelope.suited(self.step)
