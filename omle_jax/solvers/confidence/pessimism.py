"""Pessimistic planning: the policy whose worst value over the confidence set is best.

Policies and adversaries take turns. The profile search finds each policy's worst model, and the next policy
is planned against the mixture of those models that holds all policies so far down the most.
"""

from dataclasses import dataclass, field
from functools import partial

import equinox as eqx
import numpy as np
import scipy

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import check_count
from omle_jax.core.policy import Policy
from omle_jax.inference.tables import Model, tables_of
from omle_jax.models.mixture import Mixture
from omle_jax.models.quantising import regions_for
from omle_jax.planning.endless.compression import compress
from omle_jax.planning.matrix_game import saddle_point
from omle_jax.planning.plan import plan
from omle_jax.planning.units import RewardUnits
from omle_jax.planning.value import Worth, value, value_function
from omle_jax.solvers.confidence.intervals import SWEEPS, check_pays
from omle_jax.solvers.confidence.profile import extreme, profiled
from omle_jax.solvers.confidence.selection import WinnersCurse
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.fitting.fit import Fit

_MOST_NODES = 16  # of a policy without a horizon, whose value the search must solve for at every step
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
    horizon: int | None = None,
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
        horizon: the number of actions, as for `plan`. Without one, the policy has at most 16 nodes.
        discount: the weight of each reward relative to the one before; by default the model's.
        level: of the confidence set.
        rounds: the most policies to try after the fit's own, which is kept unless one beats it.
    """
    check_pays(fit)
    rounds, tables = check_count("rounds", rounds), tables_of(fit.model)
    greedy = _planned(fit.model, horizon, discount)
    policy, worst = profiled(fit, data, level, partial(_double_oracle, fit.model, greedy, rounds, level))
    worst = RewardUnits.of(tables).restored(worst, tables, policy)
    return PessimisticPlan(policy, float(value(fit.model, policy)), worst)


def _double_oracle(
    model: Model, greedy: Policy, rounds: int, level: float, confidence: ConfidenceSet
) -> tuple[Policy, float]:
    """The safest policy found, and its least standardised value."""
    regions, worth = regions_for(tables := tables_of(model)), value_function(greedy, model)
    if greedy.actions > 1:
        worst, quantile = (
            extreme(confidence, worth, -1).params,
            np.array(scipy.special.ndtri(0.5 + level / 2)),
        )
        beta = WinnersCurse()(confidence, greedy, worst, quantile, cautious=True).beta
        confidence = confidence.with_radius(beta)
    adversaries: list[Params] = []
    models: list[Model] = []

    def attack(worth: Worth, hint: Params | None = None) -> None:
        adversaries.append(extreme(confidence, worth, -1, hint).params)
        models.append(confidence.problem.family.model(np.asarray(adversaries[-1])))

    # Against random slips, one model spoils every untried action; otherwise each would take a round.
    attack(value_function(greedy.smoothed(_EXPLORATION), model))
    attack(worth, adversaries[0])
    policies, worths, payoffs = [greedy], [worth], _payoffs([worth], models)
    for _ in range(rounds):
        if (mixtures := saddle_point(payoffs - payoffs.min())) is None:
            break
        weights = mixtures[1] if len(policies) > 1 else np.array([1.0, 0.0])
        used = np.flatnonzero(weights > 1e-6)
        blend = Mixture([models[at] for at in used], weights[used] / weights[used].sum(), regions)
        answer = _planned(blend, greedy.horizon, greedy.discount)
        answer = answer.within(regions).named(tables.names)
        row = _payoffs([worth := value_function(answer, model)], models)
        if len(policies) > 1 and row[0] @ weights <= payoffs.min(1).max() + _SETTLED * np.ptp(payoffs) + 1e-6:
            break
        policies, worths = [*policies, answer], [*worths, worth]
        attack(worth, adversaries[weights.argmax()])
        payoffs = np.hstack([np.vstack([payoffs, row]), _payoffs(worths, models[-1:])])
    best = int(payoffs.min(1).argmax())
    return policies[best], float(payoffs[best].min())


def _planned(model: Model, horizon: int | None, discount: float | None) -> Policy:
    found = plan(model, horizon, discount, seconds=None, sweeps=SWEEPS)
    return compress(model, found, _MOST_NODES).policy if found.policy.is_endless else found.policy


def _payoffs(worths: list[Worth], models: list[Model]) -> np.ndarray:
    return np.array([[float(_valued(worth, model)) for model in models] for worth in worths])


_valued = eqx.filter_jit(lambda worth, model: worth(model))
