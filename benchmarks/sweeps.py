"""How soon Ctrl-C stops a sweep, the memory mappings of a long one, and how often its intervals cover.

python benchmarks/sweeps.py [ctrl_c] [mappings] [coverage]
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from _shared import header, row
from scipy import stats

from omle_jax.experiments.estimates import interquartile_mean


def started(folder, *words, **variables):
    """With a compilation cache in the folder, which is empty at first."""
    line = [sys.executable, "-m", "omle_jax", "sweep", "lock", *words, "--out", Path(folder, "out")]
    settings = os.environ | variables | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder, "cache"))}
    return subprocess.Popen(line, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def ctrl_c():
    """One sweep, stopped later each time: as it loads, traces, compiles, learns and scores."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    header("Ctrl-C", "Seconds to stop", "Exit status", "Seeds finished before", "Of those, kept")
    moments = [(wait, False) for wait in (1, 3, 6, 10, 15, 20, 25)] + [(wait, True) for wait in (0, 1, 3, 7)]
    with tempfile.TemporaryDirectory() as folder:

        def scores():
            return {path: path.read_bytes() for path in Path(folder).glob("out/*/*/scores.json")}

        for wait, is_after_seed in moments:
            before, child = len(scores()), started(folder, "seeds=200", "sweep.env.alpha=[0.3, 0.5]")
            while is_after_seed and len(scores()) == before and child.poll() is None:
                time.sleep(0.1)
            time.sleep(wait)
            finished = scores()
            began = time.perf_counter()
            child.send_signal(signal.SIGINT)
            status, seconds = child.wait(), time.perf_counter() - began
            kept = sum(path.read_bytes() == content for path, content in finished.items())
            moment = f"{wait} s after {'a seed ends' if is_after_seed else 'the start'}"
            row(moment, f"{seconds:.2f}", status, len(finished), kept)


def mappings():
    """Each length of lock is a program, and XLA's default code generator maps the most. Linux only."""
    header("Cells", "Exit status", "Most mappings", "Times let go", "Minutes")
    lengths, counts, began = list(range(2, 18)), [0], time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        words = "seeds=1", "episodes=20", "learner=omle", f"sweep.env.length={lengths}"
        child = started(folder, *words, XLA_FLAGS="")
        while child.poll() is None:
            counts.append(Path(f"/proc/{child.pid}/maps").read_bytes().count(b"\n") or counts[-1])
            time.sleep(0.5)
    releases = np.sum(np.diff((np.diff(counts) < -5000).astype(int)) == 1)
    row(
        len(lengths),
        child.returncode,
        f"{max(counts):,}",
        releases,
        f"{(time.perf_counter() - began) / 60:.0f}",
    )


def coverage():
    """Of the true interquartile mean by the 95% interval, in 1,000 trials."""
    counts, rng = (3, 5, 10, 20, 50), np.random.default_rng(0)
    header("Scores", *(f"{count} seeds" for count in counts))
    for name, scores in (("normal", stats.norm()), ("log-normal", stats.lognorm(1))):
        truth = scores.expect(lb=scores.ppf(0.25), ub=scores.ppf(0.75), conditional=True)
        ends = (interquartile_mean(scores.rvs((count, 1000), random_state=rng))[1:] for count in counts)
        row(name, *(f"{np.mean((low <= truth) & (truth <= high)):.0%}" for low, high in ends))


if __name__ == "__main__":
    tables = {each.__name__: each for each in (ctrl_c, mappings, coverage)}
    for name in sys.argv[1:] or tables:
        tables[name]()
        print()
