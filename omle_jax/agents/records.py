"""What the loop leaves behind."""

from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from omle_jax.agents.algorithms import algorithm_for
from omle_jax.agents.settings import Settings
from omle_jax.core.errors import InputError
from omle_jax.core.policy import Policy
from omle_jax.inference.tables import Model

Count = TypeVar("Count")
Real = TypeVar("Real")
Played = TypeVar("Played")  # a `Policy`, or in a game a `JointPolicy`
Record = TypeVar("Record")


class Request(NamedTuple, Generic[Played]):
    """A policy to play, and for how many episodes before the learner would choose again."""

    policy: Played
    episodes: int


class Pending(NamedTuple, Generic[Played, Record]):
    """A round that has been asked for and not yet told."""

    policy: Played  # without its exploration
    record: Record


class Round(NamedTuple, Generic[Count, Real]):
    """One batch of episodes, and the model for which its policy was chosen.

    A round before any data plays uniformly and has no model, so its last six fields are NaN. The fields are
    arrays in the pure functions, and Python numbers in a `Run`.
    """

    episodes: Count  # played in this round
    mean_return: Real  # of those episodes
    beta: Real  # the radius of the confidence set
    log_likelihood: Real  # L*, of all episodes before the round
    gap: Real  # L* - L of the chosen model, which is in the confidence set if this is at most β
    revealing: Real  # σ_S of the chosen model
    multiplier: Real  # λ, in reward per nat; 0 where the chosen model is the fit
    optimistic_value: Real  # of the policy in the chosen model


@dataclass(frozen=True)
class Run:
    """What `learn` returns."""

    policy: Policy = field(repr=False)  # recommended: the best for `model`
    model: Model = field(repr=False)  # the fit to all episodes: a POMDP, or a model of the class of `init`
    history: tuple[Round[int, float], ...] = field(repr=False)
    policies: tuple[Policy, ...] = field(repr=False)  # the one chosen in each round
    settings: Settings
    explored: tuple[Policy, ...] | None = field(default=None, repr=False)  # a user's explorer's, once saved

    @property
    def played(self) -> tuple[Policy, ...]:
        """Each round's policy with its exploration."""
        return self.explored or tuple(map(algorithm_for(self.settings).explorer, self.policies))

    @property
    def mixture(self) -> Policy:
        """The papers' output: the policy chosen for an episode drawn uniformly from those played."""
        if not self.policies:
            raise InputError(
                "this run has no mixture: it played no round, or its policies were too large to keep"
            )
        return Policy.mixture(self.policies, [played.episodes for played in self.history])
