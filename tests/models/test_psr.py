import itertools

import jax
import numpy as np
import pytest

import omle_jax as om
from tests.oracles import H

KEY = jax.random.key(0)


def every_episode(actions, observations, horizon):
    seen, taken = (
        np.array(list(itertools.product(range(count), repeat=length)))
        for count, length in ((observations, horizon + 1), (actions, horizon))
    )
    return om.Episodes.from_arrays(np.tile(seen, (len(taken), 1)), np.repeat(taken, len(seen), axis=0))


def twins(paid):
    """States 1 and 2 act alike, and nothing reaches state 3."""
    moves = [[0.5, 0.2, 0.3, 0], [0.4, 0.6, 0, 0], [0.4, 0.1, 0.5, 0], [0.25] * 4]
    shown = [[0.9, 0.1], [0.3, 0.7], [0.3, 0.7], [0.5, 0.5]]
    return om.POMDP.from_probs([0.2, 0.5, 0.3, 0], [moves, np.eye(4)], shown, state_reward=[paid, [0.4] * 4])


def test_any_pomdp_keeps_its_likelihoods_values_and_optimum(reference, float64):
    model, policy = reference.model(), om.Policy.reactive([0, 1, 0], H).smoothed(0.5)
    psr, data = om.PSR.from_pomdp(model, keep_rewards=True), om.simulate(model, policy, 20, KEY)
    seen = np.where(np.random.default_rng(0).random(data.observations.shape) < 0.2, -1, data.observations)
    data = om.Episodes.from_arrays(seen, data.actions, rewards=data.rewards, lengths=np.arange(20) % (H + 1))
    np.testing.assert_allclose(om.log_likelihood(psr, data), om.log_likelihood(model, data), atol=1e-9)
    assert om.value(psr, policy) == pytest.approx(float(om.value(model, policy)), abs=1e-9)
    found, best = om.plan(psr, H, 0.9), om.plan(model, H, 0.9).value
    assert (om.value(model, found.policy), found.upper_bound) == pytest.approx((best, best), abs=1e-6)


def test_the_rank_is_that_of_the_hankel_matrix_and_predictions_are_the_tests_probabilities():
    model = twins([0, 1, 1, 7])
    psr, probabilities = om.PSR.from_pomdp(model), np.exp(om.log_likelihood(model, every_episode(2, 2, 4)))
    hankel = probabilities.reshape(4, 4, 8, 4).transpose(0, 2, 1, 3).reshape(32, 16)
    assert psr.rank == np.linalg.matrix_rank(hankel, 1e-6) == len(psr.core_tests()) == 2
    assert psr.has_linear_rewards
    history = om.Episodes.from_lists([[1, 0]], [[0]])
    for test, predicted in zip(psr.core_tests(), psr.predictions(history)[0, -1], strict=True):
        longer = om.Episodes.from_lists([[1, 0] + [o for _, o in test]], [[0] + [a for a, _ in test]])
        assert np.log(predicted) == pytest.approx(
            (om.log_likelihood(model, longer) - om.log_likelihood(model, history)).item(), abs=1e-5
        )


def test_rewards_that_no_test_sees_are_refused_or_kept():
    model, policy = twins([0, 1, -1, 0]), om.Policy.uniform(2, 4)
    with pytest.raises(om.InputError, match="not linear"):
        om.value(om.PSR.from_pomdp(model), policy)
    kept = om.PSR.from_pomdp(model, keep_rewards=True)
    assert (kept.rank, om.value(kept, policy)) == pytest.approx((3, float(om.value(model, policy))), abs=1e-6)


def test_conditioning_is_the_amplification_over_all_futures():
    """With one action there is one policy, and an error in the predictions is one in the belief."""
    for edge in (0.4, 0.1):
        model = om.POMDP.from_probs(
            [0.5, 0.5], [np.eye(2)], [[0.5 + edge, 0.5 - edge], [0.5 - edge, 0.5 + edge]]
        )
        psr = om.PSR.from_pomdp(model)
        by_state = np.array([[0.5 + edge, 0.5 - edge], [0.5 - edge, 0.5 + edge]])
        futures = np.array(
            [by_state[:, list(each)].prod(1) for each in itertools.product((0, 1), repeat=6)]
        ).T
        errors = np.linalg.inv([[1, 0.5 + edge], [1, 0.5 - edge]])
        assert psr.conditioning(6) == pytest.approx(np.abs(errors @ futures).sum(1).max(), rel=1e-4)
    with pytest.raises(om.InputError, match="shorter horizon"):
        psr.conditioning(500)


def test_any_kraus_parameters_give_probabilities_and_play_by_them(tmp_path):
    model, data = om.KrausPSR.of(2, 2, 2, reward=[0, 1]), every_episode(2, 2, 3)
    probabilities = np.exp(om.log_likelihood(model, data)).reshape(8, 16)
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    played = om.simulate(model, om.Policy.fixed([0, 1, 1]), 50_000, KEY).observations @ np.array([8, 4, 2, 1])
    np.testing.assert_allclose(np.bincount(played) / len(played), probabilities[3], atol=0.006)
    om.save(om.PSR.from_pomdp(model), tmp_path / "psr")
    least = om.load(tmp_path / "psr")
    assert least.rank == 3
    np.testing.assert_allclose(np.exp(om.log_likelihood(least, data)), probabilities.ravel(), atol=1e-5)


def test_what_needs_hidden_states_says_so():
    psr, data = om.PSR.from_pomdp(twins([0] * 4)), every_episode(2, 2, 1)
    with pytest.raises(om.InputError, match="hidden states"):
        om.beliefs(psr, data)
    with pytest.raises(om.InputError, match="learn a KrausPSR"):
        om.fit(data, init=psr, key=KEY)


@pytest.mark.parametrize(("name", "is_linear"), [("cheese.95", True), ("loadunload", False)])
def test_public_files_convert(public_data, name, is_linear):
    model = om.read_pomdp(public_data / "pomdp" / f"{name}.pomdp")
    psr, data = om.PSR.from_pomdp(model), om.simulate(model, om.Policy.uniform(model.actions, 10), 50, KEY)
    np.testing.assert_allclose(om.log_likelihood(psr, data), om.log_likelihood(model, data), atol=1e-5)
    assert psr.has_linear_rewards == is_linear
