"""The upper bound at one step: the fast informed bound, lowered by a sawtooth through backed-up beliefs."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from omle_jax.planning.beliefs import distinct
from omle_jax.planning.dynamics import Branches, Step

_RATIOS_AT_ONCE = 2**15  # stays in cache while the states are passed over


class UpperBound:
    def __init__(self, informed: Float[np.ndarray, "A S"]) -> None:
        self.informed = informed
        self.corners = informed.max(0)
        self.points = np.empty((0, len(self.corners)))
        self.drops = np.empty(0)  # how far each point's bound lies below the plane through the corners

    @classmethod
    def informed_bounds(cls, steps: list[Step], has_time: Callable[[], bool]) -> list["UpperBound"]:
        """For each step and the end, the values if each state were told one step late."""
        layers = [cls(np.zeros_like(steps[0].reward))]
        for step in reversed(steps):
            later = layers[-1]
            if has_time():
                seen = (later.informed * emission[:, None] for emission in step.emission)
                worth = [
                    (moves @ each.reshape(-1, each.shape[2]).T).T.reshape(each.shape).max(1).sum(0)
                    for each, moves in zip(seen, step.transition, strict=True)
                ]
            else:  # as if each state were told at once: looser, and A × O times cheaper
                worth = [moves @ later.corners for moves in step.transition]
            layers.append(cls(step.reward + step.discount * np.asarray(worth)))
        return layers[::-1]

    def informed_at(self, beliefs: Float[np.ndarray, "N S"]) -> Float[np.ndarray, " N"]:
        """The bound without the sawtooth, which costs far more."""
        return np.max(beliefs @ self.informed.T, axis=1)

    def at(self, beliefs: Float[np.ndarray, "N S"]) -> Float[np.ndarray, " N"]:
        informed = self.informed_at(beliefs)
        if len(self.points) == 0:
            return informed
        blocks = np.array_split(beliefs, 1 + len(beliefs) * len(self.points) // _RATIOS_AT_ONCE)
        drops = np.concatenate([self._drop(block) for block in blocks])
        return np.minimum(informed, beliefs @ self.corners - drops)

    def _drop(self, beliefs: Float[np.ndarray, "N S"]) -> Float[np.ndarray, " N"]:
        """By convexity, a belief that is a share c of a point plus anything else has c times its drop."""
        possible = beliefs.any(0)
        usable = ~self.points[:, ~possible].any(1)
        points, inverse = self.points[usable].T, 1 / np.maximum(beliefs.T, np.finfo(float).tiny)
        excess = np.ones((len(beliefs), points.shape[1]))  # 1 / c
        for state in np.flatnonzero(possible):
            np.maximum(excess, inverse[state, :, None] * points[state].copy(), out=excess)
        return np.max(self.drops[usable] / excess, axis=1, initial=0)

    def back_up(self, step: Step, beliefs: np.ndarray, branches: Branches, later: "UpperBound") -> None:
        """Lower the bound at these beliefs by looking one step ahead."""
        bounds = step.action_values(beliefs, branches, later.at(branches.belief)).max(1)
        lower = bounds < self.at(beliefs)
        points = np.concatenate([beliefs[lower], self.points])
        drops = np.concatenate([(beliefs @ self.corners - bounds)[lower], self.drops])
        newest, _ = distinct(points)
        self.points, self.drops = points[newest], drops[newest]
