"""The loop's steps for one agent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.agents import schedule
from omle_jax.agents.estimate import Estimate
from omle_jax.agents.evidence import Evidence, Lesson
from omle_jax.agents.explorers import Dither, explored
from omle_jax.agents.loop import Loop, Pending
from omle_jax.agents.recipes import Recipe, recipe_for, warn_of_idle
from omle_jax.agents.recommendation import recommended
from omle_jax.agents.records import Round, Run
from omle_jax.agents.settings import Settings
from omle_jax.core.calls import Call, Work
from omle_jax.core.episodes import Episodes, check_episodes
from omle_jax.core.errors import InputError, check_key
from omle_jax.core.labels import Names, count_and_labels
from omle_jax.core.matching import numbers_as_labels
from omle_jax.core.policy import Policy
from omle_jax.core.spec import Spec, check_range
from omle_jax.inference.tables import Model, tables_of
from omle_jax.models.form import Form, check_form
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.pomdp import POMDP
from omle_jax.models.revealing import revealing_or_nan

_OF_THE_FORM = ("emits_by_action", "components", "covariance", "normal_rewards")  # these overrule the world


@dataclass(eq=False)
class Learner(Loop):
    """The loop in your hands: `ask` for a policy, play it, and `tell` the episodes. Begin with `start`.

    `save` keeps all of it at any point, and the loaded learner goes on exactly as this one would.
    """

    estimate: Estimate = field(repr=False)
    evidence: Evidence = field(repr=False)

    @classmethod
    def start(
        cls,
        *,
        actions: int | Sequence[Any],
        horizon: int,
        key: PRNGKeyArray,
        observations: int | Sequence[Any] | None = None,
        dimensions: int | Sequence[str] | None = None,
        init: Model | None = None,
        reward_range: tuple[float, float] = (0, 1),
        first_observation: bool = True,
        emits_by_action: bool | None = None,
        **settings: Any,
    ) -> "Learner":
        """A learner that has seen nothing.

        Args:
            actions: their number, or their labels.
            horizon: the most actions in an episode.
            key: the source of the learner's randomness.
            observations: likewise. Give this or `dimensions`.
            dimensions: of a vector observation: their number, or their names.
            init: a model whose form to learn, as in `fit`.
            reward_range: the least and the most that a step may pay. It widens with what is seen.
            first_observation: whether anything is seen before the first action.
            emits_by_action: whether an observation may depend on the action as well as on the state. By
                default a symbol does where there is no first observation.
            **settings: `states`, `learner`, `stationary`, `discount` and the others of `learn`.
        """
        action_count, action_labels = count_and_labels("actions", actions)
        if (observations is None) == (dimensions is None):
            raise InputError("give observations= for symbols, or else dimensions= for vectors")
        observation_count, observation_labels = count_and_labels(
            "observations", 1 if observations is None else observations
        )
        length, columns = (None, None) if dimensions is None else count_and_labels("dimensions", dimensions)
        world = Spec(
            action_count,
            observation_count,
            emits_by_action=not (first_observation or length),
            shows_first_observation=bool(first_observation),
            reward_range=check_range(reward_range),
            names=Names(None, action_labels, observation_labels, columns),
            dimensions=length,
        )
        return cls.facing(world, key, init, horizon=horizon, emits_by_action=emits_by_action, **settings)

    @classmethod
    def facing(cls, world: Spec, key: PRNGKeyArray, init: Model | None, **settings: Any) -> "Learner":
        form = {name: given for name in _OF_THE_FORM if (given := settings.pop(name, None)) is not None}
        if init is not None:
            check_form(init, Form(None, **form))
        world = replace(world, **form)
        estimate = Estimate.before_play(world, Settings.of(world, init, **settings), init)
        if recipe_for(estimate.settings.learner).needs_states:
            tables_of(estimate.template)
        evidence = recipe_for(estimate.settings.learner).evidence(estimate)
        warn_of_idle(
            estimate.settings
            if settings.get("core_actions")
            else replace(estimate.settings, core_actions=None)
        )
        return cls(estimate, evidence, key_data=np.asarray(jax.random.key_data(check_key(key))))

    @property
    def settings(self) -> Settings:
        return self.estimate.settings

    @property
    def _recipe(self) -> Recipe:
        return recipe_for(self.settings.learner)

    @property
    def _dither(self) -> Dither:
        return self._recipe.explore(self.settings)

    def _choosing(self) -> Work[Pending]:
        # A model class of the user's own can be acted on at once. Free tables first need some uniform play.
        if self.estimate.found is None and not isinstance(self.estimate.template, POMDP | KrausPSR):
            self.estimate = yield from self.estimate.updated(
                self.estimate.no_episodes(), None, self._keys()[1]
            )
        return self._uniform() if self.estimate.found is None else (yield from self._selected())

    def _explored(self, policy: Policy) -> Policy:
        return explored(policy, self._dither)

    def _absorbing(self, episodes: Episodes, key: PRNGKeyArray) -> Work[tuple[int, float]]:
        weights, horizon = np.asarray(check_episodes(episodes).weights), self.settings.horizon
        if episodes.rewards is None and not (self._recipe.needs_rewards or self.estimate.scores_rewards):
            episodes = replace(episodes, rewards=jnp.zeros(episodes.actions.shape))
        if episodes.rewards is None or not np.any(np.asarray(episodes.actions)[weights > 0] >= 0):
            raise InputError("tell needs episodes with at least one action, and with their rewards")
        if episodes.horizon > horizon:
            raise InputError(
                f"the episodes have up to {episodes.horizon} actions, but the horizon is {horizon}"
            )
        episodes, pending = numbers_as_labels(episodes, self.estimate.tables.names), self.pending
        after = yield from self.estimate.updated(episodes, pending and pending.chosen, key)
        lesson = Lesson(
            episodes, self.estimate, after, None if pending is None else pending.policy, self._dither
        )
        self.estimate, self.evidence = after, self.evidence.told(lesson)
        returns = np.asarray(episodes.rewards) @ self.settings.discount ** np.arange(episodes.horizon)
        return math.ceil(weights.sum()), float(np.average(returns, weights=weights))

    def _concluding(self) -> Work[Run]:
        model = yield from self.estimate.final_model(self._keys()[1])
        policy = recommended(
            model, self.settings.task, self.policies, [each.episodes for each in self.history]
        )
        return Run(policy, model, self.history, self.policies, self.settings)

    def _uniform(self) -> Pending:
        settings, tables = self.settings, self.estimate.tables
        policy = Policy.uniform(tables.actions, settings.horizon, discount=settings.discount)
        count = schedule.first_round(settings, tables.actions)
        return Pending(policy.named(tables.names), Round(count, *[math.nan] * 7), None)

    def _selected(self) -> Work[Pending]:
        estimate, settings = self.estimate, self.settings
        plausible = self.evidence.confidence_set(estimate, self.episodes)
        assert estimate.found is not None
        choice = yield Call(self._recipe.select, (plausible, settings.task, estimate.chosen, self._keys()[0]))
        # A chosen model that is likelier than the fit is the new fit; the next search starts from it.
        surplus = max(-float(choice.gap), 0)
        is_short = self._recipe.tries_gambles and any(
            schedule.is_gamble(plausible, choice, last) for last in self.policies[-1:]
        )
        record = Round(
            episodes=schedule.later_round(settings.growth, self.episodes, is_short),
            mean_return=math.nan,
            beta=float(plausible.beta) + float(plausible.lean.loss),
            log_likelihood=float(estimate.found.log_likelihood) + surplus,
            gap=float(choice.gap) + surplus,
            revealing=revealing_or_nan(estimate.problem.family.model(np.asarray(choice.params)), settings.m),
            multiplier=float(choice.multiplier),
            optimistic_value=float(choice.value),
        )
        return Pending(choice.policy.named(estimate.tables.names), record, choice.params)
