"""The upper bound without a horizon: the fast informed bound of a POMDP whose states are beliefs.

Its states are the corners and some further points. A belief that follows one of them is a mixture of them,
and whoever is told which part came true can only gain. This is GapMin's augmented POMDP (Poupart, Kim and
Kim 2011). With no points it is the fast informed bound, and where every branch leads to a point it is exact.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from omle_jax.core.limits import check_size
from omle_jax.planning.beliefs import Beliefs, by_support, distinct, fingerprints
from omle_jax.planning.dynamics import Step
from omle_jax.planning.endless.fixed_point import fixed_point
from omle_jax.planning.endless.lookahead import BRANCH_ENTRIES, DenseLookahead, SparseLookahead
from omle_jax.planning.endless.packing import PARTS, packed

LowerAt = Callable[[Beliefs], np.ndarray]

_WEIGHED, _MIXED = 16, 4  # branches for each new point
_UNEXPLAINED = 0.1  # the weight of a branch's whole gap, for while the lower bound is too flat to judge by
_VISIT_STEPS, _FAR_SIGHT = 6, 0.98  # of one refinement; and the highest discount on a visit
_DEEPEST_DIVE = 12
_MOST_DENSE_CORNERS = 2048
_MOST_ENTRIES = 2**25  # held for the branches


class UpperBound:
    """`bounds` holds each action's at each point. `estimates` approach them faster, but may be too low."""

    def __init__(self, step: Step, roots: Beliefs, root_probs: np.ndarray) -> None:
        self.step, (actions, self.states) = step, step.reward.shape
        is_sparse = sparse.issparse(roots) or self.states > _MOST_DENSE_CORNERS
        roots = sparse.csr_array(roots) if is_sparse else roots
        if not is_sparse:
            check_size("the upper bound's branches", *step.emission.shape, actions + BRANCH_ENTRIES)
        corners = sparse.eye_array(self.states, format="csr") if is_sparse else np.eye(self.states)
        self.ahead = (SparseLookahead if is_sparse else DenseLookahead)(step, corners[:0])
        self.rewards = self.bounds = self.estimates = self.visits = np.empty((0, actions))
        # Each branch is a mixture of these points with these weights, and of corners for the rest.
        self.parts, self.weights = np.empty((0, PARTS), np.int32), np.empty((0, PARTS))
        self.numbers: dict[complex, int] = {}
        highest = step.reward.T + step.discount * step.reward.max() / (1 - step.discount)
        self._add(corners, highest)
        self.at_corners = self.ahead.size
        self.roots, self.root_probs = self._add(roots, roots @ highest), root_probs

    @property
    def value(self) -> float:
        return float(self.root_probs @ self.bounds[self.roots].max(1))

    @property
    def informed(self) -> Float[np.ndarray, "S A"]:
        return self.estimates[: self.states]

    @property
    def further_points(self) -> int:
        return len(self.bounds) - self.states

    def solve(self, tolerance: float, sweeps: int, has_time: Callable[[], bool]) -> None:
        mixtures = self._mixtures()

        def backed_up(values: np.ndarray) -> np.ndarray:
            best = reduce(np.maximum, self._onward(values, *mixtures).T)
            later = np.bincount(self.ahead.pairs, best, values.size).reshape(values.shape)
            return np.minimum(self.rewards + self.step.discount * later, self.bounds)

        found = fixed_point(backed_up, self.estimates, self.step.discount, tolerance, sweeps, has_time)
        self.bounds = np.minimum(self.bounds, found.values + found.most)
        self.estimates = np.minimum(found.values, self.bounds)

    def refine(self, lower_at: LowerAt, count: int) -> None:
        """Make about this many new points, of the branches that hold most of the gap."""
        self._visit()
        # A wide belief's branches take much room, so few such points are added at a time.
        count = min(
            count, max(1, _MOST_ENTRIES * self.further_points // (8 * (self.ahead.size - self.at_corners)))
        )
        branches = np.arange(len(self.weights))
        for _ in range(_DEEPEST_DIVE):
            reach = self.visits.ravel()[self.ahead.pairs[branches]] * self.ahead.probs[branches]
            heaviest = _largest(reach * (self.weights[branches, 0] < 1), _WEIGHED * count)
            points, ends = len(self.bounds), len(self.weights)
            self._expand(branches[heaviest], reach[heaviest], lower_at, count)
            # Where few branches are in play, the new points' own come next.
            count, branches = count - (len(self.bounds) - points), np.arange(ends, len(self.weights))
            if count <= 0 or not len(branches):
                break

    def busiest(self, count: int) -> tuple[Beliefs, np.ndarray]:
        """The points that the bound's own policy visits most, and how often."""
        points = _largest(visits := self.visits.sum(1), count)
        return self.ahead.points[points], visits[points]

    def _expand(
        self, branches: Int[np.ndarray, " C"], reach: np.ndarray, lower_at: LowerAt, count: int
    ) -> None:
        """Mix anew the branches with the highest stakes, and make points of the highest of those."""
        beliefs, lowest = self.ahead.beliefs(branches), np.zeros((len(self.bounds), 1))
        used = np.union1d(self.parts[branches], np.flatnonzero(beliefs.sum(0)))
        lowest[used, 0], lower = lower_at(self.ahead.points[used]), lower_at(beliefs)
        own = self.parts[branches], self.weights[branches]
        # What being told gains by the lower bound's account is about what a point here would take off.
        told, now = (
            self._mixed(beliefs, *own, lowest)[:, 0] - lower,
            self._mixed(beliefs, *own, self.estimates),
        )
        stakes = reach * (told.clip(0) + _UNEXPLAINED * (now.max(1) - lower) * (1 - own[1].max(1)))
        kept = _largest(stakes, _MIXED * count)
        branches, beliefs, reach, now, stakes = (
            each[kept] for each in (branches, beliefs, reach, now, stakes)
        )

        parts, weights = self._packed(beliefs, now.argmax(1))
        is_lower = self._mixed(beliefs, parts, weights, self.estimates).max(1) < now.max(1)
        self.parts[branches[is_lower]], self.weights[branches[is_lower]] = parts[is_lower], weights[is_lower]

        first, group = distinct(beliefs)
        numbers = np.array(
            [self.numbers.get(each, -1) for each in fingerprints(beliefs[first]).tolist()], int
        )
        stakes = np.bincount(group, stakes * (1 - self.weights[branches].max(1))) * (numbers < 0)
        if len(new := _largest(stakes, count)) and self.ahead.size - self.at_corners < _MOST_ENTRIES:
            points, origins = beliefs[first[new]], branches[first[new]]
            numbers[new] = self._add(
                points, self._mixed(points, self.parts[origins], self.weights[origins], self.bounds)
            )
            self.visits[numbers[new], self.bounds[numbers[new]].argmax(1)] = np.bincount(group, reach)[new]
        is_linked = numbers[group] >= 0
        self.parts[branches[is_linked], 0], self.weights[branches[is_linked]] = (
            numbers[group[is_linked]],
            np.eye(PARTS)[0],
        )

    def _add(self, points: Beliefs, bounds: Float[np.ndarray, "N A"]) -> Int[np.ndarray, " N"]:
        numbers = len(self.bounds) + np.arange(len(bounds))
        self.numbers.update(zip(fingerprints(points).tolist(), numbers.tolist(), strict=True))
        self.ahead.add(points)
        self.rewards = np.concatenate([self.rewards, points @ self.step.reward.T])
        self.bounds, self.estimates = (
            np.concatenate([each, bounds]) for each in (self.bounds, self.estimates)
        )
        self.visits = np.concatenate([self.visits, np.zeros_like(bounds)])
        more = (0, len(self.ahead.probs) - len(self.parts)), (0, 0)
        self.parts, self.weights = np.pad(self.parts, more), np.pad(self.weights, more)
        return numbers

    def _mixtures(self) -> tuple[Int[np.ndarray, " C"], sparse.csr_array]:
        """The branches that hold some point, and the probability of each point after them."""
        branches = np.flatnonzero(self.weights.any(1))
        mass = (self.weights[branches] * self.ahead.probs[branches, None]).ravel()
        layout = mass, self.parts[branches].ravel(), np.arange(0, len(mass) + 1, PARTS)
        matrix = sparse.csr_array(layout, (len(branches), len(self.bounds)))
        matrix.eliminate_zeros()
        return branches, matrix

    def _drops(self, values: Float[np.ndarray, "P A"]) -> Float[np.ndarray, "P A"]:
        """How far each point's value lies below the plane through the corners."""
        return self.ahead.points @ values[: self.states] - values

    def _onward(
        self, values: np.ndarray, branches: np.ndarray, mixtures: sparse.csr_array
    ) -> Float[np.ndarray, "C A"]:
        onward = self.ahead.times(values[: self.states])
        onward[branches] -= mixtures @ self._drops(values)
        return onward

    def _mixed(
        self, beliefs: Beliefs, parts: np.ndarray, weights: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        return beliefs @ values[: self.states] - np.einsum("nm,nma->na", weights, self._drops(values)[parts])

    def _visit(self) -> None:
        """A few more steps towards how often the best policy of the augmented POMDP takes each action."""
        (branches, mixtures), first = self._mixtures(), np.zeros_like(self.visits)
        first[self.roots, self.estimates[self.roots].argmax(1)] = self.root_probs
        flows = self._onward(self.estimates, branches, mixtures)
        chosen = np.arange(len(flows)), flows.argmax(1)
        flows[:] = 0
        for _ in range(_VISIT_STEPS):
            flows[chosen] = self.visits.ravel()[self.ahead.pairs]
            arriving = mixtures.T @ flows[branches]
            arriving[: self.states] += self.ahead.transposed(flows) - self.ahead.points.T @ arriving
            self.visits = first + min(self.step.discount, _FAR_SIGHT) * np.where(
                arriving > 1e-14, arriving, 0
            )

    def _packed(self, beliefs: Beliefs, actions: Int[np.ndarray, " N"]) -> tuple[np.ndarray, np.ndarray]:
        """Mixtures that lower the value of each belief's action."""
        drops = self._drops(self.estimates)
        is_useful = drops > 1e-12 * np.abs(self.estimates)
        parts, weights = np.zeros((len(actions), PARTS), np.int32), np.zeros((len(actions), PARTS))
        for rows, points, own, theirs in by_support(beliefs, self.ahead.points):
            for action in np.unique(actions[rows]):
                if (useful := is_useful[points, action]).any():
                    mine = actions[rows] == action
                    chosen, weights[rows[mine]] = packed(
                        own[mine], theirs[useful], drops[points[useful], action]
                    )
                    parts[rows[mine]] = points[useful][chosen]
        return parts, weights


def _largest(numbers: np.ndarray, count: int) -> Int[np.ndarray, " K"]:
    """Where at most this many of the largest positive ones lie."""
    places = np.flatnonzero(numbers > 1e-100)
    return places if len(places) <= count else places[np.argpartition(-numbers[places], count)[:count]]
