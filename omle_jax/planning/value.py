"""The exact value of a policy graph, by a backward recursion over (node, state)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.base.errors import InputError
from omle_jax.base.policy import Policy
from omle_jax.base.tables import EXACT, Model, Tables, at_step, tables_of


def value(model: Model, policy: Policy) -> Float[Array, ""]:
    """The expected return of `policy`, over its own horizon and with its own discount."""
    if not isinstance(policy, Policy):
        raise InputError(f"expected a Policy, such as plan(...).policy, not {type(policy).__name__}")
    return graph_value(tables_of(model), policy)


@eqx.filter_jit
def graph_value(tables: Tables, policy: Policy) -> Float[Array, ""]:
    policy = policy.fitted_to(tables)
    reward = tables.step_reward()

    def step(later: Array, t: Array) -> tuple[Array, None]:
        worth = action_values(
            tables, t, at_step(reward, t), policy.discount, later[policy.successors[t, ..., :-1]]
        )
        return jnp.sum(policy.action_probs[t, :, :, None].astype(tables.dtype) * worth, axis=1), None

    at_end = jnp.zeros((policy.action_probs.shape[1], tables.states), tables.dtype)
    at_start, _ = jax.lax.scan(step, at_end, jnp.arange(policy.horizon), reverse=True)
    by_entry = jnp.sum(at_start[policy.entries] * tables.first_outcomes(), axis=(1, 2))
    return tables.start_reward() + jnp.sum(policy.entry_probs.astype(tables.dtype) * by_entry)


def action_values(
    tables: Tables, t: Array, reward: Float[Array, "A S"], discount: float, after: Float[Array, "N A O S"]
) -> Float[Array, "N A S"]:
    """The value of each action at each node and state, given the values `after` each observation."""
    on_arrival = jnp.sum(after * jnp.swapaxes(at_step(tables.probs.emission, t), 1, 2), axis=2)
    transition = at_step(tables.probs.transition, t)
    return reward + discount * jnp.einsum("asu,nau->nas", transition, on_arrival, precision=EXACT)
