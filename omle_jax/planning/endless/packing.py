"""Writing a belief as a mixture of points and corners, so that the points' drops add up to much.

That is a packing linear program. One greedy step is the sawtooth (Hauskrecht 2000), and a few short ones come
nearer to its optimum.
"""

import numpy as np
from jaxtyping import Float, Int

_SHARES = 0.5, 0.5, 0.5, 0.6, 0.7, 1.0  # each step takes this much of what would fit
PARTS = len(_SHARES)
_SQUARINGS = 4  # for the 16-norm, whose terms still fit a float64
_PRODUCTS_AT_ONCE = 2**17


def packed(
    beliefs: Float[np.ndarray, "N S"], points: Float[np.ndarray, "P S"], drops: Float[np.ndarray, " P"]
) -> tuple[Int[np.ndarray, "N M"], Float[np.ndarray, "N M"]]:
    """The points of each mixture and their weights. The drops must be positive."""
    # The point that gives most has the least max(point / drop / belief). A high norm stands in for that
    # maximum, which makes the search one matrix product.
    costs = _power(points * (drops.max() / drops).clip(max=1e4)[:, None]).T.copy()
    chosen, weights = np.zeros((len(beliefs), PARTS), int), np.zeros((len(beliefs), PARTS))
    left, size = beliefs.copy(), max(64, _PRODUCTS_AT_ONCE // len(points))
    for turn, share in enumerate(_SHARES):
        scarcity = _power(1 / np.maximum(left, 1e-14))
        chosen[:, turn] = np.concatenate(
            [(scarcity[at : at + size] @ costs).argmin(1) for at in range(0, len(left), size)]
        )
        most = _fitting(left, own := points[chosen[:, turn]])
        if turn == 0:
            sawtooth = most
        weights[:, turn] = share * most
        left -= weights[:, turn, None] * own
    is_worse = np.sum(weights * drops[chosen], 1) <= sawtooth * drops[chosen[:, 0]]
    weights[is_worse] = 0
    weights[is_worse, 0] = sawtooth[is_worse]
    return chosen, weights


def _fitting(beliefs: Float[np.ndarray, "N S"], points: Float[np.ndarray, "N S"]) -> Float[np.ndarray, " N"]:
    """The most of each point that its belief holds."""
    return 1 / np.max(points / np.maximum(beliefs, 1e-300), axis=1)


def _power(numbers: np.ndarray) -> np.ndarray:
    numbers = np.where(numbers < 1e-16, 0, numbers)
    for _ in range(_SQUARINGS):
        numbers *= numbers
    return numbers
