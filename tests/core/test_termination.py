"""The last vector of a terminated episode, against sums over the paths of a model without any end state."""

import itertools
from functools import cache

import jax
import numpy as np
import pytest
from bs4 import BeautifulSoup
from scipy.stats import norm

import omle_jax as om

KEY = jax.random.key(0)
START, MEANS, DEVIATIONS = np.array([0.7, 0.3]), np.array([0.0, 2.5]), np.array([1.0, 0.7])
# By action and state: the chances of going on in each state, and then of terminating in each.
STEPS = np.array(
    [[[0.75, 0.15, 0.02, 0.08], [0.1, 0.55, 0.03, 0.32]], [[0.45, 0.05, 0.45, 0.05], [0.5, 0.3, 0.15, 0.05]]]
)
PAID = np.array([[1.0, -1.0], [2.0, 0.0]])
OWN, MIXED = np.eye(2), np.array([[0.8, 0.2], [0.3, 0.7]])
STATES = ("well", "ill", "well (end)", "ill (end)", "(end)")
# The readings, the actions, and whether it terminated.
EPISODES = [
    ([0.3, 1.4, 2.9], [0, 1], True),
    ([0.3, 1.4, -0.6], [0, 1], True),
    ([2.0, np.nan, np.nan], [0, 0], True),
    ([1.1, 0.2, np.nan, np.nan], [1, 0, 0], False),
    ([1.2, 1.3], [0], True),
    ([1.2], [], False),
]


def closing_model(shares=OWN, **changes):
    transition, weights = np.zeros((2, 5, 5)), np.zeros((5, 3))
    transition[:, :2, :4], transition[:, 2:, 4] = STEPS, 1
    weights[:4, :2], weights[4, 2] = np.tile(shares, (2, 1)), 1
    given = {
        "start": np.pad(START, (0, 3)),
        "transition": transition,
        "weights": weights,
        "state_reward": np.pad(PAID, ((0, 0), (0, 3))),
        "state_names": STATES,
        "observation_names": ["0", "1", "(end)"],
    }
    return om.GaussianPOMDP.from_probs(
        means=MEANS[:, None], covariances=DEVIATIONS[:, None] ** 2, **given | changes
    )


def episodes(rows=EPISODES):
    readings, actions, ended = zip(*rows, strict=True)
    return om.Episodes.from_lists([[[x] for x in own] for own in readings], actions, terminated=ended)


def joint(readings, actions, ended, start=START, steps=STEPS, shares=OWN, moments=(MEANS, DEVIATIONS)):
    """The density of an episode together with each path of two states, with an axis for each row."""
    found = np.zeros((2,) * len(readings))
    for path in itertools.product(range(2), repeat=len(readings)):
        found[path] = start[path[0]]
        for t, action in enumerate(actions):
            found[path] *= steps[action, path[t], path[t + 1] + 2 * (ended and t == len(actions) - 1)]
        for state, x in zip(path, readings, strict=True):
            found[path] *= 1 if np.isnan(x) else shares[state] @ norm.pdf(x, *moments)
    return found


def marginals(paths):
    return np.array([np.moveaxis(paths, t, 0).reshape(2, -1).sum(1) for t in range(paths.ndim)]) / paths.sum()


@cache
def log(shares=False):
    model = closing_model(MIXED if shares else OWN)
    return om.simulate(model, om.Policy.uniform(2, 4), 3000, KEY, keep_states=True)


@cache
def fitted():
    return om.fit(log(), 2, key=KEY, restarts=4)


@pytest.mark.parametrize("shares", [OWN, MIXED], ids=["own", "mixed"])
def test_likelihoods_beliefs_and_paths_count_the_last_vector(shares):
    model, data = closing_model(shares), episodes()
    expected = [joint(*episode, shares=shares) for episode in EPISODES]
    np.testing.assert_allclose(om.log_likelihood(model, data), np.log([x.sum() for x in expected]), rtol=1e-5)
    rows, paths, beliefs = om.decode_rows(model, data), om.decode(model, data), om.beliefs(model, data)
    assert [name for name in rows if "state" in name] == ["state", "p_state_well", "p_state_ill"]
    for at, ((readings, actions, ended), each) in enumerate(zip(EPISODES, expected, strict=True)):
        own, best = rows[rows.episode == at], np.array(np.unravel_index(each.argmax(), each.shape))
        np.testing.assert_allclose(own[["p_state_well", "p_state_ill"]], marginals(each), atol=1e-5)
        assert own.state.tolist() == [STATES[state] for state in best]
        assert own.residual.isna().tolist() == np.isnan(readings).tolist()
        assert paths[at, len(actions)] == best[-1] + 2 * ended
        last = np.roll(np.pad(marginals(each)[-1], (0, 3)), 2 * ended)
        np.testing.assert_allclose(beliefs[at, len(actions)], last, atol=1e-5)


@pytest.mark.parametrize("episode", EPISODES[1:4])
def test_a_belief_is_updated_by_the_last_vector(episode):
    (readings, actions, ended), model = episode, closing_model(MIXED)
    belief, total = om.first_belief(model, [readings[0]]), 0
    for t, action in enumerate(actions, 1):
        is_last = ended and t == len(actions)
        belief, log_prob = om.update_belief(model, belief, action, [readings[t]], terminated=is_last)
        total += log_prob
    paths, opening = joint(*episode, shares=MIXED), joint(readings[:1], [], False, shares=MIXED)
    assert total == pytest.approx(np.log(paths.sum() / opening.sum()), abs=1e-5)
    np.testing.assert_allclose(belief[2 * ended :][:2], marginals(paths)[-1], atol=1e-5)


