"""Drawing the hidden states behind episodes, by filtering forward and sampling backward."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.core.episodes import Episodes
from omle_jax.core.tracing import at_step
from omle_jax.inference import scaled
from omle_jax.inference.columns import Columns, one_hot
from omle_jax.inference.layouts import chunk_size
from omle_jax.inference.symbols import Symbols, encode, own_counts
from omle_jax.inference.tables import EXACT, Distributions, Tables
from omle_jax.inference.unbatched import largest

_CHUNK = 256


def sampled_counts(tables: Tables, data: Episodes, key: PRNGKeyArray) -> Distributions:
    """How often one draw of the states uses each entry of each table. Each copy of an episode has its own."""
    size = chunk_size(tables, len(data), data.horizon, _CHUNK)
    copies = jnp.ceil(data.weights).astype(jnp.int32)
    ends = jnp.cumsum(copies)

    def add_chunk(index: Array, counts: Distributions) -> Distributions:
        numbers = index * size + jnp.arange(size)
        rows = jnp.minimum(jnp.searchsorted(ends, numbers, side="right"), len(data) - 1)
        weights = jnp.where(numbers < ends[-1], data.weights[rows] / jnp.maximum(copies[rows], 1), 0)
        probs, symbols = encode(tables, jax.tree.map(lambda field: field[rows], data))
        draws = jax.random.uniform(jax.random.fold_in(key, index), (data.horizon + 1, size), tables.dtype)
        drawn = _counted(probs, symbols, weights.astype(tables.dtype), draws)
        return jax.tree.map(jnp.add, counts, own_counts(tables, drawn))

    return jax.lax.fori_loop(
        0, largest(-(-ends[-1] // size)), add_chunk, jax.tree.map(jnp.zeros_like, tables.probs)
    )


def _counted(probs: Distributions, symbols: Symbols, weights: Array, draws: Array) -> Distributions:
    states, horizon = len(probs.start), len(symbols.action)
    passed = scaled.plain_forward(probs, symbols)
    layout = passed.layout
    transposed = scaled.transposed_transitions(probs, layout)

    def paid(state: Array, t: Array) -> Array | None:
        if symbols.reward is None:
            return None
        return scaled.tally_rewards(layout, state * weights, symbols.of_step(t), probs.reward[0, :, 0].size)

    def step(later: Array, inputs: tuple[Array, scaled.Residuals]) -> tuple[Array, tuple[Array | None, ...]]:
        t, residuals = inputs
        acted, onward = symbols.action[t] >= 0, layout.moved(t, later, at_step(transposed, t))
        if residuals.reward_factor is not None:
            onward *= residuals.reward_factor
        now = _drawn(residuals.mass * jnp.where(acted, onward, 1), draws[t])
        flows = layout.flows(t, later * weights * acted, now)
        emitted = layout.tally(later * weights, symbols.emission[t], probs.emission[0, :, 0].size)
        return now, (flows, emitted, paid(now, t))

    def as_table(by_step: Array | None, table: Array | None) -> Array | None:
        if table is None or by_step is None:
            return jax.tree.map(jnp.zeros_like, table)
        by_step = by_step.sum(0, keepdims=True) if len(table) == 1 else by_step
        by_step = jnp.pad(by_step, ((0, len(table) - len(by_step)), (0, 0), (0, 0)))
        return jnp.swapaxes(by_step.reshape(*table.shape[:2], -1, states), 2, 3)

    last = _drawn(passed.last_mass, draws[-1])
    first, used = jax.lax.scan(step, last, (jnp.arange(horizon), passed.residuals), reverse=True)
    transition, emission, reward = map(as_table, used, (probs.transition, probs.emission, probs.reward))
    counts = probs._replace(transition=transition, emission=emission, reward=reward)
    return scaled.with_opening(counts, symbols.first, first * weights)


def _drawn(mass: Float[Array, "S n"], draws: Float[Array, " n"]) -> Float[Array, "S n"]:
    """One state for each episode, in proportion to its mass, as a one-hot vector."""
    running = jnp.dot(jnp.tri(len(mass), dtype=mass.dtype), mass, precision=EXACT)
    below = Columns.total((running <= draws * running[-1]).astype(jnp.int32))
    return one_hot(below, len(mass)).astype(mass.dtype)
