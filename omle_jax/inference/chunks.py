"""The recursion over any number of episodes, one cache-sized chunk at a time, so memory stays bounded."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from omle_jax.core.batching import map_chunks, pad
from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.ragged import groups_of
from omle_jax.inference import logspace, native_normal, scaled, trellis
from omle_jax.inference.derivatives import differentiated_as
from omle_jax.inference.layouts import Recursion, chunk_size, chunks_for
from omle_jax.inference.measured import Measures, evidence_in, evidence_with_vjp, measures, without_gaps
from omle_jax.inference.mesh import over_mesh
from omle_jax.inference.scaled import plain_forward
from omle_jax.inference.seen import seen_counts
from omle_jax.inference.symbols import Symbols
from omle_jax.inference.tables import Distributions, Tables
from omle_jax.inference.unbatched import anywhere, largest
from omle_jax.inference.underflow import has_underflowed, unless_underflowed


class Hints(NamedTuple):
    """What a caller that makes many passes knows of them all, which makes each cheaper."""

    chunk: int | None = None  # a smaller one, for many models under vmap
    is_longest_first: bool = False
    has_zero_transitions: bool = True  # without them, no belief can underflow for good
    are_states_seen: bool = False
    has_gaps: bool = True


_NO_HINTS = Hints()

OfChunk = Callable[[Recursion, Tables, Episodes], tuple[Array, PyTree]]


def log_likelihoods(tables: Tables, data: Episodes) -> Float[Array, " N"]:
    """Each episode's log-likelihood."""

    def of_chunk(recursion: Recursion, tables: Tables, chunk: Episodes) -> tuple[Array, None]:
        probs, symbols, offsets = evidence_in(tables, chunk)
        forward = partial(recursion.forward, probs, symbols)
        passed, in_log_space = forward(), partial(logspace.log_likelihood, probs, symbols)
        return offsets + unless_underflowed(
            probs, symbols, forward, passed, passed.log_likelihood, in_log_space
        ), None

    one_pass = native_normal.in_place_of(
        partial(_accumulate, of_chunk, False, _NO_HINTS), is_counting=False, may_underflow=True
    )
    return over_mesh(one_pass, tables, data, data.weights)[0]


def expected_counts(
    tables: Tables, data: Episodes, weights: Array, hints: Hints = _NO_HINTS
) -> tuple[Float[Array, " N"], Distributions, Measures]:
    """Each episode's log-likelihood; and EM's E-step, which is the weighted total's gradient in two parts.

    Ragged episodes come group after group.
    """

    groups = groups_of(data)
    shares = jnp.split(weights, np.cumsum([len(group) for group in groups[:-1]], dtype=int))
    log_probs, *sums = zip(*map(partial(_of_group, tables, hints), groups, shares), strict=True)
    return jnp.concatenate(log_probs), *(
        jax.tree.map(lambda *parts: reduce(jnp.add, parts), *each) for each in sums
    )  # type: ignore[return-value]


def _of_group(
    tables: Tables, hints: Hints, data: Episodes, weights: Array
) -> tuple[Float[Array, " N"], Distributions, Measures]:
    if hints.are_states_seen and data.covariates is None:
        return *seen_counts(tables, data, weights), measures(tables)

    def of_chunk(recursion: Recursion, tables: Tables, chunk: Episodes) -> tuple[Array, PyTree]:
        if chunk.covariates is not None:
            return trellis.counted(tables, chunk)
        weights = chunk.weights
        probs, symbols, offsets, completed = evidence_with_vjp(
            tables if hints.has_gaps else without_gaps(tables), chunk
        )

        def in_log_space() -> tuple[Array, scaled.Counted]:
            return logspace.log_likelihood(probs, symbols), logspace.count(probs, symbols, weights)

        forward = partial(recursion.forward, probs, symbols)
        passed, counted = recursion.counted(probs, symbols, weights)
        result = passed.log_likelihood, counted
        if hints.has_zero_transitions or symbols.log_reward is not None:
            result = unless_underflowed(probs, symbols, forward, passed, result, in_log_space)
        return offsets + result[0], completed(*result[1])

    one_pass = native_normal.in_place_of(
        partial(_accumulate, of_chunk, True, hints),
        is_counting=True,
        may_underflow=hints.has_zero_transitions,
    )
    log_probs, (counts, gradient) = over_mesh(one_pass, tables, data, weights, hints.is_longest_first)
    return log_probs, counts, gradient


def plain_log_likelihoods(tables: Tables, data: Episodes) -> Float[Array, " N"]:
    """`log_likelihoods` in loops of fixed length, which JAX itself can differentiate to any order."""

    def of_chunk(tables: Tables, chunk: Episodes) -> Array:
        probs, symbols, offsets = evidence_in(tables, chunk)
        found = offsets + jax.lax.cond(
            _needs_logs(probs, symbols),
            lambda: logspace.log_likelihood(probs, symbols),
            lambda: plain_forward(probs, symbols).log_likelihood,
        )
        return jnp.where(found == -jnp.inf, -jnp.inf, found)  # an impossible episode has no derivative

    return _mapped(of_chunk, tables, data)


