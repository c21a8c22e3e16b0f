"""The forward and backward recursions for one chunk of episodes, on normalised probabilities.

Beliefs are [S, n], so that every operation runs along the episodes. Each episode's belief is placed in
the block of its action, and one product with all the transition matrices then advances the whole chunk.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from omle_jax.base.tables import EXACT, Distributions, at_step
from omle_jax.inference.columns import as_columns, from_columns, look_up, one_hot, tally
from omle_jax.inference.symbols import Symbols

# Counts are summed in blocks of steps: one float32 running sum would stall on a very long episode.
_STEPS_PER_SUM = 1024
# How far above the smallest normal number, in nats, a quantity must stay for rounding to zero not to matter.
_UNDERFLOW_MARGIN = 25.0


class Filtered(NamedTuple):
    """The forward pass. XLA drops the fields that a caller does not read."""

    log_likelihood: Float[Array, " n"]
    first: Float[Array, "S n"]  # the belief after o_0
    beliefs: Float[Array, "H S n"]  # after each later observation
    last: Float[Array, "S n"]
    sources: Float[Array, "H S n"]  # the belief that each action starts from, times its reward's probability
    predictions: Float[Array, "H S n"]  # the sources after the transition
    unsafe: Bool[Array, " n"]  # underflow may have changed this episode's results


def forward(probs: Distributions, symbols: Symbols) -> Filtered:
    """Filter a chunk. An impossible episode has log-likelihood -inf, and zero beliefs from there on."""
    steps, actions, states, _ = probs.transition.shape
    advance = jnp.swapaxes(probs.transition.reshape(steps, actions * states, states), 1, 2)
    emission = as_columns(probs.emission)
    reward = None if symbols.reward is None else as_columns(probs.reward)

    def step(carry: tuple[Array, Array], inputs: tuple[Any, ...]) -> tuple[tuple[Array, Array], Any]:
        belief, faintest = carry
        t, action, seen, paid = inputs
        source = belief if reward is None else belief * look_up(at_step(reward, t), paid)
        moved = jnp.dot(at_step(advance, t), _in_blocks(source, action, actions), precision=EXACT)
        prediction = jnp.where(action < 0, source, moved)
        updated, scale = _normalise(prediction * look_up(at_step(emission, t), seen))
        faintest = jnp.minimum(faintest, jnp.where(belief > 0, belief, 1))
        return (updated, faintest), (updated, source, prediction, scale)

    first, first_scale = _normalise(probs.start[:, None] * _first_factor(probs, symbols))
    inputs = (jnp.arange(len(symbols.action)), *symbols[1:])
    (last, faintest), (beliefs, sources, predictions, scales) = jax.lax.scan(
        step, (first, jnp.ones_like(first)), inputs
    )
    scales = jnp.where(symbols.action < 0, 1, scales)
    scales = jnp.concatenate([jnp.where(symbols.first < 0, 1, first_scale)[None], scales])
    log_likelihood = jnp.sum(jnp.log(scales), axis=0)
    unsafe = _may_have_underflowed(probs, log_likelihood, scales.min(0), faintest.min(0))
    return Filtered(log_likelihood, first, beliefs, last, sources, predictions, unsafe)


def smooth(probs: Distributions, symbols: Symbols, filtered: Filtered) -> Float[Array, "H+1 S n"]:
    """Each state's probability given its whole episode."""

    def step(posterior: Array, inputs: tuple[Any, ...]) -> tuple[Array, Array]:
        return _step_back(probs.transition, posterior, *inputs)[0], posterior

    inputs = (jnp.arange(len(symbols.action)), symbols.action, filtered.sources, filtered.predictions)
    first, later = jax.lax.scan(step, filtered.last, inputs, reverse=True)
    return jnp.concatenate([first[None], later])


