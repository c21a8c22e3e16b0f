"""A score's centre over seeds, with a band around it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

RESAMPLES, LEVEL = 10_000, 0.95
FEW_SEEDS = 10  # below this, a bootstrap interval is clearly too narrow
_MOST_ENTRIES = 2**22  # of the resamples that are drawn at once

Samples = Float[np.ndarray, "seeds *columns"]
Estimate = Float[np.ndarray, "3 *columns"]  # the centre, and the low and high ends of the band


class Statistic(NamedTuple):
    centre: str
    band: str
    of: Callable[[Samples], Estimate]


def interquartile_mean(samples: Samples) -> Estimate:
    """The mean without the lowest and the highest quarter, and its percentile bootstrap interval.

    From Agarwal et al. (2021), *Deep reinforcement learning at the edge of the statistical precipice*.
    The resamples are of ranks, so all columns share them, and the order of the seeds does not matter.
    """
    ordered, rng = np.sort(samples, axis=0), np.random.default_rng(0)
    count = len(ordered)
    middle, at_once = slice(count // 4, count - count // 4), max(1, _MOST_ENTRIES // count)
    sums = []
    for done in range(0, RESAMPLES, at_once):
        drawn = rng.multinomial(count, np.full(count, 1 / count), min(at_once, RESAMPLES - done))
        kept = np.diff(drawn.cumsum(1).clip(middle.start, middle.stop), prepend=middle.start)
        sums.append(np.tensordot(ordered, kept, (0, 1)))
    ranked, tail = np.concatenate(sums, -1), round(RESAMPLES * (1 - LEVEL) / 2)
    ranked.sort()  # several times as fast as `np.quantile`
    ends = (ranked[..., at] / (middle.stop - middle.start) for at in (tail, -1 - tail))
    return np.stack([ordered[middle].mean(0), *ends])


def median(samples: Samples) -> Estimate:
    return np.percentile(samples, [50, 25, 75], axis=0)


IQM = Statistic("interquartile mean", f"{LEVEL:.0%} bootstrap confidence interval", interquartile_mean)
MEDIAN = Statistic("median", "quartiles", median)
STATISTICS = {"iqm": IQM, "median": MEDIAN}
