"""The benchmark games."""

import math

import numpy as np
from jax.typing import ArrayLike
from jaxtyping import PRNGKeyArray

from omle_jax.core.errors import check_count
from omle_jax.core.limits import MAX_PLAYERS
from omle_jax.envs.builtin import random_tables
from omle_jax.games.forms.pomg import POMG


def random_game(
    players: int, states: int, actions: int, observations: int, alpha: ArrayLike, key: PRNGKeyArray
) -> POMG:
    """A general-sum game whose joint tables are drawn as in `random`.

    Each player has these many `actions` and `observations`, and a reward from 0 to 1 for each joint action
    and state.
    """
    players = check_count("players", players, 1, MAX_PLAYERS)
    acts = (check_count("actions", actions),) * players
    sees = (check_count("observations", observations),) * players
    start, transition, emission, reward = random_tables(
        states, math.prod(acts), math.prod(sees), alpha, key, (players, *acts, states)
    )
    return POMG.from_probs(
        start, transition.reshape(*acts, states, states), emission.reshape(states, *sees), state_reward=reward
    )


def dectiger() -> POMG:
    """Two listeners and one tiger (Nair and others, 2003). They do best to open the same door together."""
    listen, hears = 0, np.array([[0.85, 0.15], [0.15, 0.85]])
    transition, emission = np.full((3, 3, 2, 2), 0.5), np.full((3, 3, 2, 2, 2), 0.25)
    transition[listen, listen], emission[listen, listen] = np.eye(2), hears[:, :, None] * hears[:, None]
    tiger_left = np.array([[-2, -101, 9], [-101, -50, -100], [9, -100, 20]])
    reward = np.stack([tiger_left, tiger_left[[0, 2, 1]][:, [0, 2, 1]]], axis=-1)
    return POMG.from_probs(
        [0.5, 0.5],
        transition,
        emission,
        state_reward=[reward] * 2,
        state_names=("tiger-left", "tiger-right"),
        action_names=[("listen", "open-left", "open-right")] * 2,
        observation_names=[("hear-left", "hear-right")] * 2,
    )
