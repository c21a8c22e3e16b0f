"""The few values that stand for all the rewards seen. The likelihood scores a reward as its nearest."""

import numpy as np

MOST_LEVELS = 15  # one more is the top of the range, and 16 slots hold them all
_MOST_REGROUPINGS = 1000


def reward_levels(rewards: np.ndarray, weights: np.ndarray, hoped_for: float = -np.inf) -> np.ndarray:
    """The distinct rewards in order, or the means of groups if there are too many; then any higher hope."""
    # Subtracting a known reward leaves rounding errors, which must not count as further values.
    resolution = 1e-6 * np.abs(rewards).max(initial=0)
    values, position = np.unique(rewards, return_inverse=True)
    levels = values[np.diff(values, prepend=-np.inf) > resolution]
    if len(levels) > MOST_LEVELS:
        levels = _group_means(values.astype(float), np.bincount(position, weights))
    # A hope that was the nearest level to some reward would raise that reward.
    is_apart = hoped_for - values[-1] > values[-1] - levels[-1] + resolution
    return np.append(levels, hoped_for) if is_apart else levels


def nearest(levels: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    ordered = np.unique(levels)
    return ordered[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, rewards)]


def _group_means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Lloyd's algorithm. Each level ends as the mean of the rewards nearest to it, so no mean is biased."""
    mass, paid = (np.append(0, np.cumsum(each)) for each in (weights, weights * values))
    # Half of the first cuts follow the bulk of the rewards, and half their range, where the rare ones lie.
    shares = np.linspace(0, 1, MOST_LEVELS // 2 + 1)[1:-1]
    cuts = np.append(np.interp(shares * mass[-1], mass[1:], values), values[0] + shares * np.ptp(values))
    for _ in range(_MOST_REGROUPINGS):
        edges = np.concatenate([[0], np.searchsorted(values, np.sort(cuts), "right"), [len(values)]])
        sizes, sums = np.diff(mass[edges]), np.diff(paid[edges])
        levels = sums[sizes > 0] / sizes[sizes > 0]
        earlier, cuts = cuts, (levels[1:] + levels[:-1]) / 2
        if np.array_equal(earlier, cuts):
            break
    return levels
