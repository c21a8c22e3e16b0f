"""The confidence set of likely models, and the rules for its radius."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Array
from scipy.special import chdtri

from omle_jax.base.errors import InputError, check_number
from omle_jax.base.tables import Tables
from omle_jax.learning.chart import Chart
from omle_jax.learning.lean import Lean
from omle_jax.learning.problem import Candidate, Problem

_LEAST_BETA, _BETA_EPISODES = 1.0, 16


class ConfidenceSet(Protocol):
    """The models of `problem` whose gap is at most `beta`."""

    @property
    def problem(self) -> Problem: ...

    @property
    def fit(self) -> Candidate: ...

    @property
    def beta(self) -> Any: ...

    @property
    def lean(self) -> Lean:
        """A second place to search from, where the gap may pass `beta` by its `loss`."""

    def gap(self, chart: Chart, point: Array) -> tuple[Array, Array]:
        """The gap of the model at `point`, and the direction that lessens it."""


class LikelySet(NamedTuple):
    """The gap is the fit's log-likelihood minus the model's."""

    problem: Problem
    fit: Candidate
    beta: Any
    lean: Lean

    @classmethod
    def around(cls, problem: Problem, fit: Candidate, beta: float) -> "LikelySet":
        return cls(problem, fit, np.array(beta, problem.dtype), Lean(fit, np.zeros((), problem.dtype)))

    def gap(self, chart: Chart, point: Array) -> tuple[Array, Array]:
        here = self.problem.evaluate(chart.params(point))
        return self.problem.total(self.fit.scores - here.scores), chart.likelihood_gradient(point, here)


def growing_radius(episodes: float) -> float:
    """It grows as the theorem's does: a fixed β lets an unlucky start exclude the best policy for good."""
    return max(_LEAST_BETA, math.log(max(episodes, 1) / _BETA_EPISODES))


def theorem_radius(tables: Tables, horizon: int, episodes: float, delta: float) -> float:
    """The OMLE paper's, with its unstated constant at 1 and the episodes so far as its K."""
    states, actions, observations = tables.states, tables.actions, tables.observations
    steps, episodes = horizon + 1, max(episodes, 1)
    parameters = steps * (states**2 * actions + states * observations)
    return parameters * math.log(states * actions * observations * steps * episodes) + math.log(
        episodes / delta
    )


def wilks_radius(parameters: int, delta: float) -> float:
    """The β at which this many regular parameters are all covered with probability 1 - δ, in the limit."""
    return float(chdtri(max(parameters, 1), delta)) / 2


def sequential_radius(log_likelihood: float, forecast: float, delta: float) -> float:
    """The β that keeps the models at least δ times as likely as forecasts made before each episode.

    That ratio is a martingale under the truth, so by Ville's inequality the truth is ever lost with
    probability δ at most. The set always keeps the fit.
    """
    return max(0.0, log_likelihood - forecast - math.log(delta))


def profile_radius(level: float) -> float:
    """The β at which one function's range over the set covers its true value with probability `level`."""
    if not 0 < check_number("level", level, 0, 1) < 1:
        raise InputError(f"level must lie strictly between 0 and 1, not {level}")
    return wilks_radius(1, 1 - level)
