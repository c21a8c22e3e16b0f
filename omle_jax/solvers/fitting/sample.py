"""A small problem that stands in for a large one while the restarts explore."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.draws import generator
from omle_jax.core.episodes import Episodes
from omle_jax.solvers.fitting.problem import Problem

_LEAST_EPISODES = 32
_WINDOW = 128  # steps
_LONG = 8 * _WINDOW

_Fields = tuple[Any, ...]  # of `Episodes`, still on the host


def sampled(problem: Problem, steps: int, key: PRNGKeyArray) -> Problem:
    """The problem on about this many of its steps."""
    data, rng = jax.device_get(problem.data), generator(key)
    lengths, weights = np.count_nonzero(data.actions >= 0, axis=1), data.weights.astype(float)
    # A window can stand for an episode only if any state can follow any other, at any step.
    forgets = problem.stationary and not problem.hints.has_zero_transitions
    forgets &= not problem.hints.are_states_seen  # a window hides its first state
    draw = _windows if forgets and np.average(lengths, weights=weights) >= _LONG else _beginnings
    sample = Episodes(*draw(data, lengths, weights, steps, rng))
    weights = np.append(sample.weights, np.asarray(problem.weights)[len(data) :])
    return dataclasses.replace(problem, data=jax.device_put(sample), weights=jax.device_put(weights))


def _beginnings(
    data: Episodes, lengths: np.ndarray, weights: np.ndarray, steps: int, rng: np.random.Generator
) -> _Fields:
    """Episodes drawn by weight. Where they are few and long, their first steps."""
    horizon = min(data.horizon, steps // min(int(np.count_nonzero(weights)), _LEAST_EPISODES))
    count = max(_LEAST_EPISODES, int(steps / (np.average(np.minimum(lengths, horizon), weights=weights) + 1)))
    rows, copies = np.unique(rng.choice(len(data), count, p=weights / weights.sum()), return_counts=True)
    return (
        data.observations[rows, : horizon + 1],
        data.actions[rows, :horizon],
        None if data.rewards is None else data.rewards[rows, :horizon],
        copies.astype(data.weights.dtype),
        data.terminated[rows],
    )


def _windows(
    data: Episodes, lengths: np.ndarray, weights: np.ndarray, steps: int, rng: np.random.Generator
) -> _Fields:
    """Stretches from anywhere in the episodes, each without its first observation."""
    offsets = np.maximum(lengths - _WINDOW + 1, 0)
    rows = rng.choice(len(data), max(1, steps // _WINDOW), p=weights * offsets / (weights @ offsets))
    cells = rows[:, None], rng.integers(offsets[rows])[:, None] + np.arange(_WINDOW)
    return (
        np.insert(data.observations[:, 1:][cells], 0, data.blank, axis=1),
        data.actions[cells],
        None if data.rewards is None else data.rewards[cells],
        np.ones(len(rows), data.weights.dtype),
        np.zeros(len(rows), bool),
    )
