"""A small problem that stands in for a large one while the restarts explore."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.batching import first_steps
from omle_jax.core.draws import generator
from omle_jax.core.episodes import Episodes
from omle_jax.core.ragged import groups_of, joined_groups, with_weights
from omle_jax.solvers.fitting.problem import Problem

_LEAST_EPISODES = 32
_WINDOW = 128  # steps
_LONG = 8 * _WINDOW


def sampled(problem: Problem, steps: int, key: PRNGKeyArray) -> Problem:
    """The problem on about this many of its steps."""
    groups, rng = jax.device_get(groups_of(problem.data)), generator(key)
    # A window can stand for an episode only if any state can follow any other, at any step.
    forgets = problem.stationary and not problem.hints.has_zero_transitions
    forgets &= not problem.hints.are_states_seen  # a window hides its first state
    sizes = [(np.count_nonzero(data.actions >= 0, axis=1), data.weights.astype(float)) for data in groups]
    total, samples = sum(weights @ (lengths + 1) for lengths, weights in sizes), []
    for data, (lengths, weights) in zip(groups, sizes, strict=True):
        draw = _windows if forgets and np.average(lengths, weights=weights) >= _LONG else _beginnings
        own = max(round(steps * (weights @ (lengths + 1)) / total), _LEAST_EPISODES)
        samples.append(drawn := draw(data, lengths, weights, own, rng))
        if len(groups) > 1:  # however few of its episodes are drawn, a group keeps its share of the steps
            size = drawn.weights @ (np.count_nonzero(drawn.actions >= 0, axis=1) + 1)
            samples[-1] = with_weights(
                drawn, drawn.weights * float(steps * (weights @ (lengths + 1)) / total / size)
            )
    weights = np.concatenate(
        [*(each.weights for each in samples), np.asarray(problem.weights)[len(problem.data) :]]
    )
    return dataclasses.replace(
        problem, data=jax.device_put(joined_groups(samples)), weights=jax.device_put(weights)
    )


def _beginnings(
    data: Episodes, lengths: np.ndarray, weights: np.ndarray, steps: int, rng: np.random.Generator
) -> Episodes:
    """Episodes drawn by weight. Where they are few and long, their first steps."""
    horizon = min(data.horizon, steps // min(int(np.count_nonzero(weights)), _LEAST_EPISODES))
    count = max(_LEAST_EPISODES, int(steps / (np.average(np.minimum(lengths, horizon), weights=weights) + 1)))
    rows, copies = np.unique(rng.choice(len(data), count, p=weights / weights.sum()), return_counts=True)
    drawn = first_steps(jax.tree.map(lambda field: field[rows], data), horizon)
    return with_weights(drawn, copies.astype(data.weights.dtype))


def _windows(
    data: Any, lengths: np.ndarray, weights: np.ndarray, steps: int, rng: np.random.Generator
) -> Episodes:
    """Stretches from anywhere in the episodes, each without its first observation."""
    offsets = np.maximum(lengths - _WINDOW + 1, 0)
    rows = rng.choice(len(data), max(1, steps // _WINDOW), p=weights * offsets / (weights @ offsets))
    times = rng.integers(offsets[rows])[:, None] + np.arange(_WINDOW + 1)
    cells = rows[:, None], times[:, :-1]
    fields: Any = (
        np.insert(data.observations[:, 1:][cells], 0, data.blank, axis=1),
        data.actions[cells],
        None if data.rewards is None else data.rewards[cells],
        np.ones(len(rows), data.weights.dtype),
        np.zeros(len(rows), bool),
    )
    return Episodes(
        *fields, covariates=None if data.covariates is None else data.covariates[rows[:, None], times]
    )
