"""Deciding whether the scaled recursion can be trusted on a chunk."""

import math
from collections.abc import Callable
from typing import Protocol, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from omle_jax.inference.logarithms import LOG_ZERO
from omle_jax.inference.scaled import least_positive
from omle_jax.inference.symbols import Symbols
from omle_jax.inference.tables import Distributions
from omle_jax.inference.unbatched import anywhere

Result = TypeVar("Result")

_MARGIN = 25.0  # nats above the smallest normal number, from where a loss to rounding cannot matter


class Filtered(Protocol):
    """What any form of the forward pass says of each episode."""

    @property
    def log_likelihood(self) -> Array: ...

    @property
    def least_scale(self) -> Array: ...

    @property
    def least_mass(self) -> Array: ...


def unless_underflowed(
    probs: Distributions,
    symbols: Symbols,
    forward: Callable[[], Filtered],
    passed: Filtered,
    result: Result,
    redo: Callable[[], Result],
) -> Result:
    return jax.lax.cond(has_underflowed(probs, symbols, forward, passed), redo, lambda: result)


def has_underflowed(
    probs: Distributions, symbols: Symbols, forward: Callable[[], Filtered], passed: Filtered
) -> Array:
    """False if one of three arguments shows, for each episode, that nothing of weight became zero."""
    probs, log_likelihood, least_scale = jax.lax.stop_gradient(
        (probs, passed.log_likelihood, passed.least_scale)
    )
    in_doubt, floor = is_in_doubt(probs, log_likelihood, least_scale), _floor(least_scale)

    def some_product_was_small() -> Array:
        # Running the pass again here keeps a minimum out of the loop that every other chunk runs.
        least_mass = jax.lax.stop_gradient(forward().least_mass)
        first = _least_product(probs.start, probs.first_emission) + _least_log(symbols.log_first)
        later = _least_product(probs.transition, probs.emission, probs.reward)
        later += _least_log(symbols.log_emission) + _least_log(symbols.log_reward)
        return anywhere(in_doubt & (jnp.minimum(first, jnp.log(least_mass) + later) < floor))

    return jax.lax.cond(anywhere(in_doubt), some_product_was_small, lambda: jnp.bool_(False))


def is_in_doubt(probs: Distributions, log_likelihood: Array, least_scale: Array) -> Array:
    """Whether the two cheap arguments both fail, for each episode."""
    lost_mass_is_negligible = log_likelihood > (floor := _floor(least_scale))
    every_state_is_refilled = 3 * jnp.log(least_scale) + jnp.log(probs.transition.min()) > floor
    return ~(lost_mass_is_negligible | every_state_is_refilled)


def _floor(like: Array) -> float:
    return math.log(jnp.finfo(like.dtype).tiny) + _MARGIN


def _least_log(logs: Array | None) -> Array | float:
    if logs is None:
        return 0
    return jnp.min(jax.lax.stop_gradient(logs), tuple(range(logs.ndim - 1)), where=logs > LOG_ZERO, initial=0)


def _least_product(*tables: Array | None) -> Array:
    return jnp.log(jnp.array([least_positive(table) for table in tables if table is not None])).sum()
