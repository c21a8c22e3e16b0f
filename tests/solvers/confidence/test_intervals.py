"""A bandit's profile-likelihood intervals are those of binomials, which a root finder gives exactly."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import xlogy
from scipy.stats import chi2

import omle_jax as om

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
    with pytest.warns(UserWarning, match="never try the action 'untried'"):
        found = om.value_interval(*bandit, om.Policy.fixed(["untried"]))
    np.testing.assert_allclose(found, (0, 1), atol=2e-3)


def test_pessimism_prefers_the_arm_that_is_known(bandit):
    optimistic, cautious = om.plan(bandit[0].model, 1).policy, om.plan_pessimistic(*bandit, horizon=1)
    assert optimistic.act_label(optimistic.start()) == "lucky"
    assert cautious.policy.act_label(cautious.policy.start()) == "steady"
    assert cautious.value == pytest.approx(0.6, abs=1e-4)
    assert cautious.worst_value == pytest.approx(binomial_interval(*ARMS["steady"])[0], abs=1e-3)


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
