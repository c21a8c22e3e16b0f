import jax
import numpy as np
import pytest
from hmmlearn import hmm

import omle_jax as om
from tests.oracles import H, Reference, S, as_data, model_m

START, MOVES = np.array([0.5, 0.3, 0.2]), np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.3, 0.1, 0.6]])


def test_paths_probabilities_and_forecasts_equal_brute_force(reference):
    episodes = reference.episodes(12)
    paths, rows = (
        om.decode(reference.model(), data := as_data(episodes)),
        om.decode_rows(reference.model(), data),
    )
    first = int(reference.shows(0, None) is None)
    for at, (seen, taken, paid) in enumerate(episodes):
        joint = reference.paths(seen, taken, paid)
        assert joint[tuple(paths[at, : len(seen)])] == pytest.approx(joint.max(), rel=1e-5)
        assert (paths[at, len(seen) :] == -1).all()
        for (_, row), t in zip(rows[rows.episode == at].iterrows(), range(first, len(seen)), strict=True):
            assert row.state == paths[at, t]
            np.testing.assert_allclose(
                row.filter(like="p_state").astype(float), reference.belief(t, seen, taken, paid), atol=1e-5
            )
            before = reference.belief(t, [*seen[:t], None], taken[:t], paid[:t])
            shows = before @ reference.shows(t, taken[t - 1] if t else None)
            np.testing.assert_allclose(row.filter(like="forecast_").astype(float), shows, atol=1e-5)
            assert np.isnan(row.residual) == (seen[t] is None)


@pytest.mark.parametrize("shape", [(True, "by action", "state"), (False, "plain", "both")])
def test_a_forecast_goes_on_from_each_episodes_own_end(shape):
    reference = Reference.random(shape)
    episodes = [each for each in reference.episodes(12) if len(each[1]) <= H - 2]
    found = om.forecast(reference.model(), as_data(episodes), steps=2, actions=[1, 0])
    for at, (seen, taken, _) in enumerate(episodes):
        for step, action in enumerate([1, 0]):
            belief = reference.belief(t := len(seen) + step, [*seen, None, None], [*taken, 1, 0])
            np.testing.assert_allclose(found.states[at, step], belief, atol=1e-5)
            np.testing.assert_allclose(
                found.observations[at, step], belief @ reference.shows(t, action), atol=1e-5
            )
    assert found.states.shape == (len(episodes), 2, S)


@pytest.mark.parametrize("kind", ["normal", "counts"])
def test_long_paths_equal_hmmlearns(kind):
    if kind == "normal":
        peer = hmm.GaussianHMM(3, random_state=0)
        peer.means_, peer.covars_ = (
            np.array([[0.0, 0], [1, 1], [2, -1]]),
            np.array([[1, 2], [0.5, 1], [1, 1]]),
        )
        peer.n_features = 2
        model = om.GaussianPOMDP.from_probs(START, [MOVES], peer.means_, peer.covars_)
    else:
        peer = hmm.PoissonHMM(3, random_state=0)
        peer.lambdas_ = np.array([[1.3], [4.1], [22.0]])
        model = om.MixedPOMDP.from_probs(START, [MOVES], {"n": om.parts.poisson(peer.lambdas_[:, 0])})
    peer.startprob_, peer.transmat_ = START, MOVES
    points = peer.sample(3000)[0]
    data = om.Episodes.from_arrays(points[None] * 1.0)
    np.testing.assert_array_equal(om.decode(model, data)[0], peer.decode(points)[1])
    assert om.log_likelihood(model, data)[0] == pytest.approx(peer.score(points), rel=2e-6)
    rows = om.decode_rows(model, data)
    np.testing.assert_allclose(rows.filter(like="p_state"), peer.predict_proba(points), atol=2e-5)
    residuals = rows.filter(like="residual").to_numpy()
    assert abs(residuals.mean()) < 0.06 and abs(residuals.std() - 1) < 0.06


def test_a_state_comes_back_after_long_evidence_against_it():
    model = om.POMDP.from_probs([0.5, 0.5], [np.eye(2)], [[0.9, 0.1], [0.1, 0.9]])
    assert (om.decode(model, om.Episodes.from_lists([[0] * 60 + [1] * 120])) == 1).all()


def test_an_impossible_episode_is_named_or_under_jit_has_no_path():
    model, data = (
        om.POMDP.from_probs([1, 0], [np.eye(2)], np.eye(2)),
        om.Episodes.from_lists([[0, 0], [0, 1]]),
    )
    for function in (om.decode, om.forecast):
        with pytest.raises(om.InputError, match="episode 1 is impossible"):
            function(model, data)
    assert jax.jit(om.decode)(model, data).tolist() == [[0, 0], [-1, -1]]


@pytest.mark.parametrize(
    ("actions", "complaint"), [(None, "needs actions="), ([0], r"shape \[2\]"), (5, "action must be")]
)
def test_a_forecast_needs_its_actions(actions, complaint):
    with pytest.raises(om.InputError, match=complaint):
        om.forecast(model_m(), om.Episodes.from_lists([[0, 1]], [[0]]), 2, actions)
