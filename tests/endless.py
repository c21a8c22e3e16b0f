"""The Tiger that starts again after each door, and its optimal policy graph."""

import jax.numpy as jnp
import numpy as np

import omle_jax as om

HALVES = np.full((2, 2), 0.5)
TIGER = om.POMDP.from_probs(
    [0.5, 0.5],
    [np.eye(2), HALVES, HALVES],
    [[[0.85, 0.15], [0.15, 0.85]], HALVES, HALVES],
    state_reward=[[-1, -1], [-100, 10], [10, -100]],
    discount=0.95,
    action_names=["listen", "open-left", "open-right"],
    observation_names=["hear-left", "hear-right"],
)


def tiger_graph():
    """Listen until one side leads by two, and open the other door."""
    successors = np.zeros((1, 5, 3, 3), np.int32)
    successors[0, :3, 0] = [[1, 2, 0], [3, 0, 1], [0, 4, 2]]
    arrays = np.eye(3)[None, [0, 0, 0, 2, 1]], successors, np.zeros((1, 3), np.int32), np.ones(1)
    return om.Policy(*map(jnp.asarray, arrays), is_endless=True).named(TIGER.names)
