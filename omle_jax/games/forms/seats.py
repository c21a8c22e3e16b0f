"""The players of a Markov game. A joint action or observation has a digit for each, the first's highest."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from omle_jax.core.labels import Names


class Seat(NamedTuple):
    """One player's side of a game."""

    name: str
    actions: int
    observations: int
    names: Names = Names()

    @property
    def sizes(self) -> tuple[int, int]:
        return self.actions, self.observations


def action_counts(seats: Sequence[Seat]) -> tuple[int, ...]:
    return tuple(seat.actions for seat in seats)


def observation_counts(seats: Sequence[Seat]) -> tuple[int, ...]:
    return tuple(seat.observations for seat in seats)


def digits(counts: Sequence[int]) -> Int[np.ndarray, "joint P"]:
    """Each player's part of every joint symbol."""
    return np.indices(counts).reshape(len(counts), math.prod(counts)).T


def by_own_part(counts: Sequence[int], player: int) -> Int[np.ndarray, "own others"]:
    """The joint symbol for each of a player's parts and each joint symbol of the others."""
    return np.moveaxis(np.arange(math.prod(counts)).reshape(counts), player, 0).reshape(counts[player], -1)
