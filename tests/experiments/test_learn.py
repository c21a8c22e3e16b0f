import dataclasses

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents import loop
from omle_jax.agents.recipes import RECIPES
from omle_jax.core.batching import join
from omle_jax.core.calls import alone
from omle_jax.core.spec import Spec
from omle_jax.envs.simulated import Simulated
from tests.oracles import TIGER_OPTIMUM

KEY = jax.random.key(0)
ALPHA, BETA, EPISODES = 0.5, 2.0, 150


@pytest.fixture(scope="module")
def lock():
    return om.worlds.lock(4, 2, ALPHA, KEY)


class Blindfold:
    """An environment that holds no model for a learner to read, and remembers what was played."""

    def __init__(self, world):
        self.spec, self.batches = world.spec, []
        self.play = lambda *request: self.batches.append(world.play(*request)) or self.batches[-1]


@pytest.mark.optimised
def test_omle_opens_a_lock_and_every_chosen_model_is_in_the_set(lock, monkeypatch):
    chosen, env = [], Blindfold(Simulated(lock))

    def watched(plausible, *rest, select=RECIPES["omle"].select):
        choice = select(plausible, *rest)
        chosen.append((plausible.problem.family.model(choice.params), choice.policy))
        return choice

    monkeypatch.setitem(RECIPES, "omle", RECIPES["omle"]._replace(select=watched))
    learner_key, play_key = jax.random.split(KEY)
    learner = om.Learner.facing(env.spec, learner_key, None, alpha=ALPHA, beta=BETA, growth=0.1)
    run = alone(loop.run(env, learner, EPISODES, play_key, None))

    assert om.value(lock, run.policy) == pytest.approx(1)
    assert om.value(lock, run.mixture) > 0.7  # uniform play has 1/16
    assert [len(batch) for batch in env.batches] == [played.episodes for played in run.history]
    assert sum(map(len, env.batches)) == EPISODES
    for number, (played, (model, policy)) in enumerate(zip(run.history[1:], chosen, strict=True), 1):
        earlier = join(env.batches[:number])
        likelihood = np.sum(np.asarray(om.log_likelihood(model, earlier)))
        assert played.log_likelihood - likelihood == pytest.approx(played.gap, abs=2e-3)
        assert played.log_likelihood >= np.sum(np.asarray(om.log_likelihood(lock, earlier))) - 0.1
        assert 0 <= played.gap <= BETA
        assert np.linalg.svd(model.emission, compute_uv=False).min() == pytest.approx(
            played.revealing, abs=1e-5
        )
        assert played.revealing >= ALPHA - 0.001
        assert played.optimistic_value == pytest.approx(float(om.value(model, policy)), abs=1e-5)
    assert any(played.multiplier > 0 for played in run.history)

    again = om.learn(lock, episodes=EPISODES, key=KEY, alpha=ALPHA, beta=BETA, growth=0.1)
    np.testing.assert_array_equal(again.history, run.history)

    one_by_one = om.learn(lock, episodes=10, key=KEY, alpha=ALPHA, growth=0)
    assert [played.episodes for played in one_by_one.history[1:]] == [1] * 6

    uniform = om.learn(lock, episodes=400, key=KEY, alpha=ALPHA, learner="uniform")
    assert om.value(lock, uniform.mixture) == pytest.approx(1 / 16)
    assert om.value(lock, uniform.policy) == pytest.approx(1)
    greedy = om.learn(lock, episodes=40, key=KEY, alpha=ALPHA, learner="greedy")
    assert {(played.gap, played.multiplier) for played in greedy.history[1:]} == {(0, 0)}


@pytest.mark.optimised
@pytest.mark.slow
def test_rewards_on_hidden_states_are_learned(tiger_file):
    tiger = om.read_pomdp(tiger_file)
    run = om.learn(tiger, states=2, horizon=3, episodes=600, key=KEY)
    assert om.value(tiger, run.policy) == pytest.approx(TIGER_OPTIMUM[3], abs=1e-3)
    np.testing.assert_allclose(om.align(run.model, tiger).state_reward, tiger.state_reward, atol=25)


@pytest.mark.parametrize(("theta", "optimum"), [(0.2, -1.97210), (0.3, 3.94124), (0.4, 7.02528)])
def test_the_tiger_has_its_published_values(theta, optimum):
    assert om.plan(om.worlds.tiger(theta), 9, 0.99).value == pytest.approx(optimum, abs=1e-4)


@pytest.mark.slow
def test_a_model_class_with_one_unknown_is_learned():
    tiger = om.worlds.tiger(0.4)
    run = om.learn(tiger, init=om.worlds.Tiger(), horizon=9, discount=0.99, episodes=200, key=KEY)
    assert run.model.theta == pytest.approx(0.4, abs=0.03)
    assert om.value(tiger, run.policy) > 6.9
    assert all(0.5 * played.beta < played.gap <= played.beta for played in run.history[-20:])


def test_a_world_declares_no_probability_and_no_hidden_reward(tiger_file):
    declared = Simulated(om.read_pomdp(tiger_file)).spec
    assert dataclasses.replace(declared, names=None) == Spec(
        3, 2, True, True, False, None, (-100, 10), None, states=2
    )
    assert declared.names.states is None


def test_rewards_that_tied_tables_cannot_hold_are_learned_instead(lock):
    declared = Simulated(lock).spec
    tied = declared.with_tables(stationary=True, horizon=4)
    assert (tied.observation_reward, tied.reward_range) == (None, (0, 1))
    assert declared.with_tables(stationary=False, horizon=2).observation_reward.shape == (3, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learner": "omel"}, "did you mean 'omle'"),
        ({"horizon": 5}, "tables for 4"),
        ({"episodes": 0}, "episodes must be"),
        ({"states": 4, "alpha": 0.1}, "at most 3 states"),
        ({"beta": -1}, "beta must be"),
        ({"key": 0}, "key must be"),
    ],
)
def test_bad_arguments_are_refused_before_any_play(lock, arguments, message):
    with pytest.raises(om.InputError, match=message):
        om.learn(lock, **{"episodes": 10, "key": KEY, **arguments}, on_round=pytest.fail)
