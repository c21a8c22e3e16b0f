"""What a state may remember: the latest observations and actions, the first one seen, and all that were."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

LATEST, FIRST = 0, 1  # the registers of those observations
_OBSERVATION_LAGS, _ACTION_LAGS = 8, 4
_MOST_FLAGS = 32


class Registers(NamedTuple):
    """A row of them is updated from itself, an action and an observation alone.

    They are, in order: the latest observation, the first, earlier ones, the latest actions, and for each of
    a few observations whether it has been seen.
    The value `observations` or `actions` stands for none.
    """

    actions: int
    observations: int

    @property
    def lags(self) -> slice:
        return slice(FIRST + 1, FIRST + 1 + _OBSERVATION_LAGS)

    @property
    def taken(self) -> slice:
        return slice(self.lags.stop, self.lags.stop + _ACTION_LAGS)

    @property
    def flags(self) -> slice:
        return slice(
            self.taken.stop, self.taken.stop + self.observations * (self.observations <= _MOST_FLAGS)
        )

    @property
    def size(self) -> int:
        return self.flags.stop

    def started(self, seen: Int[np.ndarray, " n"]) -> Int[np.ndarray, "n F"]:
        blank = np.zeros((len(seen), self.size), np.int16)
        blank[:, : self.lags.stop], blank[:, self.taken] = self.observations, self.actions
        return self.updated(blank, self.actions, seen)

    def updated(
        self, rows: Int[np.ndarray, "n F"], action: np.ndarray | int, seen: Int[np.ndarray, " n"]
    ) -> np.ndarray:
        after = np.empty_like(rows)
        after[:, 1:] = rows[:, :-1]
        after[:, LATEST], after[:, self.lags.start], after[:, self.taken.start] = (
            seen,
            rows[:, LATEST],
            action,
        )
        after[:, FIRST] = np.where(rows[:, FIRST] == self.observations, seen, rows[:, FIRST])
        after[:, self.flags] = rows[:, self.flags] | (
            seen[:, None] == np.arange(self.size - self.flags.start)
        )
        return after

    def behind(self, register: int) -> Bool[np.ndarray, " F"]:
        """The registers that must be kept for this one to be updated."""
        first = next(
            (each.start for each in (self.lags, self.taken) if each.start <= register < each.stop), register
        )
        return (np.arange(self.size) == LATEST) | (
            (first <= np.arange(self.size)) & (np.arange(self.size) <= register)
        )

    def coarser(self) -> list[Bool[np.ndarray, " F"]]:
        """Ever fewer registers by which to find a like state: all, those that last, and the observation."""
        every = np.arange(self.size)
        return [every >= 0, (every <= FIRST) | (every >= self.flags.start), every == LATEST]


def hashes(rows: Int[np.ndarray, "n F"]) -> Int[np.ndarray, " n"]:
    return rows @ np.random.default_rng(0).integers(2**62, size=rows.shape[1])
