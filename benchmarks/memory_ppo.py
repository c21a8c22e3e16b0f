"""sb3-contrib's recurrent PPO on some tasks of memory.py, with the same targets.

    python benchmarks/memory_ppo.py [--steps N] [--seed SEED] [NAME ...]

It has the rate and the network of model_free.py, and eight worlds. Its likeliest actions are scored on 40
episodes whenever its steps have grown by half.
"""

import argparse
import time

import gymnasium
import numpy as np
from _shared import header, row
from memory import TASKS
from model_free import TUNING
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

NAMES = (
    "RepeatFirstEasy",
    "RepeatPreviousEasy",
    "memory_len 10",
    "deep_sea 10",
    "T-maze 10",
    "MiniGrid Empty-5x5",
)
WORLDS = 8


class FromDM(gymnasium.Env):
    def __init__(self, env):
        self.env, self.action_space = env, gymnasium.spaces.Discrete(env.action_spec().num_values)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, env.observation_spec().shape)

    def reset(self, *, seed=None, options=None):
        return self.env.reset().observation, {}

    def step(self, action):
        step = self.env.step(int(action))
        return step.observation, step.reward, step.last(), False, {}


def flat(name, seed):
    env = TASKS[name][0](seed)
    if not isinstance(env, gymnasium.Env):
        env = FromDM(env)
    if name.startswith("MiniGrid"):
        env = gymnasium.wrappers.FilterObservation(env, ["image"])
    return gymnasium.wrappers.FlattenObservation(env)


def one_seed(name, seed, budget):
    # deep_sea's seed sets which action leads where, so its worlds must share one.
    seeds = iter(range(seed, seed + 2 * WORLDS) if name.startswith("memory") else [seed] * 2 * WORLDS)
    train, test = (make_vec_env(lambda: flat(name, next(seeds)), WORLDS, seed + each) for each in (0, 1000))
    settings = TUNING | {"gamma": 0.99, "n_steps": 64, "batch_size": 512}
    agent = RecurrentPPO(
        "MlpLstmPolicy", train, seed=seed, policy_kwargs={"lstm_hidden_size": 32}, **settings
    )
    worth = -np.inf
    while agent.num_timesteps < budget and worth < TASKS[name][3]:
        more = min(agent.num_timesteps // 2 + 1, budget - agent.num_timesteps)
        worth = evaluate_policy(agent.learn(more, reset_num_timesteps=False), test, 40)[0]
    return agent.num_timesteps, worth


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=100)
    asked = parser.parse_args()
    header("Task", "Steps", "Return then", "Target", "CPU seconds")
    for name in asked.names:
        began = time.process_time()
        steps, worth = one_seed(name, asked.seed, asked.steps)
        row(name, f"{steps:,}", f"{worth:.2f}", TASKS[name][3], f"{time.process_time() - began:.0f}")


if __name__ == "__main__":
    main()
