from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import omle_jax as om
from omle_jax.solvers.confidence.blends import luckiest_blend, widened

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("most", "behind", "luck"), [(1, [0, 0, 0], 2), (4, [0, 0, 0], 8**0.5), (4, [0, 9, 0], 2)]
)
def test_two_lucky_plans_are_luckier_together_unless_one_clearly_loses(most, behind, luck):
    found = luckiest_blend(jnp.eye(3), jnp.array(behind, float), jnp.array([[2.0, 2, -1]]), most)
    assert found == pytest.approx([luck])


@pytest.mark.parametrize("size", [6, 200])
def test_gradients_widen_by_the_root_of_the_curvature_up_to_a_limit(size):
    curvatures, factors = (np.resize(each, size).astype("f") for each in ([1, 0.25, 0], [1, 2, 3]))
    quadratic = SimpleNamespace(evaluate=lambda point: (None, -curvatures * point))
    rng = np.random.default_rng(0)
    gradients = jnp.asarray(rng.normal(size=(30, 4)) @ rng.normal(size=(4, size)))
    found = widened(gradients, quadratic, jnp.zeros(size), jnp.array(1.0), 3)
    np.testing.assert_allclose(found, gradients * factors, atol=0.02)


def test_a_cautious_choice_among_like_actions_has_a_worst_value_below_the_truth():
    """With the radius of a choice by value, this log's worst value lies above it."""
    moves = [[[0.7, 0.3], [0.4, 0.6]]] * 5
    world = om.POMDP.from_probs([0.5, 0.5], moves, [[0.8, 0.15, 0.05], [0.1, 0.2, 0.7]], reward=[0, 0, 1])
    data = om.simulate(world, uniform := om.Policy.uniform(5, 3), 500, jax.random.key(2021))
    found = om.plan_pessimistic(fit := om.fit(data, 2, key=KEY, restarts=3), data, 3)
    assert found.worst_value < om.value(world, uniform) < found.value
    assert om.value_interval(fit, data, found.policy).low == pytest.approx(found.worst_value, abs=0.012)
