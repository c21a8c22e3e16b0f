"""The whole command on the lock, with an empty compilation cache and then a full one.

    python benchmarks/seeds.py [PYTHON]

PYTHON is that of an environment with another release, which then takes turns with this one.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from _shared import command, header, row


def main(pythons):
    header("Seeds", "Cache", "Release", "Seconds", "Peak memory", "Median regret", "Solved")
    with tempfile.TemporaryDirectory() as folder:
        for seeds, cache in ((1, "empty"), (1, "full"), (32, "empty"), (32, "full")):
            for name, python in pythons.items():
                own = Path(folder, f"{name}-{seeds}")
                facts, seconds, peak = command(
                    python, own / "cache", "lock", f"seeds={seeds}", "--out", own / cache
                )
                regret = statistics.median(run["regret"] for run in facts["runs"])
                solved = sum(run["final_value"] >= 0.99 for run in facts["runs"])
                row(seeds, cache, name, f"{seconds:.1f}", f"{peak:.2f} GiB", f"{regret:.0f}", solved)


if __name__ == "__main__":
    main({"this": sys.executable} | dict(zip(["other"], sys.argv[1:], strict=False)))
