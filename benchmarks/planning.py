"""`plan` with its defaults against the exact optimal values of the public model files.

    python benchmarks/planning.py [NAME ...]

Each NAME keeps the files that contain it. The files and values are found through OMLE_DATA.
"""

import csv
import os
import sys
import time
from pathlib import Path

import omle_jax as om

DATA = Path(os.environ.get("OMLE_DATA", "../shared/data"))
SMALL, CLOSE = 20, 1e-4
ROUNDING = 2e-5  # some files' rows sum to 1 only within 1e-5, and the reader renormalises them


def main(names):
    with open(DATA / "pomdp_values.csv", newline="") as file:
        rows = [
            row for row in csv.DictReader(file) if not names or any(name in row["file"] for name in names)
        ]
    results = {True: [], False: []}
    for row in rows:
        model, optimum = om.read_pomdp(DATA / row["file"]), float(row["value"])
        began = time.perf_counter()
        plan = om.plan(model, int(row["horizon"]), float(row["discount"]))
        seconds, scale = time.perf_counter() - began, max(1, abs(optimum))
        loss, slack = (optimum - plan.value) / scale, (plan.upper_bound - optimum) / scale
        results[model.states <= SMALL].append((loss, slack, seconds))
        if seconds > 2 or abs(loss) > ROUNDING or slack < -ROUNDING:
            case = f"{row['file']} horizon {row['horizon']} discount {row['discount']}"
            print(f"{case}: loss {loss:.1e}, slack {slack:.1e}, {seconds:.1f} s", file=sys.stderr)

    print("| States | Rows | Bracketed | Value within 1e-4 | Bound too | Worst loss | Under 1 s |")
    print("|---|---|---|---|---|---|---|")
    for small, found in results.items():
        counts = [
            len(found),
            sum(min(loss, slack) >= -ROUNDING for loss, slack, _ in found),
            sum(abs(loss) <= CLOSE for loss, _, _ in found),
            sum(max(loss, slack) <= CLOSE for loss, slack, _ in found),
            f"{max((loss for loss, _, _ in found), default=0):.0e}",
            sum(seconds < 1 for _, _, seconds in found),
        ]
        print(f"| {'up to' if small else 'over'} {SMALL} | {' | '.join(map(str, counts))} |")


if __name__ == "__main__":
    main(sys.argv[1:])
