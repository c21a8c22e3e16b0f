"""The forward and backward recursions for one chunk of episodes, on rescaled probabilities.

On a CPU the time goes to passes over the vectors, so a step divides by the previous step's sum as part of its
emission factor instead of normalising in a pass of its own. Shapes are written as `Columns` has them.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from omle_jax.core.episodes import MISSING
from omle_jax.core.tracing import at_step
from omle_jax.core.types import Integer
from omle_jax.inference.columns import Columns, as_columns
from omle_jax.inference.groups import Groups
from omle_jax.inference.logarithms import fine_log, finite_log
from omle_jax.inference.symbols import Symbols, row_at, times
from omle_jax.inference.tables import Distributions

Layout = Columns | Groups

# Counts are summed in blocks of steps: one float32 running sum would stall on a very long episode.
_STEPS_PER_SUM = 1024


class Residuals(NamedTuple):
    """What the forward pass leaves at each action for the backward pass."""

    mass: Float[Array, "H S n"]  # the belief before the action, times `scale`; zero past the episode's end
    scale: Float[Array, "H n"]  # the probability of the latest evidence, given all before it
    reward_factor: Float[Array, "H S n"] | None
    emission_factor: Float[Array, "H S n"]  # divided by `scale`


class Forward(NamedTuple):
    """The forward pass. XLA drops the fields that a caller does not read."""

    log_likelihood: Float[Array, " n"]
    least_scale: Float[Array, " n"]
    least_mass: Float[Array, " n"]  # of those above zero
    first_mass: Float[Array, "S n"]
    last_mass: Float[Array, "S n"]
    residuals: Residuals
    layout: Layout
    steps: Integer


class Counted(NamedTuple):
    counts: Distributions
    posteriors: Float[Array, "H+1 S n"] | None  # weighted; only where the evidence is real numbers


def first_mass(probs: Distributions, symbols: Symbols) -> Float[Array, "S n"]:
    """P(s_0, o_0)."""
    if symbols.log_first is not None:
        return probs.start[:, None] * jnp.exp(symbols.log_first)
    seen = symbols.first
    shown = seen < 0 if probs.first_emission is None else Columns.look_up(probs.first_emission, seen)
    return probs.start[:, None] * shown


def forward(
    probs: Distributions, symbols: Symbols, layout: Layout, steps: Integer, first: Array | None = None
) -> Forward:
    """Filter a chunk. An impossible episode has log-likelihood -inf, and no mass from there on.

    `steps` must pass the longest episode or be the horizon. Only a Python number allows reverse mode.
    """
    advance, emission = layout.prepared(probs.transition), as_columns(probs.emission)
    reward = None if symbols.reward is None else as_columns(probs.reward)

    def evidence(t: Array, table: Any, chosen: Any, logs: Array | None) -> Any:
        if logs is not None:
            return layout.turned(jnp.exp(logs[t]))
        return None if chosen is None else layout.look_up(at_step(table, t), chosen[t])

    def paid(t: Array) -> Any:
        if symbols.neighbours is None:
            return evidence(t, reward, symbols.reward, symbols.log_reward)
        return _blended(layout, at_step(reward, t), symbols.of_step(t))

    def step(t: Array, carry: tuple[Array, Residuals]) -> tuple[Array, Residuals]:
        mass, residuals = carry
        scale, reward_factor = layout.total(mass), paid(t)
        moved = layout.moved(t, times(mass, reward_factor), at_step(advance, t))
        factor = evidence(t, emission, symbols.emission, symbols.log_emission) * layout.per_episode(
            reciprocal(scale)
        )
        # An unreachable state gets no factor, or its backward message would grow until it overflowed.
        factor = jnp.where(moved > 0, factor, 0)
        left = Residuals(mass, scale, reward_factor, factor)
        return moved * factor, jax.tree.map(lambda kept, new: _put(kept, t, new), residuals, left)

    first = layout.turned(first_mass(probs, symbols) if first is None else first)
    blank, scales = (
        jnp.zeros((len(symbols.action), *row), first.dtype) for row in (first.shape, symbols.first.shape)
    )
    is_paid = reward is not None or symbols.log_reward is not None
    last, residuals = first, Residuals(blank, scales, blank if is_paid else None, blank)
    if len(blank):
        last, residuals = jax.lax.fori_loop(0, steps, step, (last, residuals))
    happened = jnp.concatenate([symbols.first[None], symbols.action]) >= 0
    scales = jnp.where(happened, jnp.concatenate([residuals.scale, layout.total(last)[None]]), 1)
    # Fused into the sum, the logarithm is not vectorised and takes a fifth of the whole pass.
    log_scales = jax.lax.optimization_barrier(fine_log(scales))
    least_mass = least_positive(layout.turned(residuals.mass), (0, 1))
    return Forward(log_scales.sum(0), scales.min(0), least_mass, first, last, residuals, layout, steps)


def plain_forward(probs: Distributions, symbols: Symbols, first: Array | None = None) -> Forward:
    """In `Columns` and over the whole horizon, so that JAX can differentiate it."""
    layout = Columns(symbols.action, probs.transition.shape[1])
    return forward(probs, symbols, layout, len(symbols.action), first)


def beliefs(
    probs: Distributions, symbols: Symbols, passed: Forward, smoothed: bool
) -> Float[Array, "H+1 S n"]:
    """Each state's probability given the episode so far, or given the whole episode, from `Columns`."""
    mass = jnp.concatenate([passed.residuals.mass, passed.last_mass[None]])
    if smoothed and len(symbols.action):
        weights, retreat = jnp.ones_like(passed.log_likelihood), transposed_transitions(probs, passed.layout)

        def step(message: Array, inputs: tuple[PyTree, ...]) -> tuple[Array, Array]:
            return _step_back(retreat, passed.layout, weights, message, *inputs)[0], message

        inputs = (jnp.arange(len(symbols.action)), symbols.action, passed.residuals)
        first, later = jax.lax.scan(step, _last_message(passed, weights), inputs, reverse=True)
        mass *= jnp.concatenate([first[None], later])
    latest = jnp.minimum(jnp.arange(len(mass))[:, None], jnp.sum(symbols.action >= 0, axis=0))
    return jnp.take_along_axis(mass * reciprocal(mass.sum(1, keepdims=True)), latest[:, None], axis=0)


