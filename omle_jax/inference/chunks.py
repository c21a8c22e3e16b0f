"""The recursion over any number of episodes, one cache-sized chunk at a time, so memory stays bounded."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.base.batching import capacity_for, pad
from omle_jax.base.episodes import Episodes
from omle_jax.base.tables import Distributions, Tables
from omle_jax.inference import logspace, scaled
from omle_jax.inference.symbols import Symbols, encode
from omle_jax.inference.underflow import unless_underflowed

_LARGEST_CHUNK = 2048
_BLOCK_ENTRIES = 2**15  # A × S × n: one step's vectors stay in cache
_SMALLEST_CHUNK = 1024  # large models gain more from wide products than they lose to the cache
_STORED_ENTRIES = 2**23  # H × S × n: what the backward pass keeps of the forward pass


def log_likelihoods(tables: Tables, data: Episodes) -> Float[Array, " N"]:
    """Each episode's log-likelihood."""

    def of_chunk(symbols: Symbols, _: Array) -> tuple[Array, None]:
        passed = scaled.forward(tables.probs, symbols)
        in_log_space = partial(logspace.log_likelihood, tables.probs, symbols)
        return unless_underflowed(tables.probs, symbols, passed, passed.log_likelihood, in_log_space), None

    return _accumulate(of_chunk, tables, data, data.weights, None, _LARGEST_CHUNK)[0]


def expected_counts(
    tables: Tables, data: Episodes, weights: Array, *, largest_chunk: int = _LARGEST_CHUNK, guard: bool = True
) -> tuple[Float[Array, " N"], Distributions]:
    """Each episode's log-likelihood, and the weighted expected counts: EM's E-step, and the gradient.

    A caller whose transitions are all positive cannot lose a state to underflow, and may save the
    compilation of the log-space path with `guard=False`. One under `vmap` should ask for smaller chunks.
    """
    probs = tables.probs

    def of_chunk(symbols: Symbols, weights: Array) -> tuple[Array, Distributions]:
        def in_log_space() -> tuple[Array, Distributions]:
            return logspace.log_likelihood(probs, symbols), logspace.count(probs, symbols, weights)

        passed = scaled.forward(probs, symbols)
        result = passed.log_likelihood, scaled.count(probs, symbols, passed, weights)
        return unless_underflowed(probs, symbols, passed, result, in_log_space) if guard else result

    return _accumulate(of_chunk, tables, data, weights, jax.tree.map(jnp.zeros_like, probs), largest_chunk)


def state_beliefs(tables: Tables, data: Episodes, smoothed: bool) -> Float[Array, "N H+1 S"]:
    """Filtered or smoothed beliefs, differentiable by JAX itself."""

    @jax.checkpoint
    def of_chunk(chunk: Episodes) -> Array:
        symbols = encode(tables, chunk)
        passed = scaled.forward(tables.probs, symbols)
        beliefs = scaled.beliefs(tables.probs, symbols, passed, smoothed)
        in_log_space = partial(logspace.beliefs, tables.probs, symbols, smoothed)
        beliefs = unless_underflowed(tables.probs, symbols, passed, beliefs, in_log_space)
        return jnp.moveaxis(beliefs, -1, 0)

    chunks = _split(tables, data, _LARGEST_CHUNK)
    return jax.lax.map(of_chunk, chunks).reshape(-1, data.horizon + 1, tables.states)[: len(data)]


def _split(tables: Tables, data: Episodes, largest: int) -> Episodes:
    """The episodes with a leading axis of chunks."""
    cached = max(_SMALLEST_CHUNK, _BLOCK_ENTRIES // (tables.actions * tables.states))
    room = min(cached, _STORED_ENTRIES // (tables.states * (data.horizon + 1)))
    size = max(1, min(len(data), largest, capacity_for(room + 1) // 2))
    chunks = max(1, -(-len(data) // size))
    padded = pad(data, chunks * size, xp=jnp)
    return jax.tree.map(lambda field: field.reshape(chunks, size, *field.shape[1:]), padded)


def _accumulate(
    of_chunk: Callable[[Symbols, Array], tuple[Array, Any]],
    tables: Tables,
    data: Episodes,
    weights: Array,
    zero: Any,
    largest: int,
) -> tuple[Array, Any]:
    """Gather the chunks' log-likelihoods and sum their counts. Trailing empty chunks cost nothing."""
    weighted = Episodes(
        data.observations, data.actions, data.rewards, weights.astype(tables.dtype), data.terminated
    )
    chunks = _split(tables, weighted, largest)
    holds_data = jnp.any(chunks.observations[..., 0] >= 0, 1) | jnp.any(chunks.actions[..., :1] >= 0, (1, 2))
    used = jnp.max(holds_data * jnp.arange(1, len(holds_data) + 1))

    def add_chunk(index: Array, carry: tuple[Array, Any]) -> tuple[Array, Any]:
        chunk = jax.tree.map(lambda field: field[index], chunks)
        log_likelihood, counts = of_chunk(encode(tables, chunk), chunk.weights)
        return carry[0].at[index].set(log_likelihood), jax.tree.map(jnp.add, carry[1], counts)

    log_likelihood, counts = jax.lax.fori_loop(0, used, add_chunk, (jnp.zeros_like(chunks.weights), zero))
    return log_likelihood.reshape(-1)[: len(data)], counts
