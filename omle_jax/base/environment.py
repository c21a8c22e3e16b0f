"""All that a learner may know of a world: what it declares, and the episodes that it plays."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.base.episodes import Episodes
from omle_jax.base.policy import Policy
from omle_jax.base.tables import Names


@dataclass(frozen=True)
class Declaration:
    """The form of a world's episodes and tables, with none of its probabilities."""

    actions: int
    observations: int
    stationary: bool = True
    emits_by_action: bool = False
    shows_first_observation: bool = True
    observation_reward: np.ndarray | None = None  # [O] or [H + 1, O], known to the learner
    reward_range: tuple[float, float] | None = None  # of any further reward, which must be learned
    names: Names = field(default_factory=Names)


class Environment(Protocol):
    """A world in which policies can be played."""

    @property
    def declaration(self) -> Declaration: ...

    def play(self, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes: ...
