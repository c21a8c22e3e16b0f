"""The recursion on logarithms, for the episodes that scaling cannot hold.

After long one-sided evidence a state's probability rounds to zero, and could never come back. This path is
right there, but many times slower, so it runs only on a chunk that has such an episode.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from omle_jax.core.devices import backend
from omle_jax.core.tracing import at_step
from omle_jax.core.types import Scalar
from omle_jax.inference.columns import as_columns
from omle_jax.inference.logarithms import LOG_ZERO, finite_log, log_total
from omle_jax.inference.scaled import Counted
from omle_jax.inference.symbols import Symbols, times
from omle_jax.inference.tables import EXACT, Distributions

_ENTRIES_AT_ONCE = 2**20


def log_likelihood(probs: Distributions, symbols: Symbols) -> Float[Array, " n"]:
    logs = _logs(probs)
    return _each_episode(lambda episode, _: _filter(logs, episode)[0], probs, symbols)


def beliefs(probs: Distributions, symbols: Symbols, smoothed: bool) -> Float[Array, "H+1 S n"]:
    logs = _logs(probs)

    def filtered(episode: Symbols, _: None) -> Array:
        return _filter(logs, episode)[1]

    def posterior(episode: Symbols, _: None) -> Array:
        # A state's posterior is the derivative of the log-likelihood by a factor on that state.
        nudges = jnp.zeros((len(episode.action) + 1, len(probs.start)), probs.start.dtype)
        return jax.grad(lambda nudges: _filter(logs, episode, nudges)[0])(nudges)

    return jnp.moveaxis(_each_episode(posterior if smoothed else filtered, probs, symbols), 0, -1)


def count(probs: Distributions, symbols: Symbols, weights: Float[Array, " n"]) -> Counted:
    """Expected counts, which are the gradient of the log-likelihood by the tables' logarithms."""

    def total(logs: Distributions, nudges: Array | None) -> Array:
        weighted = jax.checkpoint(lambda episode, own: own[0] * _filter(logs, episode, own[1])[0])
        return _each_episode(weighted, probs, symbols, (weights, nudges)).sum()

    nudges = jnp.zeros((len(weights), len(symbols.action) + 1, len(probs.start)), probs.start.dtype)
    counts, posteriors = jax.grad(total, (0, 1))(_logs(probs), nudges if symbols.is_measured else None)
    return Counted(counts, None if posteriors is None else jnp.moveaxis(posteriors, 0, -1))


def _logs(probs: Distributions) -> Distributions:
    return jax.tree.map(finite_log, probs)


def _each_episode(
    function: Callable[..., Array], probs: Distributions, symbols: Symbols, extra: PyTree = None
) -> Array:
    """Map over episodes, as many at once as keeps their [S, S] intermediates small."""
    episodes = len(symbols.first)
    batch = min(episodes, max(1, _ENTRIES_AT_ONCE // len(probs.start) ** 2))
    while episodes % batch:  # a remainder would compile the function twice
        batch -= 1
    by_episode = jax.tree.map(lambda field: jnp.moveaxis(field, -1, 0), symbols)
    return jax.lax.map(lambda args: function(*args), (by_episode, extra), batch_size=batch)


def _filter(logs: Distributions, episode: Symbols, nudges: Array | None = None) -> tuple[Array, Array]:
    """One episode's log-likelihood and filtered beliefs [H + 1, S]."""
    emission = as_columns(logs.emission)
    reward = None if episode.reward is None else as_columns(logs.reward)
    if nudges is None:
        nudges = jnp.zeros((len(episode.action) + 1, 1), logs.start.dtype)

    @jax.checkpoint
    def step(belief: Array, inputs: tuple[PyTree, ...]) -> tuple[Array, tuple[Array, Array]]:
        t, now, nudge = inputs
        source = belief + reward_evidence(None if reward is None else at_step(reward, t), now)
        matrix = _entry(at_step(logs.transition, t), now.action, 0)
        prediction = jnp.where(now.action < 0, source, log_total(source[:, None] + matrix))
        updated = _normalise(
            prediction + _evidence(at_step(emission, t), now.emission, now.log_emission) + nudge
        )
        return updated[0], updated

    shown = (
        jnp.full((1, 1), LOG_ZERO, logs.start.dtype) if logs.first_emission is None else logs.first_emission
    )
    first, first_scale = _normalise(
        logs.start + _evidence(shown, episode.first, episode.log_first) + nudges[0]
    )
    steps = episode._replace(first=None, log_first=None)  # type: ignore[arg-type]
    _, (later, scales) = jax.lax.scan(step, first, (jnp.arange(len(episode.action)), steps, nudges[1:]))
    scales = jnp.concatenate([first_scale[None], scales])
    possible = jnp.cumsum(scales < LOG_ZERO / 2) == 0
    filtered = jnp.exp(jnp.concatenate([first[None], later])) * possible[:, None]
    return jnp.where(possible[-1], scales.sum(), -jnp.inf), filtered


def reward_evidence(logs: Float[Array, "S M"] | None, now: Symbols) -> Scalar:
    """Of one step of one episode."""
    return now.over_levels(
        lambda chosen, share: times(jnp.asarray(_evidence(logs, chosen, now.log_reward)), share)
    )


def _evidence(table: Array | None, symbol: Array, logs: Array | None) -> Scalar:
    if logs is not None or table is None:
        return 0 if logs is None else logs
    return jnp.where(symbol < 0, 0, _entry(table, symbol, 1))


def _entry(table: Array, index: Array, axis: int) -> Array:
    """Past the end it is impossible. On a GPU, episodes that gather would add up a gradient in any order."""
    if backend() != "gpu":
        return jnp.take(table, index, axis, mode="fill", fill_value=LOG_ZERO)
    chosen = jax.nn.one_hot(index, table.shape[axis], dtype=table.dtype)
    return jnp.where(chosen.any(), jnp.tensordot(chosen, table, (0, axis), precision=EXACT), LOG_ZERO)


def _normalise(log_mass: Array) -> tuple[Array, Array]:
    scale = log_total(log_mass)
    return jnp.maximum(log_mass - scale, LOG_ZERO), scale
