"""The logarithms that a likelihood sums. A TPU's default is too coarse for a fit's tolerance."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from omle_jax.core.devices import backend

LOG_ZERO = -1e30  # finite, so that gradients through an impossible state are 0 and not NaN


def fine_log(numbers: Array) -> Array:
    if backend() != "tpu":
        return jnp.log(numbers)
    return jax.lax.log(numbers, accuracy=jax.lax.AccuracyMode.HIGHEST)


def finite_log(p: Array) -> Array:
    return jnp.where(p > 0, fine_log(jnp.where(p > 0, p, 1)), LOG_ZERO)


def log_total(logs: Array) -> Array:
    """`logsumexp` of finite numbers, over the first axis."""
    if backend() != "tpu":
        return jax.nn.logsumexp(logs, axis=0)
    top = jax.lax.stop_gradient(logs.max(0))
    return top + fine_log(jnp.exp(logs - top).sum(0))
