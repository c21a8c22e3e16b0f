"""`learn` with `states="auto"` on the public files of up to 20 states, at horizon 10 and discount 1.

    python benchmarks/public_files.py [--seeds N] [--first SEED] [NAME ...]

A score is (the value - uniform play's) / (the optimum - uniform play's). A NAME keeps the files that have it.
"""

import csv
import dataclasses
import time

import jax
import numpy as np
from _shared import DATA, header, names_and_seeds, row

import omle_jax as om

HORIZON, EPISODES, TARGET = 10, 3000, 0.95


def best_sequence(world):
    """The value of the best fixed sequence of actions, which is the optimum for one who sees nothing."""
    system = world.tables()
    blind = om.POMDP.from_probs(
        world.start, world.transition, np.ones((world.states, 1)), state_reward=system.step_reward()[0]
    )
    return om.plan(blind, HORIZON, seconds=2).value


def one_seed(world, seed):
    began = time.process_time()
    run = om.learn(world, states="auto", horizon=HORIZON, episodes=EPISODES, key=jax.random.key(seed))
    return float(om.value(world, run.policy)), run.model.states, time.process_time() - began


def main():
    asked = names_and_seeds()
    with open(DATA / "pomdp_values.csv", newline="") as file:
        files = dict.fromkeys(case["file"] for case in csv.DictReader(file) if int(case["states"]) <= 20)
    header("File", "Score", "Best fixed sequence's", "States: found", "true", "CPU seconds")
    scores = []
    for file in (file for file in files if not asked.names or any(each in file for each in asked.names)):
        world = dataclasses.replace(om.read_pomdp(DATA / file), discount=1.0)
        least = float(om.value(world, om.Policy.uniform(world.actions, HORIZON)))
        room = om.plan(world, HORIZON, seconds=2).value - least
        seeds = range(asked.first, asked.first + asked.seeds)
        value, states, seconds = np.median([one_seed(world, seed) for seed in seeds], axis=0)
        score, fixed = (
            (each - least) / room if room > 1e-4 else 1.0 for each in (value, best_sequence(world))
        )
        scores.append(score)
        name = file.removeprefix("pomdp/").removesuffix(".pomdp")
        row(f"`{name}`", f"{score:.3f}", f"{fixed:.2f}", f"{states:.0f}", world.states, f"{seconds:.0f}")
        jax.clear_caches()
    reached = np.sum(np.array(scores) >= TARGET)
    print(f"\n{reached} of {len(scores)} reach {TARGET}, and the mean is {np.mean(scores):.3f}.")


if __name__ == "__main__":
    main()
