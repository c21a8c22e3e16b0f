"""`plan` without a horizon on the public files, against SARSOP's bounds after at most 10 CPU seconds.

    python benchmarks/endless.py [NAME ...]

Each NAME keeps the files that contain it. The search has one thread, and CPU seconds include all of `plan`.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy loads

import csv
import math
import resource
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np
from _shared import DATA, header, row

import omle_jax as om

SECONDS, CLOSED = 9.3, 1e-3  # what follows the search must fit in 10 too
ROUNDING = 2e-5  # SARSOP's figures have six digits, and some files' rows are renormalised
STEPS = 4_000_000  # of a simulation


def planned(model, seconds):
    om.plan(model, seconds=0)  # which compiles
    began = time.process_time()
    return om.plan(model, seconds=seconds), time.process_time() - began


def simulated(model, plan):
    """The mean return, and how many standard errors it lies above the plan's value."""
    horizon = math.ceil(math.log(1e-6) / math.log(model.discount))
    paid = om.simulate(model, plan.policy, STEPS // horizon, jax.random.key(0), horizon=horizon).rewards
    returns = np.asarray(paid, float) @ model.discount ** np.arange(horizon)
    error = returns.std() / len(returns) ** 0.5 + 1e-5 * max(abs(plan.value), 1)
    return returns.mean(), (returns.mean() - plan.value) / error


def cold_start():
    with tempfile.TemporaryDirectory() as cache:
        line, began = (
            [sys.executable, "-m", "omle_jax", "plan", DATA / "pomdp/tiger.95.pomdp"],
            time.perf_counter(),
        )
        subprocess.run(
            line, env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}, check=True, capture_output=True
        )
        return time.perf_counter() - began


def main(names):
    def is_wanted(name):
        return not names or any(each in name for each in names)

    if is_wanted("rocksample_7_8"):  # first, so that the peak is its own
        plan, seconds = planned(model := om.read_pomdp(DATA / "pomdpx/rocksample_7_8.pomdpx"), 57)
        peak, mean = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, simulated(model, plan)[0]
        print(f"rocksample_7_8: {plan.value:.2f} to {plan.upper_bound:.2f}, simulated {mean:.2f},")
        print(f"in {seconds:.0f} s and {peak:.2f} GiB.\n")
    with open(DATA / "discounted_values.csv", newline="") as file:
        cases = [case for case in csv.DictReader(file) if is_wanted(case["file"])]
    header("File", "Lower", "SARSOP's", "Gap", "SARSOP's", "Simulated", "Nodes", "CPU seconds")
    closed, errors = [], []
    for case in cases:
        plan, seconds = planned(model := om.read_pomdp(DATA / case["file"]), SECONDS)
        (mean, error), low, high = simulated(model, plan), float(case["lower"]), float(case["upper"])
        slack, gap = ROUNDING * max(abs(high), 1), plan.upper_bound - plan.value
        assert plan.value <= high + slack and plan.upper_bound >= low - slack, case
        errors.append(abs(error))
        if high - low < 1.1 * CLOSED and gap <= CLOSED:
            closed.append(seconds)
        else:
            bounds = (
                (f"{each:.6g}" for each in (plan.value, low)),
                (f"{each:.3g}" for each in (gap, high - low)),
            )
            name = case["file"].removeprefix("pomdp/").removesuffix(".pomdp")
            row(
                f"`{name}`",
                *bounds[0],
                *bounds[1],
                f"{mean:.4g}",
                f"{len(plan.alpha_actions):,}",
                f"{seconds:.1f}",
            )
    print(f"\nBoth close the gap on {len(closed)} more; we take at most {max(closed, default=0):.1f} s.")
    print(f"Simulated returns lie within {max(errors, default=0):.1f} standard errors of the lower bounds.")
    print(f"The command on tiger.95, cold, takes {np.median([cold_start() for _ in range(3)]):.1f} s.")


if __name__ == "__main__":
    main(sys.argv[1:])
