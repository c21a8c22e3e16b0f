from functools import partial

import jax
import numpy as np
import pytest
from scipy.optimize import minimize

import omle_jax as om
from omle_jax.solvers.fitting.maximum import MaximumLikelihood
from tests.oracles import Reference, model_m

SOLVER = "omle_jax.solvers.fitting.fit.MaximumLikelihood"
KEY = jax.random.key(0)


def played(model, horizon=6, episodes=400, seed=0):
    return om.simulate(model, om.Policy.uniform(model.actions, horizon), episodes, jax.random.key(seed))


@pytest.mark.parametrize("shape", [(False, "plain", "observation"), (True, "by action", "distribution")])
def test_the_fit_is_at_least_as_likely_as_the_truth(shape):
    truth = Reference.random(shape).model()
    data = played(truth, horizon=3)
    fit = om.fit(data, states=3, stationary=truth.stationary, key=KEY)
    assert fit.converged
    assert fit.model.emits_by_action == truth.emits_by_action
    assert fit.log_likelihood >= om.log_likelihood(truth, data).sum()
    assert fit.log_likelihood == pytest.approx(float(om.log_likelihood(fit.model, data).sum()), rel=1e-5)
    # The rewards were learned too, in whichever form they came.
    steps = np.asarray(om.simulate(fit.model, om.Policy.uniform(2, 3), 20_000, KEY).rewards)
    np.testing.assert_allclose(steps.mean(0), np.asarray(data.rewards).mean(0), atol=0.15)


def test_two_fits_agree_after_alignment_and_the_second_compiles_nothing(compilations):
    data = played(model_m())
    first = om.fit(data, states=2, key=KEY)
    fewer, key = data[:390], jax.random.key(1)
    with compilations() as compiled:
        om.fit(fewer, states=2, key=key)
    assert compiled == []
    second = om.align(om.fit(data, states=2, key=key).model, first.model)
    np.testing.assert_allclose(second.transition, first.model.transition, atol=0.01)
    np.testing.assert_allclose(second.emission, first.model.emission, atol=0.01)


def test_weights_count_as_copies_at_any_scale():
    data = played(model_m())
    copies = om.fit(data[[*range(400), *range(100)]], states=2, key=KEY)
    for scale in (1, 0.1):
        weights = scale * np.repeat([2, 1], [100, 300])
        weighted = om.fit(
            om.Episodes.from_arrays(data.observations, data.actions, weights=weights), states=2, key=KEY
        )
        assert weighted.log_likelihood / scale == pytest.approx(copies.log_likelihood, abs=0.02)


def test_a_fit_stopped_by_its_limit_has_not_converged():
    fit = om.fit(played(model_m()), states=2, key=KEY, max_iterations=3)
    assert (fit.converged, fit.iterations) == (False, 3)


def test_alternating_symbols_are_fitted_exactly():
    fit = om.fit(om.Episodes.from_lists([[0, 1] * 50]), states=2, key=KEY)
    assert -0.01 < fit.log_likelihood <= 1e-4


def test_an_unvisited_row_is_a_distribution_and_is_noted():
    fit = om.fit(om.simulate(model_m(), om.Policy.fixed([0] * 6), 400, KEY), states=2, actions=2, key=KEY)
    np.testing.assert_allclose(fit.model.transition[1], 0.5, atol=1e-6)
    assert fit.notes == (
        "unsupported by the data, which never visit them: transition[1, 0], transition[1, 1]",
    )


def test_the_penalised_fit_is_the_constrained_maximum():
    data, alpha = played(model_m()), 0.8
    free, held = om.fit(data, states=2, key=KEY), om.fit(data, states=2, key=KEY, alpha=alpha)
    assert free.revealing < alpha - 0.05
    assert np.linalg.svd(held.model.emission, compute_uv=False)[-1] >= alpha - 0.001
    assert held.converged

    def rows(x):
        return np.stack([x, 1 - x], axis=-1).clip(1e-9)

    def loss(x):
        start, transition, emission = rows(x[0]), rows(x[1:5].reshape(2, 2)), rows(x[5:])
        mass = start * emission.T[data.observations[:, 0]]
        for action, seen in zip(np.asarray(data.actions).T, np.asarray(data.observations).T[1:], strict=True):
            mass = np.einsum("ns,nsu->nu", mass, transition[action]) * emission.T[seen]
        return -np.log(mass.sum(1)).mean()

    revealing = {"type": "ineq", "fun": lambda x: np.linalg.svd(rows(x[5:]), compute_uv=False)[-1] - alpha}
    peer = minimize(
        loss, [0.6, 0.7, 0.2, 0.1, 0.6, 0.95, 0.1], bounds=[(0, 1)] * 7, constraints=revealing, tol=1e-10
    )
    assert held.log_likelihood == pytest.approx(-len(data) * peer.fun, abs=0.03)


