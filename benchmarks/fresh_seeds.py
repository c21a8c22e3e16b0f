"""`omle` through the command, on seeds from 1,000 up, on which nothing was tuned.

    python benchmarks/fresh_seeds.py [PROBLEM ...] [--beside PYTHON] [--out DIR]

PYTHON is that of an environment with another release. With --out, the same command resumes.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from _shared import DATA, command, header, is_solved, row

FILES = DATA.resolve() / "pomdp"
PROBLEMS = {
    "lock-7": (48, "lock"),
    "lock-11": (16, "lock", "env.length=11", "env.actions=4", "episodes=3000"),
    "riverswim": (12, "riverswim"),
    **{f"tiger-{theta}": (20, "tiger", f"env.theta={theta}") for theta in (0.2, 0.3, 0.4)},
    "tiger.95": (12, FILES / "tiger.95.pomdp", "horizon=6", "episodes=1000", "discount=1"),
    "gaussian_lock": (10, "gaussian_lock"),
    "cheese.95": (6, FILES / "cheese.95.pomdp", "horizon=10", "episodes=3000", "discount=1"),
}


def cells(python, name, folder):
    seeds, *words = PROBLEMS[name]
    facts = command(
        python,
        folder / "cache",
        *words,
        "learner=omle",
        f"seeds={list(range(1000, 1000 + seeds))}",
        "--out",
        folder / name,
    )[0]
    regrets, finals = (np.array([run[key] for run in facts["runs"]]) for key in ("regret", "final_value"))
    error = regrets.std(ddof=1) / np.sqrt(seeds)
    return (
        f"{regrets.mean():,.0f} ± {error:.0f}",
        f"{finals.mean():.3f}",
        np.sum(is_solved(finals, facts["optimal_value"])),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=PROBLEMS, help=", ".join(PROBLEMS))
    parser.add_argument("--beside")
    parser.add_argument("--out", type=Path)
    asked = parser.parse_args()
    pythons = {"this": sys.executable} | ({"other": asked.beside} if asked.beside else {})
    header(
        "Problem",
        "Seeds",
        *(f"{what}, {name}" for name in pythons for what in ("Mean regret", "Final value", "Solved")),
    )
    with tempfile.TemporaryDirectory() as scratch:
        for problem in asked.problems:
            folder = (asked.out or Path(scratch)).resolve()
            row(
                f"`{problem}`",
                PROBLEMS[problem][0],
                *(cell for name, python in pythons.items() for cell in cells(python, problem, folder / name)),
            )


if __name__ == "__main__":
    main()
