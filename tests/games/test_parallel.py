import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import EnvSpec, ParallelEnv, parallel_registry
from pettingzoo.utils import parallel_to_aec

import omle_jax as om
from omle_jax.envs.adapters import make_parallel
from omle_jax.games.envs.parallel import Parallel

KEY = jax.random.key(0)


class Guess(ParallelEnv):
    """The seer sees a coin. The caller, who does not and may not say 2, leaves once it is right."""

    possible_agents, metadata, render_mode, max_cycles = ("seer", "caller"), {"name": "guess"}, None, 3

    def action_space(self, agent):
        return Discrete(2 + (agent == "caller"))

    def observation_space(self, agent):
        masked = Dict({"observation": Discrete(1), "action_mask": Box(0, 1, (3,), np.int8)})
        return Discrete(2, start=5) if agent == "seer" else masked

    def reset(self, seed=None, options=None):
        self.agents, self.coin = list(self.possible_agents), int(np.random.default_rng(seed).integers(2))
        return self.shown(), {agent: {} for agent in self.agents}

    def shown(self):
        both = {"seer": 5 + self.coin, "caller": {"observation": 0, "action_mask": np.array([1, 1, 0])}}
        return {agent: both[agent] for agent in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents) and actions.get("caller") != 2
        rewards = {agent: float(action == self.coin) for agent, action in actions.items()}
        ended = {
            agent: rewards[agent] == 1 if agent == "caller" else "caller" not in actions for agent in actions
        }
        shown, self.agents = self.shown(), [agent for agent in self.agents if not ended[agent]]
        return shown, rewards, ended, dict.fromkeys(actions, False), {agent: {} for agent in actions}


def test_each_agent_plays_on_its_own_observations_until_it_leaves():
    policy = om.JointPolicy.independent([om.Policy.reactive({5: 0, 6: 1}, 3), om.Policy.fixed([2, 2, 2])])
    plays = Parallel(Guess()).play(policy, 30, KEY)
    tails = plays.observations[:, 0, 0] == 1
    assert 0 < tails.sum() < 30
    assert (plays.rewards[tails] == [1, 0]).all()
    assert (plays.rewards[~tails] == [[1, 1], [1, 0], [0, 0]]).all()
    assert (np.asarray(plays.joint.terminated) == ~tails).all()
    assert (np.asarray(plays.joint.lengths) == 2 + tails).all()


class Brief(Guess):
    """One step, at which time runs out. The caller waits for its turn, so its mask allows nothing."""

    def __init__(self, terminates):
        self.terminates = terminates

    def shown(self):
        return {"seer": 5, "caller": {"observation": 0, "action_mask": np.zeros(3, np.int8)}}

    def step(self, actions):
        self.agents = []
        return self.shown(), *(dict.fromkeys(actions, each) for each in (1.0, self.terminates, True, {}))


@pytest.mark.parametrize("terminates", [False, True])
def test_a_registered_game_can_terminate_just_as_time_runs_out(monkeypatch, terminates):
    monkeypatch.setitem(parallel_registry, "ours/brief-v0", EnvSpec("ours/brief-v0", Brief))
    world = Parallel(make_parallel("ours/brief_v0", {"terminates": terminates}))
    plays = world.play(om.JointPolicy.independent([om.Policy.fixed([0, 0])] * 2), 1, KEY)
    assert (plays.joint.lengths.tolist(), plays.joint.terminated.tolist()) == ([1], [terminates])
    with pytest.raises(om.InputError, match="PettingZoo cannot make 'ours/brief_v1'"):
        make_parallel("ours/brief_v1", {})


@pytest.mark.slow
def test_a_game_that_ends_early_is_learned():
    run = om.learn(Guess(), episodes=200, key=KEY, states=4, growth=0.3)
    assert Parallel(Guess()).play(run.policy, 200, KEY).rewards[:, 0, 0].mean() == 1


def test_what_cannot_be_learned_is_refused():
    with pytest.raises(om.InputError, match="a parallel one is needed"):
        om.learn(parallel_to_aec(Guess()), episodes=1, key=KEY)
    with pytest.raises(om.InputError, match="a simulator hides it"):
        om.learn(Guess(), episodes=1, key=KEY, learner="omle_adversary")
