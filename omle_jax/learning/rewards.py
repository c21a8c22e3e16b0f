"""Turning the rewards seen into something that a likelihood can score."""

import numpy as np
from jax.typing import ArrayLike

from omle_jax.base.episodes import Episodes

MOST_LEVELS = 15  # one more may be hoped for, and 16 slots hold them all


def reward_levels(rewards: np.ndarray, hoped_for: float = -np.inf) -> np.ndarray:
    """The distinct rewards in order, or the means of groups if there are too many; then any higher hope."""
    # Subtracting a known reward leaves rounding errors, which must not count as further values.
    resolution = 1e-6 * np.abs(rewards).max(initial=0)
    levels = np.unique(rewards)
    levels = levels[np.diff(levels, prepend=-np.inf) > resolution]
    if len(levels) > MOST_LEVELS:
        levels = _group_means(rewards)
    return np.append(levels, hoped_for) if hoped_for > levels[-1] + resolution else levels


def _group_means(rewards: np.ndarray) -> np.ndarray:
    # Half of the cuts follow the bulk of the rewards, and half their range, where the rare ones lie.
    shares = np.linspace(0, 1, MOST_LEVELS // 2 + 1)[1:-1]
    cuts = np.sort(np.concatenate([np.quantile(rewards, shares), rewards.min() + shares * np.ptp(rewards)]))
    _, group, sizes = np.unique(np.searchsorted(cuts, rewards), return_inverse=True, return_counts=True)
    return np.bincount(group, rewards) / sizes


def determined_by_observations(data: Episodes, observations: int, horizon: int | None) -> np.ndarray | None:
    """The table [O], or [H + 1, O] given a horizon, that explains every reward; None if there is none."""
    episode, step = np.nonzero(np.asarray(data.actions) >= 0)
    seen, paid = np.asarray(data.observations)[episode, step + 1], np.asarray(data.rewards)[episode, step]
    row = np.zeros_like(step) if horizon is None else step + 1
    table = np.zeros((1 if horizon is None else horizon + 1, observations + 1))
    if seen.max() >= observations or row.max() >= len(table):
        return None
    table[row, seen] = paid
    table[:, -1] = 0  # a missing observation pays nothing
    if np.any(table[row, seen] != paid):
        return None
    return table[0, :-1] if horizon is None else table[:, :-1]


def unexplained_rewards(data: Episodes, observation_reward: ArrayLike | None) -> np.ndarray:
    """Every step's reward, less the part that is known to come with its observation."""
    episode, step = np.nonzero(np.asarray(data.actions) >= 0)
    seen, paid = np.asarray(data.observations)[episode, step + 1], np.asarray(data.rewards)[episode, step]
    if observation_reward is None:
        return paid
    table = np.asarray(observation_reward)
    known = table[seen] if table.ndim == 1 else table[step + 1, seen]
    return paid - np.where(seen < 0, 0, known)
