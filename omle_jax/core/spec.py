"""All that a learner may know of a world: what it declares, and the episodes that it plays."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, as_numbers
from omle_jax.core.labels import Labels, Names
from omle_jax.core.policy import Policy


@dataclass(frozen=True)
class Spec:
    """The form of a world's episodes and tables, with none of its probabilities."""

    actions: int
    observations: int
    stationary: bool = True
    emits_by_action: bool = False
    shows_first_observation: bool = True
    observation_reward: np.ndarray | None = None  # [O] or [H + 1, O], known to the learner
    reward_range: tuple[float, float] | None = None  # of any further reward, which must be learned
    names: Names = field(default_factory=Names)
    outcomes: Labels = ()  # observations that end an episode
    states: int | None = None  # the learner's default
    horizon: int | None = None  # likewise
    dimensions: int | None = None  # of vector observations, for which `observations` means nothing
    components: int | None = None  # normal densities that the states share; by default each has its own
    covariance: str = "full"
    normal_rewards: bool = False  # whether further rewards are a mean plus noise, and not a few values

    def with_tables(self, stationary: bool, horizon: int) -> "Spec":
        """The same world, as a model with tied tables or with tables for `horizon` steps must see it."""
        known, unknown = self.observation_reward, self.reward_range
        if known is not None:
            by_step = (
                np.broadcast_to(known, (horizon + 1, len(known))) if known.ndim == 1 else known[: horizon + 1]
            )
            known = by_step[0] if stationary else by_step
            if np.any(by_step != known):  # no one table holds these rewards, so they must be learned
                low, high = unknown or (0, 0)
                known, unknown = None, (low + float(by_step.min()), high + float(by_step.max()))
        return replace(self, stationary=stationary, observation_reward=known, reward_range=unknown)


def check_range(rewards: Any) -> tuple[float, float]:
    ends = as_numbers("reward_range", rewards)
    if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] > ends[1]:
        raise InputError(f"reward_range must be two finite numbers, the lower first, not {rewards}")
    return float(ends[0]), float(ends[1])


def widened(ends: tuple[float, float], rewards: np.ndarray) -> tuple[float, float]:
    return float(rewards.min(initial=ends[0])), float(rewards.max(initial=ends[1]))


class Environment(Protocol):
    """A world in which policies can be played."""

    @property
    def spec(self) -> Spec: ...

    def play(self, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes: ...
