"""What the loop leaves behind."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from omle_jax.agents.algorithms import algorithm_for
from omle_jax.agents.settings import Settings
from omle_jax.core.policy import Policy


class Round(NamedTuple):
    """One batch of episodes, and the model for which its policy was chosen.

    A round before any data plays uniformly and has no model, so its last six fields are NaN. The fields are
    arrays in the pure functions, and Python numbers in a `Run`.
    """

    episodes: Any  # played in this round
    mean_return: Any  # of those episodes
    beta: Any  # the radius of the confidence set
    log_likelihood: Any  # L*, of all episodes before the round
    gap: Any  # L* - L of the chosen model, which is in the confidence set if this is at most β
    revealing: Any  # σ_S of the chosen model
    multiplier: Any  # λ, in reward per nat; 0 where the chosen model is the fit
    optimistic_value: Any  # of the policy in the chosen model


@dataclass(frozen=True)
class Run:
    """What `learn` returns."""

    policy: Policy = field(repr=False)  # recommended: the best for `model`
    model: Any = field(repr=False)  # the fit to all episodes: a POMDP, or a model of the class of `init`
    history: tuple[Round, ...] = field(repr=False)
    policies: tuple[Policy, ...] = field(repr=False)  # the one chosen in each round
    settings: Settings
    explored: tuple[Policy, ...] | None = field(
        default=None, repr=False
    )  # in place of a user's code, once saved

    @property
    def played(self) -> tuple[Policy, ...]:
        """Each round's policy with its exploration."""
        return self.explored or tuple(map(algorithm_for(self.settings).explorer, self.policies))

    @property
    def mixture(self) -> Policy:
        """The papers' output: the policy chosen for an episode drawn uniformly from those played."""
        return Policy.mixture(self.policies, [played.episodes for played in self.history])
