"""A sparse model against the dense one of the same probabilities."""

import json

import equinox as eqx
import jax
import numpy as np
import pytest
from scipy.sparse import coo_array, csr_array, eye_array

import omle_jax as om

KEY = jax.random.key(0)


def twins(by_action):
    rng = np.random.default_rng(0)
    transition = rng.random((2, 6, 6)) * (rng.random((2, 6, 6)) < 0.3) + np.eye(6, k=1) + np.eye(6, k=-5)
    transition /= transition.sum(-1, keepdims=True)
    start, emission = rng.dirichlet(np.ones(6)), rng.dirichlet(np.ones(3), (2, 6) if by_action else 6)
    rest = {"reward": rng.random(3), "state_reward": rng.normal(size=(2, 6)), "discount": 0.9}
    return (
        om.SparsePOMDP.from_probs(start, list(map(coo_array, transition)), emission, **rest),
        om.POMDP.from_probs(start, transition, emission, **rest),
    )


@pytest.fixture(params=[False, True], ids=["by state", "by action"])
def pair(request):
    return twins(request.param)


def agree(pair, call):
    for one, other in zip(*(jax.tree.leaves(call(model)) for model in pair), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-6)


def test_values_and_plans(pair):
    agree(pair, lambda model: om.value(model, om.Policy.reactive([0, 1, 1], 3)))
    agree(pair, lambda model: [(best := om.plan(model, 2, beliefs=4)).value, best.upper_bound])


def test_episodes_and_inference(pair):
    agree(pair, lambda model: om.simulate(model, om.Policy.uniform(2, 4), 50, KEY, keep_states=True))
    first = 1 if pair[0].emission.ndim == 2 else None
    data = om.Episodes.from_lists([[first, 2, None, 0], [None], [first, 1]], [[0, 1, 1], [], [1]])
    agree(pair, lambda model: om.log_likelihood(model, data))
    agree(pair, lambda model: [om.beliefs(model, data, smoothed) for smoothed in (False, True)])
    agree(pair, lambda model: om.update_belief(model, om.first_belief(model, first), 1, 2))


def test_gymnasium(pair):
    def played(model):
        env = om.to_gymnasium(model, 9)
        return [env.reset(seed=0)[0], *(env.step(t % 2)[:2] for t in range(9))]

    agree(pair, played)


def test_conversions_and_files(command):
    sparse, dense = twins(True)
    agree((sparse.dense(), dense), lambda model: (model.probs, model.state_reward, model.discount))
    agree((sparse, dense), lambda model: model.with_rewards({1: 2.0}, {0: -1.0}).tables().step_reward())
    om.save(sparse, "model.safetensors")
    assert eqx.tree_equal(om.load("model.safetensors"), sparse)
    om.write_pomdp(sparse, "model.pomdp")
    agree((om.read_pomdp("model.pomdp"), dense), lambda model: (model.probs, model.tables().step_reward()))
    facts = json.loads(command("inspect", "model.safetensors", "--json").stdout)
    assert (facts["states"], facts["transitions"]) == (6, np.count_nonzero(dense.transition))
    assert "6, of which 6 can start" in command("inspect", "model.safetensors", "--tables").stdout


def test_an_impossible_episode_has_no_belief():
    model = om.SparsePOMDP.from_probs([1, 0], [eye_array(2)], np.eye(2))
    data = om.Episodes.from_lists([[0, 1]], [[0]])
    assert om.log_likelihood(model, data)[0] == -np.inf
    np.testing.assert_array_equal(om.beliefs(model, data)[0], [[1, 0], [0, 0]])


def test_what_needs_every_entry_says_so(tmp_path):
    model, data = twins(False)[0], om.Episodes.from_lists([[0, 1]], [[0]])
    for call in (
        lambda: om.fit(data, init=model, key=KEY),
        lambda: om.learn(model, episodes=10, horizon=2, key=KEY),
        lambda: om.PSR.from_pomdp(model),
        lambda: om.revealing(model),
        lambda: om.align(model, model),
        lambda: om.check_model(model, horizon=2, key=KEY),
        lambda: om.export(model, tmp_path / "model.png"),
    ):
        with pytest.raises(om.InputError, match="SparsePOMDP"):
            call()


@pytest.mark.parametrize(
    ("transition", "message"),
    [
        (eye_array(2), "a list with a matrix"),
        ([eye_array(3)], r"transition must have shape \[A, S, S\] with S = 2"),
        ([eye_array(2), eye_array(3)], r"transition\[1\] has shape \[3, 3\]"),
        ([[0.5, 0.5]], r"transition\[0\] must be a matrix"),
        ([eye_array(2, k=1)], r"transition\[0, 1\] sums to 0,"),
        ([csr_array([[1, 0], [2, -1]])], r"transition\[0, 1, 1\] is -1"),
    ],
)
def test_a_bad_transition_gets_its_place_and_cause(transition, message):
    with pytest.raises(om.InputError, match=message):
        om.SparsePOMDP.from_probs([1, 0], transition, np.eye(2))


def test_sizes_past_the_limits_are_refused_by_name():
    even, stay = np.full(20_000, 1 / 20_000), eye_array(20_000).tolil()
    with pytest.raises(om.InputError, match="dense transition table would have 1 × 20,000 × 20,000"):
        om.SparsePOMDP.from_probs(even, [stay], np.ones((20_000, 1))).dense()
    stay[7] = even
    with pytest.raises(om.InputError, match="action 0 in state 7 can lead to 20,000 states"):
        om.SparsePOMDP.from_probs(even, [stay], np.ones((20_000, 1)))
