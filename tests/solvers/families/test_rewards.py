import dataclasses

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.models.form import Form
from omle_jax.solvers.families import templates
from omle_jax.solvers.families.levels import MOST_LEVELS, reward_levels
from omle_jax.solvers.fitting.notes import disagreements

KEY = jax.random.key(0)


def used(levels):
    return np.asarray(levels.values)[np.asarray(levels.is_used)].tolist()


on_host_and_traced = pytest.mark.parametrize(
    "levels_of", [reward_levels, jax.jit(reward_levels)], ids=["host", "traced"]
)


@on_host_and_traced
def test_few_rewards_are_kept_exactly_however_far_apart(levels_of):
    rewards = np.array([1, 0, 1, -1e6, 7], np.float32)
    assert used(levels_of(rewards, np.array([1.0, 1, 1, 1, 0]), top=3.0)) == [-1e6, 0, 1, 3]
    assert used(levels_of(rewards, np.zeros(5), top=3.0)) == [3]


@on_host_and_traced
def test_many_distinct_rewards_are_grouped_without_losing_a_rare_large_one(levels_of):
    levels = used(levels_of(np.append(np.random.default_rng(0).normal(size=1000), 500), np.ones(1001)))
    assert 8 < len(levels) <= MOST_LEVELS
    assert levels[-1] == pytest.approx(500)


def costs(rng, count=1000):
    """Two that are close, and one with a heavy tail."""
    return -np.stack([rng.normal(100, 5, count), rng.normal(130, 5, count), rng.lognormal(7, 1.3, count)])


def test_each_action_has_its_own_mean_in_a_narrow_interval_beside_a_heavy_tail():
    paid = costs(np.random.default_rng(0))
    taken = np.repeat(np.arange(3), 1000)[:, None]
    data = om.Episodes.from_arrays(np.zeros((3000, 2), int), taken, rewards=paid.reshape(-1, 1))
    fit = om.fit(data, states=1, key=KEY, restarts=1)
    np.testing.assert_allclose(fit.model.state_reward[:, 0], paid.mean(1), rtol=1e-5)
    assert fit.notes == ()
    found = om.value_interval(fit, data, om.Policy.fixed([0]))
    np.testing.assert_allclose(found, paid[0].mean() + np.array([-1.96, 1.96]) * 5 / 1000**0.5, atol=0.1)


@pytest.mark.parametrize("shows_state", [True, False], ids=["counted", "filtered"])
def test_each_state_has_the_weighted_mean_of_its_own_rewards(shows_state):
    rng = np.random.default_rng(1)
    paid, weights = costs(rng, 40), rng.integers(1, 50, (3, 40))
    seen = np.repeat(np.arange(3), 80).reshape(-1, 2)
    data = om.Episodes.from_arrays(seen, rewards=paid.reshape(-1, 1), weights=weights.ravel())
    tables = np.full(3, 1 / 3), np.full((1, 3, 3), 1 / 3)
    init = om.POMDP.from_mdp(*tables) if shows_state else om.POMDP.from_probs(*tables, np.eye(3))
    model = om.fit(data, init=init, key=KEY, restarts=0).model
    np.testing.assert_allclose(model.state_reward[0], np.average(paid, 1, weights), rtol=1e-4)


def test_a_reward_between_levels_counts_for_both_in_every_form_of_the_filter():
    probs = np.array([[0.5, 0.2, 0.3], [0.1, 0.8, 0.1]])
    model = om.POMDP.from_probs(
        [0.4, 0.6], [np.eye(2)], [[1], [1]], reward_probs=[probs], reward_values=[0, 4, 1]
    )
    model = dataclasses.replace(model, interpolates_rewards=True)
    factors = np.stack(
        [probs[:, 0] ** 0.75 * probs[:, 2] ** 0.25, probs[:, 2] ** (1 / 3) * probs[:, 1] ** (2 / 3)]
    )
    for repeats in (1, 600):  # the longer underflows, and is cut into segments
        data = om.Episodes.from_lists([[0] * (2 * repeats + 1)], rewards=[[0.25, 3] * repeats])
        expected = np.logaddexp.reduce(np.log([0.4, 0.6]) + repeats * np.log(factors).sum(0))
        assert om.log_likelihood(model, data)[0] == pytest.approx(expected, rel=1e-5)
    belief, log_prob = om.update_belief(model, model.start, 0, 0, reward=3.0)
    np.testing.assert_allclose(belief * np.exp(log_prob), [0.4, 0.6] * factors[1], rtol=1e-5)


def test_an_init_that_cannot_end_is_refused_episodes_that_terminate():
    data = om.Episodes.from_lists([[0, 1], [0, 0, 0]], rewards=[[1], [1, 1]], terminated=[True, False])
    endless, absorbing = (om.POMDP.from_mdp([1, 0], [[[0.5, 0.5], last]]) for last in ([0.5, 0.5], [0, 1]))
    with pytest.raises(om.InputError, match="no absorbing state"):
        om.fit(data, init=endless, key=KEY)
    assert templates.like(absorbing, data, Form(None)).states == 2


