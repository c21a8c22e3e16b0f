"""A step without an observation did not end its episode, since an end is always recorded."""

import equinox as eqx
import jax
import numpy as np
import pytest
from scipy.sparse import csr_array

import omle_jax as om
from omle_jax.core.matching import matched
from omle_jax.inference.paths import sampled_counts

ENDS = np.array([0.1, 0.4])  # by action
MOVES = [[[1 - chance, chance], [0, 1]] for chance in ENDS]
SHOWN = np.array([[[0.7, 0.3, 0], [0, 0, 1]], [[0.2, 0.8, 0], [0, 0, 1]]])
NAMES = {"state_names": ["on", "(end)"], "observation_names": ["x", "y", "(end)"]}
MODEL = om.POMDP.from_probs([1, 0], MOVES, SHOWN, **NAMES)
DATA = om.Episodes.from_lists(
    [[None, "x", None, None], [None, None, None, None], [None, "y", "(end)", None]],
    [[0, 1, 0], [1, 1, 0], [1, 0, 0]],
    terminated=[False, True, False],
)
CHANCES = [0.9 * 0.7 * 0.6 * 0.9, 0.6 * 0.6 * 0.1, 0.6 * 0.8 * 0.1]
STATES = [[0, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 1]]


@pytest.mark.parametrize(
    "model",
    [MODEL, om.SparsePOMDP.from_probs([1, 0], list(map(csr_array, MOVES)), SHOWN, **NAMES)],
    ids=["dense", "sparse"],
)
def test_likelihoods_and_beliefs(model):
    np.testing.assert_allclose(np.exp(om.log_likelihood(model, DATA)), CHANCES, rtol=1e-5)
    np.testing.assert_allclose(om.beliefs(model, DATA)[..., 1], STATES, atol=1e-6)
    belief, log_prob = om.update_belief(model, [1, 0], 1, None)
    np.testing.assert_allclose([*belief, np.exp(log_prob)], [1, 0, 0.6], rtol=1e-6)


def test_decoded_and_drawn_states():
    np.testing.assert_array_equal(om.decode(MODEL, DATA), STATES)
    counts = jax.jit(sampled_counts)(tables := MODEL.tables(), matched(DATA, tables), jax.random.key(0))
    np.testing.assert_allclose(counts.transition[0], [[[2, 2], [0, 1]], [[4, 0], [0, 0]]])


@pytest.mark.parametrize("is_vector", [False, True])
def test_the_fitted_chance_of_ending_is_the_share_of_steps_that_ended(is_vector):
    rng = np.random.default_rng(0)
    ends, seen = rng.geometric(0.1, 500), rng.integers(2, size=(500, 7))
    lengths = np.minimum(ends, 6)
    is_blank = (rng.random(seen.shape) < 0.5) | (np.arange(7) == ends[:, None])
    seen = np.where(is_blank, np.nan, seen)[..., None] if is_vector else np.where(is_blank, -1, seen)
    data = om.Episodes.from_arrays(seen, lengths=lengths, terminated=ends <= 6)
    fit = om.fit(data, 1, key=jax.random.key(0), restarts=1)
    assert fit.model.transition[0, 0, 1] == pytest.approx(np.sum(ends <= 6) / lengths.sum(), rel=1e-3)


def test_a_blank_step_after_the_end_says_nothing():
    np.testing.assert_array_equal(np.append(*om.update_belief(MODEL, [0, 1], 0, None)), [0, 1, 0])


def test_a_psr_agrees():
    np.testing.assert_allclose(np.exp(om.log_likelihood(om.PSR.from_pomdp(MODEL), DATA)), CHANCES, rtol=1e-4)


def test_a_state_that_only_sometimes_shows_the_end():
    model = om.POMDP.from_probs([1], [[[1]]], [[0.6, 0.3, 0.1]], observation_names=NAMES["observation_names"])
    data = om.Episodes.from_lists([[None, "x", None, None]], terminated=[True])
    score, slope = eqx.filter_value_and_grad(lambda own: om.log_likelihood(own, data).sum())(model)
    assert np.exp(score) == pytest.approx(0.6 * 0.9 * 0.1)
    counts = np.array([1 + 2 / 3, 1 / 3, 1])
    np.testing.assert_allclose(slope.logits.emission[0], counts - 3 * model.emission[0], atol=1e-5)


def test_a_saved_psr_keeps_the_outcomes_that_end_an_episode(tmp_path):
    names = {"state_names": ["on", "(end) won", "(end)"], "observation_names": ["x", "won", "(end)"]}
    model = om.POMDP.from_probs([1, 0, 0], [[[0.7, 0.2, 0.1], [0, 0, 1], [0, 0, 1]]], np.eye(3), **names)
    om.save(om.PSR.from_pomdp(model), tmp_path / "psr")
    data = om.Episodes.from_lists([["x", None, "won"], ["x", "x", None]], terminated=[True, False])
    np.testing.assert_allclose(np.exp(om.log_likelihood(om.load(tmp_path / "psr"), data)), [0.14, 0.49], 1e-4)
