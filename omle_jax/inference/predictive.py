"""The filter of a model given by operators. JAX itself differentiates it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from omle_jax.core.batching import map_chunks, pad
from omle_jax.core.episodes import Episodes
from omle_jax.core.indexing import sum_by_index
from omle_jax.core.tracing import at_step
from omle_jax.inference.columns import Columns
from omle_jax.inference.logarithms import fine_log
from omle_jax.inference.operators import Operators
from omle_jax.inference.sums import short_sum
from omle_jax.inference.tables import EXACT
from omle_jax.inference.unbatched import largest

_ENTRIES_AT_ONCE = 2**18  # of one step's matrices
_CHUNK = 64  # for many models under vmap


class Filtered(NamedTuple):
    log_likelihood: Float[Array, " N"]
    states: Float[Array, "N H+1 S"]  # past an episode's end its last repeats; zeros once it is impossible


def filtered(system: Operators, data: Episodes) -> Filtered:
    size = max(1, min(len(data), _ENTRIES_AT_ONCE // system.states**2))
    return map_chunks(lambda chunk: _of_chunk(system, chunk), data, size)


def with_gradient(
    system: Operators, data: Episodes
) -> tuple[Float[Array, " N"], Operators, Float[Array, "K A S"]]:
    """The log-likelihoods, their total's gradient, and the sum of the states that met each action, weighted.

    Trailing episodes without weight cost nothing.
    """
    size = max(1, min(len(data), _CHUNK))
    padded, steps = pad(data, -(-len(data) // size) * size, xp=jnp), len(system.matrices)

    def add_chunk(index: Array, carry: tuple[Array, PyTree]) -> tuple[Array, PyTree]:
        chunk = jax.tree.map(lambda field: jax.lax.dynamic_slice_in_dim(field, index * size, size), padded)
        found, pull, states = jax.vjp(lambda system: _of_chunk(system, chunk), system, has_aux=True)
        weights = chunk.weights.astype(system.dtype)
        taken = jax.nn.one_hot(chunk.actions, system.actions, dtype=system.dtype) * weights[:, None, None]
        visits = jnp.einsum("nta,nts->tas", taken, states[:, :-1], precision=EXACT)
        visits = sum_by_index(visits, jnp.arange(data.horizon).clip(max=steps - 1), steps)
        return carry[0].at[index].set(found), jax.tree.map(jnp.add, carry[1], (pull(weights)[0], visits))

    used = largest((padded.weights > 0) * (jnp.arange(len(padded)) // size + 1))
    blank = (
        jnp.zeros((len(padded) // size, size), system.dtype),
        jax.tree.map(jnp.zeros_like, (system, system.rewards.by_state)),
    )
    found, (gradient, visits) = jax.lax.fori_loop(0, used, add_chunk, blank)
    return found.reshape(-1)[: len(data)], gradient, visits


def _of_chunk(system: Operators, data: Episodes) -> Filtered:
    levels, matrices, count = system.rewards.symbols(data), system.matrices, system.observations
    matrices = matrices.sum(2, keepdims=True) if levels is None else matrices
    # A missing observation is any of them, or if the episode goes on, any that does not end it.
    unseen, seen = [matrices.sum(3, keepdims=True)], data.observations.T
    slots = seen[1:] % (count + 1)
    if system.termination.has_end:
        unseen.append(matrices[:, :, :, ~system.termination.is_final(count)].sum(3, keepdims=True))
        slots += system.termination.goes_on_unseen(data).T
    matrices = jnp.concatenate([matrices, *unseen], axis=3)
    table = jnp.swapaxes(matrices.reshape(len(matrices), -1, system.states**2), 1, 2)
    rows, past_the_end = data.actions.T if levels is None else levels, table.shape[2]
    columns = jnp.where(seen[1:] < count, rows * matrices.shape[3] + slots, past_the_end)

    def normalised(t: Array | int, mass: Array) -> tuple[Array, Array]:
        probability = system.probabilities(t, mass)
        safe = jnp.where(probability > 0, probability, 1)
        return jnp.where(probability > 0, mass / safe, 0), jnp.where(
            probability > 0, fine_log(safe), -jnp.inf
        )

    def step(state: Array, inputs: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        t, column, acted = inputs
        matrix = Columns.look_up(at_step(table, t), column).reshape(len(state), *state.shape)
        after, log_prob = normalised(t + 1, short_sum(state[:, None] * matrix, 0))
        after = jnp.where(acted, after, state)
        return after, (after, jnp.where(acted, log_prob, 0))

    shown = Columns.look_up(system.opening[:-1].T, seen[0])
    first, log_prob = normalised(0, jnp.where(seen[0] < 0, system.start[:, None], shown))
    steps = jnp.arange(data.horizon), columns, data.actions.T >= 0
    later, log_probs = jax.lax.scan(step, first, steps)[1]
    total = jnp.where(seen[0] < 0, 0, log_prob) + log_probs.sum(0)
    # An impossible episode adds nothing to a gradient.
    total = jnp.where(total > -jnp.inf, total, -jnp.inf)
    return Filtered(total, jnp.moveaxis(jnp.concatenate([first[None], later]), -1, 0))
