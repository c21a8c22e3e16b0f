"""A bandit's profile-likelihood intervals are those of binomials, which a root finder gives exactly."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import xlogy
from scipy.stats import chi2

import omle_jax as om
from omle_jax.solvers.confidence import profile
from omle_jax.solvers.confidence.methods import AugmentedLagrangian

KEY = jax.random.key(0)
ARMS = {"steady": (600, 400), "lucky": (3, 0), "untried": (0, 0)}


def binomial_interval(wins, losses, level=0.95):
    rate = wins / (wins + losses)

    def excess(p):
        return xlogy(wins, rate / p) + xlogy(losses, (1 - rate) / (1 - p)) - chi2.ppf(level, 1) / 2

    return brentq(excess, 1e-9, min(rate, 1 - 1e-9)), 1 if rate == 1 else brentq(excess, rate, 1 - 1e-9)


@pytest.fixture(scope="module")
def bandit():
    seen, taken = [[None, "win"], [None, "loss"]] * 2, [["steady"], ["steady"], ["lucky"], ["lucky"]]
    data = om.Episodes.from_lists(seen, taken, weights=[*ARMS["steady"], *ARMS["lucky"]])
    return om.fit(data, states=1, actions=list(ARMS), key=KEY).with_rewards({"win": 1}), data


@pytest.mark.parametrize(("arm", "level"), [("steady", 0.95), ("steady", 0.5), ("lucky", 0.95)])
def test_a_value_interval_is_the_binomial_one(bandit, arm, level):
    found = om.value_interval(*bandit, om.Policy.fixed([arm]), level)
    np.testing.assert_allclose(found, binomial_interval(*ARMS[arm], level), atol=1e-3)


def test_an_untried_action_may_be_worth_anything(bandit):
    found = om.value_interval(*bandit, om.Policy.fixed(["untried"]))
    np.testing.assert_allclose(found, (0, 1), atol=2e-3)


def test_pessimism_prefers_the_arm_that_is_known(bandit):
    optimistic, cautious = om.plan(bandit[0].model, 1).policy, om.plan_pessimistic(*bandit, horizon=1)
    assert optimistic.act_label(optimistic.start()) == "lucky"
    assert cautious.policy.act_label(cautious.policy.start()) == "steady"
    assert cautious.value == pytest.approx(0.6, abs=1e-4)
    alone, among_three = (binomial_interval(*ARMS["steady"], level)[0] for level in (0.95, 1 - 0.05 / 3))
    assert among_three - 1e-3 < cautious.worst_value <= alone
    assert om.value_interval(*bandit, cautious.policy).low == pytest.approx(cautious.worst_value, abs=2e-3)


def arms(wins, shift=0, scale=1, tries=100):
    taken = np.repeat(np.arange(len(wins)), 2)[:, None]
    data = om.Episodes.from_arrays(
        np.zeros((len(taken), 2), int),
        taken,
        rewards=np.tile([[0], [1]], (len(wins), 1)) * scale + shift,
        weights=np.ravel([(tries - each, each) for each in wins]),
    )
    return om.fit(data, states=1, key=KEY, restarts=1), data


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e5, 1), (-3e-9, 1e-9)])
def test_the_best_of_ten_like_actions_gets_about_sidaks_lower_end_in_any_units(shift, scale):
    fit, data = arms([58, 44, 47, 49, 50, 50, 51, 53, 55, 45], shift, scale)
    best, other = (
        (np.array(om.value_interval(fit, data, policy)) - shift) / scale
        for policy in (om.plan(fit.model, 1).policy, om.Policy.fixed([4]))
    )
    loose, tight = (binomial_interval(58, 42, 2 * sure ** (1 / 10) - 1)[0] for sure in (0.985, 0.96))
    assert loose < best[0] < tight
    assert best[1] == pytest.approx(binomial_interval(58, 42)[1], abs=1e-3)
    np.testing.assert_allclose(other, binomial_interval(50, 50), atol=1e-3)


@pytest.mark.parametrize("wins", [[3, 3, 3, 2, 2, 2, 2, 1, 1, 1], [3, 2, 2, 2, 2, 1, 1, 1, 1, 0]])
def test_so_does_the_best_of_ten_that_were_each_tried_three_times(wins):
    fit, data = arms(wins, tries=3)
    loose, tight = (binomial_interval(3, 0, 2 * sure ** (1 / 10) - 1)[0] for sure in (0.985, 0.96))
    assert loose < om.value_interval(fit, data, om.plan(fit.model, 1).policy).low < tight


def test_a_rule_is_chosen_only_if_that_is_said_and_small_weights_change_nothing():
    fit, data = arms([58, 44, 47, 49, 50, 50, 51, 53, 55, 45])
    planned, rule = om.value_interval(fit, data, om.plan(fit.model, 1).policy), om.Policy.fixed([0])
    np.testing.assert_allclose(om.value_interval(fit, data, rule), binomial_interval(58, 42), atol=1e-3)
    np.testing.assert_allclose(om.value_interval(fit, data, rule, chosen=True), planned, atol=1e-3)
    shared = dataclasses.replace(data[np.tile(np.arange(20), 200)], weights=np.tile(data.weights / 200, 200))
    np.testing.assert_allclose(om.value_interval(fit, shared, rule, chosen=True), planned, atol=2e-3)


def test_a_clear_winner_keeps_its_interval():
    fit, data = arms([95] + [5] * 9)
    np.testing.assert_allclose(
        om.value_interval(fit, data, om.plan(fit.model, 1).policy), binomial_interval(95, 5), atol=2e-3
    )


def test_a_search_that_runs_out_of_stages_goes_on_or_is_refused(bandit, monkeypatch):
    monkeypatch.setattr(profile, "AugmentedLagrangian", lambda: AugmentedLagrangian(stages=2, steps=4))

    def rate(model):
        return model.emission[1, 0, model.names.observations.index("win")]

    np.testing.assert_allclose(om.interval(*bandit, rate), binomial_interval(3, 0), atol=0.01)
    monkeypatch.setattr(profile, "_MOST_SEARCHES", 1)
    with pytest.raises(om.InputError, match="does not settle"):
        om.interval(*bandit, rate)


class TwoPeaks(eqx.Module):
    """Around 0 the probability cannot pass 0.5, and further right it can."""

    place: jax.Array

    def pomdp(self):
        rise = jax.nn.sigmoid(8 * self.place - 8)
        win = (1 - rise) * (0.45 + 0.05 * jnp.cos(6 * self.place)) + rise * 0.8  # with no peak on the rise
        return om.POMDP.from_probs([1], [[[1]]], jnp.stack([1 - win, win])[None])


def test_a_likelier_model_becomes_the_centre_of_the_set():
    data = om.Episodes.from_lists([[0], [1]], weights=[16, 24])
    fit = om.fit(data, init=TwoPeaks(jnp.zeros(())), key=KEY, restarts=0)
    assert fit.model.pomdp().emission[0, 1] < 0.51
    found = om.interval(fit, data, lambda model: model.pomdp().emission[0, 1])
    assert found.high == pytest.approx(binomial_interval(24, 16)[1], abs=2e-3)


def test_bad_requests_are_refused(bandit):
    fit, data = bandit
    with pytest.raises(om.InputError, match="no rewards"):
        om.value_interval(fit.with_rewards(), data, om.Policy.fixed([0]))
    with pytest.raises(om.InputError, match="level"):
        om.value_interval(fit, data, om.Policy.fixed([0]), level=95)
    with pytest.raises(om.InputError, match="one number"):
        om.interval(fit, data, lambda model: model.start)


class NeuralBandit(eqx.Module):
    network: eqx.nn.MLP
    prize: jax.Array

    def pomdp(self):
        emission = jax.nn.softmax(jax.vmap(self.network)(jnp.eye(3)))[:, None]
        names = {"action_names": list(ARMS), "observation_names": ["win", "loss"]}
        return om.POMDP.from_probs([1], np.ones((3, 1, 1)), emission, reward=self.prize, **names)


@pytest.mark.slow
def test_a_neural_network_is_fitted_and_profiled_and_its_rewards_stay(bandit):
    tabular, data = bandit
    init = NeuralBandit(eqx.nn.MLP(3, 2, 16, 1, jnp.tanh, key=KEY), jnp.array([1.0, 0.0]))
    fit = om.fit(data, init=init, key=KEY, restarts=3)
    assert fit.log_likelihood == pytest.approx(tabular.log_likelihood, abs=0.01)
    assert (fit.parameters, fit.model.prize.tolist()) == (98, [1, 0])
    found = om.value_interval(fit, data, om.Policy.fixed(["steady"]))
    np.testing.assert_allclose(found, binomial_interval(*ARMS["steady"]), atol=1e-3)


def test_a_model_without_parameters_is_refused(bandit):
    with pytest.raises(om.InputError, match="Python numbers are constants"):
        om.fit(om.Episodes.from_lists([[0]]), init=om.worlds.Tiger(0.5), key=KEY)
