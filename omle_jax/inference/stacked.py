"""The recursion of `scaled` for an accelerator, where each operation inside a loop costs a launch.

So the loops hold one product a step, are unrolled, and have a length that the host need not wait for.
The evidence is looked up before them and counted after them, for all steps at once.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from omle_jax.core.tracing import at_step
from omle_jax.inference.columns import MOST_ONE_HOT_COLUMNS, Columns, as_columns, one_hot
from omle_jax.inference.logarithms import fine_log, finite_log
from omle_jax.inference.scaled import Counted, first_mass, least_positive, reciprocal, with_opening
from omle_jax.inference.symbols import Symbols, times
from omle_jax.inference.tables import EXACT, Distributions

_UNROLLED = 4  # steps; more would save no launches, and compile for longer
_MOST_GATHERED_STATES = 16  # up to which a step's product fuses with what follows it
_MOST_FUSED_SUMS = 128  # of outer products; more are left to a matrix product
_BLOCK = 512  # episodes in each such product, so that there are enough of them to fill the device

Steps = Float[Array, "H S n"]


class Forward(NamedTuple):
    log_likelihood: Float[Array, " n"]
    least_scale: Float[Array, " n"]
    least_mass: Float[Array, " n"]
    mass: Float[Array, "H+1 S n"]
    shown: Steps
    paid: Steps | None


def forward(probs: Distributions, symbols: Symbols) -> Forward:
    shown, paid = _shown(probs, symbols), _paid(probs, symbols)

    def step(mass: Array, inputs: tuple[Any, ...]) -> tuple[Array, Array]:
        t, action, shown, paid = inputs
        moved = _moved(times(mass, paid), at_step(probs.transition, t), action)
        return (mass := moved * (shown * reciprocal(mass.sum(0)))), mass

    first, inputs = first_mass(probs, symbols), (jnp.arange(len(shown)), symbols.action, shown, paid)
    mass = jnp.concatenate([first[None], jax.lax.scan(step, first, inputs, unroll=_UNROLLED)[1]])
    scales = jnp.where(jnp.concatenate([symbols.first[None], symbols.action]) >= 0, mass.sum(1), 1)
    return Forward(fine_log(scales).sum(0), scales.min(0), least_positive(mass, (0, 1)), mass, shown, paid)


def count(probs: Distributions, symbols: Symbols, passed: Forward, weights: Array) -> Counted:
    mass, retreat = passed.mass, jnp.swapaxes(probs.transition, 2, 3)
    gains = reciprocal(mass.sum(1))
    # An unreachable state gets no factor, or its message would grow until it overflowed.
    factors = jnp.where(mass[1:] > 0, passed.shown * gains[:-1, None], 0)

    def step(message: Array, inputs: tuple[Any, ...]) -> tuple[Array, Array]:
        t, action, factor, paid, gain = inputs
        earlier = times(_moved(message * factor, at_step(retreat, t), action), paid)
        return (message := jnp.where(action < 0, weights * gain, earlier)), message

    last = jnp.broadcast_to(weights * gains[-1], mass.shape[1:])
    inputs = jnp.arange(len(factors)), symbols.action, factors, passed.paid, gains[:-1]
    messages = jnp.concatenate(
        [jax.lax.scan(step, last, inputs, reverse=True, unroll=_UNROLLED)[1], last[None]]
    )
    posteriors = messages * mass

    def paid(levels: Array, shares: Array | None) -> Array:
        return _tallied(
            probs.reward, levels, times(posteriors[:-1], shares if shares is None else shares[:, None])
        )

    taken = jax.vmap(one_hot, (0, None))(symbols.action, retreat.shape[1])
    leaving = jnp.where(taken[:, :, None], times(mass[:-1], passed.paid)[:, None], 0)
    leaving = leaving.reshape(len(taken), retreat[0, :, 0].size, len(weights))
    flows = _by_table(probs.transition, _products(leaving, messages[1:] * factors)).reshape(retreat.shape)
    counts = probs._replace(
        transition=jnp.where(probs.transition > 0, probs.transition * flows, 0),
        emission=_tallied(
            probs.emission, symbols.emission if symbols.log_emission is None else None, posteriors[1:]
        ),
        reward=None if probs.reward is None else symbols.over_levels(paid),
    )
    return Counted(
        with_opening(counts, symbols.first, posteriors[0]), posteriors if symbols.is_measured else None
    )


def _moved(vectors: Float[Array, "S n"], matrices: Float[Array, "A S U"], action: Int[Array, " n"]) -> Array:
    """Each vector times the matrix of its action; zeros where it has none."""
    if len(vectors) <= _MOST_GATHERED_STATES:
        own = jnp.take(jnp.moveaxis(matrices, 0, -1), action, axis=-1, mode="clip")
        return jnp.where((action >= 0) & (action < len(matrices)), jnp.sum(vectors[:, None] * own, 0), 0)
    every = jnp.einsum("asu,sn->aun", matrices, vectors, precision=EXACT)
    return jnp.sum(every, 0, where=one_hot(action, len(matrices))[:, None])


def _shown(probs: Distributions, symbols: Symbols) -> Steps:
    if symbols.log_emission is not None:
        return jnp.exp(symbols.log_emission)
    return _looked_up(probs.emission, symbols.emission)


def _paid(probs: Distributions, symbols: Symbols) -> Steps | None:
    if symbols.log_reward is not None:
        return jnp.exp(symbols.log_reward)
    if symbols.reward is None or symbols.neighbours is None:
        return None if symbols.reward is None else _looked_up(probs.reward, symbols.reward)

    def of_level(levels: Array, shares: Array) -> Array:
        return finite_log(_looked_up(probs.reward, levels)) * shares[:, None]

    return jnp.exp(symbols.over_levels(of_level))


def _looked_up(table: Float[Array, "K B S O"], symbols: Int[Array, "H n"]) -> Steps:
    """Ones for -1, and zeros for a symbol past the end."""
    columns, symbols = as_columns(table), symbols[:, None]
    copies = jnp.minimum(jnp.arange(len(symbols)), len(table) - 1)[:, None, None]
    found = columns.at[copies, jnp.arange(table.shape[2])[:, None], symbols].get(mode="clip")
    return jnp.where(symbols < 0, 1, jnp.where(symbols < columns.shape[2], found, 0))


def _tallied(table: Float[Array, "K B S O"], symbols: Int[Array, "H n"] | None, mass: Steps) -> Array:
    if symbols is None:
        return jnp.zeros_like(table)
    copies, blocks, states, width = table.shape
    if (columns := blocks * width) <= MOST_ONE_HOT_COLUMNS:
        sums = _products(jax.vmap(one_hot, (0, None))(symbols, columns).astype(mass.dtype), mass)
    else:
        sums = jax.vmap(Columns.tally, (0, 0, None))(mass, symbols, columns)
    return jnp.swapaxes(_by_table(table, sums).reshape(copies, blocks, width, states), 2, 3)


def _products(left: Float[Array, "H M n"], right: Steps) -> Float[Array, "H M S"]:
    """Each step's sum of outer products over the episodes."""
    if left.shape[1] * right.shape[1] <= _MOST_FUSED_SUMS:
        return jnp.sum(left[:, :, None] * right[:, None], -1)
    block = math.gcd(left.shape[2], _BLOCK)
    blocks = (each.reshape(*each.shape[:2], each.shape[2] // block, block) for each in (left, right))
    return jnp.einsum("tmbn,tsbn->tbms", *blocks, precision=EXACT).sum(1)


def _by_table(table: Array, by_step: Float[Array, "H M S"]) -> Float[Array, "K M S"]:
    if len(table) == 1:
        return by_step.sum(0, keepdims=True)
    return jnp.pad(by_step[: len(table)], ((0, max(0, len(table) - len(by_step))), (0, 0), (0, 0)))
