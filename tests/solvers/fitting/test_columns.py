"""Fits of counts, of several kinds of column, and of covariates."""

import jax
import numpy as np
import pytest
from hmmlearn import hmm

import omle_jax as om

KEY = jax.random.key(0)


def test_a_fit_of_counts_equals_hmmlearns():
    peer = hmm.PoissonHMM(2, random_state=0, init_params="", n_iter=500, tol=1e-8)
    peer.startprob_, peer.transmat_ = np.array([0.6, 0.4]), np.array([[0.8, 0.2], [0.3, 0.7]])
    peer.lambdas_ = np.array([[1.0, 9], [5, 6]])
    counts = np.concatenate([peer.sample(8, random_state=seed)[0] for seed in range(60)])
    peer.fit(counts, [8] * 60)
    frame = {"episode": np.arange(480) // 8, "step": np.arange(480) % 8, "a": counts[:, 0], "b": counts[:, 1]}
    fit = om.fit(om.Episodes.from_frame(frame, counts=["a", "b"]), 2, key=KEY, restarts=3)
    assert fit.log_likelihood == pytest.approx(peer.score(counts, [8] * 60), abs=2e-3)
    np.testing.assert_allclose(
        np.column_stack([fit.model.rates[name] for name in "ab"]), peer.lambdas_, rtol=2e-3
    )
    assert fit.parameters == 7


def test_a_label_among_covariates_has_the_log_odds_ratio_and_woolfs_error():
    """With the states seen, and two groups, the multinomial logit is two tables of counts."""
    moves = {"F": [[40, 10], [12, 30]], "M": [[20, 25], [7, 33]]}
    cells = [(sex, *cell) for sex in moves for cell in np.ndindex(2, 2)]
    data = om.Episodes.from_lists(
        [cell[1:] for cell in cells], weights=[moves[sex][a][b] for sex, a, b in cells]
    )
    data = data.with_covariates({"sex": [cell[0] for cell in cells], "site": [3] * 8})
    init = om.POMDP.from_probs([0.5, 0.5], [[[0.5, 0.5]] * 2], np.eye(2))
    fit = om.fit(data, init=init, key=KEY, restarts=0, covariates={"transition": ["sex", "site"]})
    (female, male), errors = np.array(list(moves.values())), om.standard_errors(fit, data)
    ratios = np.log(male[:, 1] / male[:, 0] / female[:, 1] * female[:, 0]) * [1, -1]
    np.testing.assert_allclose(fit.model.transition_effects["sex=M"][0, [0, 1], [1, 0]], ratios, atol=2e-3)
    woolf = np.sqrt((1 / female + 1 / male).sum(1))
    np.testing.assert_allclose(errors.transition_effects["sex=M"][0, [0, 1], [1, 0]], woolf, rtol=1e-4)
    assert (fit.parameters, fit.model.start_effects) == (5, {})
    assert "no effect of site" in fit.notes[0]
    given = fit.at({"sex": "M", "site": 3})
    np.testing.assert_allclose(given.model.transition[0], male / male.sum(1, keepdims=True), atol=1e-3)


@pytest.mark.optimised
@pytest.mark.slow
def test_an_interval_is_for_the_given_values():
    truth = om.POMDP.from_probs(
        [0.5, 0.5], [[[0.8, 0.2], [0.3, 0.7]]], [[0.9, 0.1], [0.1, 0.9]], reward=[0, 1]
    )
    truth, ages = (
        truth.with_effects(transition={"age": [[0, 0.05], [0, 0.05]]}, centre={"age": 50}),
        (30, 50, 70),
    )
    policy = om.Policy.uniform(1, 5)
    parts = [om.simulate(truth.at({"age": age}), policy, 500, jax.random.key(age)) for age in ages]
    data = jax.tree.map(lambda *fields: np.concatenate(fields), *parts).with_covariates(
        {"age": np.repeat(ages, 500)}
    )
    fit, values = om.fit(data, 2, key=KEY), [om.value(truth.at({"age": age}), policy) for age in (35, 65)]
    young, old = (om.value_interval(fit.at({"age": age}), data, policy, 0.99) for age in (35, 65))
    assert young.low < values[0] < young.high < old.low < values[1] < old.high


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"states": 2, "covariates": ["agee"]}, "did you mean 'age'"),
        ({"states": 2, "covariates": {"emission": ["age"]}}, "unknown table"),
        ({"init": om.worlds.Tiger()}, "Tiger has no effects"),
    ],
)
def test_covariates_are_never_left_out_in_silence(options, complaint):
    data = om.Episodes.from_lists([[None, 1], [None, 0]]).with_covariates({"age": [3, 4]})
    with pytest.raises(om.InputError, match=complaint):
        om.fit(data, key=KEY, **options)
