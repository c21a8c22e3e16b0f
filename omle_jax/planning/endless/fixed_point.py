"""Solving x = f(x) for a Bellman operator, by Anderson acceleration (Anderson 1965; Walker and Ni 2011)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_MEMORY = 8
_ROUNDING = 1e-13  # of an entry: the residual of a huge penalty must not count for the others


class Solution(NamedTuple):
    """The fixed point lies from `values + least` to `values + most` (MacQueen 1966)."""

    values: np.ndarray
    least: float
    most: float


def fixed_point(
    operator: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    discount: float,
    tolerance: float,
    sweeps: int,
    has_time: Callable[[], bool] = lambda: True,
) -> Solution:
    """`operator` must be monotone, and move by at most `discount` times a constant that is added to x."""
    moves, changes = (np.empty((_MEMORY, start.size)) for _ in range(2))
    gram, held, reach = np.zeros((_MEMORY, _MEMORY)), 0, discount / (1 - discount)
    point, last, best = start, None, Solution(start, -np.inf, np.inf)
    for _ in range(sweeps):
        image = operator(point)
        residual = (image - point).ravel()
        residual[np.abs(residual) < _ROUNDING * np.abs(image.ravel())] = 0
        found = Solution(image, reach * min(residual.min(), 0), reach * max(residual.max(), 0))
        best = min(found, best, key=lambda each: each.most - each.least)
        if best.most - best.least <= tolerance or not has_time():
            break
        point = image
        if last is not None:
            slot, held = held % _MEMORY, held + 1
            used = min(held, _MEMORY)
            np.subtract(image.ravel(), last[0], out=moves[slot])
            np.subtract(residual, last[1], out=changes[slot])
            gram[slot, :used] = gram[:used, slot] = changes[:used] @ changes[slot]
            damped = gram[:used, :used] * (1 + 1e-9 * np.eye(used)) + 1e-300 * np.eye(used)
            shift = np.linalg.solve(damped, changes[:used] @ residual) @ moves[:used]
            if np.abs(shift).max() <= 2 * (found.most - found.least):  # or it would leave the bounds
                point = image - shift.reshape(image.shape)
        last = image.ravel(), residual
    return best
