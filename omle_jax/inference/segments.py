"""The recursion in parallel over time, for a few very long episodes.

Each episode is cut into segments, which then stand in for episodes. Filtering a segment from every state in
turn gives the matrix of what it does to a belief. A short pass over those matrices gives the belief before
each segment and the message after it, and the plain recursion does the rest. That is about S / 3 + 1 times
the arithmetic, in a few thousand steps in place of a million.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.core.episodes import MISSING
from omle_jax.inference import scaled
from omle_jax.inference.logarithms import LOG_ZERO, fine_log, finite_log, log_total
from omle_jax.inference.symbols import Symbols
from omle_jax.inference.tables import Distributions

_MOST_VECTORS = 2**11  # segments × episodes, so that a step stays in cache


class Forward(NamedTuple):
    log_likelihood: Float[Array, " n"]
    least_scale: Float[Array, " n"]
    least_mass: Float[Array, " n"]
    cut: Symbols
    log_matrices: Float[Array, "K S S n"]
    passed: scaled.Forward


def forward(probs: Distributions, symbols: Symbols) -> Forward:
    (horizon, episodes), states = symbols.action.shape, len(probs.start)
    segments = max(1, min(math.isqrt(horizon), _MOST_VECTORS // episodes))
    cut = _cut(symbols, segments)
    log_matrices, *by_segment = _log_matrices(probs, cut)
    log_matrices = log_matrices.reshape(states, states, segments, episodes).transpose(2, 0, 1, 3)
    first = scaled.first_mass(probs, symbols)
    before, gains = _carried(finite_log(first), log_matrices, reverse=False)
    # The likelihood alone does not read this pass.
    passed = scaled.plain_forward(probs, cut, jnp.moveaxis(jnp.exp(before), 0, 1).reshape(states, -1))
    offsets, scales, masses = (x.reshape(segments, episodes) for x in (*by_segment, passed.least_mass))
    opening, later = jnp.where(symbols.first < 0, 1, first.sum(0)), jnp.sum(offsets + gains, axis=0)
    total = fine_log(opening) + jnp.where(later > LOG_ZERO / 2, later, -jnp.inf)
    return Forward(total, jnp.minimum(opening, scales.min(0)), masses.min(0), cut, log_matrices, passed)


def count(probs: Distributions, symbols: Symbols, whole: Forward, weights: Array) -> scaled.Counted:
    segments, states, _, episodes = whole.log_matrices.shape
    weights = jnp.tile(jnp.where(whole.log_likelihood > -jnp.inf, weights, 0), segments)
    last = whole.passed.last_mass
    at_end = jnp.zeros((states, episodes), last.dtype)
    after = _carried(at_end, jnp.swapaxes(whole.log_matrices, 1, 2), reverse=True)[0]
    after = jax.nn.softmax(
        jnp.where(last > 0, jnp.moveaxis(after, 0, 1).reshape(states, -1), LOG_ZERO), axis=0
    )
    message = after * weights * scaled.reciprocal(jnp.sum(after * last, axis=0))
    counts, first, every = scaled.count_steps(probs, whole.cut, whole.passed, weights, message)
    if every is not None:
        later = jnp.moveaxis(every[1:].reshape(-1, states, segments, episodes), 2, 0).reshape(
            -1, states, episodes
        )
        every = jnp.concatenate([first[None, :, :episodes], later[: len(symbols.action)]])
    return scaled.Counted(scaled.with_opening(counts, symbols.first, first[:, :episodes]), every)


def _cut(symbols: Symbols, segments: int) -> Symbols:
    """Each episode's first segment, then each one's second, and so on, with no first observations."""

    def cut(field: Array) -> Array:
        spare = jnp.full(
            (-len(field) % segments, *field.shape[1:]), MISSING if field.ndim == 2 else 0, field.dtype
        )
        pieces = jnp.moveaxis(jnp.concatenate([field, spare]).reshape(segments, -1, *field.shape[1:]), 0, -2)
        return pieces.reshape(*pieces.shape[:-2], -1)

    later = jax.tree.map(cut, symbols._replace(first=None, log_first=None))  # type: ignore[arg-type]
    return later._replace(first=jnp.full(segments * len(symbols.first), MISSING))


def _log_matrices(probs: Distributions, cut: Symbols) -> tuple[Float[Array, "S S n"], Array, Array]:
    """log P(a segment's evidence, the state after it | the state before it) less an offset; that offset; and
    a bound on the least scale that any belief meets in the segment."""

    def from_state(certain: Float[Array, " S"]) -> tuple[Array, Array, Array]:
        passed = scaled.plain_forward(probs, cut, jnp.tile(certain[:, None], len(cut.first)))
        total = passed.last_mass.sum(0)
        # An episode that has ended leaves no mass. Any state will do, since nothing follows.
        after = jnp.where(total > 0, passed.last_mass * scaled.reciprocal(total), 1 / len(certain))
        return jnp.maximum(passed.log_likelihood, LOG_ZERO), finite_log(after), passed.least_scale

    evidence, after, scales = jax.lax.map(from_state, jnp.eye(len(probs.start), dtype=probs.start.dtype))
    # Only the differences between a segment's rows matter, and those keep their digits this way.
    return (evidence - evidence.max(0))[:, None] + after, evidence.max(0), scales.min(0)


def _carried(
    first: Float[Array, "S n"], log_matrices: Array, reverse: bool
) -> tuple[Float[Array, "K S n"], Array]:
    """The logarithms of the normalised vector that reaches each matrix, and of the mass that leaves it."""

    def step(vector: Array, matrix: Array) -> tuple[Array, tuple[Array, Array]]:
        vector -= vector.max(0)
        vector = jnp.maximum(vector - log_total(vector), LOG_ZERO)
        leaving = log_total(vector[:, None] + matrix)
        return leaving, (vector, log_total(leaving))

    return jax.lax.scan(step, first, log_matrices, reverse=reverse)[1]
