"""What the loop leaves behind."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from omle_jax.agents.explorers import explored
from omle_jax.agents.recipes import recipe_for
from omle_jax.agents.settings import Settings
from omle_jax.core.policy import Policy


class Round(NamedTuple):
    """One batch of episodes, and the model for which its policy was chosen.

    A round before any data plays uniformly and has no model, so its last six fields are NaN.
    """

    episodes: int  # played in this round
    mean_return: float  # of those episodes
    beta: float  # the radius of the confidence set
    log_likelihood: float  # L*, of all episodes before the round
    gap: float  # L* - L of the chosen model, which is in the confidence set if this is at most β
    revealing: float  # σ_S of the chosen model
    multiplier: float  # λ, in reward per nat; 0 where the chosen model is the fit
    optimistic_value: float  # of the policy in the chosen model


@dataclass(frozen=True)
class Run:
    """What `learn` returns."""

    policy: Policy = field(repr=False)  # recommended: the best for `model`
    model: Any = field(repr=False)  # the fit to all episodes: a POMDP, or a model of the class of `init`
    history: tuple[Round, ...] = field(repr=False)
    policies: tuple[Policy, ...] = field(repr=False)  # the one chosen in each round
    settings: Settings

    @property
    def played(self) -> tuple[Policy, ...]:
        """Each round's policy with its exploration."""
        dither = recipe_for(self.settings.learner).explore(self.settings)
        return tuple(explored(policy, dither) for policy in self.policies)

    @property
    def mixture(self) -> Policy:
        """The papers' output: the policy chosen for an episode drawn uniformly from those played."""
        return Policy.mixture(self.policies, [played.episodes for played in self.history])
