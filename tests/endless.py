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


def truncated_value(model, start, action, successor, discount, steps):
    """The first rewards of a controller, by pushing the joint distribution forward in float64.

    `start` is [O + 1, N]. The model's tables are read as they are, with no layout of the library's.
    """
    tables = model.tables()
    probs, rewards = tables.probs.on_host(), tables.rewards
    emission = np.broadcast_to(probs.emission[0], (model.actions, model.states, model.observations))
    if probs.first_emission is None:
        joint, total = np.outer(start[-1], probs.start), 0.0
    else:
        joint = np.einsum("s,so,on->ns", probs.start, probs.first_emission, start[:-1])
        total = probs.start @ probs.first_emission @ np.asarray(rewards.first, float)
    by_state, by_observation = (
        np.asarray(rewards.by_state, float)[0],
        np.asarray(rewards.by_observation, float)[0],
    )
    for t in range(steps):
        acting = joint[:, None] * action[..., None]
        seen = np.einsum("nas,asu->nau", acting, probs.transition[0])[..., None] * emission
        total += discount**t * (np.sum(acting * by_state) + np.sum(seen * by_observation))
        joint = np.einsum("nauo,naom->mu", seen, successor)
    return total
