"""`learn` in worlds that it meets only as Gymnasium environments, scored against their true tables.

python benchmarks/simulators.py [SEEDS]
"""

import sys
import time

import gymnasium
import jax
import numpy as np
from _shared import header, row

import omle_jax as om


def lock(seed):
    truth = om.worlds.lock(7, 3, 0.3, jax.random.key(seed))
    return om.to_gymnasium(truth), truth, {"states": 2, "horizon": 7, "stationary": False, "episodes": 1000}


def frozen_lake(seed):
    env = gymnasium.make("FrozenLake-v1")
    transition, reward = np.zeros((4, 16, 16)), np.zeros((4, 16))
    for state, by_action in env.unwrapped.P.items():
        for action, outcomes in by_action.items():
            for probability, arrival, paid, _ in outcomes:
                transition[action, state, arrival] += probability
                reward[action, state] += probability * paid
    truth = om.POMDP.from_probs(np.eye(16)[0], transition, np.eye(16), state_reward=reward)
    return env, truth, {"horizon": 30, "episodes": 2000}


def main(seeds):
    header("World", "Seed", "Optimum", "Recommended", "Share", "Seconds")
    for problem in (lock, frozen_lake):
        for seed in range(seeds):
            env, truth, settings = problem(seed)
            began = time.perf_counter()
            run = om.learn(env, key=jax.random.key(seed), **settings)
            seconds = time.perf_counter() - began
            optimum, final = om.plan(truth, settings["horizon"]).value, float(om.value(truth, run.policy))
            row(
                problem.__name__,
                seed,
                f"{optimum:.3f}",
                f"{final:.3f}",
                f"{final / optimum:.0%}",
                f"{seconds:.0f}",
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
