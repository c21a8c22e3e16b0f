"""The learners. Each is the one loop with a kind of confidence set, a selector and an explorer."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from omle_jax.agents import explorers, selectors
from omle_jax.agents.estimate import Estimate
from omle_jax.agents.evidence import ByLikelihood, ByOperators, Evidence
from omle_jax.agents.settings import Settings
from omle_jax.core.errors import InputError, suggest


class Recipe(NamedTuple):
    select: selectors.Selector
    explore: explorers.Explorer = explorers.as_chosen
    evidence: Callable[[Estimate], Evidence] = ByLikelihood.before_play
    reads: tuple[str, ...] = ()  # of the settings that only some learners have
    tries_gambles: bool = True  # in short rounds
    needs_rewards: bool = True
    needs_states: bool = False


RECIPES = {
    "omle": Recipe(selectors.optimistic, explorers.after_each_prefix, reads=("beta", "core_actions")),
    "oom_ucb": Recipe(
        selectors.optimistic, explorers.around_each_step, ByOperators.before_play, ("operator_radius",)
    ),
    # Short rounds for unlikely draws would bend the posterior towards the fit.
    "posterior_sampling": Recipe(selectors.sampling, tries_gambles=False),
    "minimax_regret": Recipe(
        selectors.minimax, evidence=partial(ByLikelihood.before_play, default_beta=1.0), reads=("beta",)
    ),
    "greedy": Recipe(selectors.greedy),
    "epsilon_greedy": Recipe(selectors.greedy, explorers.at_every_step, reads=("epsilon",)),
    "uniform": Recipe(selectors.uniform),
    "reward_free": Recipe(
        selectors.curious,
        explorers.after_each_prefix,
        reads=("beta", "core_actions"),
        tries_gambles=False,
        needs_rewards=False,
        needs_states=True,
    ),
}


def recipe_for(learner: str) -> Recipe:
    if not isinstance(learner, str) or learner not in RECIPES:
        raise InputError(f"unknown learner '{learner}'; {suggest(str(learner), RECIPES)}")
    return RECIPES[learner]


def warn_of_idle(settings: Settings) -> None:
    """A sweep over a setting that its learner never reads would give equal rows under different labels."""
    own = recipe_for(settings.learner).reads
    idle = {name: settings.learner for each in RECIPES.values() for name in each.reads if name not in own}
    if "beta" in idle or not isinstance(settings.beta, str):
        idle["delta"] = idle.get("beta", "a beta that is not a rule")
    for name, reader in idle.items():
        if getattr(settings, name) != getattr(Settings, name):
            warnings.warn(f"{name} has no effect on {reader}", stacklevel=1)
