"""Sizes past which input is refused before anything is allocated."""

import math

import numpy as np

from omle_jax.core.errors import InputError, is_traced, refuse_any

MAX_TABLE_ENTRIES = 200_000_000
MAX_HORIZON = 10_000  # of planning and learning; episodes and simulations may be longer
MAX_LABELS = 10_000  # different actions or observations in a file or a simulator
MAX_DIMENSIONS = 1_000  # of a vector observation
MAX_MEASUREMENT = 1e15  # or reward: its square must fit a float32
MAX_EPISODES = 100_000_000  # of one run
MAX_TREE_NODES = 1_000_000
MAX_WINDOW = 100  # the m of the revealing condition
MAX_PLAYERS = 16
MAX_SETTING = 1e12  # a learner's β, γ or growth


def check_rewards(name: str, rewards: np.ndarray) -> np.ndarray:
    """`rewards`, if they are within the limit or traced."""
    if not is_traced(rewards):
        complaint = f"is {{}}: rewards must be finite, and the limit is {MAX_MEASUREMENT:g} either way"
        refuse_any(name, rewards, ~(np.abs(rewards) <= MAX_MEASUREMENT), complaint)
    return rewards


def check_size(what: str, *shape: int) -> None:
    """Refuse an array of this shape if it is past the limit."""
    if math.prod(shape) > MAX_TABLE_ENTRIES:
        sizes = " × ".join(f"{size:,}" for size in shape)
        raise InputError(f"{what} would have {sizes} entries; the limit is {MAX_TABLE_ENTRIES:,}")
