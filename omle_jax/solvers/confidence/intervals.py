"""Profile-likelihood intervals: the range of a function over the models that the data allow."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import ArrayLike

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, refuse_traced
from omle_jax.core.labels import or_numbers
from omle_jax.core.matching import actions_used, matched
from omle_jax.core.policy import HasGraph, Policy, as_policy
from omle_jax.core.ragged import in_pieces
from omle_jax.inference.tables import StateSystem, policy_for, system_of
from omle_jax.planning.plan import plan
from omle_jax.planning.units import RewardUnits
from omle_jax.planning.value import value_function
from omle_jax.solvers.confidence.constrained import Optimum
from omle_jax.solvers.confidence.profile import checked_fit, extreme, profiled
from omle_jax.solvers.confidence.selection import WinnersCurse
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.rewards import pays_nothing
from omle_jax.solvers.fitting.fit import Fit

SWEEPS = 8  # of a planner, whose result must repeat
_HARMLESS_GROWTH = 1.002  # of β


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
    if np.shape(result := function(checked_fit(fit).model)) != ():
        raise InputError(f"the function must give one number, not an array of shape {list(np.shape(result))}")

    def ends(confidence: ConfidenceSet) -> list[float]:
        return [sign * float(extreme(confidence, function, sign).value) for sign in (-1, 1)]

    low, high = profiled(fit, data, level, ends)
    if not np.isfinite([low, high]).all():
        raise InputError("the function is not finite on the models that the data allow")
    return Interval(low, high)


def value_interval(
    fit: Fit, data: Episodes, policy: Policy | HasGraph, level: float = 0.95, *, chosen: bool | None = None
) -> Interval:
    """A confidence interval for the true value of `policy`, from episodes that any policy may have played.

    It is the `interval` of the policy's value, with the same other arguments.

    Args:
        chosen: whether the policy was chosen by looking at these episodes. Its lower end then allows for the
            rivals that it beat by luck. By default a rule such as `Policy.fixed` was fixed in advance, and
            any other policy counts as chosen if it is the best that the episodes show.
    """
    refuse_traced("value_interval", fit, data, policy)
    check_pays(fit)
    policy = as_policy(policy)
    chosen = False if chosen is None and _is_rule(policy) else chosen
    worth, system = value_function(policy, fit.model), system_of(fit.model)
    taken, policy = np.asarray(matched(in_pieces(data), system).actions), policy_for(policy, system)
    for action in np.setdiff1d(actions_used(policy), taken)[:1] if system.rewards.is_evidence else ():
        warnings.warn(
            f"the episodes never try the action {or_numbers(system.names.actions, system.actions)[action]!r},"
            " so the interval assumes that it pays no more and no less than the model can",
            stacklevel=2,
        )

    units = RewardUnits.of(system)

    def ends(confidence: ConfidenceSet) -> Interval:
        lowest, highest = (extreme(confidence, worth, sign) for sign in (-1, 1))
        high = units.restored(float(highest.value), system, policy)
        is_chosen = _may_be_best(fit, policy, high) if chosen is None else chosen
        if (wider := after_selection(confidence, policy, lowest, level, is_chosen)) is not confidence:
            lowest = extreme(wider, worth, -1, lowest.params)
        return Interval(units.restored(-float(lowest.value), system, policy), high)

    return profiled(fit, data, level, ends)


def after_selection(
    confidence: ConfidenceSet, policy: Policy, lowest: Optimum, level: float, chosen: bool | None
) -> ConfidenceSet:
    """The set that allows for the winner's curse, given the policy's `lowest` value in this one."""
    if chosen is False or policy.actions == 1:
        return confidence
    beta, could_be_chosen = WinnersCurse()(
        confidence, policy, lowest.params, np.array(scipy.special.ndtri(0.5 + level / 2))
    )
    is_wider = (chosen or could_be_chosen) and beta > _HARMLESS_GROWTH * confidence.beta
    return confidence.with_radius(beta) if is_wider else confidence


def _may_be_best(fit: Fit, policy: Policy, high: float) -> bool | None:
    """None leaves it to the bootstrap, whose rivals have a horizon."""
    if not policy.is_endless or not isinstance(system_of(fit.model), StateSystem):
        return None
    return high >= plan(fit.model, None, policy.discount, seconds=None, sweeps=SWEEPS).value


def _is_rule(policy: Policy) -> bool:
    """Whether it has the graph of `Policy.uniform`, `fixed` or `reactive`, which no planner makes."""
    slots = np.arange(policy.entries.shape[1])
    is_alike = policy.action_probs.shape[1] == len(slots) and type(policy) is Policy
    return is_alike and all(
        np.all(np.asarray(edges) == slots) for edges in (policy.entries, policy.successors)
    )


def check_pays(fit: Fit) -> None:
    if pays_nothing(checked_fit(fit).model):
        raise InputError(
            "the model has no rewards, so every policy is worth 0."
            " Fit a log with a reward column, or give the model rewards with with_rewards."
        )
