"""Whole runs on the lock as one program, `jax.jit(jax.vmap(one_seed))`, with CPU seconds and peak memory.

python benchmarks/vmapped.py [SEEDS]
"""

import resource
import sys
import time

import jax
import numpy as np
from _shared import header, one_lock, row


def main(seeds):
    keys, began = jax.random.split(jax.random.key(2026), seeds), time.process_time()
    program = jax.jit(jax.vmap(one_lock)).lower(keys).compile()
    compiled = time.process_time()
    values, regrets = jax.device_get(program(keys))
    seconds, peak = time.process_time() - compiled, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    header("Seeds", "Opened", "Of the first 64", "Median regret", "Compiling", "A seed", "Peak memory")
    opened = (np.sum(each > 0.99) for each in (values, values[:64]))
    row(
        seeds,
        *opened,
        f"{np.median(regrets):.0f}",
        f"{compiled - began:.0f} s",
        f"{seconds / seeds:.1f} s",
        f"{peak:.2f} GiB",
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 256)
