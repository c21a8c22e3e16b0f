"""All that a learner may know of a world: its spec, and the episodes that it plays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, as_numbers, check_traceable, is_traced
from omle_jax.core.labels import Labels, Names
from omle_jax.core.limits import MAX_REWARD
from omle_jax.core.policy import Policy
from omle_jax.core.termination import Termination
from omle_jax.core.types import Scalar


@dataclass(frozen=True)
class Spec:
    """The form of a world's episodes and tables, with none of its probabilities. Rewards may be traced."""

    actions: int
    observations: int
    stationary: bool = True
    emits_by_action: bool = False
    shows_first_observation: bool = True
    observation_reward: Any = None  # [O] or [H + 1, O], known to the learner
    reward_range: tuple[Scalar, Scalar] | None = None  # of any further reward, which must be learned
    names: Names = field(default_factory=Names)
    outcomes: Labels = ()  # observations that end an episode
    states: int | None = None  # the learner's default
    horizon: int | None = None  # likewise
    discount: float | None = field(default=None, kw_only=True)  # likewise; a simulator has none
    dimensions: int | None = None  # of vector observations, for which `observations` means nothing
    components: int | None = None  # normal densities that the states share; by default each has its own
    covariance: str = "full"
    normal_rewards: bool = False  # whether further rewards are a mean plus noise, and not a few values
    reward_levels: int | None = None  # the most values that those take, if that is known
    terminates: bool | None = None  # whether an episode can end before the horizon, if that is known
    has_gaps: bool = True  # whether an observation, or a part of one, can be missing
    is_open: bool = False  # whether episodes may show labels beyond those in `names.observations`

    @property
    def termination(self) -> Termination:
        return Termination.of(self.names)

    def with_tables(self, stationary: bool, horizon: int) -> "Spec":
        """The same world, as a model with tied tables or with tables for `horizon` steps must see it."""
        spec, known = replace(self, stationary=stationary), self.observation_reward
        if known is None:
            return spec
        if known.ndim == 1:
            return (
                spec if stationary else replace(spec, observation_reward=known + np.zeros((horizon + 1, 1)))
            )
        if not stationary:
            return replace(spec, observation_reward=known[: horizon + 1])
        if not is_traced(known) and np.all(known[: horizon + 1] == known[0]):
            return replace(spec, observation_reward=known[0])
        low, high = self.reward_range or (0, 0)  # no one table holds these rewards, so they must be learned
        ends = low + known[: horizon + 1].min(), high + known[: horizon + 1].max()
        return replace(spec, observation_reward=None, reward_range=ends, reward_levels=None)


def check_range(rewards: ArrayLike | Sequence[Scalar]) -> tuple[Scalar, Scalar]:
    ends = as_numbers("reward_range", rewards)
    if ends.shape != (2,) or not (is_traced(ends) or (np.isfinite(ends).all() and ends[0] <= ends[1])):
        raise InputError(f"reward_range must be two finite numbers, the lower first, not {rewards}")
    if is_traced(ends):
        return ends[0], check_traceable("reward_range", ends[1], ends[0], MAX_REWARD)
    return float(ends[0]), float(ends[1])


def widened(ends: tuple[float, float], rewards: np.ndarray) -> tuple[float, float]:
    return float(rewards.min(initial=ends[0])), float(rewards.max(initial=ends[1]))


class Environment(Protocol):
    """A world in which policies can be played. If it is an Equinox module, `play` traces."""

    @property
    def spec(self) -> Spec: ...

    def play(self, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes: ...
