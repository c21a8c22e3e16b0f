import equinox as eqx
import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.core.matching import matched, numbers_as_labels

START, MOVES, SHOWS = (
    [0.6, 0.4],
    [[[0.7, 0.3], [0.2, 0.8]], [[0.1, 0.9], [0.6, 0.4]]],
    [[0.9, 0.1], [0.3, 0.7]],
)
PLAIN = om.POMDP.from_probs(START, MOVES, SHOWS, reward=[0, 1])
LOG = om.Episodes.from_lists([["low", "high", "high"]], [["wait", "push"]])


def named(actions=("wait", "push"), observations=("low", "high"), flip=False):
    order = slice(None, None, -1 if flip else 1)
    return om.POMDP.from_probs(
        START,
        MOVES[order],
        np.array(SHOWS)[:, order],
        reward=[0, 1][order],
        action_names=actions[order],
        observation_names=observations[order],
    )


@pytest.mark.parametrize("flip", [False, True])
def test_a_log_is_matched_by_label_whatever_the_order(flip):
    for score in (om.log_likelihood, eqx.filter_jit(om.log_likelihood)):
        assert score(named(flip=flip), LOG)[0] == pytest.approx(-2.440331, abs=1e-5)


def test_a_log_is_never_matched_by_position():
    with pytest.raises(om.InputError, match="give the model observation_names"):
        om.log_likelihood(PLAIN, LOG)
    with pytest.raises(om.InputError, match="no action 'push'; did you mean 'Push'"):
        om.log_likelihood(named(actions=("wait", "Push")), LOG)
    only_ones = om.Episodes.from_frame({"episode": [0], "step": [0], "observation": [1]})
    assert om.log_likelihood(PLAIN, only_ones)[0] == pytest.approx(-1.078810, abs=1e-5)


def test_a_policy_is_matched_by_label():
    plan = om.plan(named(), 3)
    assert om.value(named(flip=True), plan.policy) == pytest.approx(plan.value)
    with pytest.warns(UserWarning, match="the policy's order is assumed"):
        assert om.value(PLAIN, plan.policy) == pytest.approx(plan.value)
    with pytest.raises(om.InputError, match="give the model action_names"):
        om.value(PLAIN, om.Policy.fixed(["push", "wait"]))
    by_label = om.Policy.reactive({"high": "wait", "low": "push"}, 3)
    assert om.value(named(flip=True), by_label) == pytest.approx(
        float(om.value(PLAIN, om.Policy.reactive([1, 0], 3)))
    )
    both = om.Policy.mixture([om.Policy.fixed(["push"]), om.Policy.fixed(["wait"])], [1, 3])
    assert om.value(named(), both) == pytest.approx(0.34 + 0.25 * 0.52 + 0.75 * 0.4)
    for other in (named(actions=("wait", "pull")), named(observations=("lo", "high"))):
        with pytest.raises(om.InputError, match="the model has no"):
            om.value(other, plan.policy)


def test_a_live_policy_speaks_in_labels():
    policy = om.plan(named(), 2).policy
    assert (policy.act_label(policy.start("low")), policy.act(policy.start("low"))) == ("push", 1)
    assert policy.act_label(policy.update(policy.start("low"), "high", action="wait")) == "wait"
    assert policy.act_label(policy.start("low"), mask=[1, 0]) == "wait"
    with pytest.raises(om.InputError, match="no observation 'hihg'; did you mean 'high'"):
        policy.start("hihg")


def test_whole_number_labels_are_not_taken_for_positions():
    policy = om.plan(named(actions=(5, 6), observations=(1, 2)), 1).policy
    assert [policy.act(policy.start(seen)) for seen in (1, 2)] == [6, 5]
    with pytest.raises(om.InputError, match="no observation '0'"):
        policy.start(0)


def test_a_number_that_could_be_a_label_or_a_position_is_refused():
    model = named(actions=(1, 2), observations=(1, 2))
    with pytest.raises(om.InputError, match="write labels as text, such as '1'"):
        om.log_likelihood(model, om.Episodes.from_lists([[1]]))
    with pytest.raises(om.InputError, match="1 in the policy could be"):
        om.value(model, om.Policy.fixed([1]))
    for data in ([[0, 1, 1]], [[0, 1]]), ([["1", "2", "2"]], [["1", "2"]]):
        assert om.log_likelihood(model, om.Episodes.from_lists(*data))[0] == pytest.approx(
            -2.440331, abs=1e-5
        )


def test_a_live_policy_reads_a_number_as_its_label_among_mixed_labels():
    policy = om.Policy.reactive({"1": 0, "2": 1, "3+": 2}, 1)
    assert [policy.act(policy.start(seen)) for seen in (1, 2.0, "3+")] == [0, 1, 2]
    with pytest.raises(om.InputError, match="no observation '0'"):
        policy.start(0)


def test_an_episode_that_terminates_shows_the_end():
    model = om.POMDP.from_probs([1, 0], [[[0.7, 0.3], [0, 1]]], np.eye(2), observation_names=["on", "(end)"])
    data = om.Episodes.from_lists([["on"] * 3] * 2, terminated=[True, False])
    np.testing.assert_allclose(np.exp(om.log_likelihood(model, data)), [0.7 * 0.3, 0.7 * 0.7], rtol=1e-5)
    played = om.simulate(model, om.Policy.fixed([0, 0, 0]), 4000, jax.random.key(0))
    assert np.mean(played.terminated) == pytest.approx(1 - 0.7**3, abs=0.03)
    assert np.mean(played.lengths) == pytest.approx(1 + 0.7 + 0.49, abs=0.05)


def test_a_mixture_takes_the_meaning_of_positions_only_from_a_plan():
    model, wait, push = named(), om.Policy.fixed([0]), om.Policy.fixed(["push"])
    with pytest.raises(om.InputError, match="some as positions"):
        om.Policy.mixture([push, wait])
    parts = [push, wait, om.plan(model, 1).policy]
    expected = np.mean([om.value(model, part) for part in parts])
    assert om.value(model, om.Policy.mixture(parts)) == pytest.approx(expected)


def test_a_rule_that_leaves_out_an_observation_is_pointed_out():
    with pytest.warns(UserWarning, match="no rule for low"):
        om.value(named(), om.Policy.reactive({"high": "push"}, 1))


def test_a_live_rule_knows_its_actions_and_the_marks_of_a_missing_value():
    policy = om.Policy.reactive({"low": "wait", "high": "push"}, 1, missing="push")
    assert {policy.act_label(policy.start(mark)) for mark in ("", "NA", float("nan"))} == {"push"}
    with pytest.raises(om.InputError, match="needs 2 entries"):
        policy.act(policy.start("high"), mask=[1, 0, 1])


def test_numbers_noted_from_a_live_policy_are_its_labels():
    model = named(actions=(2, 1), observations=(1, 2))
    noted = numbers_as_labels(om.Episodes.from_lists([[1, None, 2]], [[2, 2]]), model.names)
    placed = matched(noted, model.tables())
    assert (placed.observations.tolist(), placed.actions.tolist()) == ([[0, -1, 1]], [[0, 0]])
