"""Logs of many short episodes and one long one, against even logs with as many rows.

    python benchmarks/ragged.py

Each is read and fitted with 2 states by a process of its own, with an empty cache of compiled programs.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from _shared import header, row

CASES = (20_000, 5_000), (100_000, 50_000)
WORK = """
import resource, sys, time
import jax, omle_jax as om
data = om.read_log(sys.argv[1], **({"numeric": ["observation"]} if sys.argv[2] == "numbers" else {}))
print(time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
assert om.fit(data, 2, key=jax.random.key(0)).converged
"""


def write(path, lengths, kind):
    rng, count = np.random.default_rng(0), lengths.sum()
    states = np.cumsum(rng.random(count) < 0.15) % 2
    seen = (rng.random(count) < 0.15) ^ states if kind == "symbols" else 2 * states + rng.normal(size=count)
    steps = np.arange(count) - np.repeat(lengths.cumsum() - lengths, lengths)
    episodes = np.repeat(np.arange(len(lengths)), lengths)
    pd.DataFrame({"episode": episodes, "step": steps, "observation": seen}).to_csv(path, index=False)


def measured(path, kind):
    """CPU seconds and MiB after reading, and after fitting too; and the clock's seconds."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", WORK, path, kind], stdout=subprocess.PIPE, env=settings
    ) as child:
        (read, peak), (_, status, usage) = map(float, child.stdout.read().split()), os.wait4(child.pid, 0)
    assert status == 0
    whole = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, time.perf_counter() - began
    return np.array([read, peak / 1024, *whole])


if __name__ == "__main__":
    header(
        "Episodes of 3 rows, and the long one",
        "Observations",
        "Read: CPU s",
        "MiB",
        "And fit: CPU s",
        "MiB",
        "Clock s",
    )
    with tempfile.TemporaryDirectory() as folder:
        for (short, long), kind in (
            (case, kind) for kind in sys.argv[1:] or ("symbols", "numbers") for case in CASES
        ):
            found = []
            for lengths in (np.append(np.full(short, 3), long), np.full(short + long // 3, 3)):
                write(path := Path(folder) / "log.csv", lengths, kind)
                found.append(measured(path, kind))
            row(
                f"{short:,} and {long:,}",
                kind,
                *(f"{x:,.{int(x < 100)}f} ({x / even:.2f}×)" for x, even in zip(*found, strict=True)),
            )
