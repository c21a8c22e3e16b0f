"""`standard_errors`: Wald errors and limits for each estimate, unless the curvature would mislead."""

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit, logit, ndtri

from omle_jax.core.devices import double_precision
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, check_probability, refuse_traced
from omle_jax.core.limits import MAX_ERRORS
from omle_jax.core.tracing import unflattened
from omle_jax.inference.tables import tables_of
from omle_jax.models.quantities import POSITIVE, PROBABILITY, REAL, Quantity, quantities
from omle_jax.solvers.confidence.curvature import ZERO, Spread, spread_at_maximum
from omle_jax.solvers.confidence.profile import checked_fit
from omle_jax.solvers.fitting.fit import Fit
from omle_jax.solvers.fitting.maximum import posed

FIXED, BOUNDARY, UNIDENTIFIED = "fixed", "boundary", "unidentified"
_SMALL, _LOW = 1e-4, 0.05  # probabilities or rates
_MOST_ERRORS_OF_ZERO = 10  # times its size; the error of a count of 1/100
_HARMLESS_DRIFT = 2e-3  # of an error
_HARMLESS_WIDENING = 1.1  # by firm zeros, beside which the textbook errors stand
_LINKS = {
    PROBABILITY: (logit, expit),
    POSITIVE: (np.log, np.exp),
    REAL: (np.positive, np.positive),
}


class Estimate(NamedTuple):
    """Arrays in the shape of the quantity's values."""

    quantity: Quantity
    error: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mark: np.ndarray


@dataclass(frozen=True, kw_only=True)
class ByTable:
    """In the shapes of the model's attributes of these names. None, or empty, for those that it lacks."""

    start: Any
    transition: Any
    emission: Any
    first_emission: Any = None
    reward_probs: Any = None
    state_reward: Any = None
    reward_noise: Any = None
    means: Any = None
    deviations: Any = None
    covariances: Any = None
    label_probs: dict[str, Any] = field(default_factory=dict)
    rates: dict[str, Any] = field(default_factory=dict)
    start_effects: dict[str, Any] = field(default_factory=dict)
    transition_effects: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)  # the arrays of a class of your own


@dataclass(frozen=True, kw_only=True)
class StandardErrors(ByTable):
    """An error is 0 where the mark is "fixed", and NaN where it is "boundary" or "unidentified"."""

    marks: ByTable = field(repr=False)  # "" for an ordinary estimate
    low: ByTable = field(repr=False)
    high: ByTable = field(repr=False)
    estimates: tuple[Estimate, ...] = field(repr=False)

    def to_frame(self) -> Any:
        """A pandas frame with a row for each estimate that is not fixed."""
        import pandas as pd  # slow to load

        rows = [
            (
                own.table,
                own.key or "",
                ", ".join(f"{axis[0]} {label}" for axis, label in zip(own.axes, cell, strict=True)),
                *numbers,
            )
            for own, *arrays in self.estimates
            for cell, *numbers in zip(
                itertools.product(*(labels for _, labels in own.axes)),
                *map(np.ravel, (own.values, *arrays)),
                strict=True,
            )
            if numbers[-1] != FIXED
        ]
        return pd.DataFrame(
            rows, columns=["table", "key", "cell", "estimate", "error", "low", "high", "mark"]
        )


def standard_errors(fit: Fit, data: Episodes, level: float = 0.95) -> StandardErrors:
    """The errors of a fit's estimates, from the observed information and by the delta method.

    They take the fit's form, zeros, pins and ties as known.

    Args:
        fit: the result of `fit`, for a model with hidden states.
        data: the episodes that it was fitted to.
        level: of the limits `low` and `high`. They are symmetric in a probability's logit, and in the
            logarithm of a rate or a deviation.
    """
    refuse_traced("standard_errors", checked_fit(fit).model, data)
    tables_of(fit.model)
    quantile = ndtri(0.5 + check_probability("level", level) / 2)
    if fit.parameters > MAX_ERRORS:
        raise InputError(f"the fit has {fit.parameters:,} parameters; the limit for errors is {MAX_ERRORS:,}")
    if fit.assumptions.alpha and fit.revealing < fit.assumptions.alpha + 1e-3:
        raise InputError(
            "alpha holds the fit back from its maximum, so it has no standard errors: use interval"
        )
    with double_precision():
        model = jax.tree.map(lambda x: jnp.asarray(x, float) if eqx.is_inexact_array(x) else x, fit.model)
        problem, unit = posed(model, data, fit.assumptions._replace(alpha=0.0))
        own = quantities(model)
        may_vanish = np.concatenate([np.full(each.values.size, _may_vanish(each)) for each in own])
        spread = spread_at_maximum(problem, may_vanish)
    own = [each._replace(values=np.asarray(each.values, float)) for each in own]
    spreads = zip(*(unflattened(each, [x.values.shape for x in own]) for each in spread), strict=True)
    found = tuple(
        _judged(each, Spread(*numbers), float(unit), quantile)
        for each, numbers in zip(own, spreads, strict=True)
    )
    errors, marks, low, high = (_by_table(found, part) for part in ("error", "mark", "low", "high"))
    return StandardErrors(
        **errors, marks=ByTable(**marks), low=ByTable(**low), high=ByTable(**high), estimates=found
    )


def _may_vanish(quantity: Quantity) -> bool:
    return quantity.range == PROBABILITY or quantity.table == "rates"


def _judged(quantity: Quantity, spread: Spread, unit: float, quantile: float) -> Estimate:
    values, errors = quantity.values, spread.errors / np.sqrt(unit)
    is_loose = spread.drifts > _HARMLESS_DRIFT * spread.errors
    is_at_bound = (errors == 0) & ~is_loose
    errors = np.where(
        spread.loosened > _HARMLESS_WIDENING * spread.errors, spread.loosened / np.sqrt(unit), errors
    )
    if _may_vanish(quantity):
        both = np.stack([values, spread.values])
        room = np.minimum(both, 1 - both) if quantity.range == PROBABILITY else both
        is_vague = errors > _MOST_ERRORS_OF_ZERO * room[1]
        is_thin = np.where(is_loose, room[1] < _SMALL, is_vague & (room[1] < _LOW))
        is_at_bound |= is_thin | (room[1] < ZERO) | ((room[0] < ZERO) & ~is_loose)
        is_loose |= is_vague
        is_loose |= (quantity.range == PROBABILITY) & (errors > 0.5)  # no number from 0 to 1 varies more
    marks = np.select([~spread.is_free, is_at_bound, is_loose], [FIXED, BOUNDARY, UNIDENTIFIED], "")
    errors = np.select([marks == FIXED, marks != ""], [0, np.nan], errors)
    link, inverse = _LINKS[quantity.range]
    slope = {PROBABILITY: values * (1 - values), POSITIVE: values, REAL: 1}[quantity.range]
    with np.errstate(all="ignore"):
        limits = (inverse(link(values) + sign * quantile * errors / slope) for sign in (-1, 1))
        return Estimate(quantity, errors, *(np.where(marks == FIXED, values, each) for each in limits), marks)  # type: ignore[call-arg]


def _by_table(estimates: tuple[Estimate, ...], part: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for each in estimates:
        table, key = each.quantity[:2]
        found[table] = (
            getattr(each, part) if key is None else found.get(table, {}) | {key: getattr(each, part)}
        )
    return found