@pytest.mark.parametrize("restarts", [0, 12])
def test_init_keeps_its_zeros_names_and_order_of_states(restarts):
    def chain(stay):
        emission = [[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]]
        return om.POMDP.from_probs(
            [1, 0], [[[stay, 1 - stay], [0, 1]]], emission, state_names=["new", "worn"]
        )

    fit = om.fit(played(chain(0.8)), init=chain(0.3), key=KEY, restarts=restarts)
    assert (fit.model.start[1], fit.model.transition[0, 1, 0]) == (0, 0)
    assert fit.model.transition[0, 0, 0] == pytest.approx(0.8, abs=0.03)
    assert fit.model.names.states == ("new", "worn")


def test_data_that_the_zeros_of_init_forbid_are_refused():
    init = om.POMDP.from_probs([1], [[[1]]], [[1, 0]])
    with pytest.raises(om.InputError, match="episode 1 is impossible"):
        om.fit(om.Episodes.from_lists([[0, 0], [0, 1]]), init=init, key=KEY, restarts=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"states": 3, "alpha": 0.1},
            r"at most 2 states can be told apart, not 3. Use m=2 .* or states=2, or alpha=0",
        ),
        ({"states": 2, "alpha": 1.5}, "smaller alpha"),
        ({}, "states="),
        ({"states": 0}, "states must be"),
        ({"states": 10**6}, "limit"),
        ({"states": 2, "observations": 1}, r"observations\[\d+, \d+\] is 1"),
        ({"states": 3, "init": model_m()}, "contradicts init"),
    ],
)
def test_impossible_requests_are_refused_with_the_remedy(arguments, message):
    with pytest.raises(om.InputError, match=message):
        om.fit(played(model_m()), key=KEY, **arguments)


def test_a_large_log_is_explored_on_a_sample_and_finished_whole(monkeypatch):
    data = played(model_m())
    whole = om.fit(data, states=2, key=KEY)
    monkeypatch.setattr(SOLVER, partial(MaximumLikelihood, sample_steps=256))
    assert om.fit(data, states=2, key=KEY).log_likelihood == pytest.approx(whole.log_likelihood, abs=0.01)


@pytest.mark.optimised
def test_one_long_episode_is_explored_on_windows_and_finished_whole(monkeypatch):
    data = om.simulate(model_m(), om.Policy.uniform(2, 8192), 1, KEY)
    monkeypatch.setattr(SOLVER, partial(MaximumLikelihood, sample_steps=2048))
    fit = om.fit(data, states=2, key=KEY, restarts=3)
    assert fit.converged
    assert 0 < fit.log_likelihood - om.log_likelihood(model_m(), data)[0] < 12  # half a χ² with 7 degrees


def test_the_penalty_parts_states_that_start_alike_and_that_the_data_keep_alike():
    alike = om.POMDP.from_probs([0.5, 0.5], np.full((1, 2, 2), 0.5), np.full((2, 3), 1 / 3))
    for seen in ([0, 0, 0], [1, 1, 1], [0, 1, 2]):
        fit = om.fit(om.Episodes.from_lists([seen]), init=alike, alpha=0.3, restarts=0, key=KEY)
        assert np.linalg.svd(fit.model.emission, compute_uv=False).min() >= 0.299


@pytest.mark.parametrize("weights", [[0.5, 0.25, 0.25], [0.34, 0.34, 0.34], [1e-6] * 3])
def test_weights_that_are_shares_are_refused(weights):
    with pytest.raises(om.InputError, match="a weight is a count"):
        om.fit(om.Episodes.from_lists([[0, 1], [1, 1], [0, 0]], weights=weights), states=2, key=KEY)
