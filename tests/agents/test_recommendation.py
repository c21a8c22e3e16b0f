import pytest

import omle_jax as om
from omle_jax.agents.recommendation import recommended
from omle_jax.agents.settings import Task


@pytest.mark.parametrize(
    ("played", "episodes", "arm"),
    [([1, 2], [5, 9], 1), ([0, 1], [9, 5], 0), ([0, 1], [5, 9], 1), ([2], [9], 0)],
)
def test_a_tie_goes_to_the_policy_that_was_played_most(played, episodes, arm):
    bandit = om.POMDP.from_probs([1], [[[1]]] * 3, [[1]], state_reward=[[1], [0.9999], [0.9]])
    policy = recommended(bandit, Task(1, 1.0), [om.Policy.fixed([each]) for each in played], episodes)
    assert policy.act(policy.start(0)) == arm
