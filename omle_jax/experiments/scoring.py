"""Running a config's seeds, and scoring each against the truth that its learner never saw."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import msgspec
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.base.policy import Policy
from omle_jax.envs.adapters import environment
from omle_jax.experiments.config import Config, World
from omle_jax.experiments.learn import learn
from omle_jax.learning.records import Round, Run
from omle_jax.models.pomdp import POMDP
from omle_jax.planning.plan import Plan, plan
from omle_jax.planning.value import value

_OPTIMUM_SWEEPS = 16  # a count and not a time, so that the same config always gives the same regret
_TRIAL_EPISODES = 1000


@dataclass(frozen=True)
class Outcome:
    """One seed's run, and the values of its policies."""

    seed: int
    run: Run
    optimum: Plan | None  # None for a simulator, whose values are estimated by play
    values: np.ndarray  # of each round's policy
    final_value: float
    seconds: float

    @property
    def episodes(self) -> np.ndarray:
        return np.array([played.episodes for played in self.run.history])

    @property
    def cumulative_regret(self) -> np.ndarray:
        """After each round. A policy can beat the planner's only by its unclosed gap, which is no gain."""
        optimum = np.nan if self.optimum is None else self.optimum.value
        return np.cumsum(self.episodes * np.maximum(optimum - self.values, 0))

    def summary(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "regret": self.optimum and float(self.cumulative_regret[-1]),
            "final_value": self.final_value,
            "mixture_value": float(np.average(self.values, weights=self.episodes)),
            "seconds": self.seconds,
        }


def run_seeds(config: Config, on_round: Callable[[Round], None] | None = None) -> Iterator[Outcome]:
    """Each seed of a resolved config in turn. Learning is in JAX's default precision, scoring in float64."""
    solved, optimum = None, None
    for seed in config.seed_list:
        world_key, learner_key, trial_key = jax.random.split(jax.random.key(seed), 3)
        began = time.perf_counter()
        run = _learned(config, config.env.world(world_key), learner_key, on_round)
        seconds = time.perf_counter() - began
        with jax.enable_x64():
            truth = config.env.world(world_key).env
            if not isinstance(truth, POMDP):
                values = [played.mean_return for played in run.history]
                final_value = _by_play(truth, run.policy, trial_key)
            else:
                if optimum is None or not eqx.tree_equal(truth, solved):
                    solved, optimum = (
                        truth,
                        plan(truth, *run.settings.task, seconds=None, sweeps=_OPTIMUM_SWEEPS),
                    )
                *values, final_value = (float(value(truth, policy)) for policy in (*run.policies, run.policy))
        yield Outcome(seed, run, optimum, np.array(values), final_value, seconds)


def _learned(
    config: Config, world: World, key: PRNGKeyArray, on_round: Callable[[Round], None] | None
) -> Run:
    settings = msgspec.structs.asdict(config.learner)
    return learn(
        world.env,
        episodes=config.episodes,
        key=key,
        horizon=world.horizon,
        init=world.init,
        reward_range=world.reward_range,
        discount=world.discount if config.discount is None else config.discount,
        on_round=on_round,
        learner=settings.pop("name"),
        **settings,
    )


def _by_play(env: Any, policy: Policy, key: PRNGKeyArray) -> float:
    rewards = np.asarray(environment(env).play(policy, _TRIAL_EPISODES, key).rewards)
    return float(rewards.mean(0) @ policy.discount ** np.arange(rewards.shape[1]))


def summarise(outcomes: list[Outcome]) -> dict[str, object]:
    """The command's JSON object."""
    optimum = outcomes[0].optimum
    runs = [outcome.summary() for outcome in outcomes]
    return {
        "optimal_value": optimum and optimum.value,
        "optimal_upper_bound": optimum and optimum.upper_bound,
        "runs": runs,
    }
