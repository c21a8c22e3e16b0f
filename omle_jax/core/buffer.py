"""A store of fixed size that holds each distinct episode once, with the number of its copies as weight."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from omle_jax.core.batching import pad
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import array_module
from omle_jax.core.tracing import tally


class Buffer(NamedTuple):
    """The episodes come longest first, and the empty rows last, where no pass over the data goes."""

    episodes: Episodes
    recent: Float[Array, " N"]  # the part of each weight that came after the last `settled`

    @classmethod
    def empty(cls, capacity: int, horizon: int, dimensions: int | None, dtype: DTypeLike) -> "Buffer":
        shape = (0, horizon + 1) if dimensions is None else (0, horizon + 1, dimensions)
        nothing = Episodes(
            jnp.zeros(shape, jnp.int32 if dimensions is None else dtype),
            jnp.zeros((0, horizon), jnp.int32),
            jnp.zeros((0, horizon), dtype),
            jnp.zeros(0, dtype),
            jnp.zeros(0, bool),
        )
        return cls(pad(nothing, capacity, xp=jnp), jnp.zeros(capacity, dtype))

    @property
    def has_overflowed(self) -> Array:
        return jnp.isnan(self.episodes.weights[0])

    @property
    def recent_episodes(self) -> Episodes:
        return dataclasses.replace(self.episodes, weights=self.recent)

    def add(self, batch: Episodes) -> "Buffer":
        """If the episodes do not fit, every weight turns NaN, so that none is lost in silence."""
        joined = jax.tree.map(
            lambda old, new: jnp.concatenate([old, new], dtype=old.dtype), self.episodes, batch
        )
        recent = jnp.concatenate([self.recent, batch.weights], dtype=self.recent.dtype)
        return Buffer(*_merged(joined, len(self.episodes), recent))

    def settled(self) -> "Buffer":
        return self._replace(recent=jnp.zeros_like(self.recent))


def merge_identical(data: Episodes) -> Episodes:
    """The episodes laid out as in a buffer. Unless they are traced, the empty rows are cut off."""
    if (xp := array_module(data)) is jnp:
        return _merged(data, len(data), data.weights)[0]
    merged = _merged(data := jax.device_get(data), len(data), data.weights)[0]
    return jax.tree.map(lambda field: field[: xp.count_nonzero(merged.weights)], merged)


def _merged(data: Episodes, capacity: int, recent: Array) -> tuple[Episodes, Array]:
    """Sorting by a hash brings copies together. They are compared in full, so a collision does no harm."""
    xp, is_used = array_module(data), data.weights != 0
    fields = [
        field.reshape(len(data), math.prod(field.shape[1:]))
        for field in jax.tree.leaves((data.observations, data.actions, data.terminated, data.covariates))
    ]
    # Rewards only break ties, and by size, so that their units do not change the order of any sum.
    paid = [] if data.rewards is None else [data.rewards]
    idle = xp.where(is_used, xp.sum(data.actions < 0, 1), data.horizon + 1)
    order = xp.lexsort((*(_blend(each, data.actions >= 0) for each in paid), _hashes(fields), idle))
    is_new = xp.arange(len(data)) == 0
    for field in (field[order] for field in fields + paid):
        before = xp.roll(field, 1, axis=0)
        is_new |= xp.any((field != before) & ((field == field) | (before == before)), axis=1)  # NaN is a gap
    slots = xp.where(is_used[order], xp.cumsum(is_new) - 1, max(len(data), capacity))

    def total(each: Array) -> Any:
        # New copies are summed apart, since float32 cannot add 1 to a weight past 2²⁴.
        old, new = (
            tally(slots, each[order] * part, capacity) for part in (order < capacity, order >= capacity)
        )
        return (old + new).astype(each.dtype)

    weights, recent = total(data.weights), total(recent)
    weights = xp.where(xp.any(is_used[order] & (slots >= capacity)), np.nan, weights)

    padded = pad(data, len(data) + 1, xp=xp)
    rows = xp.where(
        weights != 0, xp.append(order, len(data))[xp.searchsorted(slots, xp.arange(capacity))], -1
    )
    return dataclasses.replace(jax.tree.map(lambda field: field[rows], padded), weights=weights), recent


def _blend(rewards: Array, acted: Array) -> Any:
    xp, shares = array_module(rewards, acted), np.random.default_rng(0).uniform(1, 2, rewards.shape[1])
    least = xp.min(rewards, where=acted, initial=np.inf)
    return xp.sum(xp.where(acted, rewards - least, 0) * shares.astype(rewards.dtype), axis=1)


def _hashes(fields: list[Array]) -> Any:
    xp, rng, total = array_module(fields), np.random.default_rng(0), np.uint32(0)
    for field in fields:
        bits = xp.nan_to_num(field.astype(np.float32), nan=0.123).view(np.uint32)
        bits = (bits ^ (bits >> 16)) * (rng.integers(2**32, size=field.shape[1], dtype=np.uint32) | 1)
        total = total + xp.sum(bits ^ (bits >> 15), axis=1, dtype=np.uint32)
    return total
