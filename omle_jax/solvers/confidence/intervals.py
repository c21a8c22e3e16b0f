"""Profile-likelihood intervals: the range of a function over the models that the data allow."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike
from scipy.special import chdtri

from omle_jax.core.episodes import Episodes, check_episodes
from omle_jax.core.errors import InputError, check_probability, refuse_traced
from omle_jax.core.labels import or_numbers
from omle_jax.core.matching import actions_used, matched
from omle_jax.core.policy import Policy
from omle_jax.core.tracing import take
from omle_jax.core.types import Scalar
from omle_jax.inference.tables import Model, policy_for, system_of
from omle_jax.planning.value import value_function
from omle_jax.solvers.confidence.constrained import Optimum, maximise
from omle_jax.solvers.confidence.methods import AugmentedLagrangian
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.family import Family, Params
from omle_jax.solvers.families.rewards import pays_nothing
from omle_jax.solvers.fitting.fit import Fit
from omle_jax.solvers.fitting.maximum import MaximumLikelihood, posed
from omle_jax.solvers.fitting.notes import disagreements

_THIN_ROWS = (0, 2, 30)  # one start each beside the fit, with the rows of fewer counts redrawn
_HARMLESS_SURPLUS = 0.25  # as a share of β


class Interval(NamedTuple):
    low: float
    high: float


def interval(fit: Fit, data: Episodes, function: Callable[[Any], ArrayLike], level: float = 0.95) -> Interval:
    """A profile-likelihood interval (Venzon and Moolgavkar 1988) for a function of the true model.

    Args:
        fit: the result of `fit`. The truth is assumed to have its form, zeros and pins.
        data: the episodes.
        function: from a model to one number, differentiably. The same object again reuses its compilation.
        level: the probability of covering the true value.
    """
    confidence = confidence_set(fit, data, level)
    if np.shape(result := function(fit.model)) != ():
        raise InputError(f"the function must give one number, not an array of shape {list(np.shape(result))}")
    low, high = (sign * float(extreme(confidence, function, sign).value) for sign in (-1, 1))
    if not np.isfinite([low, high]).all():
        raise InputError("the function is not finite on the models that the data allow")
    return Interval(low, high)


def value_interval(fit: Fit, data: Episodes, policy: Policy, level: float = 0.95) -> Interval:
    """A confidence interval for the true value of `policy`, from episodes that any policy may have played.

    It is the `interval` of the policy's value, with the same other arguments.
    """
    refuse_traced("value_interval", fit, data, policy)
    check_pays(fit)
    worth, tables = value_function(policy, fit.model), system_of(fit.model)
    taken = np.asarray(matched(check_episodes(data), tables).actions)
    for action in np.setdiff1d(actions_used(policy_for(policy, tables)), taken)[:1]:
        warnings.warn(
            f"the episodes never try the action {or_numbers(tables.names.actions, tables.actions)[action]!r}:"
            " the interval lets it lead anywhere, but pay only what the model can",
            stacklevel=2,
        )
    return interval(fit, data, worth, level)


def check_pays(fit: Fit) -> None:
    if pays_nothing(_checked(fit).model):
        raise InputError(
            "the model has no rewards, so every policy is worth 0."
            " Fit a log with a reward column, or give the model rewards with with_rewards."
        )


def confidence_set(fit: Fit, data: Episodes, level: float) -> ConfidenceSet:
    """The set around the maximum nearest to the fit, which may have been made on other episodes.

    Its radius is that at which one function's range covers its true value with probability `level`.
    """
    radius = float(chdtri(1, 1 - check_probability("level", level))) / 2
    problem, unit = posed(_checked(fit).model, data, fit.assumptions)
    refuse_traced("an interval or a pessimistic plan", problem)
    for note in set(disagreements(fit.model, data)) - set(fit.notes):
        warnings.warn(note, stacklevel=1)
    return ConfidenceSet.around(problem, MaximumLikelihood().nearest(problem).best, radius / unit)


def extreme(
    confidence: ConfidenceSet, function: Callable[[Model], ArrayLike], sign: int, hint: Params | None = None
) -> Optimum:
    """The largest `sign * function(model)` in the set. One search starts at `hint`. The result repeats."""
    objective = _OfModel(confidence.problem.family, function, np.array(sign, confidence.problem.dtype))
    found, least_gap = _largest(confidence, objective, confidence.fit.params if hint is None else hint)
    if -least_gap > _HARMLESS_SURPLUS * confidence.beta:
        warnings.warn(
            "some model is likelier than the fit, so the set is too wide: fit again with more restarts",
            stacklevel=1,
        )
    return found


class _OfModel(NamedTuple):
    family: Family
    function: Callable[[Model], ArrayLike]
    sign: np.ndarray

    def respond(self, params: Params, response: None) -> None:
        return None

    def __call__(self, params: Params, response: None = None, progress: Scalar = 1) -> Array:
        return jnp.asarray(self.sign * self.function(self.family.model(params)), params.dtype)


@eqx.filter_jit
def _largest(confidence: ConfidenceSet, objective: _OfModel, hint: Params) -> tuple[Optimum, Array]:
    fit, zero = confidence.fit, jnp.zeros((), hint.dtype)
    drawn = objective.family.jittered(
        fit.params, fit.counts, jnp.array(_THIN_ROWS, hint.dtype), jax.random.key(0)
    )
    at_fit = Optimum(fit.params, None, objective(fit.params), zero, zero)
    found, least_gaps = jax.vmap(
        lambda start: maximise(AugmentedLagrangian(), confidence, objective, start, at_fit, confidence.merged)
    )(jnp.concatenate([hint[None], drawn]))
    return take(found, jnp.argmax(found.value)), least_gaps.min()


def _checked(fit: object) -> Fit:
    if not isinstance(fit, Fit):
        raise InputError(f"expected the result of fit, not {type(fit).__name__}: try fit(data, init=model)")
    return fit
