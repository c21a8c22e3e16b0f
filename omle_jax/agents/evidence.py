"""What a learner keeps of its episodes beside the fit, and the confidence set that it makes of them."""

from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from omle_jax.agents import radii
from omle_jax.agents.estimate import Estimate
from omle_jax.agents.explorers import Dither, row_chances
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError
from omle_jax.core.policy import Policy
from omle_jax.inference.likelihood import log_likelihood
from omle_jax.solvers.confidence.operators import OperatorSet
from omle_jax.solvers.confidence.sets import ConfidenceSet, LikelySet
from omle_jax.solvers.fitting.triples import Triples, counted_triples, obstacle


class Lesson(NamedTuple):
    """Some episodes, with the estimates around them."""

    episodes: Episodes
    before: Estimate
    after: Estimate
    chosen: Policy | None  # None if the learner did not ask for them
    dither: Dither


class Evidence(Protocol):
    def told(self, lesson: Lesson) -> "Evidence": ...

    def confidence_set(self, estimate: Estimate, episodes: int) -> ConfidenceSet: ...


class ByLikelihood(NamedTuple):
    default_beta: float | None  # None for one that grows
    forecast: float = 0.0  # for the sequential set: the episodes' log-likelihood, each by the fit before it

    @classmethod
    def before_play(cls, estimate: Estimate, default_beta: float | None = None) -> "ByLikelihood":
        return cls(default_beta)

    def told(self, lesson: Lesson) -> "ByLikelihood":
        if lesson.after.settings.beta != "sequential":
            return self
        weights = np.asarray(lesson.episodes.weights, float)
        return self._replace(forecast=self.forecast + weights[weights > 0] @ _forecasts(lesson)[weights > 0])

    def confidence_set(self, estimate: Estimate, episodes: int) -> LikelySet:
        assert estimate.found is not None and estimate.lean is not None
        settings, problem, found = estimate.settings, estimate.problem, estimate.found
        match settings.beta:
            case None:
                beta = self.default_beta or radii.growing(episodes)
            case "theorem":
                beta = radii.theorem(estimate.tables, settings.horizon, episodes, settings.delta)
            case "wilks":
                beta = radii.wilks(problem.family.free_parameters(), settings.delta)
            case "sequential":
                beta = radii.sequential(float(found.log_likelihood), self.forecast, settings.delta)
            case number:
                beta = float(number)
        # Tables for each step fit so much noise that the default radius forgives the lean fit its loss.
        forgiven = estimate.lean.loss if settings.beta is None and not settings.stationary else 0
        lean = estimate.lean._replace(loss=np.array(forgiven, problem.dtype))
        return LikelySet(problem, found.best, np.array(beta, problem.dtype), lean)


def _forecasts(lesson: Lesson) -> np.ndarray:
    """Each episode's log-likelihood by the earlier fit, smoothed so that none can cost much."""
    family, (params, counts) = lesson.after.problem.family, lesson.before.fit_for(lesson.after)

    def scores(params: Any) -> np.ndarray:
        return np.asarray(log_likelihood(family.model(params), lesson.episodes), float)

    if family.has_em:
        return scores(family.loosened(params, counts, 0.5))
    # Without cells to add a count to, the first guess keeps the weight of one episode.
    earlier = 0 if lesson.before.data is None else float(np.sum(lesson.before.data.weights))
    return np.logaddexp(scores(params) + np.log1p(earlier), scores(family.guess())) - np.log(earlier + 2)


class ByOperators(NamedTuple):
    triples: Triples

    @classmethod
    def before_play(cls, estimate: Estimate) -> "ByOperators":
        lacking = (
            obstacle(estimate.tables)
            or (estimate.top_reward is not None and "known rewards, as in an init that has them")
            or (estimate.settings.m > 1 and "m=1")
        )
        if lacking:
            raise InputError(f"{estimate.settings.learner} needs {lacking}. Or use omle.")
        return cls(counted_triples(estimate.tables, estimate.no_episodes()))

    def told(self, lesson: Lesson) -> "ByOperators":
        """An episode counts at each step by the probability that its actions were forced there."""
        if lesson.chosen is None:
            return self
        data = lesson.before.placed(lesson.episodes)
        forced = row_chances(
            lesson.chosen, lesson.dither, *map(np.asarray, (data.observations, data.actions))
        )
        return ByOperators(
            jax.tree.map(np.add, self.triples, counted_triples(lesson.before.tables, data, forced))
        )

    def confidence_set(self, estimate: Estimate, episodes: int) -> OperatorSet:
        assert estimate.found is not None and estimate.lean is not None
        problem, beta = estimate.problem, radii.of_operators(estimate.settings.operator_radius, episodes)
        lean = estimate.lean._replace(loss=np.zeros((), problem.dtype))
        return OperatorSet(problem, estimate.found.best, np.array(beta, problem.dtype), lean, self.triples)
