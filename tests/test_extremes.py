"""Huge and tiny numbers give what float64 gives, or a named error."""

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents.remembering import planned
from omle_jax.agents.selectors.selector import Task
from tests.oracles import TIGER_OPTIMUM

KEY = jax.random.key(0)


def tiger(offset=0.0, penalty=-1000.0):
    """With a fourth action, which is forbidden."""
    even, hint = np.full((2, 2), 0.5), [[0.85, 0.15], [0.15, 0.85]]
    paid = offset + np.array([[-1, -1], [-100, 10], [10, -100], [penalty, penalty]])
    return om.POMDP.from_probs(even[0], [np.eye(2), *[even] * 3], [hint, *[even] * 3], state_reward=paid)


@pytest.mark.parametrize(
    ("offset", "penalty"), [(0, -1e15), (0, -1e20), (1e8, -1e3), (-1e8, -1e3), (1e8, -1e20)]
)
def test_a_penalty_or_an_offset_changes_no_plan(offset, penalty, float64):
    found = om.plan(model := tiger(offset, penalty), 6)
    values = np.array([found.value, found.upper_bound, om.value(model, found.policy)])
    assert values - 6 * offset == pytest.approx([TIGER_OPTIMUM[6]] * 3, abs=1e-2 if offset else 1e-6)


def test_a_penalty_in_a_state_that_is_ruled_out_changes_no_policy():
    model = om.POMDP.from_probs([1, 0], [np.eye(2)] * 2, np.ones((2, 1)), state_reward=[[1, 1], [2, -1e20]])
    found = om.plan(model, 2)
    assert (found.value, om.value(model, found.policy)) == pytest.approx((4, 4))


def bandit(paid):
    return om.POMDP.from_probs([1], np.ones((len(paid), 1, 1)), [[1]], state_reward=np.array(paid)[:, None])


def test_rewards_that_float32_would_blur_are_refused():
    for paid in ([1e6, 1e6 + 0.03], [0, -1e20, -1e6, -1e6 + 0.03]):
        with pytest.raises(om.InputError, match="subtract a constant"):
            bandit(paid)
    for paid in ([0.3, 0.1 + 0.2, 1 - 1e-8, 1], [1e6 + 0.03, 0], np.random.default_rng(0).random(9999) * 1e6):
        bandit(paid)


def test_a_probability_that_float32_would_lose_is_named():
    model = om.POMDP.from_probs([1], [[[1]]], [[1, 1e-50]])
    assert om.log_likelihood(model, om.Episodes.from_lists([[0]])) == 0
    for function in (om.log_likelihood, om.beliefs):
        with pytest.raises(om.InputError, match=r"episode 1 seems impossible.*float64"):
            function(model, om.Episodes.from_lists([[0], [1]]))


@pytest.mark.parametrize("paid", [[1, -1e20], [0, -1e20]])
def test_a_state_that_is_never_entered_costs_a_memory_model_nothing(paid):
    world = om.POMDP.from_probs([1, 0], np.eye(2)[[[0, 0], [1, 1]]], np.eye(2), reward=paid)
    run = om.learn(world, states="auto", horizon=4, episodes=30, key=KEY)
    assert om.value(world, run.policy) == 5 * paid[0]
    assert om.value(run.model, run.policy) == pytest.approx(4 * paid[0], abs=1e-4)


def told(penalty, episodes):
    """A learner that has seen the tiger played at random."""
    world = tiger(penalty=penalty)
    learner = om.Learner.start(actions=4, observations=2, horizon=4, key=KEY, emits_by_action=True)
    learner.tell(om.simulate(world, om.Policy.uniform(4, 4), episodes, KEY))
    return learner


def test_a_forbidden_action_does_not_frighten_the_cautious_plan():
    machine, task = told(-1e20, 2000)._machine(), Task(4, 1.0)
    found = planned(machine, task, 0.25, None)
    assert -5 < found.value < 4
    assert om.value(tiger(), found.policy) >= -4


@pytest.mark.optimised
def test_a_forbidden_action_leaves_the_values_of_hidden_states_alone():
    run, world = told(-1e20, 4000).result(), tiger(penalty=-1e20)
    assert run.model.states == 2
    assert om.value(run.model, om.Policy.fixed([0] * 4)) == pytest.approx(-4, abs=0.1)
    assert om.value(world, run.policy) == pytest.approx(om.plan(world, 4).value, abs=1e-3)


def test_a_penalty_beside_one_other_reward_does_not_leak_through_the_floor():
    data = om.Episodes.from_lists([[0, 0], [1, 1]], [[0], [0]], rewards=[[1], [-1e14]], weights=[50, 50])
    init = om.POMDP.from_probs([0.5, 0.5], [np.ones((2, 2)) / 2], np.eye(2))
    model = om.fit(data, init=init, key=jax.random.key(0), restarts=0).model
    assert model.transition[0, 0] @ model.reward == pytest.approx(1, abs=1e-3)
