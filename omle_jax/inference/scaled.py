"""The forward and backward recursions for one chunk of episodes, on rescaled probabilities.

Vectors over states are [S, n], so that every operation runs along the episodes. Each episode's vector is
placed in the block of its action, and one product with all the transition matrices advances the whole chunk.
On a CPU the time goes to passes over these vectors, so a step divides by the previous step's sum as part
of its emission factor instead of normalising in a pass of its own.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from omle_jax.base.episodes import MISSING
from omle_jax.base.sums import short_sum
from omle_jax.base.tables import EXACT, Distributions, at_step
from omle_jax.inference.columns import as_columns, from_columns, look_up, one_hot, tally
from omle_jax.inference.symbols import Symbols

# Counts are summed in blocks of steps: one float32 running sum would stall on a very long episode.
_STEPS_PER_SUM = 1024


class Trail(NamedTuple):
    """What the forward pass leaves at each action for the backward pass."""

    mass: Float[Array, "H S n"]  # the belief before the action, times `scale`; zero past the episode's end
    scale: Float[Array, "H n"]  # the probability of the latest evidence, given all before it
    reward_factor: Float[Array, "H S n"] | None
    emission_factor: Float[Array, "H S n"]  # divided by `scale`


class Forward(NamedTuple):
    """The forward pass. XLA drops the fields that a caller does not read."""

    log_likelihood: Float[Array, " n"]
    least_scale: Float[Array, " n"]
    first_mass: Float[Array, "S n"]
    last_mass: Float[Array, "S n"]
    trail: Trail


def forward(probs: Distributions, symbols: Symbols) -> Forward:
    """Filter a chunk. An impossible episode has log-likelihood -inf, and no mass from there on."""
    steps, actions, states, _ = probs.transition.shape
    advance = jnp.swapaxes(probs.transition.reshape(steps, actions * states, states), 1, 2)
    emission = as_columns(probs.emission)
    reward = None if symbols.reward is None else as_columns(probs.reward)

    def step(mass: Array, inputs: tuple[Any, ...]) -> tuple[Array, Trail]:
        t, action, seen, paid = inputs
        scale = short_sum(mass, 0)
        reward_factor = None if reward is None else look_up(at_step(reward, t), paid)
        blocks = _in_blocks(_times(mass, reward_factor), action, actions)
        moved = jnp.dot(at_step(advance, t), blocks, precision=EXACT)
        factor = look_up(at_step(emission, t), seen) * _reciprocal(scale)
        # An unreachable state gets no factor, or its backward message would grow until it overflowed.
        return moved * factor, Trail(mass, scale, reward_factor, jnp.where(moved > 0, factor, 0))

    if probs.first_emission is None:
        first = probs.start[:, None] * (symbols.first < 0)
    else:
        first = probs.start[:, None] * look_up(probs.first_emission, symbols.first)
    last, trail = jax.lax.scan(step, first, (jnp.arange(len(symbols.action)), *symbols[1:]))
    happened = jnp.concatenate([symbols.first[None], symbols.action]) >= 0
    scales = jnp.where(happened, jnp.concatenate([trail.scale, last.sum(0, keepdims=True)]), 1)
    # Fused into the sum, the logarithm is not vectorised and takes a fifth of the whole pass.
    log_scales = jax.lax.optimization_barrier(jnp.log(scales))
    return Forward(log_scales.sum(0), scales.min(0), first, last, trail)


def beliefs(
    probs: Distributions, symbols: Symbols, passed: Forward, smoothed: bool
) -> Float[Array, "H+1 S n"]:
    """Each state's probability given the episode so far, or given the whole episode."""
    mass = jnp.concatenate([passed.trail.mass, passed.last_mass[None]])
    if smoothed:
        weights = jnp.ones_like(passed.log_likelihood)

        def step(message: Array, inputs: tuple[Any, ...]) -> tuple[Array, Array]:
            return _step_back(probs.transition, weights, message, *inputs)[0], message

        inputs = (jnp.arange(len(symbols.action)), symbols.action, passed.trail)
        first, later = jax.lax.scan(step, _last_message(passed, weights), inputs, reverse=True)
        mass *= jnp.concatenate([first[None], later])
    latest = jnp.minimum(jnp.arange(len(mass))[:, None], jnp.sum(symbols.action >= 0, axis=0))
    return jnp.take_along_axis(mass * _reciprocal(mass.sum(1, keepdims=True)), latest[:, None], axis=0)


