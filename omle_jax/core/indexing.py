"""Sums by index that round the same way in every run.

A GPU adds the colliding terms of a scatter in whichever order its threads arrive, and the gradient of a
gather is such a scatter. XLA's option against that cannot be given to a program inside a user's `jit`.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

from omle_jax.core.devices import backend
from omle_jax.core.types import AnyArray

_MOST_COMPARED = 128  # places, each with every index, which takes one launch where sorting takes dozens


def sum_by_index(terms: AnyArray, index: AnyArray, size: int) -> Array:
    """[size, ...]: the sum of the terms [n, ...] at each index [n]. One out of range is dropped."""
    if backend() == "gpu" and len(index):
        return _in_order(jnp.asarray(terms), jnp.asarray(index), size)
    return jax.ops.segment_sum(terms, index, size, mode="drop")


def rows_at(table: AnyArray, index: AnyArray) -> Array:
    """`table[index]`, for a table that may be differentiated."""
    return _rows_at(table, index) if backend() == "gpu" and index.size else jnp.asarray(table)[index]


@jax.custom_jvp
def _rows_at(table: AnyArray, index: AnyArray) -> Array:
    return jnp.asarray(table)[index]


@_rows_at.defjvp
def _rows_at_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    table, index = primals
    flat = jnp.ravel(jnp.where(index < 0, index + len(table), index)).clip(0, len(table) - 1)
    terms = jax.ShapeDtypeStruct((len(flat), *table.shape[1:]), table.dtype)
    (moved,) = jax.linear_transpose(partial(_in_order, index=flat, size=len(table)), terms)(tangents[0])
    return _rows_at(table, index), moved.reshape(*index.shape, *table.shape[1:])


def _in_order(terms: Array, index: Array, size: int) -> Array:
    """For many places the terms are sorted and each run is summed by doubling, which its last term holds."""
    count, along = len(index), (-1, *[1] * (terms.ndim - 1))
    if size <= _MOST_COMPARED:
        return jnp.sum(jnp.where((jnp.arange(size)[:, None] == index).reshape(size, *along), terms, 0), 1)
    order = jnp.argsort(index)
    index, terms = index[order], terms.at[order].get(unique_indices=True)
    for shift in (2**power for power in range((count - 1).bit_length())):
        earlier = jnp.where((index[shift:] == index[:-shift]).reshape(along), terms[:-shift], 0)
        terms += jnp.pad(earlier, [(shift, 0)] + [(0, 0)] * (terms.ndim - 1))
    first, after = (jnp.searchsorted(index, jnp.arange(size), side) for side in ("left", "right"))
    last = jnp.where(after > first, after - 1, count + jnp.arange(size))
    return terms.at[last].get(mode="fill", fill_value=0, unique_indices=True)
