import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.planning.units import RewardUnits
from omle_jax.planning.value import value_function
from tests.differences import differences, of_logits
from tests.oracles import H, Reference

TABLE = np.array([[0.2, 0.8], [1, 0], [0.5, 0.5]])


def reactive(history, worths):
    return worths[1] if history[-1] is None else TABLE[history[-1]] @ worths


def test_the_value_of_a_mixture_equals_enumeration(reference, tolerance):
    parts = [om.Policy.reactive(TABLE, H, missing=1, discount=0.9), om.Policy.fixed([0, 1, 0], discount=0.9)]
    rules = [reactive, lambda history, worths: worths[len(history) // 2 % 2]]
    expected = np.dot([0.25, 0.75], [reference.value(rule, discount=0.9) for rule in rules])
    assert om.value(reference.model(), om.Policy.mixture(parts, [1, 3])) == pytest.approx(
        expected, abs=tolerance
    )


def test_gradients_equal_finite_differences(reference, float64):
    policy = om.Policy.reactive(TABLE, H, discount=0.9)
    flat, function = of_logits(reference.model(), lambda model: om.value(model, policy))
    found = jax.jit(jax.vmap(jax.grad(function)))(flat[None])[0]
    np.testing.assert_allclose(found, differences(function, flat), atol=1e-7)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (om.Policy.uniform(2, H + 1), "tables for 3"),
        (om.Policy.uniform(3, H), "3 actions"),
        (om.Policy.reactive([0, 1], H), "2 observations"),
        ([0, 1], "expected a Policy"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(policy, message):
    with pytest.raises(om.InputError, match=message):
        om.value(Reference.random((False, "plain", "both")).model(), policy)


def test_the_compact_form_of_a_policy_has_the_same_value(reference):
    model = reference.model()
    policy = om.Policy.mixture([om.plan(model, H, 0.9).policy, om.Policy.uniform(2, H, discount=0.9)])
    found = RewardUnits.of(tables := model.tables()).restored(
        value_function(policy, model)(model), tables, policy
    )
    assert found == pytest.approx(float(om.value(model, policy)), abs=1e-5)
