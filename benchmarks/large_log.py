"""Time and peak memory of reading a CSV of ten million rows, and of `omle-jax fit --states 4` on it.

python benchmarks/large_log.py [--only read|fit] [PYTHON]

PYTHON is that of an environment with another release, whose reading is measured beside this one's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import pyarrow as pa
import pyarrow.csv
from _shared import header, row

import omle_jax as om

ROWS, BATCHES = 10_000_000, 10


def write_log(path, horizon):
    """The true model's log-likelihood of the log. It is written in batches, to keep this process small."""
    world, total = om.worlds.random(4, 2, 6, 0.3, jax.random.key(0)), 0
    episodes = ROWS // BATCHES // (horizon + 1)
    with open(path, "wb") as file:
        for batch in range(BATCHES):
            data = om.simulate(world, om.Policy.uniform(2, horizon), episodes, jax.random.key(batch))
            total += np.asarray(om.log_likelihood(world, data), float).sum()
            actions = np.pad(data.actions, ((0, 0), (1, 0)), constant_values=-1).ravel()
            episode, step = np.indices(data.observations.shape).reshape(2, -1)
            columns = {
                "episode": episode + batch * episodes,
                "step": step,
                "action": pa.array(actions, mask=actions < 0),
                "observation": np.ravel(np.asarray(data.observations)),
            }
            pyarrow.csv.write_csv(
                pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=batch == 0)
            )
    return total


def write_readings(path):
    """Times as steps and measurements as observations, so that nearly every cell is different."""
    rng, size = np.random.default_rng(0), ROWS // BATCHES
    with open(path, "wb") as file:
        for batch in range(BATCHES):
            at = np.arange(size) + batch * size
            times = np.datetime64("2024-01-01T00:00:00") + at
            table = pa.table(
                {"episode": at // 1000, "step": times, "observation": rng.normal(70, 5, size).round(6)}
            )
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=batch == 0))


def reading_cost(python, path):
    """CPU seconds without the imports, and the process's peak GiB."""
    code = (
        "import sys, time, omle_jax; read = omle_jax.read_log; began = time.process_time();"
        " read(sys.argv[1]); print(time.process_time() - began)"
    )
    # Another release must not find this checkout.
    isolated = [] if python == sys.executable else ["-I"]
    child = subprocess.Popen([python, *isolated, "-c", code, path], stdout=subprocess.PIPE)
    return float(child.stdout.read()), os.wait4(child.pid, 0)[2].ru_maxrss / 2**20


def reading(other):
    header("Log", "CPU seconds", "Peak GiB", *(["The other's seconds", "Its GiB"] if other else []))
    logs = {
        "labels, 20 rows an episode": lambda path: write_log(path, 19),
        "times and measurements": write_readings,
    }
    for name, write in logs.items():
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, "log.csv"))
            costs = [reading_cost(python, path) for python in (sys.executable, other) if python]
        row(name, *(f"{cost:.2f}" for pair in costs for cost in pair))


def fitting():
    header("Rows an episode", "Seconds", "Peak memory", "Margin", "Converged")
    for horizon in (19, 999):
        with tempfile.TemporaryDirectory() as folder:
            truth, began = write_log(Path(folder, "log.csv"), horizon), time.perf_counter()
            command = [
                sys.executable,
                "-m",
                "omle_jax",
                "fit",
                f"{folder}/log.csv",
                "--states",
                "4",
                "--json",
            ]
            child = subprocess.Popen(command, stdout=subprocess.PIPE)
            facts, usage = json.load(child.stdout), os.wait4(child.pid, 0)[2]
        cost = f"{time.perf_counter() - began:.0f}", f"{usage.ru_maxrss / 2**20:.2f} GiB"
        row(horizon + 1, *cost, f"{facts['log_likelihood'] - truth:.1f}", facts["converged"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", nargs="?")
    parser.add_argument("--only", choices=["read", "fit"])
    arguments = parser.parse_args()
    if arguments.only != "fit":
        reading(arguments.python)
    if arguments.only != "read":
        fitting()
