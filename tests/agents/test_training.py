"""Whole runs on the device, alone and side by side."""

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents.lanes import Lanes
from omle_jax.experiments.training import Training

KEYS = jax.random.split(jax.random.key(0), 4)


def test_seeds_and_swept_numbers_run_under_jit_and_vmap():
    def one_seed(key, alpha, beta):
        world = om.worlds.lock(3, 2, alpha, key)
        run = om.train(
            om.Agent.of(world, episodes=80, alpha=alpha, beta=beta, growth=0.2),
            world,
            key,
            keep_policies=True,
        )
        return om.value(world, run.policy), run.history, jax.vmap(om.value, (None, 0))(world, run.policies)

    alphas, betas = np.array([0.5, 0.6, 0.7, 0.8]), np.array([2.0, 2, 3, 4])
    values, history, played = jax.device_get(jax.jit(jax.vmap(one_seed))(KEYS, alphas, betas))
    np.testing.assert_allclose(values, 1, atol=1e-5)
    assert history.episodes.sum(1).tolist() == [80] * 4
    np.testing.assert_allclose(np.nanmax(history.beta, 1), betas)
    assert np.all(np.nanmin(history.revealing, 1) >= alphas - 1e-3)
    assert np.all(np.nanmax(history.gap, 1) <= betas + 1e-4)
    np.testing.assert_array_equal(np.isnan(history.mean_return), history.episodes == 0)
    earned = np.nansum(history.episodes * history.mean_return, 1)
    np.testing.assert_allclose(np.sum(history.episodes * played, 1), earned, atol=8)


def coin(heads):
    """The second arm pays 1 with this probability, and the first a half."""
    return om.POMDP.from_probs([1], np.ones((2, 1, 1)), [[[0.5, 0.5]], [[1 - heads, heads]]], reward=[0, 1])


SETTINGS = {"horizon": 1, "learner": "epsilon_greedy", "epsilon": 0.5, "growth": 0.5}


def test_learn_gives_the_numbers_of_train_however_it_is_cut_into_pieces(compilations):
    trained, seen = om.train(om.Agent.of(coin(0.9), episodes=200, **SETTINGS), coin(0.9), KEYS[0]), []
    run = om.learn(coin(0.9), episodes=200, key=KEYS[0], **SETTINGS)
    with compilations() as compiled:
        by_rounds = om.learn(coin(0.9), episodes=200, key=KEYS[0], on_round=seen.append, **SETTINGS)
    assert not compiled
    np.testing.assert_array_equal(run.history, seen)
    np.testing.assert_array_equal(run.model.emission, by_rounds.model.emission)
    np.testing.assert_allclose(run.history, np.transpose(trained.history)[: len(seen)], rtol=1e-4)
    assert om.value(coin(0.9), trained.policy) == pytest.approx(0.9)


def test_lanes_under_vmap_give_the_numbers_of_one_at_a_time():
    trainings = [
        Training.of(coin(p), count, key, **SETTINGS)
        for p, count, key in zip((0.1, 0.9), (60, 200), KEYS, strict=False)
    ]
    runs = [(each.learner, each.env, each.episodes) for each in trainings]
    for run, together in zip(runs, Lanes(width=3).advance(runs, 30), strict=True):
        (alone,) = Lanes().advance([run], 30)
        assert (together.status, together.state.episodes) == (alone.status, run[2])
        np.testing.assert_allclose(together.history, alone.history, rtol=1e-4)
        np.testing.assert_allclose(
            together.state.estimate.fit.params, alone.state.estimate.fit.params, atol=1e-4
        )


def test_a_run_that_fails_is_an_error_unless_it_is_traced():
    init = om.POMDP.from_probs([1], np.ones((2, 1, 1)), [[[1, 0]], [[1, 0]]], reward=[0, 1])
    with pytest.raises(om.InputError, match="impossible in every model"):
        om.learn(coin(0.9), init=init, episodes=32, key=KEYS[0], horizon=1, learner="uniform")
    agent = om.Agent.of(coin(0.9), init=init, episodes=32, horizon=1, learner="uniform")
    assert np.isnan(jax.jit(lambda key: om.value(coin(0.9), om.train(agent, coin(0.9), key).policy))(KEYS[0]))


def test_an_observation_that_init_lacks_is_named_as_the_cause():
    world, init = (
        om.POMDP.from_probs(
            [1], [[[1]]], [np.ones(size) / size], reward=np.arange(size), observation_names=list("abc"[:size])
        )
        for size in (3, 2)
    )
    with pytest.raises(om.InputError, match="models lack: they have a, b"):
        om.learn(world, init=init, episodes=32, key=KEYS[0], horizon=1, learner="uniform")
