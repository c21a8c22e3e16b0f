"""Scoring a run against the truth that its learner never saw."""

from typing import Any, NamedTuple

import equinox as eqx
import msgspec
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.agents.records import Run
from omle_jax.core.devices import double_precision
from omle_jax.core.policy import Policy
from omle_jax.envs.adapters import environment
from omle_jax.models.pomdp import POMDP
from omle_jax.planning.plan import plan
from omle_jax.planning.result import Plan
from omle_jax.planning.value import value

_OPTIMUM_SWEEPS = 16  # a count and not a time, so that the same config always gives the same regret
TRIAL_EPISODES = 1000


class Trace(NamedTuple):
    """A run's progress against its episodes."""

    episodes: np.ndarray
    scores: np.ndarray
    meaning: str
    name: str  # of its plot


class Outcome(msgspec.Struct, frozen=True, tag="agent"):
    """The values of one seed's policies. Those of a simulator are estimated by play, and have no optimum."""

    seed: int
    episodes: list[int]  # of each round
    values: list[float]  # of the policy played in each round
    chosen_values: list[float]  # of the same without its exploration; for a simulator, with it
    mixture_value: float
    final_value: float
    optimal_value: float | None
    optimal_upper_bound: float | None
    seconds: float

    @property
    def cumulative_regret(self) -> np.ndarray:
        """After each round. A policy can beat the planner's only by its unclosed gap, which is no gain."""
        optimum = np.nan if self.optimal_value is None else self.optimal_value
        return np.cumsum(self.episodes * np.maximum(optimum - np.array(self.values), 0))

    def summary(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "regret": None if self.optimal_value is None else float(self.cumulative_regret[-1]),
            "final_value": self.final_value,
            "mixture_value": self.mixture_value,
            "seconds": self.seconds,
        }

    def headlines(self) -> tuple[str, str]:
        """The keys of `summary` that a sweep compares."""
        return "mixture_value" if self.optimal_value is None else "regret", "final_value"

    def trace(self) -> Trace:
        """Where the truth is unknown, the return stands in for the regret."""
        ends = np.cumsum([0, *self.episodes])
        if self.optimal_value is None:
            return Trace(
                ends, np.cumsum([0, *np.multiply(self.episodes, self.values)]), "cumulative return", "regret"
            )
        return Trace(ends, np.append(0, self.cumulative_regret), "cumulative regret", "regret")

    def by_round(self) -> dict[str, Any]:
        return {
            "value": self.values,
            "chosen_value": self.chosen_values,
            "episodes_so_far": np.cumsum(self.episodes).tolist(),
            "regret_so_far": self.cumulative_regret,
        }


class Scorer:
    """For the runs of one config, which plan only once if they share their world. It works in float64."""

    def __init__(self) -> None:
        self._solved: tuple[POMDP, Plan] | None = None

    def outcome(self, seed: int, run: Run, truth: object, key: PRNGKeyArray, seconds: float) -> Outcome:
        """The key is for trying the policies in a simulator."""
        episodes = [played.episodes for played in run.history]
        with double_precision():
            if not isinstance(truth, POMDP):
                returns = [played.mean_return for played in run.history]
                mixed, final = (_by_play(truth, policy, key) for policy in (run.mixture, run.policy))
                return Outcome(seed, episodes, returns, returns, mixed, final, None, None, seconds)
            if self._solved is None or not eqx.tree_equal(truth, self._solved[0]):
                self._solved = truth, plan(truth, *run.settings.task, seconds=None, sweeps=_OPTIMUM_SWEEPS)
            *chosen, final = (float(value(truth, policy)) for policy in (*run.policies, run.policy))
            played = [
                known if explored is policy else float(value(truth, explored))
                for explored, policy, known in zip(run.played, run.policies, chosen, strict=True)
            ]
        best, mixed = self._solved[1], float(np.average(chosen, weights=episodes))
        return Outcome(seed, episodes, played, chosen, mixed, final, best.value, best.upper_bound, seconds)


def _by_play(env: object, policy: Policy, key: PRNGKeyArray) -> float:
    rewards = np.asarray(environment(env).play(policy, TRIAL_EPISODES, key).rewards)
    return float(rewards.mean(0) @ policy.discount_or(1) ** np.arange(rewards.shape[1]))
