"""Running a config's seeds, and scoring each against the truth that its learner never saw."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import equinox as eqx
import jax
import numpy as np

from omle_jax.experiments.config import Config
from omle_jax.experiments.learn import learn
from omle_jax.learning.loop import Round, Run
from omle_jax.planning.plan import Plan, plan
from omle_jax.planning.value import value

_OPTIMUM_SWEEPS = 16  # a count and not a time, so that the same config always gives the same regret


@dataclass(frozen=True)
class Outcome:
    """One seed's run, and the true values of its policies."""

    seed: int
    run: Run
    optimum: Plan
    values: np.ndarray  # of each round's policy
    final_value: float
    seconds: float

    @property
    def episodes(self) -> np.ndarray:
        return np.array([played.episodes for played in self.run.history])

    @property
    def cumulative_regret(self) -> np.ndarray:
        """After each round. A policy can beat the planner's only by its unclosed gap, which is no gain."""
        return np.cumsum(self.episodes * np.maximum(self.optimum.value - self.values, 0))

    def summary(self) -> dict[str, float]:
        return {
            "seed": self.seed,
            "regret": float(self.cumulative_regret[-1]),
            "final_value": self.final_value,
            "mixture_value": float(np.average(self.values, weights=self.episodes)),
            "seconds": self.seconds,
        }


def run_seeds(config: Config, on_round: Callable[[Round], None] | None = None) -> Iterator[Outcome]:
    """Each seed of a resolved config in turn. Learning is in JAX's default precision, scoring in float64."""
    learner, solved, optimum = config.learner, None, None
    for seed in config.seed_list:
        world_key, learner_key = jax.random.split(jax.random.key(seed))
        with jax.enable_x64():
            truth, horizon, _ = config.env.world(world_key)
        began = time.perf_counter()
        run = learn(
            jax.device_put(jax.device_get(truth)),
            episodes=config.episodes,
            key=learner_key,
            states=learner.states,
            horizon=horizon,
            learner=learner.name,
            alpha=learner.alpha or 0.0,
            m=learner.m,
            stationary=learner.stationary,
            discount=config.discount,
            beta=learner.beta,
            growth=learner.growth,
            on_round=on_round,
        )
        seconds = time.perf_counter() - began
        with jax.enable_x64():
            if optimum is None or not eqx.tree_equal(truth, solved):
                solved, optimum = (
                    truth,
                    plan(truth, horizon, config.discount, seconds=None, sweeps=_OPTIMUM_SWEEPS),
                )
            *values, final_value = (float(value(truth, policy)) for policy in (*run.policies, run.policy))
        yield Outcome(seed, run, optimum, np.array(values), final_value, seconds)


def summarise(outcomes: list[Outcome]) -> dict[str, object]:
    """The command's JSON object."""
    optimum = outcomes[0].optimum
    runs = [outcome.summary() for outcome in outcomes]
    return {"optimal_value": optimum.value, "optimal_upper_bound": optimum.upper_bound, "runs": runs}
