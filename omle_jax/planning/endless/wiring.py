"""A policy graph that comes without values: what its nodes are worth, and the policy that runs it."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from omle_jax.core.limits import MAX_SPARSE_ENTRIES, check_size
from omle_jax.core.policy import Policy
from omle_jax.planning.backup import Graph
from omle_jax.planning.beliefs import Beliefs
from omle_jax.planning.dynamics import Dynamics, Step
from omle_jax.planning.endless.fixed_point import fixed_point
from omle_jax.planning.endless.graphs import solved

_PRECISION = 1e-9  # of the largest value
_MOST_SWEEPS, _MOST_RESTARTS = 100_000, 500
_MOST_PAIRS = 10_000_000  # of a node and a state, each of which costs the solver about 200 bytes


class Wiring(NamedTuple):
    actions: Int[np.ndarray, " N"]
    successors: Int[np.ndarray, "N O"]

    def policy(self, dynamics: Dynamics, firsts: Int[np.ndarray, " R"]) -> Policy:
        """`firsts` are the nodes at the roots. Another action takes the same edges, and a gap takes none."""
        step, count = dynamics.steps[0], len(self.actions)
        edges = np.column_stack([self.successors, np.arange(count)]).astype(np.int32)
        check_size("the policy", *(shape := (count, len(step.reward), edges.shape[1])))
        entries = np.full(edges.shape[1], firsts[dynamics.roots()[1].argmax()], np.int32)
        entries[dynamics.first_outcomes.any(1)] = firsts
        probs = (self.actions[:, None] == np.arange(shape[1])).astype(float)
        arrays = probs[None], np.broadcast_to(edges[:, None], shape)[None], entries[None], np.ones(1)
        return Policy(*jax.device_put(arrays), discount=step.discount, is_endless=True)

    def values_at(
        self, step: Step, nodes: Int[np.ndarray, " K"], beliefs: Beliefs
    ) -> Float[np.ndarray, "K R"]:
        """The value of starting at each of these nodes, from each of these beliefs."""
        if not sparse.issparse(beliefs):
            return self.everywhere(step)[nodes] @ beliefs.T
        states = np.unique(beliefs.indices)
        values = self._where_reached(step, nodes[:, None].astype(np.int64) * beliefs.shape[1] + states)
        return values @ beliefs[:, states].T

    def everywhere(self, step: Step) -> Float[np.ndarray, "N S"]:
        _check_chain(len(self.actions) * step.reward.shape[1], len(self.actions) * step.shown[0].nnz)
        graph = Graph(*self, step.reward[self.actions])
        for _ in range(_MOST_RESTARTS):
            before, graph = graph.values, solved(step, graph, _tolerance(step))
            if np.abs(graph.values - before).max() <= 2 * _tolerance(step):
                break
        return graph.values

    def _where_reached(self, step: Step, firsts: Int[np.ndarray, "K Y"]) -> Float[np.ndarray, "K Y"]:
        """The values of some pairs, numbered node · S + state, from the Markov chain on those they reach."""
        actions, observations, states = step.emission.shape
        width = observations * states
        joint = sparse.vstack([step.joint[:, a * width : (a + 1) * width] for a in range(actions)], "csr")
        check_size("the graph's values", len(self.actions), states)
        place = np.full(len(self.actions) * states, -1, np.int32)
        latest, count, entries, parts = firsts.ravel(), 0, 0, []
        while len(latest):
            place[latest], count = count + np.arange(len(latest)), count + len(latest)
            node, state = np.divmod(latest, states)
            sizes = np.diff(joint.indptr)[rows := self.actions[node] * states + state]
            _check_chain(count, entries := entries + int(sizes.sum()))
            seen, arrival = np.divmod((outcomes := joint[rows]).indices, states)
            heads = self.successors[np.repeat(node, sizes), seen].astype(np.int64) * states + arrival
            parts.append((step.reward.ravel()[rows], outcomes.data, heads.astype(np.int32), sizes))
            latest = np.unique(heads[place[heads] < 0])
        reward, probs, heads, sizes = map(np.concatenate, zip(*parts, strict=True))
        ends = np.append(0, sizes).cumsum(dtype=np.int32)
        chain = sparse.csr_array((step.discount * probs, place[heads], ends), (count, count))
        del parts, probs, heads, place
        found = fixed_point(
            lambda x: reward + chain @ x, reward, step.discount, _tolerance(step), _MOST_SWEEPS
        )
        return found.values[: firsts.size].reshape(firsts.shape)


def _tolerance(step: Step) -> float:
    """By each state's best reward, so that a huge penalty for a forbidden action does not blur the rest."""
    scale = np.abs(step.reward.max(0)).max() or np.abs(step.reward).max()
    return _PRECISION * float(scale) / (1 - step.discount)


def _check_chain(pairs: int, entries: int) -> None:
    check_size("the graph's values, by node and state,", pairs, limit=_MOST_PAIRS)
    check_size("the graph's Markov chain", entries, limit=MAX_SPARSE_ENTRIES)
