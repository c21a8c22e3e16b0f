"""The log-likelihood's derivatives. Its gradient is the expected counts over the probabilities.

Nothing of size N × H × S is kept between the passes. Nearly every loss is a multiple of the weighted total,
so the forward pass counts for that loss while each chunk is in cache. Any other loss counts again.
Forward mode and higher orders are JAX's own derivatives of the plain recursion.
"""

import dataclasses
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from omle_jax.core.episodes import Episodes
from omle_jax.inference import chunks
from omle_jax.inference.derivatives import differentiated_as, linear_map
from omle_jax.inference.measured import Measures, measures, with_measures
from omle_jax.inference.tables import Distributions, Tables
from omle_jax.inference.unbatched import anywhere

Numbers = tuple[Distributions, Measures]  # laid out as the probabilities, and as the measures
_Saved = tuple[Tables, Episodes, Numbers]  # the last is the weighted total's gradient


def per_unit(counts: Array, probs: Array) -> Array:
    """The likelihood's gradient by some probabilities, from their expected counts."""
    return counts / jnp.where(probs > 0, probs, 1)


def _numbers(tables: Tables) -> Numbers:
    return tables.probs, measures(tables)


def _with(tables: Tables, numbers: Numbers) -> Tables:
    return with_measures(dataclasses.replace(tables, probs=numbers[0]), numbers[1])


log_likelihoods = eqx.filter_custom_jvp(chunks.log_likelihoods)  # with derivatives of every order


@log_likelihoods.def_jvp
def _log_likelihoods_jvp(primals: tuple[Tables, Episodes], tangents: PyTree) -> tuple[Array, Array]:
    (tables, data), (by_tables, by_data) = primals, tangents
    # The counts say nothing of a derivative by real-valued evidence itself.
    paid = (by_data.rewards, by_tables.rewards.by_observation) if tables.rewards.is_measured else None
    if jax.tree.leaves((by_data.observations, paid)):
        return eqx.filter_jvp(chunks.plain_log_likelihoods, primals, tangents)
    direction = jax.tree.map(lambda own, by: jnp.zeros_like(own) if by is None else by, tables, by_tables)
    values, gradient = _with_gradient(tables, data, data.weights.astype(tables.dtype))
    return values, linear_map(_pushed, _pulled, (tables, data, gradient), _numbers(direction), values)


def _plain(tables: Tables, data: Episodes) -> Callable[[Numbers], Array]:
    return lambda numbers: chunks.plain_log_likelihoods(_with(tables, numbers), data)


def _plain_with_gradient(tables: Tables, data: Episodes, weights: Array) -> tuple[Array, Numbers]:
    values, pull = jax.vjp(_plain(tables, data), _numbers(tables))
    return values, pull(weights)[0]


def _counted(tables: Tables, data: Episodes, weights: Array) -> tuple[Array, Numbers]:
    values, counts, gradient = chunks.expected_counts(tables, data, weights)
    return values, (jax.tree.map(per_unit, counts, tables.probs), gradient)


def _reweighted(saved: _Saved, weights: Array) -> Numbers:
    """The gradient under `weights`, given that under the data's own."""
    tables, data, gradient = saved
    if len(data) == 0:
        return gradient
    own = data.weights.astype(weights.dtype)
    multiple = jnp.where(own == own.max(), weights, -jnp.inf).max() / own.max()
    rounding = 4 * jnp.finfo(weights.dtype).eps * jnp.abs(multiple * own)
    return jax.lax.cond(
        anywhere(~(jnp.abs(weights - multiple * own) <= rounding)),
        lambda: _counted(tables, data, weights)[1],
        lambda: jax.tree.map(lambda part: multiple * part, gradient),
    )


def _pushed(saved: _Saved, direction: Numbers) -> Array:
    return jax.jvp(_plain(*saved[:2]), (_numbers(saved[0]),), (direction,))[1]


def _plain_gradient(saved: _Saved, weights: Array) -> Numbers:
    return _plain_with_gradient(saved[0], saved[1], weights)[1]


_with_gradient = differentiated_as(_plain_with_gradient, _counted)
_pulled = differentiated_as(_plain_gradient, _reweighted)