@pytest.mark.parametrize(
    ("rewards", "paid", "complaint"),
    [
        ({"reward": [1]}, [1, 1], None),
        ({"reward": [1]}, [-50, -50], "51 a step"),
        ({"reward": [1]}, [0, 2], "1 a step"),
        ({"state_reward": [[1]]}, [0, 2], None),
        ({"state_reward": [[1]]}, [4, 2], "2 a step"),
        ({"reward_probs": [[[0.5, 0.5]]], "reward_values": [0, 1]}, [0, 1], None),
        ({"reward_probs": [[[0.5, 0.5]]], "reward_values": [0, 1]}, [-1000, 1], "500 a step"),
    ],
)
def test_rewards_that_a_model_cannot_pay_are_noted(rewards, paid, complaint):
    model = om.POMDP.from_probs([1], [[[1]]], [[1]], **rewards)
    notes = disagreements(model, om.Episodes.from_lists([[0, 0, 0]], rewards=[paid]))
    assert [complaint in note for note in notes] == ([True] if complaint else [])


def test_termination_is_fitted_as_an_end_that_pays_nothing():
    """Each step pays 1 and ends the episode with probability 1/4; cut-off episodes count as survivors."""
    data = om.Episodes.from_lists(
        [[0, 0], [0, 0]], rewards=[[1], [1]], weights=[1, 3], terminated=[True, False]
    )
    fit, steps = om.fit(data, states=1, key=KEY, restarts=1), 1 + 0.75 + 0.75**2
    assert om.plan(fit.model, 3).value == pytest.approx(steps, abs=1e-3)
    assert om.plan(fit.model.with_rewards(state_reward={0: -2}), 3).value == pytest.approx(
        -2 * steps, abs=1e-3
    )
    with pytest.raises(om.InputError, match="cannot pay"):
        fit.model.with_rewards({"(end)": 1})


def test_an_outcome_keeps_its_label_and_pays_once():
    """Each step cures 3 in 10 and kills 2 in 10."""
    data = om.Episodes.from_lists(
        [["ill", "cured"], ["ill", "dead"], ["ill", "ill"]], weights=[3, 2, 5], terminated=[True, True, False]
    )
    model = om.fit(data, states=1, key=KEY, restarts=1).model.with_rewards({"cured": 1})
    policy, cured = om.Policy.fixed([0, 0, 0]), 0.3 * (1 + 0.5 + 0.25)
    assert om.value(model, policy) == pytest.approx(cured, abs=1e-3)
    played = om.simulate(model, policy, 4000, KEY)
    assert np.mean(played.rewards.sum(1)) == pytest.approx(cured, abs=0.03)
    assert np.mean(played.lengths) == pytest.approx(1.75, abs=0.05)


def test_a_table_read_off_the_episodes_says_what_the_first_observation_adds():
    fit = om.fit(om.Episodes.from_lists([[0, 0]], rewards=[[1]]), states=1, key=KEY, restarts=1)
    assert om.plan(fit.model, 1).value == pytest.approx(2)
    assert "the first observation's too: 1 on average" in fit.notes[0]


def test_episodes_without_rewards_leave_a_reward_distribution_as_given():
    init = om.POMDP.from_probs([1], [[[1]]], [[0.5, 0.5]], reward_probs=[[[0.1, 0.9]]], reward_values=[0, 1])
    fit = om.fit(om.Episodes.from_lists([[0, 0, 1]]), init=init, key=KEY, restarts=0)
    assert fit.model.state_reward.item() == pytest.approx(0.9)
    assert ["have no rewards" in note for note in fit.notes] == [True]


def test_a_log_of_one_action_without_a_first_observation_is_not_paid_for_one():
    data = om.Episodes.from_lists([[None, 0], [None, 1]], [[0], [0]], rewards=[[2], [2]])
    assert om.value(templates.for_data(data, Form(1)), om.Policy.fixed([0])) == pytest.approx(2)


@pytest.mark.parametrize(("shift", "disaster"), [(1e6, 4.0), (0, -1e12)])
def test_means_survive_an_offset_and_a_rare_disaster_of_another_action(shift, disaster):
    paid = np.random.default_rng(3).normal([[5], [5.5], [4]], 1, (3, 1000))
    paid[2, :6] = disaster
    taken = np.repeat(np.arange(3), 1000)[:, None]
    data = om.Episodes.from_arrays(np.zeros((3000, 2), int), taken, rewards=paid.reshape(-1, 1) + shift)
    means = np.asarray(om.fit(data, states=1, key=KEY, restarts=1).model.state_reward, float)[:, 0] - shift
    np.testing.assert_allclose(means, paid.mean(1), rtol=1e-4, atol=1e-3 + 4e-8 * shift)