def count(probs: Distributions, symbols: Symbols, passed: Forward, weights: Array) -> Counted:
    """How often the episodes are expected to have used each entry of each table, weighted."""
    counts, first, every = count_steps(probs, symbols, passed, weights, _last_message(passed, weights))
    return Counted(with_opening(counts, symbols.first, first), every)


def with_opening(
    counts: Distributions, seen: Int[Array, " n"], posterior: Float[Array, "S n"]
) -> Distributions:
    """The counts with those of s_0 and o_0, given the weighted posterior of s_0."""
    shown = counts.first_emission
    first = None if shown is None else Columns.tally(posterior, seen, shown.shape[1]).T
    return counts._replace(start=posterior.sum(1), first_emission=first)


def count_steps(
    probs: Distributions, symbols: Symbols, passed: Forward, weights: Array, message: Array
) -> tuple[Distributions, Float[Array, "S n"], Float[Array, "H+1 S n"] | None]:
    """The counts of the action steps, and the weighted posterior before them, from the message after them.

    For evidence in real numbers, also the posterior at every step.
    """
    horizon = len(symbols.action)
    layout = passed.layout
    retreat = transposed_transitions(probs, passed.layout)
    tables, _, states, _ = probs.transition.shape
    span = 1 if tables > 1 else _STEPS_PER_SUM
    blocks = tables if tables > 1 else horizon // span + 1

    def empty(table: Array) -> Array:
        return jnp.zeros((blocks, table.shape[1] * table.shape[3], states), table.dtype)

    def add(sums: Array, t: Integer, amount: Array) -> Array:
        return sums + amount if blocks == 1 else sums.at[t // span].add(amount)

    def total(sums: Array | None, table: Array) -> Array:
        if sums is None:
            return jnp.zeros_like(table)
        sums = sums if tables > 1 else sums.sum(0)
        return jnp.swapaxes(sums.reshape(*table.shape[:2], -1, states), 2, 3)

    def step(done: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        (message, flows, emitted, paid, every), t = carry, passed.steps - 1 - done
        action, residuals = jax.tree.map(lambda kept: row_at(kept, t), (symbols.action, passed.residuals))
        message, arriving = _step_back(retreat, layout, weights, message, t, action, residuals)
        posterior = message * residuals.mass
        flows = add(flows, t, layout.flows(t, arriving, times(residuals.mass, residuals.reward_factor)))
        if symbols.log_emission is None:
            emitted = add(emitted, t - 1, layout.tally(posterior, row_at(seen, t), emitted.shape[1]))
        if symbols.reward is not None:
            paid = add(paid, t, tally_rewards(layout, posterior, symbols.of_step(t), paid.shape[1]))
        return message, flows, emitted, paid, None if every is None else _put(every, t, posterior)

    # A step tallies the observation before its action; o_0 and the last observation are tallied apart.
    seen = jnp.pad(symbols.emission, ((1, 0), (0, 0)), constant_values=MISSING)
    emitted, last = empty(probs.emission), message * passed.last_mass
    emitted = add(emitted, horizon - 1, layout.tally(last, seen[-1], emitted.shape[1]))
    every = jnp.pad(last[None], ((horizon, 0), (0, 0), (0, 0))) if symbols.is_measured else None
    paid = None if symbols.reward is None else empty(probs.reward)
    carry = message, empty(probs.transition), emitted, paid, every
    message, flows, emitted, paid, every = (
        jax.lax.fori_loop(0, passed.steps, step, carry) if horizon else carry
    )
    counts = probs._replace(
        transition=jnp.where(probs.transition > 0, probs.transition * total(flows, probs.transition), 0),
        emission=total(emitted, probs.emission),
        reward=None if probs.reward is None else total(paid, probs.reward),
    )
    return counts, layout.turned(message * passed.first_mass), None if every is None else layout.turned(every)


def transposed_transitions(probs: Distributions, layout: Layout) -> Array:
    return layout.prepared(jnp.swapaxes(probs.transition, 2, 3))


def _last_message(passed: Forward, weights: Array) -> Float[Array, "S n"]:
    layout, mass = passed.layout, passed.last_mass
    return jnp.broadcast_to(layout.per_episode(weights * reciprocal(layout.total(mass))), mass.shape)


def _step_back(
    retreat: Array,
    layout: Layout,
    weights: Array,
    message: Array,
    t: Array,
    action: Array,
    residuals: Residuals,
) -> tuple[Float[Array, "S n"], Float[Array, "S n"]]:
    """The message before an action, and what arrives after it. Message × mass is the weighted posterior."""
    arriving = message * residuals.emission_factor
    earlier = times(layout.moved(t, arriving, at_step(retreat, t)), residuals.reward_factor)
    has_ended = layout.per_episode(action < 0)
    at_end = layout.per_episode(weights * reciprocal(residuals.scale))
    return jnp.where(has_ended, at_end, earlier), arriving


def _put(rows: Array, t: Array, row: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(rows, row, t, 0, allow_negative_indices=False)


def tally_rewards(layout: Layout, posterior: Array, now: Symbols, count: int) -> Float[Array, "M S"]:
    def of_level(chosen: Array, shares: Array | None) -> Array:
        return layout.tally(
            posterior if shares is None else posterior * layout.per_episode(shares), chosen, count
        )

    return now.over_levels(of_level)


def _blended(layout: Layout, table: Float[Array, "S M"], now: Symbols) -> Float[Array, "S n"]:
    """The probabilities of the levels on either side of each reward, each to the power of its share."""
    logs = finite_log(table)

    def of_level(chosen: Array, shares: Array) -> Array:
        return layout.look_up(logs, chosen) * layout.per_episode(jnp.where(chosen < 0, 0, shares))

    return jnp.exp(now.over_levels(of_level))


def reciprocal(scale: Array) -> Array:
    return 1 / jnp.where(scale > 0, scale, 1)


def least_positive(values: Array, axis: tuple[int, ...] | None = None) -> Array:
    return jnp.min(values, axis, where=values > 0, initial=1)
