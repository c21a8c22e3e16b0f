"""The layout for many actions and states: vectors are the rows of [n, S], regrouped by action at each step.

Episodes that take one action are seated together in blocks, and a block is multiplied by that action's matrix
alone. So the arithmetic does not grow with the number of actions. The methods are those of `Columns`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from omle_jax.core.batching import capacity_for
from omle_jax.inference.columns import one_hot
from omle_jax.inference.tables import EXACT

_LARGEST_BLOCK = 64
_MOST_TURNED_STATES = 32  # up to here a transposed copy costs less than a product with a transpose in it
_RUN = 32  # running counts go by a product within runs this long, so that cumsum sees only their totals


class Groups(NamedTuple):
    seat: Int[Array, "H n"]  # the last seat, which is always empty, for an episode without an action
    occupant: Int[Array, "H blocks size"]  # -1 for an empty seat
    block_action: Int[Array, "H blocks"]
    actions: int

    @classmethod
    def of(cls, chosen: Int[Array, "H n"], actions: int) -> "Groups":
        episodes = chosen.shape[1]
        size = min(_LARGEST_BLOCK, capacity_for(episodes // (4 * actions)))  # about an eighth stay empty
        blocks = episodes // size + actions + 1

        def seated(action: Array) -> tuple[Array, Array, Array]:
            ranks = _running_counts(one_hot(action, actions))
            filled = -(-ranks[:, -1] // size)
            ends = jnp.cumsum(filled)
            known = action.clip(0, actions - 1)
            rank = _rows(ranks.reshape(-1), known * ranks.shape[1] + jnp.arange(episodes))
            seat = jnp.where(action == known, _rows(size * (ends - filled), known) + rank, 0) - 1
            occupant = jnp.full(blocks * size, -1, jnp.int32)
            occupant = occupant.at[seat].set(
                jnp.arange(episodes, dtype=jnp.int32), mode="drop", wrap_negative_indices=False
            )
            owner = jnp.minimum(jnp.sum(jnp.arange(blocks)[:, None] >= ends, axis=1), actions - 1)
            return seat % (blocks * size), occupant.reshape(blocks, size), owner

        seat, occupant, block_action = jax.lax.map(seated, chosen)
        return cls(seat, occupant, block_action, actions)

    @staticmethod
    def turned(vectors: Array) -> Array:
        return jnp.swapaxes(vectors, -1, -2)

    @staticmethod
    def per_episode(numbers: Array) -> Array:
        # Without the barrier, whatever makes a number is done again for every state.
        return jax.lax.optimization_barrier(numbers)[:, None]

    @staticmethod
    def total(vectors: Float[Array, "n S"]) -> Float[Array, " n"]:
        return jnp.dot(vectors, jnp.ones(vectors.shape[1], vectors.dtype), precision=EXACT)

    @staticmethod
    def look_up(table: Float[Array, "S M"], symbols: Int[Array, " n"]) -> Float[Array, "n S"]:
        rows = jnp.pad(table.T, ((1, 1), (0, 0)), constant_values=((1, 0), (0, 0)))
        return _rows(rows, jnp.minimum(symbols, table.shape[1]) + 1)

    @staticmethod
    def tally(mass: Float[Array, "n S"], symbols: Int[Array, " n"], count: int) -> Float[Array, "M S"]:
        totals = jnp.zeros((count, mass.shape[1]), mass.dtype)
        return totals.at[symbols].add(mass, mode="drop", wrap_negative_indices=False)

    @staticmethod
    def prepared(matrices: Float[Array, "K A S U"]) -> Array:
        return matrices

    def moved(self, t: Array, vectors: Float[Array, "n S"], matrices: Array) -> Float[Array, "n U"]:
        products = jnp.matmul(
            self._seated(t, vectors), _rows(matrices, self.block_action[t]), precision=EXACT
        )
        return _rows(products.reshape(-1, products.shape[-1]), self.seat[t])

    def flows(self, t: Array, arriving: Array, leaving: Array) -> Float[Array, "A*U S"]:
        turned = self.turned(self._seated(t, arriving))
        if leaving.shape[1] <= _MOST_TURNED_STATES:
            turned = jax.lax.optimization_barrier(turned)
        by_block = jnp.matmul(turned, self._seated(t, leaving), precision=EXACT)
        return jax.ops.segment_sum(by_block, self.block_action[t], self.actions).reshape(-1, leaving.shape[1])

    def _seated(self, t: Array, vectors: Float[Array, "n S"]) -> Float[Array, "blocks size S"]:
        occupant = self.occupant[t]
        return jnp.where(occupant[..., None] < 0, 0, _rows(vectors, jnp.maximum(occupant, 0)))


def _rows(table: Array, index: Array) -> Array:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _running_counts(flags: Array) -> Int[Array, "A n"]:
    runs = jnp.pad(flags, ((0, 0), (0, -flags.shape[1] % _RUN))).reshape(len(flags), -1, _RUN)
    within = jnp.dot(runs.astype(jnp.float32), jnp.tri(_RUN, dtype=jnp.float32).T, precision=EXACT)
    before = jnp.cumsum(within[..., -1], axis=1) - within[..., -1]
    return (within + before[..., None]).astype(jnp.int32).reshape(len(flags), -1)[:, : flags.shape[1]]
