"""The one loop: fit, form the confidence set, select a policy, play it."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.base.environment import Environment
from omle_jax.base.policy import Policy
from omle_jax.learning.estimate import Estimate
from omle_jax.learning.selectors import SELECTORS, Choice, ConfidenceSet
from omle_jax.learning.settings import Settings
from omle_jax.models.pomdp import POMDP
from omle_jax.models.revealing import revealing
from omle_jax.planning.plan import plan

_FIRST_VISITS = 4  # uniform play comes first, for about this many steps for each state and action
_RECOMMENDING_SWEEPS = 8


class Round(NamedTuple):
    """One batch of episodes, and the model for which its policy was chosen.

    The first round plays uniformly and has no model, so its last six fields are NaN.
    """

    episodes: int  # played in this round
    mean_return: float  # of those episodes
    beta: float  # the radius of the confidence set
    log_likelihood: float  # L*, of all episodes before the round
    gap: float  # L* - L of the chosen model, which is in the confidence set if this is at most β
    revealing: float  # σ_S of the chosen model
    multiplier: float  # λ, in reward per nat; 0 where the chosen model is the fit
    optimistic_value: float  # of the policy in the chosen model


@dataclasses.dataclass(frozen=True)
class Run:
    """What `learn` returns."""

    policy: Policy = dataclasses.field(repr=False)  # recommended: the best for `model`
    model: POMDP = dataclasses.field(repr=False)  # the fit to all episodes
    history: tuple[Round, ...] = dataclasses.field(repr=False)
    policies: tuple[Policy, ...] = dataclasses.field(repr=False)  # the one played in each round
    settings: Settings

    @property
    def mixture(self) -> Policy:
        """The papers' output: the policy of an episode drawn uniformly from those played."""
        return Policy.mixture(self.policies, [played.episodes for played in self.history])


def run(
    env: Environment, settings: Settings, key: PRNGKeyArray, on_round: Callable[[Round], None] | None = None
) -> Run:
    """Play exactly `settings.episodes` episodes, learning from nothing but them."""
    estimate = Estimate(env.declaration, settings)
    select, task = SELECTORS[settings.learner], settings.task
    history: list[Round] = []
    policies: list[Policy] = []
    played, choice = 0, None
    while played < settings.episodes:
        select_key, play_key, fit_key, key = jax.random.split(key, 4)
        beta = settings.beta_after(played) if played else math.nan
        if played:
            plausible = ConfidenceSet(estimate.problem, estimate.found.best, np.array(beta))
            choice = select(plausible, task, estimate.chosen, select_key)
            policy, count = choice.policy, math.ceil(settings.growth * played)
        else:
            policy = Policy.uniform(env.declaration.actions, task.horizon, discount=task.discount)
            count = math.ceil(_FIRST_VISITS * settings.states * env.declaration.actions / task.horizon)
        count = min(max(count, 1), settings.episodes - played)
        episodes = env.play(policy, count, play_key)
        returns = np.asarray(episodes.rewards) @ task.discount ** np.arange(episodes.horizon)
        history.append(Round(count, float(returns.mean()), beta, *_evidence(estimate, choice)))
        policies.append(policy)
        played += count
        estimate.add(episodes, None if choice is None else choice.probs, fit_key)
        if on_round is not None:
            on_round(history[-1])
    model = estimate.final_model(key)
    recommended = plan(model, task.horizon, task.discount, seconds=None, sweeps=_RECOMMENDING_SWEEPS)
    return Run(recommended.policy, model, tuple(history), tuple(policies), settings)


def _evidence(estimate: Estimate, choice: Choice | None) -> tuple[float, ...]:
    if choice is None:
        return (math.nan,) * 5
    # A chosen model that is likelier than the fit is the new fit; the next search starts from it.
    surplus = max(-float(choice.gap), 0)
    facts = (
        float(choice.gap) + surplus,
        revealing(estimate.problem.model(choice.probs), estimate.settings.m),
        choice.multiplier,
        choice.value,
    )
    return (float(estimate.found.log_likelihood) + surplus, *(float(np.asarray(fact)) for fact in facts))
