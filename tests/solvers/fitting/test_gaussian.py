import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

import omle_jax as om
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.fitting.maximum import posed
from tests.measured import H, arguments, enumerated, episodes

KEY, UNIFORM = jax.random.key(0), om.Policy.uniform(2, 8)


def world(**rest):
    moves = [[[0.9, 0.1], [0.2, 0.8]], [[0.3, 0.7], [0.5, 0.5]]]
    covariances = [[[1, 0.6], [0.6, 1]], [[0.5, -0.2], [-0.2, 2]]]
    return om.GaussianPOMDP.from_probs([0.5, 0.5], moves, [[-1, 0], [1.5, 1]], covariances, **rest)


@pytest.fixture(scope="module")
def log():
    return jax.device_get(om.simulate(world(), UNIFORM, 250, KEY))


def changed(log, points):
    return om.Episodes.from_arrays(points, log.actions)


def test_an_em_step_gives_the_weighted_moments_and_the_gradient_is_the_derivative(float64):
    given, ragged = arguments("full"), episodes(12)
    data = dataclasses.replace(ragged, observations=jnp.nan_to_num(ragged.observations, nan=0.5))
    data = om.Episodes.from_arrays(data.observations, data.actions.clip(0), rewards=data.rewards)
    problem, _ = posed(om.GaussianPOMDP.from_probs(**given, reward_noise=0.7), data, Assumptions())
    family, evaluated = problem.family, jax.jit(lambda params: problem.with_gradient(params))
    found, gradient = evaluated(family.guess())
    stepped = family.model(family.member(found.counts))

    shares = np.array(
        [enumerated(given | {"reward_noise": np.full((2, 3), 0.7)}, data, at)[1] for at in range(12)]
    )
    points, weights = data.observations.reshape(-1, 3), shares.reshape(-1, 3).T
    np.testing.assert_allclose(stepped.means, [np.average(points, 0, each) for each in weights], atol=1e-8)
    np.testing.assert_allclose(
        stepped.covariances, [np.cov(points.T, aweights=each, ddof=0) for each in weights], atol=1e-8
    )
    by_row = np.eye(2)[data.actions][..., None] * shares[:, :H, None]
    means = np.einsum("ntas,nt->as", by_row, data.rewards) / by_row.sum((0, 1))
    np.testing.assert_allclose(stepped.state_reward, means, atol=1e-8)
    assert stepped.reward_noise**2 == pytest.approx(
        float(np.sum(by_row * (data.rewards[..., None, None] - means) ** 2)) / 12 / H
    )

    ahead, behind = (
        evaluated(found.params + share * (family.member(found.counts) - found.params))[0]
        for share in (1e-6, -1e-6)
    )
    assert problem.total(ahead.log_probs - behind.log_probs) == pytest.approx(
        float(gradient @ (ahead.params - behind.params)), rel=1e-5
    )


class TestOnOneCompilation:
    def test_the_truth_is_found_in_order_in_any_unit(self, log):
        plain = om.fit(log, 2, key=KEY)
        assert plain.converged and not plain.notes and plain.parameters == 1 + 4 + 2 * 5
        assert 0 < plain.log_likelihood - om.log_likelihood(world(), log).sum() < plain.parameters
        np.testing.assert_allclose(plain.model.means, world().means, atol=0.15)
        units = np.array([1e6, 1e-6])
        scaled = om.fit(changed(log, log.observations * units), 2, key=KEY)
        assert scaled.log_likelihood == pytest.approx(plain.log_likelihood, abs=0.05)
        np.testing.assert_allclose(scaled.model.means / units, plain.model.means, atol=0.01)

    @pytest.mark.slow
    def test_gaps_are_left_out(self, log):
        gappy = changed(
            log, np.where(np.random.default_rng(0).random((250, 9, 2)) < 0.3, np.nan, log.observations)
        )
        assert 0 < om.fit(gappy, 2, key=KEY).log_likelihood - om.log_likelihood(world(), gappy).sum() < 15

    @pytest.mark.parametrize(
        ("second", "note"),
        [
            (lambda x, y: 0 * y + 7, "column '1' never varies"),
            (lambda x, y: 2 * x - 1, "variance at the floor"),
            (lambda x, y: np.where(x < 0, 0, y), "variance at the floor"),
        ],
    )
    def test_a_column_without_spread_gives_a_finite_fit_and_a_note(self, log, second, note):
        x, y = np.moveaxis(log.observations, -1, 0)
        fit = om.fit(data := changed(log, np.stack([x, second(x, y)], -1)), 2, key=KEY)
        assert note in fit.notes[0] and fit.model.means[0, 0] < -0.5 < 1 < fit.model.means[1, 0]
        assert om.log_likelihood(fit.model, data).sum() == pytest.approx(fit.log_likelihood, rel=1e-4)


def test_shared_components_meet_alpha():
    truth = om.GaussianPOMDP.from_probs(
        [0.5, 0.5],
        [[[0.9, 0.1], [0.1, 0.9]]],
        [[-3], [0], [3]],
        np.ones((3, 1)),
        weights=[[0.5, 0.4, 0.1], [0.1, 0.4, 0.5]],
    )
    data = om.simulate(truth, om.Policy.uniform(1, 8), 250, KEY)
    fit = om.fit(data, 2, components=3, alpha=0.75, key=KEY, restarts=3)
    assert om.revealing(truth) < 0.7 and fit.revealing > 0.7498
    np.testing.assert_allclose(np.sort(fit.model.means[:, 0]), [-3, 0, 3], atol=0.5)


def test_the_interval_for_one_mean_reward_is_the_normal_one():
    paid = np.random.default_rng(0).normal(3, 2, (400, 1))
    data = om.Episodes.from_arrays(np.zeros((400, 2), int), rewards=paid)
    fit = om.fit(data, 1, normal_rewards=True, key=KEY, restarts=1)
    assert (fit.model.state_reward.item(), fit.model.reward_noise.item()) == pytest.approx(
        (paid.mean(), paid.std()), rel=1e-3
    )
    expected = norm.interval(0.95, paid.mean(), paid.std() / 20)
    assert om.value_interval(fit, data, om.Policy.fixed([0])) == pytest.approx(expected, abs=0.003)
