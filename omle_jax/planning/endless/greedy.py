"""The policy that takes the action of the best alpha vector at its belief, as a graph."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from omle_jax.core.errors import InputError
from omle_jax.planning.beliefs import Beliefs, fingerprints, normalised, stacked, summed, weighted
from omle_jax.planning.dynamics import Step
from omle_jax.planning.endless.graphs import Mass, reachable
from omle_jax.planning.endless.vectors import Vectors
from omle_jax.planning.endless.wiring import Wiring

MOST_BELIEFS = 2048
_MOST_BRANCH_ENTRIES = 2**23  # of the beliefs that follow the nodes
_FEWEST_AT_ONCE = 8
_FOLLOWED_STEPS, _FOLLOWED_VECTORS = 100, 512
_ROWS_AT_ONCE = 1024


class Started(NamedTuple):
    wiring: Wiring
    firsts: Int[np.ndarray, " R"]
    value: float


class _Explored(NamedTuple):
    """Every belief that was met. Those that were expanded are the nodes, and their edges lead to beliefs."""

    beliefs: Beliefs
    chosen: Int[np.ndarray, " B"]  # the best vector
    nodes: Int[np.ndarray, " N"]
    edges: Int[np.ndarray, "N O"]
    firsts: Int[np.ndarray, " R"]


def greedy_graph(step: Step, vectors: Vectors, roots: Beliefs, probs: Float[np.ndarray, " R"]) -> Started:
    """Exact if few beliefs are reached. Otherwise the better of two ways to go on from the heaviest."""
    found = _explored(step, vectors, roots, probs)
    count, actions = len(found.nodes), vectors.actions[found.chosen[found.nodes]]

    def started(places: np.ndarray, *more: Wiring) -> Started:
        places[found.nodes] = np.arange(count)
        taken, edges = map(np.concatenate, zip((actions, places[found.edges]), *more, strict=True))
        kept = reachable(edges, places[found.firsts])
        wiring = Wiring(taken[kept], np.searchsorted(kept, edges[kept]))
        firsts = np.searchsorted(kept, places[found.firsts])
        distinct, own = np.unique(firsts, return_inverse=True)
        values = wiring.values_at(step, distinct, roots)[own, np.arange(len(own))]
        return Started(wiring, firsts, float(probs @ values))

    if count == len(found.chosen):
        return started(np.empty(count, int))
    by_vector = _vector_graph(step, vectors, weighted(roots, probs), summed(found.beliefs, found.chosen))
    return max(
        started(_nearest(found, vectors.actions[found.chosen])),
        started(count + found.chosen, by_vector._replace(successors=count + by_vector.successors)),
        key=lambda each: each.value,
    )


def _explored(step: Step, vectors: Vectors, roots: Beliefs, probs: np.ndarray) -> _Explored:
    """Beliefs are expanded in the order of the discounted probability that has reached them."""
    known: dict[float, int] = {}

    def numbered(rows: Beliefs) -> tuple[np.ndarray, Beliefs]:
        count = len(known)
        numbers = np.array([known.setdefault(each, len(known)) for each in fingerprints(rows).tolist()])
        distinct, first = np.unique(numbers, return_index=True)
        return numbers, rows[first[distinct >= count]]

    firsts, beliefs = numbered(roots)
    mass, chosen = np.bincount(firsts, probs), _checked_best(vectors, beliefs)
    nodes, edges = np.empty(0, int), []
    while len(nodes) < min(len(known), MOST_BELIEFS) and beliefs.size < _MOST_BRANCH_ENTRIES:
        mass[nodes] = -1
        room = min(len(known), MOST_BELIEFS) - len(nodes)
        batch = np.argsort(-mass, kind="stable")[: min(room, max(_FEWEST_AT_ONCE, len(nodes) // 16))]
        branches = step.branches(beliefs[batch], vectors.actions[chosen[batch]])
        heads, new = numbered(branches.belief)
        edges.append(np.repeat(batch[:, None], step.emission.shape[1], axis=1))
        edges[-1][branches.parent, branches.observation] = heads
        arriving = step.discount * mass[batch][branches.parent] * branches.probability
        mass = np.pad(mass, (0, new.shape[0])) + np.bincount(heads, arriving, len(known))
        beliefs, chosen = stacked([beliefs, new]), np.append(chosen, _checked_best(vectors, new))
        nodes = np.append(nodes, batch)
    return _Explored(beliefs, chosen, nodes, np.concatenate(edges), firsts)


def _checked_best(vectors: Vectors, beliefs: Beliefs) -> Int[np.ndarray, " N"]:
    for row in np.flatnonzero(~vectors.applies(beliefs, chosen := vectors.best(beliefs))):
        states = beliefs[[row]].nonzero()[1]
        listed = ", ".join(map(str, states[:8])) + ", ..." * (len(states) > 8)
        raise InputError(
            f"the policy reaches a belief on the states {listed}, and no vector has entries for all of them:"
            " is it for another model?"
        )
    return chosen


def _nearest(found: _Explored, actions: Int[np.ndarray, " B"]) -> Int[np.ndarray, " B"]:
    """Each belief's nearest node by Hellinger distance, among those with its action if any overlaps it."""
    roots, nearest = found.beliefs**0.5, []
    nodes = roots[found.nodes].T
    for at in range(0, len(actions), _ROWS_AT_ONCE):
        overlap = roots[at : at + _ROWS_AT_ONCE] @ nodes
        overlap = overlap.toarray() if sparse.issparse(overlap) else overlap
        overlap += (overlap > 0) & (actions[at : at + _ROWS_AT_ONCE, None] == actions[found.nodes])
        nearest.append(overlap.argmax(1))
    return np.concatenate(nearest)


def _vector_graph(step: Step, vectors: Vectors, first: Beliefs, met: Mass) -> Wiring:
    """A node for each vector, whose edges lead to the best vectors after the mean of its beliefs."""

    def onward(mass: Mass) -> tuple[Mass, tuple[np.ndarray, np.ndarray], np.ndarray]:
        branches = step.branches(mass[1], vectors.actions[mass[0]])
        heads = vectors.best(branches.belief)
        arriving = summed(weighted(branches.belief, step.discount * branches.probability), heads)
        return arriving, (mass[0][branches.parent], branches.observation), heads

    mass = summed(first, vectors.best(normalised(first)))
    total = met[0], 1e-9 * normalised(met[1])  # a witness for those that the heaviest do not lead to
    for _ in range(_FOLLOWED_STEPS):
        total = summed(stacked([total[1], mass[1]]), np.append(total[0], mass[0]))
        heaviest = np.argsort(-mass[1].sum(1))[:_FOLLOWED_VECTORS]
        mass = onward((mass[0][heaviest], mass[1][heaviest]))[0]
        if mass[1].sum() < 1e-3:
            break
    count = len(vectors.actions)
    successors = np.repeat(np.arange(count)[:, None], step.emission.shape[1], axis=1)
    is_wired = np.zeros(count, bool)
    while len(total[0]):
        is_wired[total[0]] = True
        (nodes, rows), places, heads = onward((total[0], normalised(total[1])))
        successors[places] = heads
        is_new = ~is_wired[nodes] & (rows.sum(1) > 1e-300)
        total = nodes[is_new], rows[np.flatnonzero(is_new)]
    return Wiring(vectors.actions, successors)
