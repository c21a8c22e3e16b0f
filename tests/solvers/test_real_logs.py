import jax
import jax.numpy as jnp
import numpy as np
import pytest

import omle_jax as om
from benchmarks.real_logs import DIPPER, RLMS, Recapture

KEY = jax.random.key(0)


def test_the_dippers_have_their_published_likelihood_and_interval(public_data):
    data = om.read_log(public_data / "logs" / "dipper.csv")
    fit = om.fit(data, init=Recapture(jnp.zeros(3)), key=KEY)
    assert (fit.log_likelihood, fit.converged) == (pytest.approx(-330.05139, abs=1e-3), True)
    flood = om.interval(fit, data, lambda model: jax.nn.sigmoid(model.logits[0]))
    np.testing.assert_allclose(flood, DIPPER["flood"], atol=5e-4)


def test_the_panel_has_its_published_likelihoods_and_bic(public_data):
    comparison = om.compare_states(om.read_log(public_data / "logs" / "rlms.csv"), [1, 4], key=KEY)
    assert (comparison.by_bic, comparison.by_held_out) == (4, 4)
    for states, bic in ((1, 29917.25), (4, 27016.78)):
        assert comparison.fits[states].log_likelihood == pytest.approx(RLMS[states], abs=0.05)
        assert comparison.fits[states].bic == pytest.approx(bic, abs=0.1)
        assert comparison.held_out[states] == pytest.approx(RLMS[states] / 4, rel=0.05)
    satisfaction = comparison.fits[4].model.emission @ np.arange(5)
    assert np.all(np.diff(satisfaction) > 0)
