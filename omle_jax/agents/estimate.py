"""The fit inside the loop, kept up to date as episodes arrive."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.agents.settings import Settings
from omle_jax.core.batching import capacity_for, join, merge_identical, pad
from omle_jax.core.calls import Call, Work
from omle_jax.core.defaults import VARIANCE_FLOOR
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError
from omle_jax.core.matching import matched
from omle_jax.core.spec import Spec
from omle_jax.core.termination import has_end, with_ends
from omle_jax.inference.symbols import check_kind, check_symbols
from omle_jax.inference.tables import Model, built, system_of
from omle_jax.models.form import form_of, has_rewards
from omle_jax.models.revealing import check_attainable
from omle_jax.solvers.families import templates
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.families.levels import reward_levels
from omle_jax.solvers.families.rewards import (
    relevelled,
    unexplained_rewards,
    with_normal_rewards,
    with_reward_levels,
)
from omle_jax.solvers.fitting.merging import Merged, merge_states
from omle_jax.solvers.fitting.problem import Problem, pose
from omle_jax.solvers.fitting.search import Effort, Generation, check_found, generation
from omle_jax.solvers.fitting.seen_states import unless_nothing_is_hidden

_RESTARTS, _LEADERS = 9, 3
_EACH_ROUND = Effort(em_steps=25, polish_steps=12, penalty_weight=30)
_AT_LENGTH = Effort(em_steps=100, polish_steps=50, penalty_weight=300)
_LEAN_PRICE = 1.2  # nats for a cell; Akaike asks 1 for a parameter
_BARE_PRICE, _BARE_EVERY = 4.0, 3  # now and then the moves start from a fit with many states set free
_CHUNK = 64
_LEAST_CAPACITY = 1024  # empty chunks cost no time, and each new capacity costs a compilation


@dataclass(frozen=True)
class Estimate:
    """The episodes so far, and the likeliest models found for them. Each search starts from the last."""

    settings: Settings
    template: Any  # the form that the episodes so far call for
    world: Spec | None  # what the template is made from, unless the user gave it
    top_reward: float | None  # of those that must be learned; None if the template has them all
    data: Episodes | None = None  # each distinct episode once, in the template's terms
    found: Generation | None = None
    lean: Merged | None = None
    updates: int = 0
    chosen: Any = None  # the model that the latest episodes were played for

    @classmethod
    def before_play(cls, world: Spec, settings: Settings, init: Model | None) -> "Estimate":
        world = world.with_tables(settings.stationary, settings.horizon)
        top = None if world.reward_range is None else world.reward_range[1]
        if init is None:
            estimate = cls(settings, templates.declared(world, settings.states, settings.horizon), world, top)
        else:
            knows_rewards = has_rewards(built(init)) and not form_of(init).normal_rewards
            estimate = cls(settings, templates.for_world(init, world), None, None if knows_rewards else top)
        if world.normal_rewards and top is not None and (init is None or not has_rewards(built(init))):
            estimate = replace(
                estimate, template=with_normal_rewards(estimate.template, np.array(world.reward_range))
            )
        estimate.tables.check_horizon("an episode", settings.horizon)
        check_attainable(estimate.tables, settings.alpha, settings.m)
        return estimate

    @cached_property
    def tables(self) -> Any:
        return system_of(self.template)

    @property
    def scores_rewards(self) -> bool:
        """Whether rewards of zero would be evidence, against the model or against the rewards so far."""
        if self._learns_levels:
            return self.data is not None and bool(np.any(self.data.rewards))  # type: ignore[arg-type]
        return self.tables.reward_values is not None or getattr(self.tables, "reward_noise", None) is not None

    @property
    def _learns_levels(self) -> bool:
        return self.top_reward is not None and self.tables.reward_noise is None

    @cached_property
    def problem(self) -> Problem:
        assert self.data is not None
        padded = pad(self.data, capacity_for(max(len(self.data), _LEAST_CAPACITY)))
        # With few observations, a narrow density would gain more from any one of them than it costs.
        floor = max(VARIANCE_FLOOR, 1 / (1 + int(np.sum(self.data.symbols >= 0))))
        hope = -np.inf if self.top_reward is None else self.top_reward
        assumptions = Assumptions(
            self.settings.alpha, self.settings.m, variance_floor=floor, hoped_reward=hope
        )
        return pose(self.template, padded, assumptions, _CHUNK)

    def no_episodes(self) -> Episodes:
        steps = np.zeros((0, self.settings.horizon))
        shape = 0, self.settings.horizon + 1, *filter(None, [self.tables.dimensions])
        return Episodes.from_arrays(np.zeros(shape), steps, rewards=steps)

    def updated(self, episodes: Episodes, chosen: Params | None, key: PRNGKeyArray) -> Work["Estimate"]:
        """Fit again with these episodes too. `chosen` is the model that they were played for, if any."""
        after = self._with_episodes(episodes)
        if self.found is None or self.lean is None or after.tables.states != self.tables.states:
            guess, varied = self.fit_for(after)
            known = [guess] * _LEADERS
        else:
            latest, base = self.chosen if chosen is None else chosen, self.found.best
            if self.updates % _BARE_EVERY == 0:
                base = (yield Call(merge_states, (self.problem, self.lean.fit, np.float32(_BARE_PRICE)))).fit
            varied, *known = self._carried(after, base.counts, *np.asarray(self.found.leaders)[:-1], latest)
        found = yield Call(generation, (after.problem, np.array(known), varied, _RESTARTS, _EACH_ROUND, key))
        if not np.isfinite(found.log_likelihood):
            raise InputError("an episode was played that is impossible in every model with the zeros of init")
        check_found(found, self.settings.alpha, self.settings.m)
        lean = yield Call(merge_states, (after.problem, found.best, np.float32(_LEAN_PRICE)))
        return after._with(found=found, lean=lean, updates=self.updates + 1, chosen=known[-1])

    def final_model(self, key: PRNGKeyArray) -> Work[Any]:
        """The fit, after a longer search than a round can afford."""
        assert self.found is not None
        known, counts = np.asarray(self.found.leaders), np.asarray(self.found.best.counts)
        found = yield Call(generation, (self.problem, known, counts, _RESTARTS, _AT_LENGTH, key))
        best = found.best if self.world is None else unless_nothing_is_hidden(self.problem, found.best)
        return self.problem.family.model(np.asarray(best.params))

    def fit_for(self, after: "Estimate") -> list[Any]:
        """The fit and its counts in the form of a later estimate, or that form's guess if there is none."""
        if self.found is None or after.tables.states != self.tables.states:
            guess = after.problem.family.guess()
            return [guess, np.asarray(after.problem.family.probs(jnp.asarray(guess)))]
        return self._carried(after, self.found.best.params, self.found.best.counts)

    def placed(self, episodes: Episodes) -> Episodes:
        """The episodes in the template's terms, with room for the horizon."""
        check_kind(tables := self.tables, episodes)
        return pad(
            matched(episodes, tables.names, tables.actions, tables.observations),
            len(episodes),
            self.settings.horizon,
        )

    def _carried(self, after: "Estimate", *masses: Any) -> list[np.ndarray]:
        kept = list(map(np.asarray, masses))
        if not self._learns_levels:
            return kept
        family: Any = self.problem.family  # only free tables learn levels
        return [
            family.with_rows(each, relevelled(family.rows_in(each), self.template, after.template))
            for each in kept
        ]

    def _with_episodes(self, episodes: Episodes) -> "Estimate":
        tables, template, horizon = self.tables, self.template, self.settings.horizon
        episodes = self.placed(episodes)
        check_symbols(tables, episodes)
        data = episodes if self.data is None else join([self.data, episodes])
        # Ending with the last action changes no value, so it alone needs no state for the end.
        if np.any(episodes.terminated & (episodes.actions[:, -1] < 0)) and not has_end(tables.names):
            if self.world is None:
                warnings.warn(
                    "episodes terminate, but init has no observation '(end)', so they count as cut off",
                    stacklevel=1,
                )
            else:
                template = templates.declared(self.world, self.settings.states, horizon, terminates=True)
                if tables.reward_noise is not None:
                    template = with_normal_rewards(template, np.array(self.world.reward_range))
                data = with_ends(data, template.names)
        data = merge_identical(data)
        if self.world is not None:
            template = templates.centred(template, data)
        if self.top_reward is not None and self._learns_levels:
            # The top of the range is a level too, so that optimism can hope for a reward never seen.
            levels = reward_levels(*unexplained_rewards(data, template.reward), self.top_reward)
            template = with_reward_levels(template, levels, spare_slots=True)
        return self._with(template=template, data=data)

    def _with(self, **changes: Any) -> "Estimate":
        """`replace`, keeping what was derived from fields that stay."""
        after = replace(self, **changes)
        if after.template is self.template:
            kept = {"tables", "problem"} if after.data is self.data else {"tables"}
            vars(after).update({name: vars(self)[name] for name in kept & vars(self).keys()})
        return after
