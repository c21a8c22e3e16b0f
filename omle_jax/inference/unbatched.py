"""Reductions over vmapped axes too, for the condition of a `cond` or the length of a loop.

If those were batched, `cond` would run both branches, and a loop would copy all that it carries at each step.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array


@jax.custom_batching.custom_vmap
def largest(numbers: Array) -> Array:
    return jnp.max(numbers)


@largest.def_vmap
def _largest_batched(size: int, batched: list[bool], numbers: Array) -> tuple[Array, bool]:
    return largest(numbers), False


def anywhere(flags: Array) -> Array:
    return largest(jnp.any(flags))
