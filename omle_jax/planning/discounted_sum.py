"""The discounted sum of a chain's rewards, by a linear solve that stays accurate at a discount near 1.

V = r + γ P V is ill conditioned along the constant u, where P u = u: a row of P that is rounded by ε moves V
by ε / (1 - γ). So, as in relative value iteration, it solves x = r + γ P (x - u wᵀx) for some weights w, and
adds the constant back exactly: V = x + u γ wᵀx / (1 - γ). The iteration then converges as the chain mixes.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.core.limits import MAX_REWARD
from omle_jax.inference import linalg
from omle_jax.inference.tables import EXACT

Linear = Callable[[Array], Array]

_MOST_DIRECT, _MOST_DIRECT_WORK = 256, 2**23  # unknowns, and entries read in writing out their matrix
_LEAST_TOLERANCE = 1e-13
_HARMLESS_ROUNDING = 1e-5
_HUGE = 1e4


def discounted_sum(
    start: Float[Array, "N S"],
    step: Linear,
    reward: Float[Array, "N S"],
    unit: Float[Array, " S"],
    discount: float,
    work: int,
) -> Float[Array, ""]:
    """startᵀ (I - γ P)⁻¹ reward, with derivatives of every order. `step` is P, and reads `work` entries."""
    is_direct = reward.size <= _MOST_DIRECT and reward.size * work <= _MOST_DIRECT_WORK

    def normalised(weights: Array) -> Array:
        mass = jnp.sum(weights * unit)
        return jax.lax.stop_gradient(weights / jnp.where(mass > 0, mass, 1))

    def solver(weights: Array) -> Linear:
        def matvec(x: Array) -> Array:
            return x - discount * step(x - unit * jnp.sum(weights * x))

        solves = _by_inverse(matvec, reward) if is_direct else (_by_series(discount),) * 2
        return lambda b: jax.lax.custom_linear_solve(matvec, b, *solves)

    # A huge penalty's rounding would swamp the rest. Its own series has one sign, and cancels nothing.
    scale = jnp.maximum(reward.max(), jnp.min(jnp.abs(reward), where=reward != 0, initial=jnp.inf))
    penalty = jnp.where(reward < -_HUGE * scale, reward, 0)
    penalised = jax.lax.custom_linear_solve(
        lambda x: x - discount * step(x), penalty, *(_by_series(discount, True),) * 2
    )
    weights, reward = normalised(start), reward - penalty
    if jnp.finfo(reward.dtype).eps > _HARMLESS_ROUNDING * (1 - discount):
        # Rounding counts by how far values lie from wᵀV where the chain spends its time, so weigh by that.
        weights = normalised(jax.vjp(solver(weights), reward)[1](weights)[0])
    x = solver(weights)(reward)
    return jnp.sum(start * (penalised + x + unit * (discount / (1 - discount) * jnp.sum(weights * x))))


def _by_inverse(matvec: Linear, like: Array) -> tuple[Callable[[Linear, Array], Array], ...]:
    """The solve and its transpose, each with a step of iterative refinement."""
    columns = jax.vmap(matvec)(jnp.eye(like.size, dtype=like.dtype).reshape(-1, *like.shape))
    transposed = linalg.inverse(jax.lax.stop_gradient(columns).reshape(like.size, -1))

    def solve_by(inverse: Array) -> Callable[[Linear, Array], Array]:
        def rough(b: Array) -> Array:
            return jnp.dot(inverse, b.ravel(), precision=EXACT).reshape(b.shape)

        return lambda matvec, b: (x := rough(b)) + rough(b - matvec(x))

    return solve_by(transposed.T), solve_by(transposed)


def _by_series(discount: float, is_entrywise: bool = False) -> Callable[[Linear, Array], Array]:
    """The Neumann series. Unlike a Krylov method it cannot stall, and Kahan's sum keeps its small terms."""

    def solve(matvec: Linear, b: Array) -> Array:
        tolerance = max(float(jnp.finfo(b.dtype).eps), _LEAST_TOLERANCE) * (1 - discount)
        most = min(
            math.ceil((math.log(2 / tolerance) + is_entrywise * math.log(MAX_REWARD)) / (1 - discount)),
            2**31 - 1,
        )

        def matters(state: tuple[Array, ...]) -> Array:
            count, term, total, _ = state
            sizes = jnp.abs(total) if is_entrywise else jnp.abs(total).max()
            return (count < most) & jnp.any(jnp.abs(term) > tolerance * sizes)

        def add(state: tuple[Array, ...]) -> tuple[Array, ...]:
            count, term, total, lost = state
            term -= matvec(term)
            larger = total + (term + lost)
            return count + 1, term, larger, (term + lost) - (larger - total)

        first: tuple[Array, ...] = jnp.int32(0), b, b, jnp.zeros_like(b)
        return jax.lax.while_loop(matters, add, first)[2]

    return solve
