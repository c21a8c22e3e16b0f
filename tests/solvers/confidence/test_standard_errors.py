import jax
import jax.numpy as jnp
import numpy as np
import pytest

import omle_jax as om
from benchmarks.real_logs import Recapture

KEY = jax.random.key(0)


def test_seen_states_have_binomial_errors_and_the_rest_is_marked():
    data = om.Episodes.from_lists([[0, 0], [0, 1], [1, 1], [1, 0]], weights=[30, 10, 5, 15])
    init = om.POMDP.from_probs(np.ones(3) / 3, np.ones((1, 3, 3)) / 3, np.eye(3))
    errors = om.standard_errors(om.fit(data, init=init, key=KEY, restarts=0), data)
    np.testing.assert_allclose(errors.start, [np.sqrt(2 / 9 / 60)] * 2 + [np.nan], rtol=1e-4)
    np.testing.assert_allclose(
        errors.transition[0, :, 0], [np.sqrt(3 / 16 / 40), np.sqrt(3 / 16 / 20), np.nan], rtol=1e-4
    )
    assert errors.marks.transition[0].tolist() == [["", "", "boundary"]] * 2 + [["unidentified"] * 3]
    assert (errors.emission == 0).all() and (errors.marks.emission == "fixed").all()
    assert len(errors.to_frame()) == 12


def test_a_ridge_leaves_its_parameters_without_errors():
    """One coin seen once tells one number, and the model has three."""
    data = om.Episodes.from_lists([[0], [1]], weights=[70, 30])
    init = om.POMDP.from_probs([0.5, 0.5], [np.eye(2)], [[0.8, 0.2], [0.4, 0.6]])
    errors = om.standard_errors(om.fit(data, init=init, key=KEY, restarts=0), data)
    assert np.isnan(errors.start).all() and np.isnan(errors.emission).all()
    assert (errors.marks.emission == "unidentified").all()


def test_the_dippers_survival_has_its_published_wald_interval(public_data):
    data = om.read_log(public_data / "logs" / "dipper.csv")
    init = Recapture(jnp.zeros(3)).pomdp()
    fit = om.fit(data, init=init, tied={"transition": [0, -1]}, key=KEY, restarts=0)
    errors = om.standard_errors(fit, data)
    limits = [errors.low.transition[:, 0, 0], errors.high.transition[:, 0, 0]]
    np.testing.assert_allclose(limits, [[0.5105] * 2, [0.6088] * 2], atol=1e-4)


@pytest.mark.slow
def test_a_class_of_your_own_has_errors_for_its_arrays(public_data):
    data = om.read_log(public_data / "logs" / "dipper.csv")
    fit = om.fit(data, init=Recapture(jnp.zeros(3)), key=KEY)
    information = -jax.hessian(lambda x: om.log_likelihood(Recapture(x), data).sum())(fit.model.logits)
    expected = np.sqrt(np.diag(np.linalg.inv(information)))
    np.testing.assert_allclose(om.standard_errors(fit, data).parameters["logits"], expected, rtol=2e-3)


def test_one_state_has_the_textbook_errors_far_from_zero_too():
    rng = np.random.default_rng(0)
    frame = {
        "x": rng.normal(1e8, 2, 400),
        "n": rng.poisson(3, 400) * 1.0,
        "none": np.zeros(400),
        "episode": np.arange(400),
    }
    frame["n"][:100] = np.nan
    data = om.Episodes.from_frame(frame, step=None, numeric=["x"], counts=["n", "none"])
    errors = om.standard_errors(fit := om.fit(data, 1, key=KEY, restarts=1), data)
    assert fit.model.means.item() == pytest.approx(frame["x"].mean(), abs=1e-3)
    assert errors.means.item() == pytest.approx(frame["x"].std() / 20, rel=1e-3)
    assert errors.deviations.item() == pytest.approx(frame["x"].std() / 800**0.5, rel=1e-3)
    assert errors.rates["n"].item() == pytest.approx(np.sqrt(np.nanmean(frame["n"]) / 300), rel=1e-3)
    assert errors.marks.rates["none"].item() == "boundary"


def test_an_estimate_far_smaller_than_its_error_is_on_the_boundary():
    data = om.Episodes.from_lists([[0], [1]], weights=[5, 0.004])
    errors = om.standard_errors(om.fit(data, 1, key=KEY, restarts=1), data)
    assert errors.marks.emission.tolist() == [["boundary", "boundary"]]


def test_a_zero_that_is_barely_held_leaves_the_others_as_unsure_as_if_it_were_free():
    """With known emissions, the start is a linear function of the shares seen."""
    emission, count = np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6], [0.5, 0.45, 0.05]]), 500
    shares = np.array([0.61, 0.4, -0.01]) @ emission
    data = om.Episodes.from_lists([[0], [1], [2]], weights=count * shares)
    init = om.POMDP.from_probs(np.ones(3) / 3, [np.eye(3)], emission)
    errors = om.standard_errors(om.fit(data, init=init, pinned={"emission": True}, key=KEY, restarts=0), data)
    inverse = np.linalg.inv(emission)
    free = np.sqrt(np.diag(inverse.T @ (np.diag(shares) - np.outer(shares, shares)) @ inverse) / count)
    assert errors.marks.start[2] == "boundary" and errors.start[0] == pytest.approx(free[0], rel=0.05)
