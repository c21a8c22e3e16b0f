"""Profile-likelihood intervals: the range of a function over the models that the data allow."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import chdtri

from omle_jax.core.episodes import Episodes, check_episodes
from omle_jax.core.errors import InputError, check_probability
from omle_jax.core.labels import or_numbers
from omle_jax.core.matching import actions_used, matched
from omle_jax.core.policy import Policy
from omle_jax.inference.tables import policy_for, system_of
from omle_jax.planning.value import value_function
from omle_jax.solvers.confidence.profile import Extreme, lowest
from omle_jax.solvers.confidence.sets import LikelySet
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.families.rewards import pays_nothing
from omle_jax.solvers.fitting.fit import Fit
from omle_jax.solvers.fitting.maximum import finished, posed
from omle_jax.solvers.fitting.notes import disagreements

_HARMLESS_SURPLUS = 0.25  # as a share of β


class Interval(NamedTuple):
    low: float
    high: float


def interval(fit: Fit, data: Episodes, function: Callable[[Any], Any], level: float = 0.95) -> Interval:
    """A confidence interval for `function(model)`, which must be differentiable and give one number.

    It assumes that the truth has the form, zeros and pins of the fit. Pass the same function object again to
    reuse its compilation.
    """
    plausible = confidence_set(fit, data, level)
    if np.shape(result := function(fit.model)) != ():
        raise InputError(f"the function must give one number, not an array of shape {list(np.shape(result))}")
    low, high = (sign * float(extreme(plausible, function, sign).value) for sign in (1, -1))
    if not np.isfinite([low, high]).all():
        raise InputError("the function is not finite on the models that the data allow")
    return Interval(low, high)


def value_interval(fit: Fit, data: Episodes, policy: Policy, level: float = 0.95) -> Interval:
    """A confidence interval for the true value of `policy`, from episodes that any policy may have played."""
    check_pays(fit)
    worth, tables = value_function(policy, fit.model), system_of(fit.model)
    taken = np.asarray(
        matched(check_episodes(data), tables.names, tables.actions, tables.observations).actions
    )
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


def confidence_set(fit: Fit, data: Episodes, level: float) -> LikelySet:
    """The set around the maximum nearest to the fit, which may have been made on other episodes."""
    radius = float(chdtri(1, 1 - check_probability("level", level))) / 2
    problem, unit = posed(_checked(fit).model, data, fit.assumptions)
    for note in set(disagreements(fit.model, data)) - set(fit.notes):
        warnings.warn(note, stacklevel=1)
    return LikelySet.around(problem, finished(problem).best, radius / unit)


def extreme(
    plausible: LikelySet, function: Callable[[Any], Any], sign: int, hint: Params | None = None
) -> Extreme:
    """The least of `sign * function(model)` in the set. Its key is fixed, so the result repeats."""
    problem, fit, beta, _ = plausible
    start = fit.params if hint is None else hint
    found = lowest(problem, fit, function, np.array(sign, problem.dtype), beta, start, jax.random.key(0))
    if found.surplus > _HARMLESS_SURPLUS * beta:
        warnings.warn(
            "some model is likelier than the fit, so the set is too wide: fit again with more restarts",
            stacklevel=1,
        )
    return found


def _checked(fit: Any) -> Fit:
    if not isinstance(fit, Fit):
        raise InputError(f"expected the result of fit, not {type(fit).__name__}: try fit(data, init=model)")
    return fit
