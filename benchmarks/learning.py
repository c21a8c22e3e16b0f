"""Regret and final value of each learner with its defaults, every probability learned from nothing.

    python benchmarks/learning.py [--seeds N] [--learners NAME ...] [--problems NAME ...]

The public model files are found through OMLE_DATA.
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

import jax

from omle_jax.experiments.config_file import read_config
from omle_jax.experiments.results import Results
from omle_jax.experiments.runs import run_missing

FILES = Path(os.environ.get("OMLE_DATA", "../shared/data"), "pomdp")
PROBLEMS = {
    "lock": (Path(__file__).parents[1] / "configs" / "lock.yaml", []),
    "tiger.95": (FILES / "tiger.95.pomdp", ["horizon=6"]),
    "paint.95": (FILES / "paint.95.pomdp", ["horizon=6"]),
    "shuttle.95": (FILES / "shuttle.95.pomdp", ["horizon=10"]),
    "loadunload": (FILES / "loadunload.pomdp", ["horizon=10"]),
}


def row(problem, learner, seeds):
    source, overrides = PROBLEMS[problem]
    config = read_config(source, [*overrides, f"learner={learner}", f"seeds={seeds}", "episodes=1000"])
    with tempfile.TemporaryDirectory() as folder:
        results = Results(config.resolved(), Path(folder))
        run_missing([results])
        outcomes = results.outcomes()
    regrets, finals, seconds = (
        [outcome.summary()[key] for outcome in outcomes] for key in ("regret", "final_value", "seconds")
    )
    return [
        f"`{problem}`, {config.env.world(jax.random.key(0)).horizon}",
        f"{outcomes[0].optimal_value:.3f}",
        f"`{learner}`",
        f"{statistics.median(regrets):,.0f} ({min(regrets):,.0f} to {max(regrets):,.0f})",
        f"{statistics.median(finals):.3f} ({min(finals):.3f})",
        f"{statistics.median(seconds):.0f} ({max(seconds):.0f})",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--learners", nargs="+", default=["omle", "greedy", "uniform"])
    parser.add_argument("--problems", nargs="+", default=PROBLEMS, choices=PROBLEMS)
    asked = parser.parse_args()
    print("| Problem, horizon | Optimum | Learner | Regret (range) | Final (worst) | Seconds (most) |")
    print("|---|---|---|---|---|---|")
    for problem in asked.problems:
        for learner in asked.learners:
            print(f"| {' | '.join(row(problem, learner, asked.seeds))} |", flush=True)


if __name__ == "__main__":
    main()
