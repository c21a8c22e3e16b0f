"""The exact value of a policy graph, by a backward recursion over (node, state) or a linear solve."""

from collections.abc import Callable
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.core.errors import is_traced
from omle_jax.core.indexing import rows_at
from omle_jax.core.policy import HasGraph, Policy, check_policy
from omle_jax.core.regions import Regions
from omle_jax.core.tracing import at_step
from omle_jax.inference.density import Density
from omle_jax.inference.sums import short_sum
from omle_jax.inference.tables import Model, System, Tables, policy_for, system_of
from omle_jax.models.quantising import COARSE, FINE, quantised
from omle_jax.planning import native
from omle_jax.planning.chain import Moves, endless_value, laid_out
from omle_jax.planning.twins import without_twins
from omle_jax.planning.units import RewardUnits

Worth = Callable[[Model], Array]  # one policy's value

_ANCHORED_DRAWS = 2**10


def value(model: Model, policy: Policy | HasGraph) -> Float[Array, ""]:
    """The expected return of `policy`, over its own horizon and with its own discount or the model's.

    It is exact, except that regions' probabilities are sampled unless one normal number is seen.
    """
    system = system_of(model)
    return graph_value(system, check_policy(policy, system.names), FINE)


def graph_value(
    system: System, policy: Policy, draws: int = COARSE, anchor: Density | None = None
) -> Float[Array, ""]:
    """`draws` and `anchor` are those of `quantised`."""
    return _graph_value(system, *_prepared(policy, system), draws, anchor, is_traced(system))


def _prepared(policy: Policy, system: System) -> tuple[Policy, Moves | None]:
    """An endless policy is laid out before it is traced, while its idle nodes and actions can be seen."""
    if not policy.is_endless:
        return policy, None
    with jax.ensure_compile_time_eval():
        return laid_out(
            _with_slots(policy if is_traced(policy) else jax.device_get(policy), system), system.states
        )


def _with_slots(policy: Policy, system: System) -> Policy:
    """The policy with the model's axes. One that ignores vectors gets a slot for each component."""
    policy = policy_for(policy, system)
    return policy_for(policy, quantised(system, None)) if policy.regions is None else policy


@eqx.filter_jit
def _graph_value(
    system: System, policy: Policy, moves: Moves | None, draws: int, anchor: Density | None, is_often: bool
) -> Float[Array, ""]:
    """Only a value that `is_often` asked for, as inside a search, repays the building of a kernel."""
    policy = _with_slots(policy, system) if moves is None else policy

    def within(regions: Regions | None, entries: Array, shares: Array) -> Array:
        finite = quantised(system, regions, draws, anchor)
        entered = replace(policy, entries=entries, entry_probs=shares)
        if moves is not None:
            return endless_value(finite, entered, moves)
        if is_often and (kernel := native.kernel_of("value", finite)):
            return native.value(kernel, _value, finite, replace(entered, regions=None))
        return _value(finite, entered)

    if policy.regions is None:
        return within(None, policy.entries, policy.entry_probs)
    each = policy.regions, policy.entries[:, None], policy.entry_probs[:, None]
    return jax.lax.map(lambda own: within(*own), each).sum()


def value_function(policy: Policy | HasGraph, like: Model) -> Worth:
    """One policy's value in the models near `like`, for a search that asks for it a thousand times.

    It is in the `RewardUnits` of `like`.
    """
    units = RewardUnits.of(system := system_of(like))
    graph = check_policy(policy, system.names)
    anchor = system.density if isinstance(system, Tables) else None
    if isinstance(system, Tables) and anchor is None and not graph.is_endless:
        graph = without_twins(jax.device_get(policy_for(graph, system)))
    rough = _Anchored(*_prepared(graph, system), anchor, jnp.zeros((), system.dtype), units)
    if anchor is None:
        return rough
    return replace(rough, correction=graph_value(units.applied(system), graph, FINE) - rough(like))


class _Anchored(eqx.Module):
    policy: Policy
    moves: Moves | None
    anchor: Density | None
    correction: Array  # what more draws would add at the anchor
    units: RewardUnits

    def __call__(self, model: Model) -> Float[Array, ""]:
        system = self.units.applied(system_of(model))
        found = _graph_value(system, self.policy, self.moves, _ANCHORED_DRAWS, self.anchor, True)
        return found + self.correction


def _value(system: System, policy: Policy) -> Float[Array, ""]:
    reward, discount = system.step_reward(), policy.discount_or(system.discount)

    def step(later: Array, t: Array) -> tuple[Array, None]:
        onward = system.continued(t, rows_at(later, policy.successors[t, ..., :-1]))
        worth = at_step(reward, t) + discount * onward
        return short_sum(policy.action_probs[t, :, :, None].astype(system.dtype) * worth, 1), None

    at_end = jnp.zeros((policy.action_probs.shape[1], system.states), system.dtype)
    at_start, _ = jax.lax.scan(step, at_end, jnp.arange(policy.layers), reverse=True)
    by_entry = jnp.sum(rows_at(at_start, policy.entries) * system.first_outcomes(), axis=(1, 2))
    return system.start_reward() + jnp.sum(policy.entry_probs.astype(system.dtype) * by_entry)
