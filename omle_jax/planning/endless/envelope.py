"""Finding the best of many alpha vectors at each of many beliefs, which is most of a planner's time."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from omle_jax.planning.beliefs import Beliefs
from omle_jax.planning.dynamics import Step

_PRODUCTS_AT_ONCE, _FEWEST_ROWS = 2**18, 256
_SMALL = 2**12  # entries


class Envelope:
    """Many vectors are compared in float32, by their differences from the highest. That cannot make a bound
    unsound, since the one that is chosen is then valued in full.
    """

    def __init__(self, values: Float[np.ndarray, "K S"], nodes: Int[np.ndarray, " K"] | None = None) -> None:
        self.top, self.dtype = values.max(0), np.float32 if values.size > _SMALL else np.float64
        self.blocks: list[np.ndarray] = []
        self.nodes = np.empty(0, int)
        self.add(values, np.arange(len(values)) if nodes is None else nodes)

    def add(self, values: Float[np.ndarray, "K S"], nodes: Int[np.ndarray, " K"]) -> None:
        """Blocks of like size are joined, so that they stay few and each vector is seldom copied."""
        self.blocks.append((values - self.top).clip(-1e37, 1e37).T.astype(self.dtype, order="C"))
        self.nodes = np.append(self.nodes, nodes)
        while len(self.blocks) > 1 and self.blocks[-2].size < max(3 * self.blocks[-1].size, 16 * _SMALL):
            self.blocks[-2:] = [np.hstack(self.blocks[-2:])]

    def best(self, beliefs: Beliefs) -> Int[np.ndarray, " N"]:
        rough, count = beliefs.astype(self.dtype), beliefs.shape[0]
        entries = rough.data if sparse.issparse(rough) else rough
        entries[entries < 1e-24] = 0  # subnormal products are slow
        chosen, highest, first = np.zeros(count, int), np.full(count, -np.inf), 0
        for block in self.blocks:
            size = max(_FEWEST_ROWS, _PRODUCTS_AT_ONCE // block.shape[1])
            for rows in (slice(at, at + size) for at in range(0, count, size)):
                products = (rough if count <= size else rough[rows]) @ block
                own = products.argmax(1)
                found = products[np.arange(len(own)), own]
                np.putmask(chosen[rows], found >= highest[rows], first + own)
                np.maximum(highest[rows], found, out=highest[rows])
            first += block.shape[1]
        return self.nodes[chosen]

    def suited(self, step: Step) -> Int[np.ndarray, "A O"]:
        """For each observation, the best node for the states that could show it."""
        return self.best(step.showing).reshape(len(step.reward), -1)
