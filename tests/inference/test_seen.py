"""What an MDP is spared, against the same model with its emission left to the general code."""

import dataclasses

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import omle_jax as om
from omle_jax.core.batching import pad
from omle_jax.inference.chunks import expected_counts
from omle_jax.inference.seen import are_states_seen, seen_counts
from omle_jax.planning.point_based import plan_graph
from omle_jax.planning.value import graph_value


@pytest.fixture(params=[(), (3,)], ids=["tied", "per-step"])
def mdp(request):
    rng, steps = np.random.default_rng(0), request.param
    return om.POMDP.from_mdp(
        rng.dirichlet(np.ones(4)),
        rng.dirichlet(np.ones(4), (*steps, 2, 4)),
        reward_probs=rng.dirichlet(np.ones(3), (*steps, 2, 4)),
        reward_values=[-1, 0, 2],
        stationary=not steps,
    )


def test_counting_gives_the_recursions_scores_and_counts(mdp):
    rng = np.random.default_rng(1)
    seen, taken, paid = (
        rng.integers(4, size=(9, 4)),
        rng.integers(2, size=(9, 3)),
        rng.choice([-1, 0, 2], (9, 3)),
    )
    data = pad(
        om.Episodes.from_arrays(seen, taken, rewards=paid, lengths=np.arange(9) % 4, weights=rng.random(9)),
        12,
    )
    assert are_states_seen(mdp.tables(), data)
    found, expected = (
        jax.jit(seen_counts)(mdp.tables(), data, data.weights),
        jax.jit(expected_counts)(mdp.tables(), data, data.weights),
    )
    np.testing.assert_allclose(ravel_pytree(found)[0], ravel_pytree(expected)[0], atol=1e-5)


def test_a_missing_observation_needs_the_recursion(mdp):
    assert not are_states_seen(mdp.tables(), om.Episodes.from_lists([[0, 1], [2, None, 1]], [[0], [0, 1]]))


def test_value_iteration_finds_the_optimum(mdp):
    policy = jax.jit(lambda tables: plan_graph(tables, 3, 0.9, 16, 1).policy)(mdp.tables())
    optimum = om.plan(dataclasses.replace(mdp, shows_state=False), 3, 0.9).upper_bound
    assert graph_value(mdp.tables(), policy) == pytest.approx(optimum, abs=1e-5)
