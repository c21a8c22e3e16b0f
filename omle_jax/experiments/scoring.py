"""Scoring a run against the truth that its learner never saw."""

from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import msgspec
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.agents.algorithms import algorithm_for
from omle_jax.agents.endless import steps_until
from omle_jax.agents.records import Run
from omle_jax.agents.settings import Settings
from omle_jax.core.defaults import AUTO
from omle_jax.core.devices import double_precision
from omle_jax.core.policy import Policy
from omle_jax.core.spec import Environment
from omle_jax.envs.adapters import environment
from omle_jax.models.pomdp import POMDP
from omle_jax.planning.plan import plan
from omle_jax.planning.result import Plan
from omle_jax.planning.value import value

_OPTIMUM_SWEEPS = 16  # a count and not a time, so that the same config always gives the same regret
TRIAL_EPISODES = 1000
_TRIAL_WEIGHT_LEFT, _LONGEST_TRIAL = 1e-3, 1000  # where the play of an endless policy stops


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
    # Without a horizon, `final_value` and the optimum are of endless policies, and the other values are not.
    cut_off: int | None = None  # the actions in an episode
    cut_off_optimum: float | None = None  # the optimal value of that many

    @property
    def cumulative_regret(self) -> np.ndarray:
        """After each round. A policy can beat the planner's only by its unclosed gap, which is no gain."""
        best = self.optimal_value if self.cut_off is None else self.cut_off_optimum
        optimum = np.nan if best is None else best
        return np.cumsum(self.episodes * np.maximum(optimum - np.array(self.values), 0))

    def summary(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "regret": None if self.optimal_value is None else float(self.cumulative_regret[-1]),
            "final_value": self.final_value,
            "mixture_value": self.mixture_value,
            "seconds": self.seconds,
        } | (
            {} if self.cut_off is None else {"cut_off": self.cut_off, "cut_off_optimum": self.cut_off_optimum}
        )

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
        self._solved: tuple[POMDP, Plan, Plan] | None = None

    def outcome(self, seed: int, run: Run, truth: object, key: PRNGKeyArray, seconds: float) -> Outcome:
        """The key is for trying the policies in a simulator."""
        episodes = [played.episodes for played in run.history]
        returns = [played.mean_return for played in run.history]
        cut_off = run.settings.horizon if run.settings.is_endless else None
        with double_precision():
            if not isinstance(truth, POMDP):
                env = environment(truth, may_discover=run.settings.states == AUTO)
                final = _by_play(env, run.policy, key)
                is_as_played = run.settings.states == AUTO  # its chosen policies hold their exploration
                mixed = (
                    float(np.average(returns, weights=episodes))
                    if is_as_played
                    else _by_play(env, run.mixture, key)
                )
                return Outcome(seed, episodes, returns, returns, mixed, final, None, None, seconds, cut_off)
            if self._solved is None or not eqx.tree_equal(truth, self._solved[0]):
                self._solved = truth, *_optima(truth, run.settings)
            *chosen, final = (float(value(truth, policy)) for policy in (*run.policies, run.policy))
            played = [
                known if explored is policy else float(value(truth, explored))
                for explored, policy, known in zip(run.played, run.policies, chosen, strict=True)
            ]
        chosen, played = chosen or returns, played or returns  # if the policies were too large to keep
        (_, best, of_episode), mixed = self._solved, float(np.average(chosen, weights=episodes))
        scores = Outcome(seed, episodes, played, chosen, mixed, final, best.value, best.upper_bound, seconds)
        if cut_off is None:
            return scores
        return msgspec.structs.replace(scores, cut_off=cut_off, cut_off_optimum=of_episode.value)


class RunningRegret:
    """The scores of rounds while their run goes on, as `Outcome.by_round` will have them."""

    def __init__(self, truth: POMDP, settings: Settings) -> None:
        self.truth, self.explorer, self.total = truth, algorithm_for(settings).explorer, 0.0
        with double_precision():
            self.optimum = _best(truth, settings.horizon, settings).value

    def after(self, episodes: int, policy: Policy) -> dict[str, float]:
        with double_precision():
            chosen, explored = float(value(self.truth, policy)), self.explorer(policy)
            played = chosen if explored is policy else float(value(self.truth, explored))
        self.total += episodes * max(self.optimum - played, 0)
        return {"value": played, "chosen_value": chosen, "regret_so_far": self.total}


def _optima(truth: POMDP, settings: Settings) -> tuple[Plan, Plan]:
    """For the task, and for an episode. They differ only if the task has no horizon."""
    of_episode = _best(truth, settings.horizon, settings)
    return _best(truth, None, settings) if settings.is_endless else of_episode, of_episode


def _best(truth: POMDP, horizon: int | None, settings: Settings) -> Plan:
    return plan(truth, horizon, settings.discount, seconds=None, sweeps=_OPTIMUM_SWEEPS)


def _by_play(env: Environment, policy: Policy, key: PRNGKeyArray) -> float:
    if policy.is_endless:
        policy = _unrolled(
            policy, min(steps_until(_TRIAL_WEIGHT_LEFT, policy.discount_or(1)), _LONGEST_TRIAL)
        )
    rewards = np.asarray(env.play(policy, TRIAL_EPISODES, key).rewards)
    return float(rewards.mean(0) @ policy.discount_or(1) ** np.arange(rewards.shape[1]))


def _unrolled(policy: Policy, steps: int) -> Policy:
    layers: Any = (
        np.broadcast_to(x, (steps, *x.shape[1:])) for x in (policy.action_probs, policy.successors)
    )
    return replace(policy, action_probs=next(layers), successors=next(layers), is_endless=False)
