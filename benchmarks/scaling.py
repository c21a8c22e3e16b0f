"""How the likelihood with its gradient grows with the data, what padding costs, and its memory.

python benchmarks/scaling.py
"""

import resource
from functools import partial

import numpy as np
from _shared import header, in_turns, our_total, problem, row, seconds, with_gradient

GRADIENT = with_gradient(our_total)
SIZES = 16, 4, 16


def main():
    million = partial(GRADIENT, *problem(*SIZES, 20, 1_000_000))
    seconds(million)
    warm, peak = seconds(million), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"A million episodes of 20 steps: {warm:.1f} s, and {peak:.2f} GiB at the process's peak.\n")

    lengths = np.minimum(np.random.default_rng(0).geometric(1 / 20, 16_384), 200)
    cases = {
        "16,384 episodes of 20 steps": problem(*SIZES, 20, 16_384),
        "ten times the episodes": problem(*SIZES, 20, 163_840),
        "ten times the horizon": problem(*SIZES, 200, 16_384),
        "20 steps on average, padded to 200": problem(*SIZES, 200, 16_384, lengths),
    }
    times = in_turns([partial(GRADIENT, *case) for case in cases.values()])[1]
    header("S, A, O = 16, 4, 16", "Time", "Ratio")
    for name, time in zip(cases, times, strict=True):
        row(name, f"{time * 1e3:.0f} ms", f"{time / times[0]:.1f}")


if __name__ == "__main__":
    main()
