"""Reading a table's columns by symbol, and its transpose: summing into columns by symbol."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from omle_jax.base.tables import EXACT

# Up to here a product with a one-hot matrix beats XLA's gather and scatter.
_MOST_ONE_HOT_COLUMNS = 128


def one_hot(symbols: Int[Array, " n"], count: int) -> Array:
    """[count, n] booleans, all false where the symbol is -1."""
    return jnp.arange(count, dtype=symbols.dtype)[:, None] == symbols


def as_columns(table: Float[Array, "K B S O"]) -> Float[Array, "K S B*O"]:
    return jnp.swapaxes(table, 1, 2).reshape(table.shape[0], table.shape[2], -1)


def from_columns(columns: Float[Array, "K S B*O"], shape: tuple[int, ...]) -> Float[Array, "K B S O"]:
    return jnp.swapaxes(columns.reshape(shape[0], shape[2], shape[1], shape[3]), 1, 2)


def look_up(table: Float[Array, "S M"], symbols: Int[Array, " n"]) -> Float[Array, "S n"]:
    """Each symbol's column: ones for -1, and zeros for a symbol past the end."""
    if table.shape[1] <= _MOST_ONE_HOT_COLUMNS:
        found = jnp.dot(table, one_hot(symbols, table.shape[1]).astype(table.dtype), precision=EXACT)
    else:
        found = table.T.at[symbols].get(mode="fill", fill_value=0).T
    return jnp.where(symbols < 0, 1, found)


def tally(mass: Float[Array, "S n"], symbols: Int[Array, " n"], columns: int) -> Float[Array, "S M"]:
    """The sum of `mass` over the episodes that have each symbol."""
    if columns <= _MOST_ONE_HOT_COLUMNS:
        return jnp.einsum("sn,mn->sm", mass, one_hot(symbols, columns).astype(mass.dtype), precision=EXACT)
    totals = jnp.zeros((columns, len(mass)), mass.dtype)
    return totals.at[symbols].add(mass.T, mode="drop", wrap_negative_indices=False).T