def state_beliefs(tables: Tables, data: Episodes, smoothed: bool) -> Float[Array, "N H+1 S"]:
    """Filtered or smoothed beliefs, with derivatives of every order."""

    def fast(probs: Distributions, symbols: Symbols) -> Array:
        passed, in_log_space = (
            plain_forward(probs, symbols),
            partial(logspace.beliefs, probs, symbols, smoothed),
        )
        found = scaled.beliefs(probs, symbols, passed, smoothed)
        return unless_underflowed(
            probs, symbols, partial(plain_forward, probs, symbols), passed, found, in_log_space
        )

    def plain(probs: Distributions, symbols: Symbols) -> Array:
        return jax.lax.cond(
            _needs_logs(probs, symbols),
            lambda: logspace.beliefs(probs, symbols, smoothed),
            lambda: scaled.beliefs(probs, symbols, plain_forward(probs, symbols), smoothed),
        )

    def of_chunk(beliefs: Callable[..., Array], tables: Tables, chunk: Episodes) -> Array:
        return jnp.moveaxis(beliefs(*evidence_in(tables, chunk)[:2]), -1, 0)

    return differentiated_as(*(partial(_mapped, partial(of_chunk, each)) for each in (plain, fast)))(
        tables, data
    )


def _needs_logs(probs: Distributions, symbols: Symbols) -> Array:
    """Whether the scaled recursion underflows, or its derivatives overflow: they hold powers of 1 / scale."""
    forward = partial(plain_forward, *jax.lax.stop_gradient((probs, symbols)))
    passed = forward()
    is_steep = anywhere(passed.least_scale < jnp.finfo(probs.start.dtype).tiny ** (1 / 6))
    return is_steep | has_underflowed(probs, symbols, forward, passed)


def _mapped(of_chunk: Callable[[Tables, Episodes], Array], tables: Tables, data: Episodes) -> Array:
    """A result for each episode, of which a backward pass stores nothing."""

    def one_pass(tables: Tables, data: Episodes, _: Array) -> tuple[Array, None]:
        return map_chunks(partial(of_chunk, tables), data, chunk_size(tables, len(data), data.horizon)), None

    return over_mesh(one_pass, tables, data, data.weights)[0]


def _accumulate(
    of_chunk: OfChunk, counting: bool, hints: Hints, tables: Tables, data: Episodes, weights: Array
) -> tuple[Array, PyTree]:
    """Gather the chunks' log-likelihoods and sum their counts. Trailing empty chunks cost nothing."""
    size, recursion = chunks_for(tables, len(data), data.horizon, hints.chunk)
    count = max(1, -(-len(data) // size))
    weighted = Episodes(
        data.observations,
        data.actions,
        data.rewards,
        weights.astype(tables.dtype),
        data.terminated,
        covariates=data.covariates,
    )
    if size == len(data):
        return of_chunk(recursion, tables, weighted)
    padded = pad(weighted, count * size, xp=jnp)
    is_in_order = hints.is_longest_first or not recursion.needs_order or count == 1 or data.horizon < 2
    order = None if is_in_order else _longest_first(padded.actions)
    holds_data = jnp.maximum(padded.symbols[:, 0], padded.actions[:, 0] if data.horizon else MISSING)
    holds_data = (holds_data if order is None else holds_data[order]).reshape(count, size).max(1) >= 0

    def add_chunk(index: Array, carry: tuple[Array, PyTree]) -> tuple[Array, PyTree]:
        def part(field: Array) -> Array:
            return jax.lax.dynamic_slice_in_dim(field, index * size, size, allow_negative_indices=False)

        chunk = jax.tree.map(part if order is None else lambda field: field[part(order)], padded)
        log_probs, counts = of_chunk(recursion, tables, chunk)
        return carry[0].at[index].set(log_probs), jax.tree.map(jnp.add, carry[1], counts)

    zero = jax.tree.map(jnp.zeros_like, (tables.probs, measures(tables))) if counting else None
    used = largest(holds_data * jnp.arange(1, count + 1))
    log_probs, counts = jax.lax.fori_loop(0, used, add_chunk, (jnp.zeros((count, size), tables.dtype), zero))
    log_probs = log_probs.reshape(-1)
    if order is not None:
        log_probs = jnp.zeros_like(log_probs).at[order].set(log_probs, unique_indices=True)
    return log_probs[: len(data)], counts


def _longest_first(actions: Int[Array, "N H"]) -> Int[Array, " N"]:
    """An order in which a chunk's episodes end together, so that its passes can stop there."""
    return jax.lax.cond(
        anywhere((actions[:, 0] >= 0) & (actions[:, -1] < 0)),
        lambda: jnp.argsort(jnp.sum(actions < 0, axis=1), dtype=jnp.int32),
        lambda: jnp.arange(len(actions), dtype=jnp.int32),
    )
