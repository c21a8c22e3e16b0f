import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.solvers.fitting.maximum import posed
from omle_jax.solvers.fitting.seen_states import unless_nothing_is_hidden

KEY = jax.random.key(0)
CHAIN = om.POMDP.from_probs([1, 0], [[[0.7, 0.3], [0.4, 0.6]]], np.eye(2))
CYCLE = om.POMDP.from_probs([1, 0, 0], [0.9 * np.roll(np.eye(3), 1, 1) + 0.1 / 3], [[1, 0], [1, 0], [0, 1]])


@pytest.mark.parametrize(("world", "has_memory"), [(CHAIN, False), (CYCLE, True)])
def test_spare_states_go_only_where_the_last_observation_tells_all(world, has_memory):
    data = om.simulate(world, om.Policy.uniform(1, 12), 300, KEY)
    fit = om.fit(data, states=3, key=KEY, restarts=4)
    problem, _ = posed(fit.model, data, fit.assumptions)
    latent = problem.evaluate(problem.family.guess())
    kept = unless_nothing_is_hidden(problem, latent)
    assert np.array_equal(kept, latent.params) == has_memory
    if not has_memory:
        seen = np.asarray(data.observations)
        pairs = np.bincount((2 * seen[:, :-1] + seen[:, 1:]).ravel()).reshape(2, 2)
        found = problem.family.model(kept).transition[0, :2, :2]
        np.testing.assert_allclose(found, pairs / pairs.sum(1, keepdims=True), atol=1e-5)
