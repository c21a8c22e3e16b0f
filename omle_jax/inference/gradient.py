"""The log-likelihood's own backward pass: its gradient is the expected counts over the probabilities.

Nothing of size N × H × S is kept between the passes. Nearly every loss is a multiple of the weighted total,
so the forward pass counts for that loss while each chunk is in cache. Any other loss counts again.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.core.episodes import Episodes
from omle_jax.inference import chunks
from omle_jax.inference.measured import MeasuresGradient, measures, with_measures
from omle_jax.inference.tables import Distributions, Tables
from omle_jax.inference.unbatched import anywhere

Numbers = tuple[Distributions, MeasuresGradient]  # laid out as the probabilities, and as the measures


def log_likelihoods(tables: Tables, data: Episodes) -> Float[Array, " N"]:
    """`chunks.log_likelihoods`, differentiable in the probabilities and the measures."""
    return _log_likelihoods((tables.probs, measures(tables)), tables, data)


def _with(tables: Tables, numbers: Numbers) -> Tables:
    return with_measures(dataclasses.replace(tables, probs=numbers[0]), numbers[1])


@jax.custom_vjp
def _log_likelihoods(numbers: Numbers, tables: Tables, data: Episodes) -> Array:
    return chunks.log_likelihoods(_with(tables, numbers), data)


def _forward(numbers: Numbers, tables: Tables, data: Episodes) -> tuple[Array, tuple[Any, ...]]:
    tables = _with(tables, numbers)
    scores, counts, gradient = chunks.expected_counts(tables, data, data.weights)
    return scores, (tables, data, (counts, gradient))


def _backward(saved: tuple[Any, ...], cotangent: Array) -> tuple[Numbers, None, None]:
    tables, data, counts = saved
    counts, gradient = _reweighted(counts, tables, data, cotangent)
    return (jax.tree.map(per_unit, counts, tables.probs), gradient), None, None


def per_unit(counts: Array, probs: Array) -> Array:
    """The likelihood's gradient by some probabilities, from their expected counts."""
    return counts / jnp.where(probs > 0, probs, 1)


_log_likelihoods.defvjp(_forward, _backward)


def _counted_again(tables: Tables, data: Episodes, weights: Array) -> Numbers:
    return chunks.expected_counts(tables, data, weights)[1:]


@jax.custom_jvp
def _reweighted(counts: Numbers, tables: Tables, data: Episodes, weights: Array) -> Numbers:
    """The counts under `weights`, given those under the data's own weights."""
    if len(data) == 0:
        return counts
    own = data.weights.astype(weights.dtype)
    multiple = jnp.where(own == own.max(), weights, -jnp.inf).max() / own.max()
    is_multiple = jnp.abs(weights - multiple * own) <= 4 * jnp.finfo(weights.dtype).eps * jnp.abs(
        multiple * own
    )
    return jax.lax.cond(
        anywhere(~is_multiple),
        lambda: _counted_again(tables, data, weights),
        lambda: jax.tree.map(lambda count: multiple * count, counts),
    )


@_reweighted.defjvp
def _reweighted_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Numbers, Numbers]:
    # Weights that are a multiple may change in a direction that is not, so a Hessian takes no shortcut.
    return jax.jvp(_counted_again, primals[1:], tangents[1:])
