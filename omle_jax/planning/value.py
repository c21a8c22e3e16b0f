"""The exact value of a policy graph, by a backward recursion over (node, state)."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from omle_jax.base.batching import capacity_for
from omle_jax.base.matching import policy_for
from omle_jax.base.policy import Policy, check_policy
from omle_jax.base.sums import short_sum
from omle_jax.base.tables import EXACT, Model, Tables, at_step, tables_of

_LEAST_WIDTH = 16


def value(model: Model, policy: Policy) -> Float[Array, ""]:
    """The expected return of `policy`, over its own horizon and with its own discount."""
    tables = tables_of(model)
    return graph_value(tables, check_policy(policy, tables.names))


@eqx.filter_jit
def graph_value(tables: Tables, policy: Policy) -> Float[Array, ""]:
    policy = policy_for(policy, tables)
    return _value(
        tables, policy, lambda t, later: on_arrival(tables, t, later[policy.successors[t, ..., :-1]])
    )


class PolicyValue(eqx.Module):
    """One policy's value as a function of the model, for a search that asks for it a thousand times.

    Each distinct row of successors that the policy can take is followed once, and sizes are rounded up so
    that similar policies share a compilation.
    """

    policy: Policy
    rows: Int[Array, "H U 1+O"]  # the emission table's action, and then a successor for each observation
    row_of: Int[Array, "H N A"]

    @classmethod
    def of(cls, policy: Policy, like: Model) -> "PolicyValue":
        tables = tables_of(like)
        policy = jax.device_get(policy_for(check_policy(policy, tables.names), tables))
        nodes = np.arange(capacity_for(max(policy.action_probs.shape[1], _LEAST_WIDTH)))
        probs = np.take(policy.action_probs, nodes, axis=1, mode="wrap")
        rows, row_of = [], np.zeros(probs.shape, np.int32)
        for t, successors in enumerate(np.take(policy.successors, nodes, axis=1, mode="wrap")):
            node, action = np.nonzero(probs[t])
            taken = np.column_stack([action * tables.emits_by_action, successors[node, action, :-1]])
            distinct, row_of[t, node, action] = np.unique(taken, axis=0, return_inverse=True)
            rows.append(distinct.astype(np.int32))
        shape = capacity_for(max(_LEAST_WIDTH // 2, *map(len, rows))), 1 + tables.observations
        bare = Policy(probs, None, policy.entries, policy.entry_probs, discount=policy.discount)  # type: ignore[arg-type]
        return cls(*jax.device_put((bare, np.array([np.resize(each, shape) for each in rows]), row_of)))

    def __call__(self, model: Model) -> Float[Array, ""]:
        tables = tables_of(model)

        def arriving(t: Array, later: Array) -> Array:
            emission = jnp.swapaxes(at_step(tables.probs.emission, t), 1, 2)
            shown = emission[self.rows[t, :, 0]] if tables.emits_by_action else emission
            return short_sum(later[self.rows[t, :, 1:]] * shown, 1)[self.row_of[t]]

        return _value(tables, self.policy, arriving)


def on_arrival(tables: Tables, t: Array, after: Float[Array, "N A O S"]) -> Float[Array, "N A S"]:
    """The value of arriving in each state, given the values `after` each observation."""
    return short_sum(after * jnp.swapaxes(at_step(tables.probs.emission, t), 1, 2), 2)


def action_values(
    tables: Tables, t: Array, reward: Float[Array, "A S"], discount: float, arriving: Float[Array, "N A S"]
) -> Float[Array, "N A S"]:
    """The value of each action at each node and state."""
    transition = at_step(tables.probs.transition, t)
    return reward + discount * jnp.einsum("asu,nau->nas", transition, arriving, precision=EXACT)


def _value(tables: Tables, policy: Policy, arriving: Callable[[Array, Array], Array]) -> Float[Array, ""]:
    reward = tables.step_reward()

    def step(later: Array, t: Array) -> tuple[Array, None]:
        worth = action_values(tables, t, at_step(reward, t), policy.discount, arriving(t, later))
        return short_sum(policy.action_probs[t, :, :, None].astype(tables.dtype) * worth, 1), None

    at_end = jnp.zeros((policy.action_probs.shape[1], tables.states), tables.dtype)
    at_start, _ = jax.lax.scan(step, at_end, jnp.arange(policy.horizon), reverse=True)
    by_entry = jnp.sum(at_start[policy.entries] * tables.first_outcomes(), axis=(1, 2))
    return tables.start_reward() + jnp.sum(policy.entry_probs.astype(tables.dtype) * by_entry)
