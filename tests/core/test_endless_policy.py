import json

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import omle_jax as om
from omle_jax.cli.descriptions import describe
from omle_jax.envs.adapters import environment
from tests.endless import TIGER, tiger_graph
from tests.envs.test_adapters import Limit, TimedCoin

KEY = jax.random.key(0)


def test_it_runs_for_any_number_of_steps():
    policy, taken = tiger_graph(), []
    memory = policy.start()
    for _ in range(300):
        taken.append(policy.act_label(memory))
        memory = json.loads(json.dumps(policy.update(memory, "hear-left")))
    assert policy.horizon is None
    assert taken == ["listen", "listen", "open-right"] * 100
    assert policy.act_label(memory, mask=[0, 1, 1]) == "open-left"
    assert policy.update(memory, "hear-left", action="open-left").node == 0


def test_a_random_mixture_runs_alike_on_the_host_and_under_a_trace():
    policy = om.Policy.mixture([tiger_graph().smoothed(0.3), om.Policy.uniform(3, None)], [3, 1])
    seen, keys = np.random.default_rng(0).integers(-1, 2, 30), jax.random.split(KEY, 4)

    def step(memory, observation):
        return policy.update(memory, observation), policy.act(memory)

    last, traced = jax.vmap(lambda key: jax.lax.scan(step, policy.start(key=key), jnp.array(seen)))(keys)
    assert last.step.tolist() == [30] * 4
    for key, actions in zip(keys, traced.tolist(), strict=True):
        memory = policy.start(key=key)
        for observation, action in zip(seen, actions, strict=True):
            memory, own = step(memory, observation)
            assert own == action


def test_a_rule_sees_regions():
    policy = om.Policy.reactive([0, 1], None).with_regions([[-1.0], [1.0]])
    assert policy.act(policy.update(policy.update(policy.start([2.0]), [3.0]), [-0.2])) == 0


def test_it_plays_as_the_rule_with_a_horizon_does():
    endless = om.simulate(TIGER, om.Policy.reactive([2, 0], None), 20, KEY, horizon=6)
    assert np.array_equal(endless.actions, om.simulate(TIGER, om.Policy.reactive([2, 0], 6), 20, KEY).actions)
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=7)
    assert environment(lake).play(om.Policy.reactive([0] * 16, None), 1, KEY).horizon == 7
    assert environment(TimedCoin(1), Limit(2)).play(om.Policy.uniform(2, None), 1, KEY).horizon == 2


def test_what_needs_a_horizon_says_so():
    policy = om.Policy.uniform(3, None)
    by_step = om.POMDP.from_probs([1], np.ones((2, 3, 1, 1)), np.ones((3, 1, 1)), stationary=False)
    for call, message in (
        (lambda: om.simulate(TIGER, policy, 1, KEY), "give horizon="),
        (lambda: om.simulate(by_step, policy, 1, KEY), "tables for 2 steps"),
        (lambda: om.value(by_step, policy), "tables for 2 steps"),
        (lambda: om.value(om.worlds.dectiger(), [policy, policy]), "a game needs policies with a horizon"),
        (lambda: om.Policy.mixture([policy, om.Policy.uniform(3, 1)]), "the same horizon"),
        (lambda: environment(gymnasium.make("FrozenLake-v1").unwrapped).play(policy, 1, KEY), "time limit"),
    ):
        with pytest.raises(om.InputError, match=message):
            call()


@pytest.mark.parametrize(("name", "write"), [("p.json", om.export), ("p.safetensors", om.save)])
def test_it_comes_back_from_a_file(name, write, tmp_path):
    write(policy := tiger_graph(), tmp_path / name)
    again = om.load(tmp_path / name)
    assert jax.tree.all(jax.tree.map(np.array_equal, again, policy))
    assert (describe(again)["horizon"], describe(again)["nodes"]) == (None, 5)


def test_its_json_does_not_pass_for_that_of_one_step(tmp_path):
    om.export(tiger_graph(), tmp_path / "p.json")
    assert json.loads((tmp_path / "p.json").read_text())["format"] == "omle-jax endless policy"
