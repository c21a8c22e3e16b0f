"""The fit inside the loop, kept up to date as episodes arrive."""

import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.base.batching import capacity_for, join, merge_identical, pad
from omle_jax.base.environment import Declaration
from omle_jax.base.episodes import Episodes
from omle_jax.base.tables import tables_of
from omle_jax.learning import family
from omle_jax.learning.problem import pose
from omle_jax.learning.rewards import reward_levels, unexplained_rewards
from omle_jax.learning.rows import Rows
from omle_jax.learning.search import Effort, Generation, check_found, generation
from omle_jax.learning.settings import Settings
from omle_jax.models.pomdp import POMDP
from omle_jax.models.revealing import check_attainable

_RESTARTS, _LEADERS = 9, 3
_EACH_ROUND = Effort(em_steps=25, polish_steps=12, stiffness=30)
_AT_THE_END = Effort(em_steps=100, polish_steps=50, stiffness=300)
_CHUNK = 64
_LEAST_CAPACITY = 1024  # empty chunks cost no time, and each new capacity costs a compilation


class Estimate:
    """The episodes so far, and the likeliest models found for them. Each search starts from the last."""

    def __init__(self, world: Declaration, settings: Settings) -> None:
        self.settings = settings
        self.world = world.with_tables(settings.stationary, settings.horizon)
        self.template = family.template(self.world, settings.states, settings.horizon)
        check_attainable(tables_of(self.template), settings.alpha, settings.m)
        self.data: Episodes | None = None  # each distinct episode once
        self.found: Generation

    def add(self, episodes: Episodes, chosen: Rows | None, key: PRNGKeyArray) -> None:
        """Fit again with these episodes too. `chosen` is the model that they were played for, if any."""
        first, before = self.data is None, self.template
        self.data = merge_identical(episodes if self.data is None else join([self.data, episodes]))
        self.template = self._template_for(self.data)
        padded = pad(self.data, capacity_for(max(len(self.data), _LEAST_CAPACITY)))
        self.problem = pose(self.template, padded, self.settings.alpha, self.settings.m, _CHUNK)
        if first:
            carried = np.array([self.problem.support] * (_LEADERS + 1), self.problem.dtype)
        else:
            carried = np.array([self.found.best.counts, *np.asarray(self.found.leaders)[:-1], chosen])
            carried = np.array([family.relevelled(rows, before, self.template) for rows in carried])
        self.chosen = carried[-1]
        self.found = generation(self.problem, carried[1:], carried[0], _RESTARTS, _EACH_ROUND, key)
        if first:  # the constraint does not depend on the data, so a revealing model stays one
            check_found(self.found, self.settings.alpha, self.settings.m)

    def final_model(self, key: PRNGKeyArray) -> POMDP:
        """The fit, after a longer search than a round can afford."""
        found = generation(
            self.problem, self.found.leaders, self.found.best.counts, _RESTARTS, _AT_THE_END, key
        )
        return self.problem.model(found.best.probs)

    def _template_for(self, data: Episodes) -> POMDP:
        if self.world.reward_range is None:
            return self.template
        # The top of the range is a level too, so that optimism can hope for a reward that was never seen.
        levels = reward_levels(
            unexplained_rewards(data, self.world.observation_reward), self.world.reward_range[1]
        )
        return family.with_reward_levels(self.template, levels, slots=capacity_for(max(len(levels), 4)))
