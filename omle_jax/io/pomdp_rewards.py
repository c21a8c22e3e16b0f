"""Reducing a .pomdp file's rewards R(a, s, s', o) to their expectation for each action and state."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

Index = int | slice  # a slice is the wildcard


class RewardStatement(NamedTuple):
    where: tuple[Index, ...]  # action, start state, and perhaps end state and observation
    values: Any  # a number, a row or a matrix

    @property
    def reads_observation(self) -> bool:
        return len(self.where) < 4 or not isinstance(self.where[3], slice)


def expected_rewards(
    statements: list[RewardStatement], transition: Iterable[Any], emission: np.ndarray
) -> np.ndarray:
    """[A, S], one (action, state) at a time: the whole of R can have a hundred million entries."""
    expected, varies = np.zeros(emission.shape[:2]), np.zeros(emission.shape[:2], bool)
    by_pair: dict[tuple[int | None, ...], list[int]] = {}
    for position, (where, values) in enumerate(statements):
        pair = tuple(None if isinstance(index, slice) else index for index in where[:2])
        by_pair.setdefault(pair, []).append(position)
        is_plain = where[2:] == (slice(None), slice(None))  # so it overwrites all before it
        expected[where[:2]], varies[where[:2]] = values if is_plain else 0, not is_plain

    matrices = list(map(csr_array, transition)) if varies.any() else []
    for action, state in np.argwhere(varies):
        pairs = ((action, state), (action, None), (None, state), (None, None))
        own = [statements[at] for at in sorted(at for pair in pairs for at in by_pair.get(pair, ()))]
        expected[action, state] = _expectation(own, matrices[action], state, emission[action])
    return expected


def _expectation(
    statements: list[RewardStatement], transition: Any, state: int, emission: np.ndarray
) -> float:
    row = slice(*transition.indptr[state : state + 2])
    arrivals, probabilities = transition.indices[row], transition.data[row, None]
    if any(each.reads_observation for each in statements):  # few files do, which spares a large one this pass
        probabilities = probabilities * emission[arrivals]
    rewards = np.zeros(probabilities.shape)
    for (_, _, *where), values in statements:
        if not where:
            rewards[:] = values[arrivals]
        else:
            rewards[(where[0] if isinstance(where[0], slice) else arrivals == where[0], *where[1:])] = values
    # Measured from a reward that can occur, so that one which depends on neither index stays exact.
    likeliest = rewards.flat[probabilities.argmax()]
    return likeliest + np.sum(probabilities * (rewards - likeliest)) / probabilities.sum()
