"""Shifting or scaling the rewards shifts or scales the answer, and relabelling only relabels it."""

import jax
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import omle_jax as om
from tests.cases import slow

KEY = jax.random.key(1)
quick = settings(max_examples=8, deadline=None, derandomize=True, database=None, phases=[Phase.generate])


@jax.jit
def in_a_lock(shift, scale, beta):
    lock = om.worlds.lock(3, 2, 0.5, KEY)
    world = lock.with_rewards(reward=(lock.reward + shift) * scale)
    run = om.train(om.Agent.of(world, episodes=100, beta=beta, learner="omle"), world, KEY)
    return om.value(lock, run.policy), run.history


@quick
@given(shift=st.integers(-100_000, 100_000), power=st.integers(-40, 40))
def test_a_learner_plays_alike_in_any_units(shift, power):
    (value, plain), (moved_value, moved) = in_a_lock(0.0, 1.0, 3.0), in_a_lock(float(shift), 2.0**power, 3.0)
    assert value == moved_value == 1
    np.testing.assert_array_equal(moved.episodes[:5], plain.episodes[:5])
    np.testing.assert_allclose(moved.log_likelihood[:5], plain.log_likelihood[:5], rtol=1e-4)
    restored = np.asarray(moved.optimistic_value[:5], float) / 2.0**power - 4 * shift
    np.testing.assert_allclose(restored, plain.optimistic_value[:5], atol=0.01 + 2e-6 * abs(shift))


@pytest.mark.parametrize("beta", [-1.0, np.nan])
def test_a_traced_setting_out_of_range_gives_no_policy(beta):
    assert np.isnan(in_a_lock(0.0, 1.0, beta)[0])


@pytest.mark.parametrize("shift", [30, slow(1), slow(-30)])
def test_a_simulator_that_pays_outside_the_default_range_is_still_explored(shift):
    lock = om.worlds.lock(5, 2, 0.5, KEY)
    env = om.to_gymnasium(lock.with_rewards(reward=lock.reward + shift))
    run = om.learn(env, episodes=150, states=2, stationary=False, key=KEY)
    assert om.value(lock, run.policy) == pytest.approx(1)


@quick
@given(seed=st.integers(0, 99), shift=st.floats(-1e3, 1e3), scale=st.floats(1e-6, 1e6))
def test_a_plan_follows_the_units_and_ignores_the_order_of_labels(seed, shift, scale):
    rng = np.random.default_rng(seed)
    start, moves, shows = (rng.dirichlet(np.ones(3), shape) for shape in ((), (2, 3), (3,)))
    paid, (states, actions, seen) = rng.normal(size=(2, 3)), map(rng.permutation, (3, 2, 3))
    with jax.enable_x64():
        plain = om.POMDP.from_probs(start, moves, shows, state_reward=paid)
        moved = om.POMDP.from_probs(
            start[states],
            moves[np.ix_(actions, states, states)],
            shows[np.ix_(states, seen)],
            state_reward=(paid[np.ix_(actions, states)] + shift) * scale,
        )
        assert om.plan(moved, 4).value / scale - 4 * shift == pytest.approx(om.plan(plain, 4).value, abs=1e-6)
