"""The confidence set of a user's fit, and the extremes of a function over it."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, ArrayLike

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, check_probability, refuse_traced
from omle_jax.core.ragged import in_pieces
from omle_jax.core.tracing import take
from omle_jax.core.types import AnyArray, Scalar
from omle_jax.inference.tables import Model
from omle_jax.solvers.confidence.constrained import Optimum, Searched, maximise
from omle_jax.solvers.confidence.methods import AugmentedLagrangian
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.family import Family, Params
from omle_jax.solvers.families.rewards import within_rewards_seen
from omle_jax.solvers.fitting.fit import Fit
from omle_jax.solvers.fitting.maximum import MaximumLikelihood, posed
from omle_jax.solvers.fitting.notes import disagreements

Result = TypeVar("Result")

_THIN_ROWS = (0, 2, 30)  # one start each beside the fit, with the rows of fewer counts redrawn
_HARMLESS_SURPLUS = 0.1  # as a share of β
_MOST_CENTRES, _MOST_SEARCHES = 8, 5  # each search may take twice as long as the last
_SETTLED = 3e-3  # the gain of one more search, as a share of the way from the fit


class _LikelierModel(Exception):
    """A search has met one, whose parameters are the argument. So the set had the wrong centre."""


def profiled(fit: Fit, data: Episodes, level: float, question: Callable[[ConfidenceSet], Result]) -> Result:
    """The answer for the set around the maximum nearest to the fit, or around any higher one that is met.

    The radius is that at which one function's range covers its true value with probability `level`.
    """
    radius = float(scipy.special.chdtri(1, 1 - check_probability("level", level))) / 2
    refuse_traced("an interval or a pessimistic plan", checked_fit(fit).model, data)
    problem, unit = posed(within_rewards_seen(fit.model, pieces := in_pieces(data)), data, fit.assumptions)
    for note in set(disagreements(fit.model, pieces)) - set(fit.notes):
        warnings.warn(note, stacklevel=1)
    start = problem.family.guess()
    for _ in range(_MOST_CENTRES):
        centre = MaximumLikelihood().nearest(problem, start).best
        try:
            return question(ConfidenceSet.around(problem, centre, radius / unit))
        except _LikelierModel as met:
            (start,) = met.args
    raise InputError("the search keeps meeting models likelier than the fit: fit again with more restarts")


def extreme(
    confidence: ConfidenceSet, function: Callable[[Model], ArrayLike], sign: int, hint: Params | None = None
) -> Optimum:
    """The largest `sign * function(model)` in the set. One search starts at `hint`. The result repeats."""
    objective = _OfModel(confidence.problem.family, function, np.array(sign, confidence.problem.dtype))
    starts, at_fit = _starts(confidence, objective, confidence.fit.params if hint is None else hint)
    best = at_fit
    for search in range(_MOST_SEARCHES):
        found = jax.device_get(_searched(confidence, objective, starts, at_fit, np.array(2**search)))
        if -found.least_gap.min() > _HARMLESS_SURPLUS * confidence.beta:
            raise _LikelierModel(found.likeliest[found.least_gap.argmin()])
        leader = found.best.value.argmax()
        gain, starts = found.best.value[leader] - best.value, found.best.params
        best = take(found.best, leader) if gain > 0 else best
        if found.has_converged[leader] or (search and not gain > _SETTLED * (best.value - at_fit.value)):
            return best
    raise InputError(
        "the search for an end of the interval does not settle, so the data may leave the quantity unbounded"
    )


def checked_fit(fit: object) -> Fit:
    if not isinstance(fit, Fit):
        raise InputError(f"expected the result of fit, not {type(fit).__name__}: try fit(data, init=model)")
    return fit


class _OfModel(NamedTuple):
    family: Family
    function: Callable[[Model], ArrayLike]
    sign: np.ndarray

    def respond(self, params: Params, response: None) -> None:
        return None

    def __call__(self, params: Params, response: None = None, progress: Scalar = 1) -> Array:
        return jnp.asarray(self.sign * self.function(self.family.model(params)), params.dtype)


@eqx.filter_jit
def _starts(confidence: ConfidenceSet, objective: _OfModel, hint: Params) -> tuple[Array, Optimum]:
    fit, zero = confidence.fit, jnp.zeros((), hint.dtype)
    thin = jnp.array(_THIN_ROWS, hint.dtype)
    drawn = objective.family.jittered(fit.params, fit.counts, thin, jax.random.key(0))
    return jnp.concatenate([hint[None], drawn]), Optimum(fit.params, None, objective(fit.params), zero, zero)


@eqx.filter_jit
def _searched(
    confidence: ConfidenceSet, objective: _OfModel, starts: Array, at_fit: Optimum, repeats: AnyArray
) -> Searched:
    search = partial(maximise, AugmentedLagrangian(), confidence, objective, repeats=repeats)
    return jax.vmap(lambda start: search(start, at_fit, confidence.merged))(starts)
