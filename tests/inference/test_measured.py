import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy.stats import poisson

import omle_jax as om
from omle_jax.inference import chunks, layouts
from tests.measured import FORMS, Poisson, arguments, enumerated, episodes


def assert_as_enumerated(given, data, tolerance):
    model = om.GaussianPOMDP.from_probs(**given)
    scores, beliefs = om.log_likelihood(model, data), om.beliefs(model, data, smoothed=True)
    for episode in range(len(data)):
        score, smoothed = enumerated(given, data, episode)
        assert scores[episode] == pytest.approx(score, rel=tolerance, abs=tolerance)
        np.testing.assert_allclose(beliefs[episode, : len(smoothed)], smoothed, atol=tolerance)


def assert_slope_is_right(given, data):
    arrays, rest = eqx.partition(om.GaussianPOMDP.from_probs(**given), eqx.is_inexact_array)
    point, unravel = ravel_pytree(arrays)
    total = jax.jit(
        jax.value_and_grad(lambda x: om.log_likelihood(eqx.combine(unravel(x), rest), data) @ data.weights)
    )
    step = 1e-6 * np.random.default_rng(0).normal(size=point.shape)
    assert total(point)[1] @ step == pytest.approx(
        float(total(point + step)[0] - total(point - step)[0]) / 2, rel=1e-5
    )


@pytest.mark.parametrize("form", FORMS)
def test_likelihood_beliefs_and_gradient_with_gaps(form, float64):
    assert_as_enumerated(arguments(form), episodes(), 1e-9)
    assert_slope_is_right(arguments(form), episodes())


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_whole_vectors_in_any_unit_and_far_from_zero(unit):
    given, points = arguments("full"), np.random.default_rng(0).normal(size=(4, 4, 3))
    given |= {"means": (given["means"] + 30) * unit, "covariances": given["covariances"] * unit**2}
    data = om.Episodes.from_arrays((points + 30) * unit, [[0, 1, 1]] * 4, rewards=np.zeros((4, 3)))
    assert_as_enumerated(given, data, 1e-4)


@pytest.mark.slow
def test_an_outlier_that_only_an_unreachable_state_explains(float64):
    given = {"start": [1, 0], "transition": [[[1, 0], [0, 1]], [[0.5, 0.5], [0, 1]]]}
    given |= {"means": np.array([[1.0], [-1.0]]), "covariances": np.full((2, 1), 0.5)}
    points = [[[-900], [0.3], [1]], [[1], [-900], [700]], [[1], [-900], [1]]]
    data = om.Episodes.from_arrays(points, [[0, 1], [1, 0], [0, 1]], rewards=np.zeros((3, 2)))
    assert_as_enumerated(given, data, 1e-9)
    assert_slope_is_right(given, data)


@pytest.mark.parametrize("name", ["IN_GROUPS", "IN_SEGMENTS"])
def test_the_other_recursions_agree(name, monkeypatch, float64):
    model, data = om.GaussianPOMDP.from_probs(**arguments("diagonal"), reward_noise=0.8), episodes(40, 14)

    def counted(recursion):
        monkeypatch.setattr(chunks, "chunks_for", lambda *_: (40, recursion))
        return ravel_pytree(jax.jit(lambda: chunks.expected_counts(model.tables(), data, data.weights))())[0]

    np.testing.assert_allclose(counted(getattr(layouts, name)), counted(layouts.IN_COLUMNS), atol=1e-8)


def test_a_density_of_ones_own_equals_its_table_of_counts():
    rates, start, moves = np.array([[1.0], [4.0]]), [0.3, 0.7], [[[0.9, 0.1], [0.2, 0.8]]]
    counting = om.POMDP.from_probs(start, moves, density=Poisson(jnp.log(rates)))
    table = om.POMDP.from_probs(start, moves, poisson.pmf(np.arange(30), rates))
    data, vectors = ([[0, 3, None, 7]], [[[0], [3], None, [7]]])
    expected = np.asarray(om.log_likelihood(table, om.Episodes.from_lists(data)))
    assert om.log_likelihood(counting, om.Episodes.from_lists(vectors)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("model", "observations", "message"),
    [
        (om.worlds.riverswim, [[[0.5], [1.5]]], "vectors of length 1, but the model shows symbols"),
        (
            lambda: om.GaussianPOMDP.from_probs(**arguments("full")),
            [[0, 1]],
            "symbols, but the model shows vec",
        ),
        (lambda: om.GaussianPOMDP.from_probs(**arguments("full")), [[[0, 1]]], "length 2, but .* length 3"),
        (
            lambda: om.POMDP.from_probs([1], [[[1]]], density=Poisson(jnp.zeros((1, 2)))),
            [[[1, None]]],
            "all of a",
        ),
        (om.worlds.riverswim, [[[1, 2], [3]]], r"observations\[0\]\[1\] has 1 numbers"),
        (om.worlds.riverswim, [[[np.inf]]], "the limit is"),
    ],
)
def test_episodes_of_the_wrong_kind_are_refused(model, observations, message):
    with pytest.raises(om.InputError, match=message):
        om.log_likelihood(model(), om.Episodes.from_lists(observations))
