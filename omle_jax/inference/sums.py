"""Reductions over short axes, on which the searches spend most of their time."""

import functools
import operator

import jax
import jax.numpy as jnp
from jaxtyping import Array

_MOST_TERMS = 24


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def short_sum(terms: Array, axis: int) -> Array:
    """`jnp.sum`, written out as additions if they are few.

    XLA fuses those with what makes the terms. Its CPU reduction over a short inner axis is ten times slower.
    """
    if not 0 < terms.shape[axis] <= _MOST_TERMS:
        return jnp.sum(terms, axis)
    return functools.reduce(operator.add, jnp.unstack(terms, axis=axis))


@short_sum.defjvp
def _short_sum_jvp(axis: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # A plain sum transposes to a broadcast, where slices would transpose to a padded copy each.
    return short_sum(primals[0], axis), jnp.sum(tangents[0], axis)


def largest_with_index(numbers: Array) -> tuple[Array, Array]:
    """`jnp.max` and `jnp.argmax` over the first axis, in forms that XLA vectorises on a CPU."""
    if len(numbers) > _MOST_TERMS:
        countdown = jnp.arange(len(numbers) - 1, -1, -1, dtype=jnp.float32)
        ranks = jnp.where((top := numbers.max(0)).T[..., None] == numbers.T, countdown, 0)
        return top, len(numbers) - 1 - ranks.max(-1).T.astype(jnp.int32)
    top, *others = jnp.unstack(numbers)
    index = jnp.zeros(top.shape, jnp.int32)
    for position, other in enumerate(others, start=1):
        top, index = jnp.maximum(top, other), jnp.where(other > top, position, index)
    return top, index
