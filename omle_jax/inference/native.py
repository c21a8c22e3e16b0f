"""Calling the kernel on a chunk, in the place of the passes of `scaled`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.inference.scaled import Counted
from omle_jax.inference.sums import short_sum
from omle_jax.inference.symbols import Symbols
from omle_jax.inference.tables import Distributions
from omle_jax.kernels.build import Kernel
from omle_jax.kernels.slices import slices_for


class Forward(NamedTuple):
    log_likelihood: Float[Array, " n"]
    least_scale: Float[Array, " n"]
    least_mass: Float[Array, " n"]


def forward(kernel: Kernel, probs: Distributions, symbols: Symbols) -> Forward:
    return counted(kernel, probs, symbols, None)[0]


def counted(
    kernel: Kernel, probs: Distributions, symbols: Symbols, weights: Array | None
) -> tuple[Forward, Counted]:
    """Without weights there is no backward pass, and the counts are empty."""
    (horizon, episodes), states, dtype = symbols.action.shape, len(probs.start), probs.start.dtype
    entries = sum(table.size for table in jax.tree.leaves(probs))
    slices = slices_for(episodes, (horizon + 1) * (80 + states**2 // 5), entries)

    factors = jax.tree.map(jnp.exp, (symbols.log_first, symbols.log_emission, symbols.log_reward))
    # Back to the episodes' own layout, so that XLA turns nothing.
    by_step = symbols.action, symbols.emission, symbols.reward, *(symbols.neighbours or (None, None))
    *whole, share = jax.tree.map(jnp.transpose, by_step)
    tables = [jnp.zeros(0, dtype) if table is None else table for table in probs]
    arrays = [
        jnp.zeros(0, kind) if each is None else jnp.asarray(each, kind)
        for kind, some in ((jnp.int32, (symbols.first, *whole)), (dtype, (share, *factors, weights)))
        for each in some
    ]
    is_counting = weights is not None
    shapes = [
        (3, episodes),
        *((slices, *(table.shape if is_counting else (0,))) for table in tables),
        (horizon + 1, states, episodes * (is_counting and symbols.is_measured)),
    ]
    results = [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]
    summary, *counts, posteriors = kernel(results, *tables, *arrays)
    sums = (None if table is None else short_sum(own, 0) for table, own in zip(probs, counts, strict=True))
    return Forward(*summary), Counted(Distributions(*sums), posteriors if symbols.is_measured else None)
