"""The built-in worlds and games."""

from omle_jax.envs.builtin import (
    Tiger,
    gaussian_lock,
    lock,
    multistep_lock,
    random,
    riverswim,
    tiger,
    tmaze,
)
from omle_jax.envs.robots import rocksample, tag
from omle_jax.games.envs.builtin import dectiger, random_game

__all__ = [
    "Tiger",
    "dectiger",
    "gaussian_lock",
    "lock",
    "multistep_lock",
    "random",
    "random_game",
    "riverswim",
    "rocksample",
    "tag",
    "tiger",
    "tmaze",
]