def count(
    probs: Distributions, symbols: Symbols, filtered: Filtered, weights: Float[Array, " n"]
) -> Distributions:
    """How often the episodes are expected to have used each entry of each table, weighted."""
    horizon = len(symbols.action)
    steps, actions, states, _ = probs.transition.shape
    span = 1 if steps > 1 else _STEPS_PER_SUM
    blocks = steps if steps > 1 else horizon // span + 1

    def empty(table: Array) -> Array:
        return jnp.zeros((blocks, states, table.shape[1] * table.shape[3]), table.dtype)

    def add(sums: Array, t: Array, amount: Array) -> Array:
        return sums + amount if blocks == 1 else sums.at[t // span].add(amount)

    def step(carry: tuple[Any, ...], inputs: tuple[Any, ...]) -> tuple[tuple[Any, ...], None]:
        posterior, flows, emitted, paid = carry
        t, action, seen, level, source, prediction = inputs
        earlier, ratios = _step_back(probs.transition, posterior, t, action, source, prediction)
        flows = add(flows, t, jnp.einsum("sn,mn->sm", source, ratios, precision=EXACT))
        emitted = add(emitted, t, tally(posterior, seen, emitted.shape[-1]))
        paid = None if level is None else add(paid, t, tally(earlier, level, paid.shape[-1]))
        return (earlier, flows, emitted, paid), None

    def total(sums: Array | None, table: Array) -> Array:
        if sums is None:
            return jnp.zeros_like(table)
        return from_columns(sums if steps > 1 else sums.sum(0, keepdims=True), table.shape)

    sums = (empty(probs.transition), empty(probs.emission), None if symbols.reward is None else empty(probs.reward))
    inputs = (jnp.arange(horizon), *symbols[1:], filtered.sources, filtered.predictions)
    (first, flows, emitted, paid), _ = jax.lax.scan(step, (filtered.last * weights, *sums), inputs, reverse=True)
    shown = probs.first_emission
    return Distributions(
        start=first.sum(1),
        transition=jnp.where(probs.transition > 0, probs.transition * total(flows, probs.transition), 0),
        emission=total(emitted, probs.emission),
        first_emission=None if shown is None else tally(first, symbols.first, shown.shape[1]),
        reward=None if probs.reward is None else total(paid, probs.reward),
    )


def _step_back(
    transition: Array, posterior: Array, t: Array, action: Array, source: Array, prediction: Array
) -> tuple[Array, Array]:
    """The posterior one step earlier, and posterior / prediction in the block of each action.

    This form of the backward pass reads no emissions, and its values are probabilities, so none overflows.
    """
    retreat = at_step(as_columns(transition), t)
    ratios = _in_blocks(posterior / jnp.where(prediction > 0, prediction, 1), action, transition.shape[1])
    return jnp.where(action < 0, posterior, source * jnp.dot(retreat, ratios, precision=EXACT)), ratios


def _in_blocks(vectors: Float[Array, "S n"], action: Int[Array, " n"], actions: int) -> Float[Array, "A*S n"]:
    return jnp.where(one_hot(action, actions)[:, None], vectors, 0).reshape(-1, vectors.shape[1])


def _normalise(mass: Float[Array, "S n"]) -> tuple[Array, Array]:
    scale = mass.sum(0)
    return mass * (1 / jnp.where(scale > 0, scale, 1)), scale


def _first_factor(probs: Distributions, symbols: Symbols) -> Array:
    if probs.first_emission is None:
        return (symbols.first < 0).astype(probs.start.dtype)[None]
    return look_up(probs.first_emission, symbols.first)


def _may_have_underflowed(
    probs: Distributions, log_likelihood: Array, least_scale: Array, faintest_belief: Array
) -> Bool[Array, " n"]:
    """False where any of three arguments shows that nothing of weight was rounded to zero."""
    floor = jnp.log(jnp.finfo(log_likelihood.dtype).tiny) + _UNDERFLOW_MARGIN
    least_factors = sum(jnp.log(jnp.where(table > 0, table, 1).min()) for table in jax.tree.leaves(probs))
    lost_mass_is_negligible = log_likelihood > floor
    every_state_is_refilled = 2 * jnp.log(least_scale) + jnp.log(probs.transition.min()) > floor
    no_product_was_small = jnp.log(faintest_belief) + least_factors > floor
    return ~(lost_mass_is_negligible | every_state_is_refilled | no_product_was_small)
