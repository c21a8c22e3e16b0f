"""The score by which models of different sizes and kinds compete."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy

_CONCENTRATION = 0.5  # of a row's Dirichlet prior in all, so that a sparse row is cheap
_SHARE_OF_OCCAM = 0.6  # as expected counts overstate what the data say of hidden states
_AS_GOOD_AS_SURE = 1e-3  # a share of the rewards' variance


class Merit(NamedTuple):
    """What speaks for a model.

    Attributes:
        log_likelihood: of the episodes.
        occam: the nats by which the marginal likelihood falls short of that.
        unexplained: the share of the rewards' variance that the history before them leaves.
        episodes: how many there are.
    """

    log_likelihood: float
    occam: float
    unexplained: float
    episodes: float

    @property
    def score(self) -> float:
        """Rewards count again, as likelihood alone would spend the states on what no value depends on."""
        foresight = -self.episodes / 2 * math.log(self.unexplained + _AS_GOOD_AS_SURE)
        return self.log_likelihood - _SHARE_OF_OCCAM * self.occam + foresight


def occam(tables: Iterable[np.ndarray]) -> float:
    """From rows of counts. For expected counts it is the approximation of Cheeseman and Stutz (1996)."""
    total = 0.0
    for counts in (np.asarray(table, float) for table in tables):
        sums, prior = counts.sum(-1), _CONCENTRATION / counts.shape[-1]
        total += scipy.special.xlogy(counts, counts).sum() - scipy.special.xlogy(sums, sums).sum()
        total -= np.sum(scipy.special.gammaln(counts + prior) - scipy.special.gammaln(prior))
        total += np.sum(scipy.special.gammaln(sums + _CONCENTRATION) - scipy.special.gammaln(_CONCENTRATION))
    return total


def unexplained(rewards: np.ndarray, forecasts: np.ndarray, weights: np.ndarray) -> float:
    rewards = np.asarray(rewards, float)
    spread = weights @ (rewards - np.average(rewards, weights=weights)) ** 2
    return float(weights @ (rewards - forecasts) ** 2 / spread) if np.ptp(rewards) > 0 else 1.0
