"""The default learner on memory tasks, with no `states`: each seed in a process of its own.

    python benchmarks/memory.py [--seeds N] [--first SEED] [NAME ...]

Each NAME keeps the tasks that contain it. A policy's return is the mean of further episodes in a fresh world.
"Steps to the target" are those played when the recommendation first reaches it, asked whenever the episodes
have grown by half. The seconds leave out that asking.
"""

import multiprocessing
import resource
import time

import jax
import numpy as np
from _shared import header, names_and_seeds, row

import omle_jax as om
from omle_jax.envs import adapters
from omle_jax.experiments.training import Training


def gymnasium(name):
    return lambda _: adapters.make(name, {})


def bsuite(name):
    return lambda seed: adapters.make_bsuite(name, seed)


def tmaze(length):
    return lambda _: om.to_gymnasium(om.worlds.tmaze(length), length + 1)


TASKS = {  # the world, the episodes, any horizon, and the return to reach
    "RepeatFirstEasy": (gymnasium("popgym-RepeatFirstEasy-v0"), 200, None, 0.95),
    "RepeatFirstMedium": (gymnasium("popgym-RepeatFirstMedium-v0"), 200, None, 0.95),
    "RepeatPreviousEasy": (gymnasium("popgym-RepeatPreviousEasy-v0"), 2000, None, 0.9),
    "memory_len 10": (bsuite("memory_len/9"), 1000, None, 0.95),
    "memory_len 30": (bsuite("memory_len/15"), 1000, None, 0.95),
    "deep_sea 10": (bsuite("deep_sea/0"), 2000, None, 0.95),
    "deep_sea 20": (bsuite("deep_sea/5"), 2000, None, 0.95),
    "T-maze 10": (tmaze(10), 2000, 11, 0.95),
    "T-maze 50": (tmaze(50), 2000, 51, 0.95),
    "MiniGrid Empty-5x5": (gymnasium("MiniGrid-Empty-5x5-v0"), 500, None, 0.9),
    "FrozenLake": (gymnasium("FrozenLake-v1"), 2000, 30, 0.95 * 0.348),
}


def one_seed(name, seed):
    make, episodes, horizon, target = TASKS[name]
    fresh, trials = adapters.environment(make(seed), may_discover=True), 5000 if name == "FrozenLake" else 50

    def worth(policy, count):
        return float(np.sum(fresh.play(policy, count, jax.random.key(10**6 + seed)).rewards)) / count

    began, steps, due = time.process_time(), np.inf, 1
    training = Training.of(make(seed), episodes=episodes, horizon=horizon, key=jax.random.key(seed))
    while training.run is None:
        training.play_round()
        if steps == np.inf and (learner := training.learner).episodes >= min(due, episodes):
            paused, due = time.process_time(), 1.5 * learner.episodes
            if worth(learner.result().policy, trials) >= target:
                steps = np.sum(learner.data.actions >= 0)
            began += time.process_time() - paused
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return worth(training.run.policy, 4 * trials), steps, training.run.model.states, seconds, peak


def main():
    asked = names_and_seeds()
    header(
        "Task", "Episodes", "Return: median (least)", "Steps to the target", "States", "CPU seconds", "GiB"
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
