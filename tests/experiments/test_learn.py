import dataclasses

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.core.spec import Spec
from omle_jax.envs.simulated import Simulated
from tests.oracles import TIGER_OPTIMUM

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def lock():
    return om.worlds.lock(4, 2, 0.5, KEY)


def test_a_buffer_that_fills_grows_and_changes_no_number(monkeypatch):
    world, runs = om.worlds.random(2, 2, 4, 0, KEY), []
    for rows in (256, 512):
        monkeypatch.setattr("omle_jax.experiments.training._MOST_ROWS_AT_FIRST", rows)
        runs.append(om.learn(world, horizon=5, episodes=400, key=KEY, learner="uniform", growth=1))
    assert sum(played.episodes for played in runs[0].history) == 400
    np.testing.assert_allclose(*([each.mean_return for each in run.history] for run in runs), rtol=1e-5)
    assert runs[0].history[-1].log_likelihood == pytest.approx(runs[1].history[-1].log_likelihood, abs=0.5)


@pytest.mark.slow
def test_rewards_on_hidden_states_are_learned(tiger_file):
    tiger = om.read_pomdp(tiger_file)
    run = om.learn(tiger, states=2, horizon=3, discount=1, episodes=600, key=KEY)
    assert om.value(tiger, run.policy) == pytest.approx(TIGER_OPTIMUM[3], abs=1e-3)
    learned, is_eaten = om.align(run.model, tiger).state_reward, tiger.state_reward == -100
    np.testing.assert_allclose(learned[~is_eaten], tiger.state_reward[~is_eaten], atol=5)
    assert np.all(learned[is_eaten] < -50)  # good play meets the tiger only about ten times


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
    assert declared.discount == 0.95
    assert dataclasses.replace(declared, names=None, discount=None) == Spec(
        3,
        2,
        True,
        True,
        False,
        None,
        (-100, 10),
        None,
        states=2,
        reward_levels=3,
        terminates=False,
        has_gaps=False,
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
        ({"learner": om.selectors.Greedy()}, "or Algorithm"),
    ],
)
def test_bad_arguments_are_refused_before_the_loop_compiles(lock, arguments, message, compilations):
    with compilations() as compiled, pytest.raises(om.InputError, match=message):
        om.learn(lock, **{"episodes": 10, "key": KEY, **arguments}, on_round=pytest.fail)
    assert not {"jit(_init)", "jit(run_rounds)"} & {program["fun_name"] for program in compiled}
