"""How long four common jobs keep a user waiting, in a new process, before and after they are compiled.

    python benchmarks/waits.py

The model file and the logs are found through OMLE_DATA.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
from _shared import DATA, command, header, row
from real_logs import LOGS, bus_fit, replacing_at

import omle_jax as om

RUNS = {
    "riverswim": ("riverswim",),
    "cheese.95": (DATA.resolve() / "pomdp" / "cheese.95.pomdp", "horizon=10", "episodes=3000", "discount=1"),
}


def rlms():
    data, fit = om.read_log(LOGS / "rlms.csv"), om.fit
    return lambda: f"{fit(data, 4, key=jax.random.key(0)).log_likelihood:.2f}"


def bus():
    fit, data = bus_fit()
    return lambda: "{:.1f} to {:.1f}".format(*om.value_interval(fit, data, replacing_at(78)))


def twice(job):
    """In this process, whose first call compiles."""
    call, times = job(), []
    for _ in range(2):
        began, found = time.perf_counter(), call()
        times.append(f"{time.perf_counter() - began:.1f} s")
    row(f"`{job.__name__}`", *times, found)


def main():
    header("A seed by the command", "Empty cache", "Full cache", "Regret")
    for name, words in RUNS.items():
        with tempfile.TemporaryDirectory() as folder:
            runs = [
                command(
                    sys.executable,
                    f"{folder}/cache",
                    *words,
                    "learner=omle",
                    "seeds=[2000]",
                    "--out",
                    Path(folder, out),
                )
                for out in "ab"
            ]
        row(
            f"`{name}`",
            *(f"{seconds:.1f} s" for _, seconds, _ in runs),
            f"{runs[0][0]['runs'][0]['regret']:.0f}",
        )
    print()
    header("From Python", "First call", "Second", "Result")
    for job in (rlms, bus):
        uncached = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
        subprocess.run([sys.executable, __file__, job.__name__], check=True, env=uncached)


if __name__ == "__main__":
    twice(globals()[sys.argv[1]]) if sys.argv[1:] else main()
