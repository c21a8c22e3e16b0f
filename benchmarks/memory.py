"""The default learner on memory tasks, with no `states`: each seed in a process of its own.

    python benchmarks/memory.py [--seeds N] [--first SEED] [NAME ...]

Each NAME keeps the tasks that contain it. A simulator's return is the mean of 200 further episodes.
"""

import argparse
import multiprocessing
import resource
import time

import jax
import numpy as np
from _shared import header, row

import omle_jax as om
from omle_jax.envs import adapters


def gymnasium(name):
    return lambda _: adapters.make(name, {})


def bsuite(name):
    return lambda seed: adapters.make_bsuite(name, seed)


def tmaze(length):
    return lambda _: om.to_gymnasium(om.worlds.tmaze(length), length + 1)


TASKS = {  # the world, the episodes, and any horizon
    "RepeatFirstEasy": (gymnasium("popgym-RepeatFirstEasy-v0"), 200, None),
    "RepeatFirstMedium": (gymnasium("popgym-RepeatFirstMedium-v0"), 200, None),
    "RepeatPreviousEasy": (gymnasium("popgym-RepeatPreviousEasy-v0"), 2000, None),
    "memory_len 10": (bsuite("memory_len/9"), 1000, None),
    "memory_len 30": (bsuite("memory_len/15"), 1000, None),
    "deep_sea 10": (bsuite("deep_sea/0"), 2000, None),
    "deep_sea 20": (bsuite("deep_sea/5"), 2000, None),
    "T-maze 10": (tmaze(10), 2000, 11),
    "T-maze 50": (tmaze(50), 2000, 51),
    "MiniGrid Empty-5x5": (gymnasium("MiniGrid-Empty-5x5-v0"), 500, None),
    "FrozenLake": (gymnasium("FrozenLake-v1"), 2000, 30),
}


def one_seed(name, seed):
    (make, episodes, horizon), began = TASKS[name], time.process_time()
    run = om.learn(env := make(seed), episodes=episodes, horizon=horizon, key=jax.random.key(seed))
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    trials = 20_000 if name == "FrozenLake" else 200
    played = adapters.environment(env, may_discover=True).play(
        run.policy, trials, jax.random.key(10**6 + seed)
    )
    final, counts = float(np.sum(played.rewards)) / trials, np.array([each.episodes for each in run.history])
    # From where the rounds' own returns, exploration included, are within a tenth of the final one.
    is_near = [each.mean_return >= final - 0.1 * abs(final) for each in run.history]
    return final, counts[: np.argmax([*is_near, True])].sum(), run.model.states, seconds, peak


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first", type=int, default=100)
    asked = parser.parse_args()
    header(
        "Task", "Episodes", "Return: median (least)", "First round near it", "States", "CPU seconds", "GiB"
    )
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in (name for name in TASKS if not asked.names or any(each in name for each in asked.names)):
            seeds = range(asked.first, asked.first + asked.seeds)
            found = np.array([pool.apply(one_seed, (name, seed)) for seed in seeds])
            final, near, states, seconds, peak = np.median(found, axis=0)
            returns = f"{final:.3f} ({found[:, 0].min():.3f})"
            row(
                name,
                f"{TASKS[name][1]:,}",
                returns,
                f"{near:,.0f}",
                f"{states:.0f}",
                f"{seconds:.0f}",
                f"{peak:.1f}",
            )


if __name__ == "__main__":
    main()
