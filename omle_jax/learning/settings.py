"""What a learner is asked to do."""

import math
from dataclasses import dataclass

from omle_jax.base.errors import InputError, check_count, check_number, suggest
from omle_jax.base.limits import MAX_EPISODES, MAX_HORIZON
from omle_jax.learning.selectors import SELECTORS, Task

DEFAULT_GROWTH = 0.07
_LEAST_BETA, _BETA_EPISODES = 1.5, 16


@dataclass(frozen=True)
class Settings:
    """The arguments of `learn`, checked and with every default filled in."""

    learner: str
    states: int
    horizon: int
    episodes: int
    alpha: float
    m: int
    stationary: bool
    discount: float
    beta: float | None
    growth: float

    def __post_init__(self) -> None:
        if self.learner not in SELECTORS:
            raise InputError(f"unknown learner '{self.learner}'; {suggest(str(self.learner), SELECTORS)}")
        check_count("states", self.states)
        check_count("horizon", self.horizon, 1, MAX_HORIZON)
        check_count("episodes", self.episodes, 1, MAX_EPISODES)
        check_count("m", self.m, 1, self.horizon + 1)
        check_number("discount", self.discount, 0, 1)
        for name in ("alpha", "growth", *(() if self.beta is None else ("beta",))):
            check_number(name, getattr(self, name))

    def beta_after(self, episodes: int) -> float:
        """By default β grows with the log of the episodes, as the theorem's does.

        A fixed β lets an unlucky start exclude the best policy for good.
        """
        if self.beta is not None:
            return float(self.beta)
        return max(_LEAST_BETA, math.log(episodes / _BETA_EPISODES))

    @property
    def task(self) -> Task:
        return Task(int(self.horizon), float(self.discount))
