"""What a learner is asked to do."""

import math
from dataclasses import dataclass, fields
from typing import Any

from omle_jax.base.environment import Declaration
from omle_jax.base.errors import InputError, check_count, check_number, suggest
from omle_jax.base.limits import MAX_HORIZON
from omle_jax.base.tables import Model
from omle_jax.learning import templates
from omle_jax.learning.selectors import SELECTORS, Task

DEFAULT_GROWTH = 0.07
_LEAST_BETA, _BETA_EPISODES = 1.5, 16


@dataclass(frozen=True)
class Settings:
    """The arguments of `learn`, checked and with every default filled in."""

    states: int
    horizon: int
    stationary: bool
    learner: str = "omle"
    alpha: float = 0.0
    m: int = 1
    discount: float = 1.0
    beta: float | None = None
    growth: float = DEFAULT_GROWTH

    @classmethod
    def of(cls, world: Declaration, init: Model | None, **asked: Any) -> "Settings":
        """What was asked, with each None filled in from `init` or else from what the world declares."""
        known = [field.name for field in fields(cls)]
        for name in set(asked) - set(known):
            raise InputError(f"unknown setting '{name}'; {suggest(name, known)}")
        given = {"states": world.states, "horizon": world.horizon, "stationary": world.stationary}
        if init is not None:
            templates.check_form(
                init, templates.Form(asked.get("states"), stationary=asked.get("stationary"))
            )
            built = init.pomdp()
            given = {
                "states": built.states,
                "horizon": built.horizon or world.horizon,
                "stationary": built.stationary,
            }
        given |= {name: value for name, value in asked.items() if value is not None}
        for name, meaning in (
            ("horizon", "actions in an episode"),
            ("states", "hidden states to learn with"),
        ):
            if given[name] is None:
                raise InputError(f"learning needs {name}=, the number of {meaning}")
        return cls(**given)._checked()  # type: ignore[arg-type]

    def _checked(self) -> "Settings":
        if self.learner not in SELECTORS:
            raise InputError(f"unknown learner '{self.learner}'; {suggest(str(self.learner), SELECTORS)}")
        return Settings(
            states=check_count("states", self.states),
            horizon=check_count("horizon", self.horizon, 1, MAX_HORIZON),
            stationary=bool(self.stationary),
            learner=self.learner,
            alpha=check_number("alpha", self.alpha),
            m=check_count("m", self.m, 1, self.horizon + 1),
            discount=check_number("discount", self.discount, 0, 1),
            beta=None if self.beta is None else check_number("beta", self.beta),
            growth=check_number("growth", self.growth),
        )

    def beta_after(self, episodes: float) -> float:
        """By default β grows with the log of the episodes, as the theorem's does.

        A fixed β lets an unlucky start exclude the best policy for good.
        """
        return max(_LEAST_BETA, math.log(episodes / _BETA_EPISODES)) if self.beta is None else self.beta

    @property
    def task(self) -> Task:
        return Task(self.horizon, self.discount)
