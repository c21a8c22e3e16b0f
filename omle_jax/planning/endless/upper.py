"""The upper bound without a horizon: the fast informed bound of a POMDP whose states are beliefs.

Its states are the corners and some further points. A belief that follows one of them is a mixture of them, and
whoever is told which part came true can only gain. This is the augmented POMDP of GapMin (Poupart, Kim and
Kim 2011). With no points it is the fast informed bound, and where every branch leads to a point it is exact.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from omle_jax.planning.beliefs import Beliefs, by_support, dense, distinct, fingerprints, stacked
from omle_jax.planning.dynamics import Step
from omle_jax.planning.endless.fixed_point import fixed_point
from omle_jax.planning.endless.packing import SHARES, packed
import os
JB=float(os.environ.get("JB",0.1)); RF=int(os.environ.get("RF",4)); CA=int(os.environ.get("CA",16)); OS=int(os.environ.get("OS",6))
_FAR_SIGHT = 0.98  # the highest discount for judging where the bound matters


class UpperBound:
    """The first S points are the corners, and the roots follow. A branch is a flat (point, action, observation)."""

    def __init__(self, step: Step, roots: Beliefs, root_probs: np.ndarray) -> None:
        self.step, (self.actions, self.observations, self.states) = step, step.emission.shape
        self.arrivals = step.joint.reshape(-1, self.states).tocsr()
        corners = sparse.eye_array(self.states, format="csr")
        self.points = (corners if sparse.issparse(roots) else corners.toarray())[:0]
        self.probs, self.rewards = np.empty(0), np.empty((0, self.actions))
        self.outcome_probs = self.arrivals.sum(1).reshape(self.states, -1)
        self.bounds = self.estimates = self.visits = self.rewards
        self.parts, self.weights = np.empty((0, len(SHARES)), np.int32), np.empty((0, len(SHARES)))
        self.numbers: dict[float, int] = {}
        highest = step.reward + step.discount * step.reward.max() / (1 - step.discount)
        self._add(corners if sparse.issparse(roots) else corners.toarray(), highest.T)
        self.roots, self.root_probs = self._add(roots, roots @ highest.T), root_probs

    def value(self) -> float:
        return float(self.root_probs @ self.bounds[self.roots].max(1))

    @property
    def informed(self) -> Float[np.ndarray, "S A"]:
        return self.estimates[: self.states]

    def solve(self, tolerance: float, sweeps: int, has_time: Callable[[], bool]) -> None:
        mixtures, further = self._mixtures(), self.points[self.states :]

        def backed_up(values: np.ndarray) -> np.ndarray:
            onward = reduce(np.maximum, self._onward(values, mixtures, further).T)
            later = onward.reshape(-1, self.observations) @ np.full(self.observations, self.step.discount)
            return np.minimum(self.rewards + later.reshape(values.shape), self.bounds)

        found = fixed_point(backed_up, self.estimates, self.step.discount, tolerance, sweeps, has_time)
        self.bounds = np.minimum(self.bounds, found.values + found.most)
        self.estimates = np.minimum(found.values, self.bounds)

    def refine(self, lower_at: Callable[[Beliefs], np.ndarray], count: int) -> None:
        """Make points of the branches that hold most of the gap, and mix the next ones anew."""
        mixtures, further = self._mixtures(), self.points[self.states :]
        onward = self._onward(self.estimates, mixtures, further)
        reach = np.repeat(self._visit(onward, mixtures, further).ravel(), self.observations) * self.probs
        reach[self.weights[:, 0] > 1 - 1e-9] = 0
        cells = _largest(reach, CA * count)
        beliefs, now = self._beliefs(cells), onward[cells] / self.probs[cells, None]
        lower, at_points = lower_at(beliefs), np.zeros(len(self.bounds))
        used = np.union1d(self.parts[cells], np.arange(self.states))
        at_points[used] = lower_at(self.points[used])
        # What the told policy gains by the lower bound's account is what a point here would take off.
        told = self._mixed(beliefs, self.parts[cells], self.weights[cells], at_points[:, None])[:, 0] - lower
        stakes = reach[cells] * (told.clip(0) + JB * (now.max(1) - lower) * (1 - self.weights[cells].max(1)))
        again = _largest(stakes, RF * count)
        cells, beliefs, now, stakes = cells[again], beliefs[again], now[again], stakes[again]
        if not len(cells):
            return
        parts, weights = self._packed(beliefs, now.argmax(1))
        mixed = self._mixed(beliefs, parts, weights, self.estimates).max(1)
        better = mixed < now.max(1)
        self.parts[cells[better]], self.weights[cells[better]] = parts[better], weights[better]

        first, group = distinct(beliefs)
        numbers = np.array([self.numbers.get(each, -1) for each in fingerprints(beliefs[first]).tolist()])
        stakes = np.bincount(group, stakes * (1 - self.weights[cells].max(1)) / (1 - 0))
        new = _largest(stakes * (numbers < 0), count)
        own = cells[first[new]], beliefs[first[new]]
        numbers[new] = self._add(own[1], self._mixed(own[1], self.parts[own[0]], self.weights[own[0]], self.bounds))
        linked = numbers[group] >= 0
        self.parts[cells[linked], 0], self.weights[cells[linked]] = numbers[group[linked]], np.eye(len(SHARES))[0]

    def busiest(self, count: int) -> tuple[Beliefs, np.ndarray]:
        """The points that the bound's own policy visits most, and how often."""
        points = _largest(visits := self.visits.sum(1), count)
        return self.points[points], visits[points]

    def _add(self, beliefs: Beliefs, bounds: Float[np.ndarray, "N A"]) -> Int[np.ndarray, " N"]:
        numbers, probs = len(self.bounds) + np.arange(len(bounds)), (beliefs @ self.outcome_probs).ravel()
        self.numbers.update(zip(fingerprints(beliefs).tolist(), numbers.tolist(), strict=True))
        self.points, self.probs = stacked([self.points, beliefs]), np.append(self.probs, probs)
        self.rewards = np.concatenate([self.rewards, beliefs @ self.step.reward.T])
        self.bounds, self.estimates = (np.concatenate([each, bounds]) for each in (self.bounds, self.estimates))
        self.visits = np.concatenate([self.visits, np.zeros_like(bounds)])
        self.parts, self.weights = (np.pad(each, ((0, len(probs)), (0, 0))) for each in (self.parts, self.weights))
        return numbers

    def _mixtures(self) -> tuple[Int[np.ndarray, " C"], sparse.csr_array]:
        """The branches that hold some point, and the probability of each point after them."""
        cells = np.flatnonzero(self.weights[:, 0])
        mass = (self.weights[cells] * self.probs[cells, None]).ravel()
        layout = mass, self.parts[cells].ravel(), np.arange(0, len(mass) + 1, len(SHARES))
        matrix = sparse.csr_array(layout, (len(cells), len(self.bounds)))
        matrix.eliminate_zeros()
        return cells, matrix

    def _onward(self, values: np.ndarray, mixtures: tuple, further: Beliefs) -> Float[np.ndarray, "C A"]:
        """The value of each next action after each branch, times its probability."""
        corners, onward = values[: self.states], np.empty((len(values), self.actions**2 * self.observations))
        onward[: self.states] = (self.arrivals @ corners).reshape(self.states, -1)
        onward[self.states :] = further @ onward[: self.states]
        onward = onward.reshape(-1, self.actions)
        onward[mixtures[0]] += mixtures[1] @ (values - self.points @ corners)
        return onward

    def _visit(self, onward: np.ndarray, mixtures: tuple, further: Beliefs) -> Float[np.ndarray, "P A"]:
        """A few more steps towards how often the best policy of the told POMDP takes each action at each point."""
        first, chosen = np.zeros_like(self.visits), onward.argmax(1)
        first[self.roots, self.estimates[self.roots].argmax(1)] = self.root_probs
        flows, cells = np.zeros_like(onward), np.arange(len(onward)) * self.actions + chosen
        for _ in range(OS):
            flows.ravel()[cells] = np.repeat(self.visits.ravel(), self.observations)
            arriving, by_point = mixtures[1].T @ flows[mixtures[0]], flows.reshape(len(first), -1)
            by_state = (by_point[: self.states] + further.T @ by_point[self.states :]).reshape(-1, self.actions)
            arriving[: self.states] += (self.arrivals.T @ by_state - self.points.T @ arriving)
            self.visits = first + min(self.step.discount, _FAR_SIGHT) * np.where(arriving > 1e-14, arriving, 0)
        return self.visits

    def _beliefs(self, cells: Int[np.ndarray, " C"]) -> Beliefs:
        pairs, pair = np.unique(cells // self.observations, return_inverse=True)
        branches = self.step.branches(self.points[pairs // self.actions], pairs % self.actions)
        rows = np.zeros((len(pairs), self.observations), int)
        rows[branches.parent, branches.observation] = np.arange(len(branches.parent))
        return branches.belief[rows[pair, cells % self.observations]]

    def _mixed(self, beliefs: Beliefs, parts: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The value of mixtures, given that of each point."""
        drops = self.points @ values[: self.states] - values
        return beliefs @ values[: self.states] - np.einsum("nm,nma->na", weights, drops[parts])

    def _packed(self, beliefs: Beliefs, actions: Int[np.ndarray, " N"]) -> tuple[np.ndarray, np.ndarray]:
        """Mixtures that lower the value of each belief's action."""
        drops = self.points @ self.informed - self.estimates
        parts, weights = np.zeros((len(actions), len(SHARES)), np.int32), np.zeros((len(actions), len(SHARES)))
        for rows, points, own, theirs in by_support(beliefs, self.points):
            for action in np.unique(actions[rows]):
                mine, useful = actions[rows] == action, drops[points, action] > 1e-9 * abs(self.value())
                if useful.any():
                    chosen, weights[rows[mine]] = packed(own[mine], theirs[useful], drops[points[useful], action])
                    parts[rows[mine]] = points[useful][chosen]
        return parts, weights


def _largest(numbers: np.ndarray, count: int) -> Int[np.ndarray, " K"]:
    """Where at most this many of the largest positive ones lie."""
    places = np.flatnonzero(numbers > 1e-300)
    return places if len(places) <= count else places[np.argpartition(-numbers[places], count)[:count]]
