"""The learners. Each is the one loop with a selector, a radius and an explorer."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import equinox as eqx

from omle_jax.agents import explorers, radii, selectors
from omle_jax.agents.selectors.selector import Selector
from omle_jax.core.defaults import LEARNER
from omle_jax.core.errors import InputError, is_traced, suggest
from omle_jax.core.types import Scalar
from omle_jax.solvers.confidence.operators import OperatorMisfit
from omle_jax.solvers.confidence.sets import Constraint, LikelihoodGap

if TYPE_CHECKING:
    from omle_jax.agents.settings import Settings

BETA_RULES: dict[str, Callable[[Scalar], radii.Radius]] = {
    "theorem": radii.Theorem,
    "wilks": radii.Wilks,
    "sequential": radii.Sequential,
}


class Algorithm(eqx.Module):
    """A learner put together from parts, to give as `learner=`. The defaults make OMLE.

    Args:
        selector: picks each round's policy from the confidence set. See `omle_jax.selectors`.
        radius: gives the set's β, unless `beta=` is given too. See `omle_jax.radii`.
        explorer: turns the chosen policy into the one played. See `omle_jax.explorers`.
        trial_rounds: whether a policy that is risky by the fit gets a short round first.
        needs_rewards: False lets episodes come without any.
        constraint: what the set's gap measures.
    """

    selector: Selector = selectors.Optimism()
    radius: radii.Radius = radii.Logarithmic()
    explorer: explorers.Explorer = explorers.AsChosen()
    trial_rounds: bool = eqx.field(static=True, default=True, kw_only=True)
    needs_rewards: bool = eqx.field(static=True, default=True, kw_only=True)
    constraint: type[Constraint] = eqx.field(static=True, default=LikelihoodGap, kw_only=True)

    def __check_init__(self) -> None:
        for role in ("selector", "radius", "explorer"):
            if isinstance(part := getattr(self, role), type):
                raise InputError(
                    f"the {role} is the class {part.__name__}: make one, as {part.__name__}(...)"
                )
            if not callable(part):
                raise InputError(f"the {role} must be a function or a callable module, not {part!r:.40}")


def revealing_explorer(settings: "Settings") -> explorers.Explorer:
    """What it takes to see the states: core tests, or m - 1 uniform actions."""
    if settings.core_actions is not None:
        return explorers.CoreTests(settings.core_actions) if settings.core_actions else explorers.AsChosen()
    return explorers.AsChosen() if settings.m == 1 else explorers.AfterPrefix(settings.m)


def _oom_ucb(settings: "Settings") -> Algorithm:
    if settings.m > 1:
        raise InputError("oom_ucb needs m=1. Or use omle.")
    radius = radii.OperatorRadius(settings.operator_radius)
    return Algorithm(radius=radius, explorer=explorers.AroundEachStep(), constraint=OperatorMisfit)


# By name: how to make each, and which it reads of the settings that only some learners have.
LEARNERS: dict[str, tuple[Callable[["Settings"], Algorithm], tuple[str, ...]]] = {
    "omle": (lambda settings: Algorithm(explorer=revealing_explorer(settings)), ("beta", "core_actions")),
    LEARNER: (
        lambda settings: Algorithm(selectors.InformationDirected(), explorer=revealing_explorer(settings)),
        ("beta", "core_actions"),
    ),
    "oom_ucb": (_oom_ucb, ("operator_radius",)),
    # Short rounds for unlikely draws would bend the posterior towards the fit.
    "posterior_sampling": (lambda _: Algorithm(selectors.PosteriorSampling(), trial_rounds=False), ()),
    "minimax_regret": (
        lambda _: Algorithm(selectors.MinimaxRegret(), radii.Logarithmic(episodes=math.inf)),
        ("beta",),
    ),
    "greedy": (lambda _: Algorithm(selectors.Greedy()), ()),
    "epsilon_greedy": (
        lambda settings: Algorithm(selectors.Greedy(), explorer=explorers.EpsilonGreedy(settings.epsilon)),
        ("epsilon",),
    ),
    "uniform": (lambda _: Algorithm(selectors.Uniform()), ()),
    "reward_free": (
        lambda settings: Algorithm(
            selectors.Disagreement(),
            explorer=revealing_explorer(settings),
            trial_rounds=False,
            needs_rewards=False,
        ),
        ("beta", "core_actions"),
    ),
}


def check_learner(learner: object) -> str | Algorithm:
    if isinstance(learner, Algorithm) or (isinstance(learner, str) and learner in LEARNERS):
        return learner
    if isinstance(learner, str):
        raise InputError(f"unknown learner '{learner}'; {suggest(learner, LEARNERS)}")
    raise InputError(f"learner must be a name, or Algorithm(selector, radius, explorer), not {learner!r:.40}")


def algorithm_for(settings: "Settings") -> Algorithm:
    learner, beta = settings.learner, settings.beta
    algorithm = learner if isinstance(learner, Algorithm) else LEARNERS[learner][0](settings)
    if beta is None or algorithm.constraint is not LikelihoodGap:
        return algorithm
    return replace(
        algorithm, radius=BETA_RULES[beta](settings.delta) if isinstance(beta, str) else radii.Fixed(beta)
    )


def warn_of_idle(settings: "Settings", asked: set[str]) -> None:
    """A sweep over a setting that its learner never reads would give equal rows under different labels."""
    label = settings.learner if isinstance(settings.learner, str) else "an Algorithm"
    idle = {
        name: label
        for _, reads in LEARNERS.values()
        for name in reads
        if name not in _reads(settings.learner)
    }
    if "beta" in idle or not isinstance(settings.beta, str):
        idle["delta"] = idle.get("beta", "a beta that is not a rule")
    for name in (name for name in idle if name in asked):
        if is_traced(given := getattr(settings, name)) or given != getattr(type(settings), name):
            warnings.warn(f"{name} has no effect on {idle[name]}", stacklevel=1)


def _reads(learner: str | Algorithm) -> tuple[str, ...]:
    return ("beta",) if isinstance(learner, Algorithm) else LEARNERS[learner][1]
