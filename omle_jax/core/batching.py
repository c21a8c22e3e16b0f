"""Joining, merging and padding episodes on the host, so that similar data share one compiled program."""

from collections.abc import Callable
from types import ModuleType

import jax
import numpy as np
from jaxtyping import Array

from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.types import Tree

_MOST_ROUNDED_ENTRIES = 2**22  # past this, padding costs more than compiling does


def capacity_for(count: int) -> int:
    """The least power of two that holds `count`."""
    return 1 << max(count - 1, 0).bit_length()


def pad(data: Episodes, episodes: int, horizon: int | None = None, xp: ModuleType = np) -> Episodes:
    """Add empty episodes and steps, which change no likelihood. Pass `xp=jnp` for traced data."""
    rows = (0, episodes - len(data))
    steps = (0, 0 if horizon is None else horizon - data.horizon)
    axes = (rows, steps, (0, 0))[: data.observations.ndim]
    return Episodes(
        observations=xp.pad(data.observations, axes, constant_values=data.blank),
        actions=xp.pad(data.actions, (rows, steps), constant_values=MISSING),
        rewards=None if data.rewards is None else xp.pad(data.rewards, (rows, steps)),
        weights=xp.pad(data.weights, rows),
        terminated=xp.pad(data.terminated, rows),
        covariates=None if data.covariates is None else xp.pad(data.covariates, (rows, steps, (0, 0))),
    )


def first_steps(data: Episodes, horizon: int) -> Episodes:
    """The episodes up to this many actions."""
    return jax.tree.map(lambda x: x if x.ndim == 1 else x[:, : x.shape[1] - data.horizon + horizon], data)


def map_chunks(function: Callable[[Episodes], Tree], data: Episodes, size: int) -> Tree:
    """Results for each episode, `size` at a time. A backward pass computes each chunk again."""
    count = max(1, -(-len(data) // size))
    chunks = jax.tree.map(
        lambda x: x.reshape(count, size, *x.shape[1:]), pad(data, count * size, xp=jax.numpy)
    )
    found = jax.lax.map(jax.checkpoint(function), chunks)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[: len(data)], found)


def rounded_up(data: Episodes, at_least: int) -> Episodes:
    """The episodes padded to sizes that similar data share, and so to a program that is already compiled."""
    if np.size(data.observations) > _MOST_ROUNDED_ENTRIES:
        return data
    ragged = np.any(np.asarray(data.actions) < 0)
    # The recursion stops at the last step, but densities and covariates are worked out for the padding too.
    least = 16 if data.dimensions is None and data.covariates is None else 1
    horizon = capacity_for(max(data.horizon, least)) if ragged else data.horizon
    return pad(data, capacity_for(max(len(data), at_least)), horizon)


def first_rows(result: Array, *sizes: int) -> Array:
    """Cut padding off a result. On the host where possible, as a JAX slice compiles for each size."""
    index = tuple(slice(size) for size in sizes)
    if result.shape[: len(sizes)] == sizes:
        return result
    return result[index] if isinstance(result, jax.core.Tracer) else jax.device_put(np.asarray(result)[index])


def joined(*parts: Episodes) -> Episodes:
    """Episodes of one horizon and the same labels, on the host."""
    return jax.tree.map(lambda *fields: np.concatenate(fields), *parts)
