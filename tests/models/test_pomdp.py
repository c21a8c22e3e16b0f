import equinox as eqx
import jax
import numpy as np
import pytest

import omle_jax as om
from tests.oracles import Reference

GOOD = {"start": [0.5, 0.5], "transition": [np.eye(2)], "emission": [[1, 0, 0], [0, 0.5, 0.5]]}


def test_probabilities_come_back_as_given(reference, tolerance):
    model = reference.model()
    for name, given in reference.given.items():
        np.testing.assert_allclose(getattr(model, name), given, atol=tolerance)
    assert all(np.isfinite(logits).all() for logits in jax.tree.leaves(model.logits))


def test_zeros_stay_exact_under_any_update(reference):
    model = reference.model()
    moved = eqx.apply_updates(
        model, jax.tree.map(lambda x: x * -7 + 3, eqx.filter(model, eqx.is_inexact_array))
    )
    np.testing.assert_array_equal(moved.transition == 0, reference.given["transition"] == 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": [0.5, 0.6]}, "start sums to 1.1"),
        ({"transition": [[[1, 0], [0.5, 0.4]]]}, r"transition\[0, 1\] sums to 0.9"),
        ({"emission": [[1, 0, 0], [np.nan, 0, 1]]}, r"emission\[1, 0\] is nan"),
        ({"start": [1.5, -0.5]}, "not a probability"),
        ({"transition": np.eye(2)}, r"transition must have shape \[A, S, S\]"),
        ({"transition": [[np.eye(2)]]}, "stationary=False"),
        ({"reward": [1, 2]}, "O = 3"),
        ({"reward": [1, 2, np.inf]}, "finite"),
        ({"first_emission": np.eye(2, 3)}, "emissions by action"),
        ({"state_names": ["a", "a"]}, "different names"),
    ],
)
def test_bad_tables_are_refused(change, message):
    with pytest.raises(om.InputError, match=message):
        om.POMDP.from_probs(**GOOD | change)


def test_a_model_can_be_built_from_traced_parameters():
    def chance_of_heads(p):
        model = om.POMDP.from_probs([1.0], [[[1.0]]], [[p, 1 - p]], reward=[1.0, 0.0])
        return om.value(model, om.Policy.fixed([0, 0]))

    assert jax.grad(chance_of_heads)(0.3) == pytest.approx(3, rel=1e-5)


def test_relabelled_models_are_equal_after_alignment(reference):
    order, given = [2, 0, 1], dict(reference.given)
    for name in {"transition", "emission", "first_emission", "reward_probs"} & set(given):
        given[name] = given[name][..., order, :]
    for name in {"start", "transition", "state_reward"} & set(given):
        given[name] = given[name][..., order]
    assert eqx.tree_equal(om.align(Reference(given).model(), reference.model()), reference.model())


def test_alignment_tells_apart_states_that_show_the_same():
    def ring(order):
        moves, shows = np.roll(np.eye(4), 1, axis=1), np.eye(2)[[0, 0, 0, 1]]
        return om.POMDP.from_probs(np.full(4, 0.25), [moves[order][:, order]], shows[order])

    assert eqx.tree_equal(om.align(ring([2, 3, 0, 1]), ring([1, 0, 2, 3])), ring([1, 0, 2, 3]))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: om.align(om.worlds.tiger(x), om.worlds.tiger(0.2)),
        lambda x: om.PSR.from_pomdp(om.worlds.tiger(0.2)),
        lambda x: om.Policy.fixed([x.astype(int)]),
        lambda x: om.Policy.mixture([om.Policy.fixed([0])], [x]),
        lambda x: om.Policy.uniform(2, x.astype(int)),
        lambda x: om.Policy.uniform(2, 2, discount=x),
        lambda x: om.Policy.reactive([0], 1).with_regions([[x]]),
        lambda x: om.Episodes.from_lists([[0, 1]], rewards=[[x]]),
        lambda x: om.SparseBandit.of([[x]]),
        lambda x: om.KrausPSR.of(x.astype(int), 1, 1),
        lambda x: om.plan(om.worlds.dectiger(), 2),
        lambda x: om.simulate(om.worlds.dectiger(), [om.Policy.fixed([0])] * 2, 1, jax.random.key(0)),
        lambda x: om.to_gymnasium(om.worlds.tiger(x), 2),
    ],
)
def test_what_cannot_be_traced_says_so(call):
    with pytest.raises(om.InputError, match=r"outside jit|cannot be traced"):
        jax.eval_shape(call, 0.3)


def test_rewards_may_be_traced():
    lock = om.worlds.lock(2, 2, 0.5, jax.random.key(0))
    paid = jax.jit(lambda x: lock.with_rewards({"good": x}, {1: 2 * x}))(1.0)
    assert (paid.reward.tolist(), paid.state_reward.tolist()) == ([[1, 0, 0]] * 3, [[[0, 0], [2, 2]]] * 2)
