import equinox as eqx
import jax
import jax.numpy as jnp
import pytest

import omle_jax as om
from omle_jax.agents.recommendation import Recommender, Tried
from omle_jax.agents.selectors.selector import Task
from omle_jax.inference.tables import policy_for


@pytest.mark.parametrize(
    ("played", "episodes", "arm"),
    [([1, 2], [5, 9], 1), ([0, 1], [9, 5], 0), ([0, 1], [5, 9], 1), ([2], [9], 0)],
)
def test_a_tie_goes_to_the_policy_that_was_played_most(played, episodes, arm):
    wins = [[[1 - p, p]] for p in (1, 0.9999, 0.9)]
    bandit = om.POMDP.from_probs([1], [[[1]]] * 3, wins, reward=[500, 501])
    policies = [policy_for(om.Policy.fixed([each], discount=1), bandit.tables()) for each in (2, *played)]
    tried = jax.tree.map(lambda leaf: jnp.stack([leaf] * 2), Tried(policies[0], jnp.int32(0)))
    for policy, count in zip(policies[1:], episodes, strict=True):
        tried = tried.add(policy, jnp.int32(count))
    policy = eqx.filter_jit(Recommender())(bandit.tables(), Task(1, 1.0), tried)
    assert policy.act(policy.start(0)) == arm
