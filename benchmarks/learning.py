"""Regret and final value of each learner with its defaults, on seeds from 1,000 up.

    python benchmarks/learning.py [PROBLEM ...] [--learners NAME ...] [--seeds N] [--out DIR]

With --out, the same command resumes. The public model files are found through OMLE_DATA.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from _shared import CONFIGS, DATA, header, is_solved, row
from scipy.stats import bootstrap

from omle_jax.core.defaults import LEARNER
from omle_jax.experiments.config.reading import read_config
from omle_jax.experiments.process import configure_jax
from omle_jax.experiments.results import Results
from omle_jax.experiments.runs import run_missing

FILES = DATA / "pomdp"
RIVALS = ("posterior_sampling", "minimax_regret", "greedy", "epsilon_greedy", "oom_ucb")


class Problem(NamedTuple):
    source: Path
    overrides: str
    seeds: int = 10
    learners: tuple[str, ...] = ("omle",)


PROBLEMS = {
    "lock-7": Problem(CONFIGS / "lock.yaml", "", 20, (LEARNER, *RIVALS, "uniform")),
    "lock-3": Problem(
        CONFIGS / "lock.yaml", "env.length=3 env.actions=2 env.alpha=0.5 episodes=20000", 10, ("oom_ucb",)
    ),
    "multistep_lock": Problem(CONFIGS / "multistep_lock.yaml", ""),
    "gaussian_lock-bins": Problem(CONFIGS / "gaussian_lock.yaml", "env.bins=20"),
    "psr_lock": Problem(CONFIGS / "psr_lock.yaml", "", 5),
    **{
        f"tiger-{theta}": Problem(CONFIGS / "tiger.yaml", f"env.theta={theta} episodes=500", 20, RIVALS[:2])
        for theta in (0.2, 0.3, 0.4)
    },
    **{
        name: Problem(FILES / f"{name}.pomdp", f"horizon={horizon} episodes=3000 discount=1")
        for name, horizon in {"4x3.95": 6, "tmaze5": 10}.items()
    },
}


def with_interval(values, statistic):
    low, high = bootstrap([values], statistic, method="percentile", rng=0).confidence_interval
    return f"{statistic(values):,.0f} ({low:,.0f} to {high:,.0f})"


def measure(name, learner, seeds, folder):
    source, overrides, *_ = PROBLEMS[name]
    fresh = list(range(1000, 1000 + seeds))
    config = read_config(source, [*overrides.split(), f"learner={learner}", f"seeds={fresh}"])
    results = Results(config.resolved(), folder / f"{name}-{learner}-{seeds}")
    run_missing([results])
    outcomes = results.outcomes()
    regrets, finals, mixtures, seconds = (
        np.array([outcome.summary()[key] for outcome in outcomes])
        for key in ("regret", "final_value", "mixture_value", "seconds")
    )
    optimum = outcomes[0].optimal_value
    row(
        f"`{name}`, {config.episodes:,}",
        f"`{learner}`",
        *(with_interval(regrets, statistic) for statistic in (np.median, np.mean)),
        f"{np.median(finals):.3f} of {optimum:.3f}",
        f"{np.sum(is_solved(finals, optimum))} of {seeds}",
        f"{np.median(mixtures):.2f}",
        f"{np.median(seconds):.0f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=PROBLEMS, help=", ".join(PROBLEMS))
    parser.add_argument("--learners", nargs="+")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--out", type=Path)
    asked = parser.parse_args()
    configure_jax()
    header(
        "Problem, episodes",
        "Learner",
        "Median regret",
        "Mean regret",
        "Final value",
        "Solved",
        "Mixture",
        "Seconds",
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name in asked.problems:
            for learner in asked.learners or PROBLEMS[name].learners:
                measure(name, learner, asked.seeds or PROBLEMS[name].seeds, asked.out or Path(scratch))


if __name__ == "__main__":
    main()
