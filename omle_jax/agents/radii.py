"""Rules for β, the radius of a confidence set. That of a set of likely models is in nats."""

import math

from scipy.special import chdtri

from omle_jax.core.errors import check_probability
from omle_jax.inference.tables import System

_LEAST_BETA, _BETA_EPISODES = 1.0, 16


def growing(episodes: float) -> float:
    """It grows as the theorem's does: a fixed β lets an unlucky start exclude the best policy for good."""
    return max(_LEAST_BETA, math.log(max(episodes, 1) / _BETA_EPISODES))


def theorem(tables: System, horizon: int, episodes: float, delta: float) -> float:
    """The OMLE paper's, with its unstated constant at 1 and the episodes so far as its K."""
    states, actions, observations = tables.states, tables.actions, tables.observations
    steps, episodes = horizon + 1, max(episodes, 1)
    parameters = steps * (states**2 * actions + states * observations)
    return parameters * math.log(states * actions * observations * steps * episodes) + math.log(
        episodes / delta
    )


def wilks(parameters: int, delta: float) -> float:
    """The β at which this many regular parameters are all covered with probability 1 - δ, in the limit."""
    return float(chdtri(max(parameters, 1), delta)) / 2


def sequential(log_likelihood: float, forecast: float, delta: float) -> float:
    """The β that keeps the models at least δ times as likely as forecasts made before each episode.

    That ratio is a martingale under the truth, so by Ville's inequality the truth is ever lost with
    probability δ at most. The set always keeps the fit.
    """
    return max(0.0, log_likelihood - forecast - math.log(delta))


def of_operators(gamma: float, episodes: float) -> float:
    """OOM-UCB's, which bounds a squared misfit for each episode counted."""
    return gamma**2 * math.log(episodes + 2)


def profile(level: float) -> float:
    """The β at which one function's range over the set covers its true value with probability `level`."""
    check_probability("level", level)
    return wilks(1, 1 - level)
