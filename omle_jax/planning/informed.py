"""An upper bound on the optimal value that traces."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.core.tracing import at_step
from omle_jax.inference.operators import Operators
from omle_jax.inference.tables import EXACT, System
from omle_jax.models.quantising import quantised


def informed_bound(system: System, horizon: int, discount: float) -> Float[Array, ""]:
    """The fast informed bound (Hauskrecht 2000): the optimum if each state were told one step late.

    Of a vector, the component is told too. A PSR has no states, so each of its steps pays the most it can.
    """
    steps = jnp.arange(horizon)
    if isinstance(system, Operators):
        return system.start_reward() + jnp.sum(discount**steps * at_step(system.highest_reward, steps))
    tables = quantised(system, None)
    reward, probs = tables.step_reward(), tables.probs

    def back_up(later: Float[Array, "A S"], t: Array) -> tuple[Array, None]:
        shown = jnp.moveaxis(at_step(probs.emission, t), 2, 0)[:, None] * later[:, None]
        shown = jnp.broadcast_to(shown, (*shown.shape[:2], *later.shape))
        onward = tables.before(t, shown.reshape(-1, *later.shape)).reshape(shown.shape)
        return at_step(reward, t) + discount * onward.max(1).sum(0), None

    first = jax.lax.scan(back_up, jnp.zeros_like(reward[0]), steps, reverse=True)[0]
    return tables.start_reward() + jnp.dot(tables.first_outcomes(), first.T, precision=EXACT).max(1).sum()
