"""All of a model's distributions as the rows of one matrix, padded with zeros to the widest.

The searches treat every row alike, and compile in half the time on one array as on one for each table.
"""

import math
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from omle_jax.core.errors import array_module
from omle_jax.inference.tables import Distributions

Rows = Float[Array, "rows width"]

USED = 0.5  # the expected count from which a cell is in use


def pack(tables: Distributions) -> Rows:
    xp = array_module(tables)
    parts = [xp.asarray(table).reshape(-1, table.shape[-1]) for table in jax.tree.leaves(tables)]
    width = max(part.shape[1] for part in parts)
    return xp.concatenate([xp.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts])


def draws_of(counts: Distributions) -> Any:
    """How often each observation, or each component of a density, was emitted."""
    tables = jax.tree.leaves((counts.emission, counts.first_emission))
    return sum(table.reshape(-1, table.shape[-1]).sum(0) for table in tables)


def unpack(rows: Rows | np.ndarray, like: Distributions) -> Distributions:
    """The tables that `pack` made these rows of, given any tables of the same shapes."""
    tables, structure = jax.tree.flatten(like)
    edges = np.cumsum([0] + [math.prod(table.shape[:-1]) for table in tables])
    parts = (
        rows[first:last, : table.shape[-1]].reshape(table.shape)
        for table, first, last in zip(tables, edges[:-1], edges[1:], strict=True)
    )
    return jax.tree.unflatten(structure, parts)