def test_a_simulated_episode_terminates_in_a_closing_state_and_shows_its_vector():
    data = log()
    last = np.arange(len(data)), np.asarray(data.lengths)
    states, readings = np.asarray(data.states)[last], np.asarray(data.observations)[last][:, 0]
    assert np.array_equal(states >= 2, data.terminated) and states.max() == 3
    np.testing.assert_allclose([readings[states == 2].mean(), readings[states == 3].mean()], MEANS, atol=0.1)
    first_step = START @ STEPS.mean(0)[:, 2:].sum(1)
    assert np.mean(np.asarray(data.lengths) == 1) == pytest.approx(first_step, abs=0.03)


def test_values_count_no_reward_after_the_end():
    expected = sum(START @ np.linalg.matrix_power(STEPS.mean(0)[:, :2], t) @ PAID.mean(0) for t in range(4))
    uniform = om.Policy.uniform(2, 4)
    assert om.value(closing_model(), uniform) == pytest.approx(expected, abs=1e-5)
    assert om.value(fitted().model, uniform) == pytest.approx(expected, abs=0.1)
    everywhere = closing_model().with_rewards(state_reward=np.ones((2, 5)))
    assert om.value(everywhere, uniform) == pytest.approx(np.asarray(log().lengths).mean(), abs=0.06)


def test_a_fit_finds_the_state_in_which_episodes_terminate():
    fit, data = fitted(), log()
    assert fit.model.names.states == ("0", "1", "0 (end)", "1 (end)", "(end)") and not fit.notes
    np.testing.assert_allclose(fit.model.transition[:, :2, :4], STEPS, atol=0.04)
    np.testing.assert_allclose(fit.model.means[:, 0], MEANS, atol=0.06)
    assert fit.parameters == 1 + 2 * 2 * 3 + 2 * 2 + 2 * 2 * 3  # start, steps, moments, reward levels
    assert fit.revealing == pytest.approx(float(om.revealing(closing_model())), abs=0.02)
    assert fit.revealing > 0.8
    own = fit.model
    moments = np.asarray(own.means)[:, 0], np.sqrt(own.covariances)[:, 0, 0]
    steps = np.asarray(own.transition)[:, :2, :4]
    expected = [joint(*each, np.asarray(own.start), steps, moments=moments).sum() for each in EPISODES]
    np.testing.assert_allclose(om.log_likelihood(own, episodes()), np.log(expected), rtol=1e-5)
    assert fit.log_likelihood == pytest.approx(float(om.log_likelihood(own, data).sum()), rel=1e-5)


def test_with_one_state_the_fit_has_the_moments_of_every_row_and_the_share_that_terminated():
    fit = om.fit(
        episodes(rows := [(x, [0] * len(a), ended) for x, a, ended in EPISODES]), 1, key=KEY, restarts=1
    )
    readings = np.concatenate([row[0] for row in rows])
    assert fit.model.means.item() == pytest.approx(np.nanmean(readings), abs=1e-3)
    assert fit.model.covariances.item() == pytest.approx(np.nanvar(readings), abs=1e-3)
    np.testing.assert_allclose(fit.model.transition[0, 0], [0.6, 0.4, 0], atol=1e-3)


@pytest.mark.slow
def test_a_closing_state_shares_the_fitted_weights_of_its_own():
    data = log(shares=True)
    fit = om.fit(data, 2, components=2, key=KEY, restarts=2)
    np.testing.assert_allclose(fit.model.emission[2:4], fit.model.emission[:2], atol=1e-6)
    assert fit.parameters == fitted().parameters + 2
    aligned, components = om.align(fit.model, closing_model(MIXED)), np.argsort(fit.model.means[:, 0])
    np.testing.assert_allclose(aligned.emission[:4, components], np.tile(MIXED, (2, 1)), atol=0.05)
    np.testing.assert_allclose(aligned.transition[:, :2, :4], STEPS, atol=0.04)


def test_a_fit_is_saved_and_reported_with_its_closing_states(tmp_path):
    om.save(fitted(), tmp_path / "fit.safetensors")
    assert om.load(tmp_path / "fit.safetensors").model.termination == fitted().model.termination
    om.write_report(fitted(), log(), tmp_path / "page.html")
    page = BeautifulSoup((tmp_path / "page.html").read_text(encoding="utf-8"), "html.parser")
    assert "2 hidden states" in page.text and "no standard errors" not in page.text
    assert {state.text for state in page.select(".path b")} == {"0", "1"}


@pytest.mark.slow
def test_without_last_vectors_the_end_is_one_state_and_an_init_like_that_says_what_it_leaves_out():
    blank = [([*x[:-1], np.nan] if ended else x, actions, ended) for x, actions, ended in EPISODES]
    plain = om.fit(episodes(blank), 1, key=KEY, restarts=1).model
    assert plain.names.states == ("0", "(end)")
    fit = om.fit(episodes(), init=plain, key=KEY, restarts=0)
    assert any("3 terminated episodes do not count" in note for note in fit.notes)
    rows = om.decode_rows(fit.model, episodes()[:1])
    assert rows.state.isna().tolist() == rows.residual.isna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"state_reward": np.ones((2, 5))}, "must pay nothing"),
        ({"transition": np.full((2, 5, 5), 0.2)}, "move only to"),
        ({"weights": np.eye(3)[[0, 1, 1, 0, 2]]}, "the weights of the state that it closes"),
    ],
)
def test_closing_states_that_do_not_close_are_refused(changes, message):
    with pytest.raises(om.InputError, match=message):
        closing_model(**changes)
