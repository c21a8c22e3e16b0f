"""Reducing a .pomdp file's rewards R(a, s, s', o) to their expectation for each action and state."""

from typing import NamedTuple

import numpy as np

Index = int | slice  # a slice is the wildcard


class RewardStatement(NamedTuple):
    where: tuple[Index, ...]  # action, start state, and perhaps end state and observation
    values: np.ndarray

    @property
    def reads_observation(self) -> bool:
        return len(self.where) < 4 or not isinstance(self.where[3], slice)


def expected_rewards(
    statements: list[RewardStatement], transition: np.ndarray, emission: np.ndarray
) -> np.ndarray:
    """[A, S], one (action, state) at a time: the whole of R can have a hundred million entries."""
    by_pair: dict[tuple[int | None, ...], list[int]] = {}
    for position, statement in enumerate(statements):
        pair = tuple(None if isinstance(index, slice) else index for index in statement.where[:2])
        by_pair.setdefault(pair, []).append(position)

    expected = np.zeros(transition.shape[:2])
    for action, state in np.ndindex(expected.shape):
        pairs = ((action, state), (action, None), (None, state), (None, None))
        positions = sorted(position for pair in pairs for position in by_pair.get(pair, ()))
        if positions:
            own = [statements[position] for position in positions]
            expected[action, state] = _expectation(own, transition[action, state], emission[action])
    return expected


def _expectation(statements: list[RewardStatement], arrivals: np.ndarray, emission: np.ndarray) -> float:
    if any(each.reads_observation for each in statements):
        probabilities = arrivals[:, None] * emission
    else:  # as in nearly all files, which spares a large one a pass over every observation
        probabilities = arrivals[:, None]
    rewards = np.zeros(probabilities.shape)
    for statement in statements:
        rewards[statement.where[2:]] = statement.values
    # Measured from a reward that can occur, so that one which depends on neither index stays exact.
    likeliest = rewards.flat[probabilities.argmax()]
    return likeliest + np.sum(probabilities * (rewards - likeliest)) / probabilities.sum()
