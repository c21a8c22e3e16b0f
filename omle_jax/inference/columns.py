"""The layout for most models: a chunk's vectors are [S, n], so that every operation runs along the episodes.

Each vector is placed in the block of its action, and one product with all the matrices moves the whole chunk.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from omle_jax.core.indexing import sum_by_index
from omle_jax.inference.sums import short_sum
from omle_jax.inference.tables import EXACT

# Up to here a product with a one-hot matrix beats XLA's gather and scatter.
MOST_ONE_HOT_COLUMNS = 128


class Columns(NamedTuple):
    chosen: Int[Array, "H n"]
    actions: int

    @staticmethod
    def turned(vectors: Array) -> Array:
        """From [..., S, n] to this layout, and back."""
        return vectors

    @staticmethod
    def per_episode(numbers: Array) -> Array:
        """One number for each episode, to broadcast against the vectors."""
        return numbers

    @staticmethod
    def total(vectors: Float[Array, "S n"]) -> Float[Array, " n"]:
        return short_sum(vectors, 0)

    @staticmethod
    def look_up(table: Float[Array, "S M"], symbols: Int[Array, " n"]) -> Float[Array, "S n"]:
        """Each symbol's column: ones for -1, and zeros for a symbol past the end."""
        if table.shape[1] <= MOST_ONE_HOT_COLUMNS:
            found = jnp.dot(table, one_hot(symbols, table.shape[1]).astype(table.dtype), precision=EXACT)
        else:
            found = table.T.at[symbols].get(mode="fill", fill_value=0).T
        return jnp.where(symbols < 0, 1, found)

    @staticmethod
    def tally(mass: Float[Array, "S n"], symbols: Int[Array, " n"], count: int) -> Float[Array, "M S"]:
        """The sum of `mass` over the episodes that have each symbol."""
        if count <= MOST_ONE_HOT_COLUMNS:
            return jnp.einsum("mn,sn->ms", one_hot(symbols, count).astype(mass.dtype), mass, precision=EXACT)
        return sum_by_index(mass.T, symbols, count)

    @staticmethod
    def prepared(matrices: Float[Array, "K A S U"]) -> Float[Array, "K U A*S"]:
        """The matrices as `moved` takes them."""
        return jnp.swapaxes(matrices.reshape(len(matrices), -1, matrices.shape[-1]), 1, 2)

    def moved(self, t: Array, vectors: Float[Array, "S n"], matrices: Array) -> Float[Array, "U n"]:
        """Each vector times the matrix of its action at step t; zeros where it has none."""
        if self.actions == 1:  # after the product, the selection fuses with what follows
            return jnp.where(self.chosen[t] == 0, jnp.dot(matrices, vectors, precision=EXACT), 0)
        return jnp.dot(matrices, self._in_blocks(t, vectors), precision=EXACT)

    def flows(self, t: Array, arriving: Array, leaving: Array) -> Float[Array, "A*U S"]:
        """The sum of outer products over the episodes that take each action. Without one, nothing arrives."""
        blocks = arriving if self.actions == 1 else self._in_blocks(t, arriving)
        return jnp.einsum("mn,sn->ms", blocks, leaving, precision=EXACT)

    def _in_blocks(self, t: Array, vectors: Float[Array, "S n"]) -> Float[Array, "A*S n"]:
        taken = one_hot(self.chosen[t], self.actions)
        return jnp.where(taken[:, None], vectors, 0).reshape(-1, vectors.shape[1])


def one_hot(symbols: Int[Array, " n"], count: int) -> Array:
    """[count, n] booleans, all false where the symbol is -1."""
    return jnp.arange(count, dtype=symbols.dtype)[:, None] == symbols


def as_columns(table: Float[Array, "K B S O"]) -> Float[Array, "K S B*O"]:
    return jnp.swapaxes(table, 1, 2).reshape(table.shape[0], table.shape[2], -1)
