"""Reducing a .pomdp file's rewards R(a, s, s', o) to their expectation for each action and state."""

from typing import NamedTuple

import numpy as np

Index = int | slice  # a slice is the wildcard


class RewardStatement(NamedTuple):
    where: tuple[Index, ...]  # action, start state, and perhaps end state and observation
    values: np.ndarray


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
        if not positions:
            continue
        rewards = np.zeros(emission.shape[1:])
        for position in positions:
            rewards[statements[position].where[2:]] = statements[position].values
        chances = transition[action, state, :, None] * emission[action]
        # Measured from a reward that can occur, so that one which depends on neither index stays exact.
        likeliest = rewards.flat[chances.argmax()]
        expected[action, state] = likeliest + np.sum(chances * (rewards - likeliest)) / chances.sum()
    return expected