def count(
    probs: Distributions, symbols: Symbols, passed: Forward, weights: Float[Array, " n"]
) -> Distributions:
    """How often the episodes are expected to have used each entry of each table, weighted."""
    horizon = len(symbols.action)
    steps, _, states, _ = probs.transition.shape
    span = 1 if steps > 1 else _STEPS_PER_SUM
    blocks = steps if steps > 1 else horizon // span + 1

    def empty(table: Array) -> Array:
        return jnp.zeros((blocks, states, table.shape[1] * table.shape[3]), table.dtype)

    def add(sums: Array, t: Any, amount: Array) -> Array:
        return sums + amount if blocks == 1 else sums.at[t // span].add(amount)

    def total(sums: Array | None, table: Array) -> Array:
        if sums is None:
            return jnp.zeros_like(table)
        return from_columns(sums if steps > 1 else sums.sum(0, keepdims=True), table.shape)

    def step(carry: tuple[Any, ...], inputs: tuple[Any, ...]) -> tuple[tuple[Any, ...], None]:
        message, flows, emitted, paid = carry
        t, action, seen_before, level, trail = inputs
        message, arriving = _step_back(probs.transition, weights, message, t, action, trail)
        leaving, posterior = _times(trail.mass, trail.reward_factor), message * trail.mass
        flows = add(flows, t, jnp.einsum("sn,mn->sm", leaving, arriving, precision=EXACT))
        emitted = add(emitted, t - 1, tally(posterior, seen_before, emitted.shape[-1]))
        paid = None if level is None else add(paid, t, tally(posterior, level, paid.shape[-1]))
        return (message, flows, emitted, paid), None

    # A step tallies the observation before its action; o_0 and the last observation are tallied apart.
    seen = jnp.pad(symbols.emission, ((1, 0), (0, 0)), constant_values=MISSING)
    message, emitted = _last_message(passed, weights), empty(probs.emission)
    emitted = add(emitted, horizon - 1, tally(message * passed.last_mass, seen[-1], emitted.shape[-1]))
    (message, flows, emitted, paid), _ = jax.lax.scan(
        step,
        (message, empty(probs.transition), emitted, None if symbols.reward is None else empty(probs.reward)),
        (jnp.arange(horizon), symbols.action, seen[:-1], symbols.reward, passed.trail),
        reverse=True,
    )
    first = message * passed.first_mass
    shown = probs.first_emission
    return Distributions(
        start=first.sum(1),
        transition=jnp.where(probs.transition > 0, probs.transition * total(flows, probs.transition), 0),
        emission=total(emitted, probs.emission),
        first_emission=None if shown is None else tally(first, symbols.first, shown.shape[1]),
        reward=None if probs.reward is None else total(paid, probs.reward),
    )


def _last_message(passed: Forward, weights: Array) -> Float[Array, "S n"]:
    return jnp.broadcast_to(weights * _reciprocal(passed.last_mass.sum(0)), passed.last_mass.shape)


def _step_back(
    transition: Array, weights: Array, message: Array, t: Array, action: Array, trail: Trail
) -> tuple[Float[Array, "S n"], Float[Array, "A*S n"]]:
    """The message before an action, and what arrives after it. Message × mass is the weighted posterior."""
    arriving = _in_blocks(message * trail.emission_factor, action, transition.shape[1])
    earlier = _times(
        jnp.dot(at_step(as_columns(transition), t), arriving, precision=EXACT), trail.reward_factor
    )
    return jnp.where(action < 0, weights * _reciprocal(trail.scale), earlier), arriving


def _in_blocks(vectors: Float[Array, "S n"], action: Int[Array, " n"], actions: int) -> Float[Array, "A*S n"]:
    return jnp.where(one_hot(action, actions)[:, None], vectors, 0).reshape(-1, vectors.shape[1])


def _times(vectors: Array, factor: Array | None) -> Array:
    return vectors if factor is None else vectors * factor


def _reciprocal(scale: Array) -> Array:
    return 1 / jnp.where(scale > 0, scale, 1)
