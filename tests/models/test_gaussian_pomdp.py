import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, poisson

import omle_jax as om
from omle_jax.planning.units import RewardUnits
from omle_jax.planning.value import value_function
from tests.measured import H, Poisson, arguments

KEY = jax.random.key(0)


def tiger(direction):
    """A state that never changes, and is heard along this direction. Each guess at it pays 1 or -1."""
    covariances = np.tile(np.eye(len(direction)), (2, 1, 1))
    paid = [[1, -1], [-1, 1]]
    return om.GaussianPOMDP.from_probs(
        [0.5, 0.5], [np.eye(2)] * 2, np.outer([0.8, -0.8], direction), covariances, state_reward=paid
    )


def test_moments_come_back_and_are_those_of_the_draws():
    model = om.GaussianPOMDP.from_probs(**(given := arguments("full") | {"start": [0, 1, 0]}))
    np.testing.assert_allclose(model.covariances, given["covariances"], atol=1e-6)
    first = om.simulate(model, om.Policy.uniform(2, H), 20_000, KEY).observations[:, 0]
    np.testing.assert_allclose(first.mean(0), given["means"][1], atol=0.03)
    np.testing.assert_allclose(np.cov(first.T), given["covariances"][1], atol=0.05)


def least_singular_value(densities):
    return np.linalg.svdvals(densities / np.linalg.norm(densities, axis=1, keepdims=True))[-1]


def test_revealing_is_that_of_the_densities_on_a_grid():
    means, deviations = np.array([[-1.0], [0.5], [0.0]]), np.array([[1.0], [0.3], [2.0]])
    weights, form = np.array([[0.6, 0.4, 0], [0.1, 0.2, 0.7]]), ([1, 0], [np.eye(2)])
    model = om.GaussianPOMDP.from_probs(*form, means, deviations**2, weights=weights)
    on_grid = weights @ norm.pdf(np.linspace(-15, 15, 3001), means, deviations)
    assert om.revealing(model) == pytest.approx(least_singular_value(on_grid), abs=1e-4)
    counting = om.POMDP.from_probs(*form, density=Poisson(jnp.log(rates := np.array([[2.0], [4.0]]))))
    assert om.revealing(counting) == pytest.approx(
        least_singular_value(poisson.pmf(np.arange(40), rates)), abs=0.03
    )


def test_a_threshold_has_its_exact_value():
    policy = om.Policy.reactive([1, 0], horizon=1).with_regions([[-0.6], [1.0]])
    right = (norm.sf(0.2, 0.8) + norm.cdf(0.2, -0.8)) / 2
    assert om.value(tiger([1]), policy) == pytest.approx(2 * right - 1, abs=1e-6)
    assert [policy.act(policy.start(seen)) for seen in (0.19, [0.21], None)] == [1, 0, 0]


@pytest.mark.parametrize("direction", [[1.0], [0.6, 0, 0.8, 0, 0, 0]])
def test_a_plan_nears_the_optimum_of_all_policies_and_plays_as_valued(direction):
    model, optimum = tiger(direction), sum(2 * norm.cdf(0.8 * np.sqrt(t)) - 1 for t in (1, 2, 3))
    best = om.plan(model, horizon=3, sweeps=8)
    assert 0.985 * optimum < best.value < 1.003 * optimum < best.upper_bound
    mixture = om.Policy.mixture(
        [best.policy, om.plan(tiger(-np.array(direction)), 3, sweeps=8).policy, om.Policy.fixed([0] * 3)],
        [6, 1, 1],
    )
    played = om.simulate(model, mixture, 40_000, KEY)
    assert played.rewards.sum(1).mean() == pytest.approx(float(om.value(model, mixture)), abs=0.04)
    assert om.value(model, mixture) == pytest.approx(5 / 8 * best.value, abs=0.02)


def test_a_policy_runs_live_as_it_does_in_the_simulator_and_from_its_files(tmp_path):
    model = om.GaussianPOMDP.from_probs(**arguments("full"), column_names=["x", "y", "z"])
    policy = om.plan(model, H, sweeps=2).policy
    played = jax.device_get(om.simulate(model, policy, 30, KEY))
    om.export(policy, tmp_path / "policy.json")
    om.save(policy, tmp_path / "policy")
    om.save(model, tmp_path / "model")
    assert om.value(om.load(tmp_path / "model"), om.load(tmp_path / "policy")) == om.value(model, policy)
    loaded = om.load(tmp_path / "policy.json")
    for points, actions in zip(played.observations, played.actions, strict=True):
        memory = loaded.start(points[0])
        for point, action in zip(points[1:], actions, strict=True):
            assert loaded.act(memory) == action
            memory = loaded.update(memory, point)
    plan = om.plan(tiger([1.0, 0]), 1).policy
    assert [plan.act(plan.start(seen)) for seen in ([2, None], [-2, np.nan])] == [0, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"means": [0, 1]}, "means must have shape"),
        ({"covariances": np.ones(2)}, r"covariances must have shape \[2, 2, 2\], or \[2, 2\]"),
        ({"covariances": [[1, 0], [1, 1]]}, "a variance must be positive"),
        ({"covariances": [[[1, 2], [2, 1]]] * 2}, "not positive definite"),
        ({"covariances": [[[1, 0.5], [0, 1]]] * 2}, "mirror"),
        ({"weights": np.ones((2, 3)) / 3}, "2 components, but the states draw from 3"),
        ({"reward": [0, 1]}, "use state_reward"),
        ({"reward_noise": 1}, "needs state_reward"),
    ],
)
def test_bad_moments_are_named(change, message):
    good = {"start": [1, 0], "transition": [np.eye(2)], "means": np.eye(2), "covariances": np.ones((2, 2))}
    with pytest.raises(om.InputError, match=message):
        om.GaussianPOMDP.from_probs(**good | change)


def test_a_dict_is_read_by_its_keys():
    form = [0.5, 0.5], [np.eye(2)] * 2, [[1, 0], [-1, 0]], np.ones((2, 2))
    model = om.GaussianPOMDP.from_probs(*form, state_reward=np.eye(2), column_names=["Temp", "noise"])
    policy, seen = om.plan(model, 1).policy, {"noise": 5, "temp": -2}
    assert policy.act(policy.start(seen)) == policy.act(policy.start(pd.Series(seen | {"id": 3}))) == 1
    assert om.log_likelihood(model, om.Episodes.from_lists([[seen]])) == om.log_likelihood(
        model, om.Episodes.from_lists([[[-2, 5]]])
    )
    with pytest.raises(om.InputError, match="expected the columns Temp, noise"):
        policy.start({"x": 0, "y": 0})


def test_the_value_that_intervals_search_is_the_reported_one():
    model = tiger([0.6, 0.8])
    for policy in (om.Policy.fixed([0, 1]), om.Policy.reactive([1, 0], 2).with_regions([[-1, 0], [1, 1]])):
        found = RewardUnits.of(tables := model.tables()).restored(
            value_function(policy, model)(model), tables, policy
        )
        assert found == pytest.approx(float(om.value(model, policy)), abs=1e-6)
