"""A number for each vector of rewards, so that the likelihood of one agent can cover those of all.

A code's meaning depends on the joint action. Code 0 pays nothing, as the end of an episode must, and the
last is never given out, so that optimism can count on it.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from omle_jax.core.spec import widened
from omle_jax.solvers.families.levels import MOST_LEVELS

UNSEEN = MOST_LEVELS
_RESOLUTION = 1e-6  # as a share of a reward or their range: subtracting a known reward leaves rounding errors


class Codebook(NamedTuple):
    """Once an action's codes are all taken, a new vector joins the nearest, which stands for their mean."""

    sums: Float[np.ndarray, "A codes P"]
    counts: Float[np.ndarray, "A codes"]
    reward_range: tuple[float, float]

    @classmethod
    def empty(cls, actions: int, players: int, reward_range: tuple[Any, Any]) -> "Codebook":
        return cls(np.zeros((actions, UNSEEN + 1, players)), np.zeros((actions, UNSEEN + 1)), reward_range)

    def coded(
        self, actions: Int[np.ndarray, " N"], rewards: Float[np.ndarray, "N P"]
    ) -> tuple["Codebook", Int[np.ndarray, " N"]]:
        means, ends = self._means(np.zeros(1)), widened(self.reward_range, rewards)
        sums, counts, codes = self.sums.copy(), self.counts.copy(), np.zeros(len(actions), int)
        for action in np.unique(actions):
            paid = rewards[taken := actions == action]
            centres = means[action, : 1 + np.count_nonzero(counts[action, 1:])]
            distances = np.abs(paid[:, None] - centres).max(2)
            slack = _RESOLUTION * np.minimum(np.abs(paid).max(1), 10 * np.ptp(ends))
            while distances.shape[1] < UNSEEN and (excess := distances.min(1) - slack).max() > 0:
                distances = np.column_stack([distances, np.abs(paid - paid[excess.argmax()]).max(1)])
            distances[distances[:, 0] > 0, 0] = np.inf
            codes[taken] = distances.argmin(1)
        np.add.at(sums, (actions, codes), rewards)
        np.add.at(counts, (actions, codes), 1)
        return Codebook(sums, counts, ends), codes

    def optimistic(self) -> Float[np.ndarray, "A codes P"]:
        """What each code pays, if one that an action has never had pays everyone the most."""
        return self._means(np.array(self.reward_range[1]))

    def expected(self) -> Float[np.ndarray, "A codes P"]:
        """The same, if it pays the mean of all the rewards seen."""
        return self._means(self.sums.sum((0, 1)) / max(self.counts.sum(), 1))

    def _means(self, unseen: np.ndarray) -> np.ndarray:
        guess = unseen * (np.arange(UNSEEN + 1) > 0)[:, None]
        return np.where(self.counts[..., None] > 0, self.sums / np.maximum(self.counts, 1)[..., None], guess)
