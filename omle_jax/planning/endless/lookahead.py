"""The branches of the upper bound's points, as a linear map from values at the corners to values after each.

A branch is listed with its probability and its `pair`, the flat number of its point and action.
"""

from abc import ABC, abstractmethod

import numpy as np
from jaxtyping import Float, Int

from omle_jax.planning.beliefs import Beliefs, stacked, weighted
from omle_jax.planning.dynamics import Step

BRANCH_ENTRIES = 11  # of its mixture, its pair and its probability


class Lookahead(ABC):
    """The first points that are added must be the corners."""

    def __init__(self, step: Step, no_points: Beliefs) -> None:
        self.step, (self.actions, self.observations, self.states) = step, step.emission.shape
        self.points, self.pairs, self.probs = no_points, np.empty(0, int), np.empty(0)

    @property
    def size(self) -> int:
        """The numbers that the bound holds for these branches."""
        return len(self.probs) * (self.actions + BRANCH_ENTRIES) + self.points.size

    def add(self, points: Beliefs) -> None:
        pairs, probs = self._branches_of(points)
        self.pairs = np.append(self.pairs, self.points.shape[0] * self.actions + pairs)
        self.points, self.probs = stacked([self.points, points]), np.append(self.probs, probs)

    @abstractmethod
    def _branches_of(self, points: Beliefs) -> tuple[Int[np.ndarray, " C"], Float[np.ndarray, " C"]]: ...

    @abstractmethod
    def beliefs(self, branches: Int[np.ndarray, " N"]) -> Beliefs: ...

    @abstractmethod
    def times(self, corners: Float[np.ndarray, "S A"]) -> Float[np.ndarray, "C A"]:
        """The value of each next action after each branch, times the branch's probability."""

    @abstractmethod
    def transposed(self, flows: Float[np.ndarray, "C A"]) -> Float[np.ndarray, "S A"]: ...


class DenseLookahead(Lookahead):
    """It keeps no branch's belief: what follows a point is its mixture of what follows the corners."""

    def _branches_of(self, points: Beliefs) -> tuple[Int[np.ndarray, " C"], Float[np.ndarray, " C"]]:
        probs = np.swapaxes(self.step.predicted(points) @ np.swapaxes(self.step.emission, 1, 2), 0, 1).ravel()
        return np.arange(len(probs)) // self.observations, probs

    def beliefs(self, branches: Int[np.ndarray, " N"]) -> Beliefs:
        pairs, pair = np.unique(self.pairs[branches], return_inverse=True)
        predicted = self.step.predicted(self.points[pairs // self.actions])[
            pairs % self.actions, np.arange(len(pairs))
        ]
        factors = self.step.emission.reshape(-1, self.states)[branches % (self.actions * self.observations)]
        return weighted(predicted[pair] * factors, 1 / self.probs[branches])

    def times(self, corners: Float[np.ndarray, "S A"]) -> Float[np.ndarray, "C A"]:
        onward = np.empty((len(self.points), self.actions, self.observations * self.actions))
        for action, (moves, shown) in enumerate(zip(self.step.transition, self.step.emission, strict=True)):
            onward[: self.states, action] = moves @ (shown.T[..., None] * corners[:, None]).reshape(
                self.states, -1
            )
        flat = onward.reshape(len(onward), -1)
        np.matmul(self.points[self.states :], flat[: self.states], out=flat[self.states :])
        return onward.reshape(-1, self.actions)

    def transposed(self, flows: Float[np.ndarray, "C A"]) -> Float[np.ndarray, "S A"]:
        flat = flows.reshape(len(self.points), -1)
        leaving = flat[: self.states] + self.points[self.states :].T @ flat[self.states :]
        parts = zip(self.step.transition, self.step.emission, np.split(leaving, self.actions, 1), strict=True)
        return sum(
            np.einsum("os,soa->sa", shown, (moves.T @ own).reshape(self.states, -1, self.actions))
            for moves, shown, own in parts
        )  # type: ignore[return-value]


class SparseLookahead(Lookahead):
    """It keeps the mass of every branch that is possible."""

    def __init__(self, step: Step, no_points: Beliefs) -> None:
        super().__init__(step, no_points)
        self.masses = no_points

    @property
    def size(self) -> int:
        return super().size + self.masses.size

    def _branches_of(self, points: Beliefs) -> tuple[Int[np.ndarray, " C"], Float[np.ndarray, " C"]]:
        found = self.step.branches(points)
        self.masses = stacked([self.masses, weighted(found.belief, found.probability)])
        return found.parent * self.actions + found.action, found.probability

    def beliefs(self, branches: Int[np.ndarray, " N"]) -> Beliefs:
        return weighted(self.masses[branches], 1 / self.probs[branches])

    def times(self, corners: Float[np.ndarray, "S A"]) -> Float[np.ndarray, "C A"]:
        return self.masses @ corners

    def transposed(self, flows: Float[np.ndarray, "C A"]) -> Float[np.ndarray, "S A"]:
        return self.masses.T @ flows
