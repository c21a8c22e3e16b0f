"""Alpha vectors that come without edges, and which of them is best at a belief."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from omle_jax.planning.beliefs import Beliefs, worth
from omle_jax.planning.endless.envelope import Envelope

_UNDEFINED = -1e36  # stands for -inf in a product, and fits a float32


@dataclass(frozen=True)
class Vectors:
    """Each spans the Y states of one fully observed value, and is -inf where it is not defined."""

    actions: Int[np.ndarray, " K"]
    values: Float[np.ndarray, "K Y"]
    observed: Int[np.ndarray, " K"]

    @cached_property
    def _envelopes(self) -> dict[int, Envelope]:
        groups = {x: np.flatnonzero(self.observed == x) for x in np.unique(self.observed).tolist()}
        return {x: Envelope(np.maximum(self.values[own], _UNDEFINED), own) for x, own in groups.items()}

    def best(self, beliefs: Beliefs) -> Int[np.ndarray, " N"]:
        """Where none applies, one that does not."""
        chosen = np.zeros(beliefs.shape[0], int)
        for x, rows, within in self._by_observed(beliefs):
            if x in self._envelopes:
                chosen[rows] = self._envelopes[x].best(within)
        return chosen

    def applies(self, beliefs: Beliefs, chosen: Int[np.ndarray, " N"]) -> Bool[np.ndarray, " N"]:
        """Whether each belief lies within the states at which its vector is defined."""
        covered = np.zeros(len(chosen))
        for x, rows, within in self._by_observed(beliefs):
            covered[rows] = worth(within, self._is_defined, chosen[rows]) * (self.observed[chosen[rows]] == x)
        return covered > 1 - 1e-9

    def over(self, states: int) -> Float[np.ndarray, "K S"]:
        if (width := self.values.shape[1]) == states:
            return self.values
        flat = np.full((len(self.values), states // width, width), -np.inf)
        flat[np.arange(len(flat)), self.observed] = self.values
        return flat.reshape(-1, states)

    @cached_property
    def _is_defined(self) -> Bool[np.ndarray, "K Y"]:
        return np.isfinite(self.values)

    def _by_observed(self, beliefs: Beliefs) -> list[tuple[int, np.ndarray, Beliefs]]:
        width, states = self.values.shape[1], beliefs.shape[1]
        observed = (beliefs @ (np.arange(states) // width)).round().astype(int)
        groups = ((x, np.flatnonzero(observed == x)) for x in np.unique(observed).tolist())
        return [(x, rows, beliefs[rows][:, x * width : (x + 1) * width]) for x, rows in groups]
