"""Triples, operators and the spectral estimate, on data that hold every episode at its exact probability."""

import itertools

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents.setup import Setup
from omle_jax.envs.simulated import Simulated
from omle_jax.inference.tables import tables_of
from omle_jax.solvers.confidence.operators import misfits, operators
from omle_jax.solvers.fitting.triples import counted_triples
from tests.oracles import A, H, O, Reference

KEY = jax.random.key(0)


@pytest.fixture(params=[True, False], ids=["tied", "per-step"])
def world(request, float64):
    return Reference.random((request.param, "plain", "observation"), seed=3, zeros=False)


def every_episode(world):
    episodes = list(itertools.product(itertools.product(range(O), repeat=H + 1), np.ndindex((A,) * H)))
    seen, taken = zip(*episodes, strict=True)
    return om.Episodes.from_arrays(seen, taken, weights=[1e4 * world.paths(*each).sum() for each in episodes])


def test_a_product_of_operators_is_the_probability_of_an_episode(world):
    tables, seen, taken = tables_of(world.model()), [2, 0, 1, 1], [1, 0, 1]
    vector, by_step = tables.first_outcomes()[:-1].sum(1), operators(tables)
    for t, action in enumerate(taken):
        vector = by_step[t % len(by_step), seen[t], action] @ vector
    assert vector[seen[-1]] == pytest.approx(world.paths(seen, taken).sum(), rel=0.02)


def test_the_truth_meets_every_constraint_and_another_model_does_not(world):
    tables = tables_of(world.model())
    triples = counted_triples(tables, every_episode(world))
    other = Reference.random((world.given["stationary"], "plain", "observation"), seed=4, zeros=False)
    assert misfits(tables, triples).max() < 0.01
    assert misfits(tables_of(other.model()), triples).max() > 10


@pytest.mark.parametrize("world", [True], indirect=True)
def test_the_spectral_estimate_is_exact_on_exact_moments(world):
    truth = world.model()
    found = om.align(om.spectral_estimate(every_episode(world), truth.states), truth)
    for ours, true in zip(found.probs[:3], truth.probs[:3], strict=True):
        np.testing.assert_allclose(ours, true, atol=0.01)


@pytest.mark.parametrize("world", [False], indirect=True)
def test_the_spectral_estimate_with_tables_for_each_step_gives_the_episodes_their_chances(world):
    data = every_episode(world)
    probabilities = np.exp(
        om.log_likelihood(om.spectral_estimate(data, world.model().states, stationary=False), data)
    )
    assert np.abs(probabilities - data.weights / 1e4).sum() / 2 / A**H < 0.02


def test_oom_ucb_counts_forced_steps_without_bias_and_records_its_misfit():
    world = om.worlds.random(2, 2, 2, 0.6, KEY)
    learner = om.Learner.of(
        Setup.of(Simulated(world).spec, horizon=3, learner="oom_ucb", operator_radius=1), KEY
    )
    for number, count in enumerate([10, 10, 4000, 4000]):
        learner.tell(om.simulate(world, learner.ask().policy, count, jax.random.key(number)))
    learner.ask()
    record, triples = learner.pending.record, learner.state.constraint.triples
    chosen = learner.agent.confidence_set(learner.state).system(learner.state.estimate.chosen)
    assert record.gap == pytest.approx(float(misfits(chosen, triples).max()), rel=1e-3)
    assert 0 < record.gap <= record.beta
    assert misfits(world.tables(), triples).max() < 4  # noise stays near 1, and a bias grows with the count


def test_the_spectral_estimate_of_a_lock_opens_it():
    lock = om.worlds.lock(3, 2, 0.5, KEY)
    found = om.spectral_estimate(om.simulate(lock, om.Policy.uniform(2, 3), 4000, KEY), 2, stationary=False)
    assert om.value(lock, om.plan(found, 3).policy) == pytest.approx(1)


def test_forms_without_operators_are_refused(tiger_file):
    lock = om.worlds.lock(3, 2, 0.5, KEY)
    with pytest.raises(om.InputError, match="at most as many states as observations"):
        om.spectral_estimate(om.simulate(lock, om.Policy.uniform(2, 3), 100, KEY), 4)
    with pytest.raises(om.InputError, match="three observations in a row"):
        om.spectral_estimate(om.Episodes.from_lists([[0, 1], [1, 0]]), 2)
    with pytest.raises(om.InputError, match="oom_ucb needs a first observation"):
        om.learn(om.read_pomdp(tiger_file), horizon=3, episodes=5, key=KEY, learner="oom_ucb")
    with pytest.raises(om.InputError, match="oom_ucb needs m=1"):
        om.learn(lock, m=2, episodes=5, key=KEY, learner="oom_ucb")
    with pytest.raises(om.InputError, match="oom_ucb needs known rewards"):
        om.learn(lock, stationary=True, episodes=5, key=KEY, learner="oom_ucb")
