import jax
import jax.numpy as jnp
import numpy as np
import pytest

import omle_jax as om
from tests import measured
from tests.differences import differences, of_logits
from tests.oracles import as_data, model_m


@jax.jit
def filtered(model, data):
    """The last belief of each episode, and the log-probability of all that follows o_0."""

    def step(belief, inputs):
        action, seen, t, paid = inputs
        return om.update_belief(model, belief, action, seen, t, reward=paid)

    def of_episode(seen, taken, paid):
        steps = taken, seen[1:], jnp.arange(len(taken)), paid
        last, log_probs = jax.lax.scan(step, om.first_belief(model, seen[0]), steps)
        return last, log_probs.sum()

    return jax.vmap(of_episode)(data.observations, data.actions, data.rewards)


def test_a_scan_equals_enumeration(reference):
    episodes = reference.episodes(8)
    for episode, belief, log_prob in zip(
        episodes, *jax.device_get(filtered(reference.model(), as_data(episodes))), strict=True
    ):
        np.testing.assert_allclose(belief, reference.belief(len(episode[1]), *episode), atol=1e-5)
        ratio = reference.paths(*episode).sum() / reference.paths(episode[0][:1], []).sum()
        assert log_prob == pytest.approx(np.log(ratio), abs=1e-5)


@pytest.mark.parametrize("form", measured.FORMS[2:])
def test_so_does_one_over_vectors_with_gaps(form):
    given, data = measured.arguments(form), measured.episodes()
    openings = om.Episodes.from_arrays(data.observations[:, :1], rewards=np.zeros((len(data), 0)))
    for at, (belief, log_prob) in enumerate(
        zip(*jax.device_get(filtered(om.GaussianPOMDP.from_probs(**given), data)), strict=True)
    ):
        total, smoothed = measured.enumerated(given, data, at)
        np.testing.assert_allclose(belief, smoothed[-1], atol=1e-4)
        assert log_prob == pytest.approx(total - measured.enumerated(given, openings, at)[0], abs=1e-3)


def test_an_outlier_that_favours_an_impossible_state_does_not_underflow():
    model = om.GaussianPOMDP.from_probs([1, 0], [np.eye(2)], [[0], [100]], [[1], [1]])
    belief, log_prob = om.update_belief(model, om.first_belief(model, None), 0, [100])
    assert (belief.tolist(), log_prob) == ([1, 0], pytest.approx(-5000.919))


def test_labels_and_a_model_class():
    belief, log_prob = om.update_belief(om.worlds.Tiger(), [0.5, 0.5, 0, 0], "listen", "hear-left")
    np.testing.assert_allclose([*belief, np.exp(log_prob)], [0.8, 0.2, 0, 0, 0.5], atol=1e-6)
    belief, log_prob = om.update_belief(om.worlds.Tiger(), belief, "listen", "treasure")
    assert (belief.tolist(), log_prob) == ([0] * 4, -np.inf)


def test_the_gradient_equals_finite_differences(float64):
    def loss(model):
        belief, log_prob = om.update_belief(model, om.first_belief(model, 1), 1, 0)
        return belief[0] * log_prob

    flat, function = of_logits(model_m(), loss)
    np.testing.assert_allclose(jax.jit(jax.grad(function))(flat), differences(function, flat), atol=1e-7)


def test_bad_input_is_refused_or_if_traced_gives_nan():
    lock, wrong = (
        om.worlds.lock(2, 2, 0.5, jax.random.key(0)),
        [(2, 0, 0), (-1, 0, 0), (0, 3, 0), (0, -2, 0), (0, 0, 2), (0, 0, -1)],
    )
    for arguments in wrong:
        with pytest.raises(om.InputError, match="must be a whole number"):
            om.update_belief(lock, [1, 0], *arguments)
    found = jax.vmap(lambda *arguments: om.update_belief(lock, [1, 0], *arguments))(*np.transpose(wrong))
    assert all(np.isnan(each).all() for each in found)
    assert np.isnan(jax.jit(om.first_belief)(lock, 3)).all()
    with pytest.raises(om.InputError, match="belief sums to 2"):
        om.update_belief(lock, [1, 1], 0, 0)
