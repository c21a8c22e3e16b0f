"""Pessimistic planning: the policy whose worst value over the confidence set is best.

Policies and adversaries take turns. The profile search finds each policy's worst model, and the next policy
is planned against the mixture of those models that holds all policies so far down the most.
"""

from dataclasses import dataclass, field

import equinox as eqx
import numpy as np

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import check_count
from omle_jax.core.policy import Policy
from omle_jax.inference.tables import Model, tables_of
from omle_jax.models.mixture import Mixture
from omle_jax.models.quantising import regions_for
from omle_jax.planning.matrix_game import saddle_point
from omle_jax.planning.plan import plan
from omle_jax.planning.value import value, value_function
from omle_jax.solvers.confidence.intervals import check_pays, confidence_set, extreme
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.fitting.fit import Fit

_SWEEPS = 8
_EXPLORATION = 0.2
_SETTLED = 1e-3  # a gain that is not worth another round, as a share of the values' spread


@dataclass(frozen=True)
class PessimisticPlan:
    """A policy, its value in the fit, and its least value over the confidence set."""

    policy: Policy = field(repr=False)
    value: float
    worst_value: float


def plan_pessimistic(
    fit: Fit,
    data: Episodes,
    horizon: int,
    discount: float | None = None,
    *,
    level: float = 0.95,
    rounds: int = 8,
) -> PessimisticPlan:
    """The policy found whose value interval at `level` has the highest lower end.

    It is the double oracle (McMahan, Gordon and Blum 2003) between policies and the set's models.

    Args:
        fit: the result of `fit`.
        data: the episodes.
        horizon: the number of actions.
        discount: the weight of each reward relative to the one before; by default the model's.
        level: of the confidence set.
        rounds: the most policies to try after the fit's own, which is kept unless one beats it.
    """
    confidence = confidence_set(fit, data, level)
    check_pays(fit)
    regions = regions_for(tables := tables_of(fit.model))
    greedy = plan(fit.model, horizon, discount, seconds=None, sweeps=_SWEEPS).policy
    adversaries: list[Params] = []
    models: list[Model] = []

    def attack(policy: Policy, hint: Params | None = None) -> None:
        adversaries.append(extreme(confidence, value_function(policy, fit.model), -1, hint).params)
        models.append(confidence.problem.family.model(np.asarray(adversaries[-1])))

    # Against random slips, one model spoils every untried action; otherwise each would take a round.
    attack(greedy.smoothed(_EXPLORATION))
    attack(greedy, adversaries[0])
    policies = [greedy]
    payoffs = _payoffs(policies, models)
    for _ in range(check_count("rounds", rounds)):
        if (mixtures := saddle_point(payoffs - payoffs.min())) is None:
            break
        weights = mixtures[1] if len(policies) > 1 else np.array([1.0, 0.0])
        used = np.flatnonzero(weights > 1e-6)
        blend = Mixture([models[at] for at in used], weights[used] / weights[used].sum(), regions)
        answer = plan(blend, horizon, discount, seconds=None, sweeps=_SWEEPS)
        if len(policies) > 1 and answer.value <= payoffs.min(1).max() + _SETTLED * np.ptp(payoffs) + 1e-6:
            break
        policies.append(answer.policy.within(regions).named(tables.names))
        attack(policies[-1], adversaries[weights.argmax()])
        payoffs = _payoffs(policies, models)
    best = int(payoffs.min(1).argmax())
    return PessimisticPlan(
        policies[best], float(value(fit.model, policies[best])), float(payoffs[best].min())
    )


def _payoffs(policies: list[Policy], models: list[Model]) -> np.ndarray:
    functions = [eqx.filter_jit(value_function(policy, models[0])) for policy in policies]
    return np.array([[float(function(model)) for model in models] for function in functions])
