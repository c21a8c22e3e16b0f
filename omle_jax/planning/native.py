"""Calling the kernels that value a policy graph and that plan one, in the place of XLA's loops."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.core.policy import Policy
from omle_jax.inference.derivatives import differentiated_as
from omle_jax.inference.tables import System, Tables
from omle_jax.kernels.build import Kernel, kernel_for


class Process(NamedTuple):
    """All that a policy's value depends on."""

    first: Float[Array, "O+1 S"]
    transition: Float[Array, "K A S S"]
    emission: Float[Array, "K B S O"]
    reward: Float[Array, "K A S"]

    @classmethod
    def of(cls, tables: Any) -> "Process":
        return cls(
            tables.first_outcomes(), tables.probs.transition, tables.probs.emission, tables.step_reward()
        )


def kernel_of(source: str, system: System) -> Kernel | None:
    return kernel_for(source, system.states, system.dtype) if isinstance(system, Tables) else None


def value(kernel: Kernel, plain: Callable[[Any, Policy], Array], tables: System, policy: Policy) -> Array:
    """What `plain` gives. So do the derivatives, of which the kernel has only the first by the model."""
    found = eqx.filter_custom_jvp(
        lambda tables, policy: tables.start_reward() + _run(kernel, tables, policy, ())[0]
    )
    with_gradient = differentiated_as(eqx.filter_value_and_grad(plain), partial(_with_gradient, kernel))

    @found.def_jvp
    def jvp(primals: tuple[Tables, Policy], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
        if jax.tree.leaves(tangents[1]):
            return eqx.filter_jvp(plain, primals, tangents)
        worth, gradient = with_gradient(*primals)
        changes = jax.tree.map(
            lambda by, slope: None if by is None else jnp.sum(by * slope),
            tangents[0],
            gradient,
            is_leaf=lambda by: by is None,
        )
        return worth, sum(jax.tree.leaves(changes), jnp.zeros_like(worth))

    return found(tables, policy)


def replanned(kernel: Kernel, tables: Any, values: Float[Array, "H+1 N S"], *numbers: float) -> list[Array]:
    """The values, action probabilities, successors and entries of the pass that follows these values."""
    process, dtype = jax.lax.stop_gradient(Process.of(tables)), tables.dtype
    choices = len(values) - 1, values.shape[1], tables.actions
    results = [
        *(jax.ShapeDtypeStruct(shape, dtype) for shape in (values.shape, choices)),
        *(jax.ShapeDtypeStruct((*shape, len(process.first)), jnp.int32) for shape in (choices, ())),
    ]
    first = jnp.concatenate([process.first, jax.lax.stop_gradient(tables.start)[None]])
    return kernel(results, jnp.array(numbers, dtype), first, *process[1:], values)


def _with_gradient(kernel: Kernel, tables: Tables, policy: Policy) -> tuple[Array, Tables]:
    (at_start, process), pull = eqx.filter_vjp(lambda own: (own.start_reward(), Process.of(own)), tables)
    worth, *gradient = _run(kernel, tables, policy, process)
    return at_start + worth, pull((jnp.ones_like(worth), Process(*gradient)))[0]


def _run(kernel: Kernel, tables: Tables, policy: Policy, wanted: tuple[Array, ...]) -> list[Array]:
    """The value without that of o_0, and the gradients by the `wanted` arrays: all of the process or none."""
    dtype, slots = tables.dtype, tables.observations + 1
    choices = policy.layers, policy.action_probs.shape[1], tables.actions
    # The kernel takes the sizes on trust.
    return kernel(
        [jax.ShapeDtypeStruct(shape, dtype) for shape in ((), *(each.shape for each in wanted))],
        jnp.array([policy.discount_or(tables.discount)], dtype),
        *Process.of(tables),
        jnp.broadcast_to(policy.action_probs, choices).astype(dtype),
        jnp.broadcast_to(policy.successors, (*choices, slots)),
        jnp.broadcast_to(policy.entries, (len(policy.entries), slots)),
        jnp.broadcast_to(policy.entry_probs, len(policy.entries)).astype(dtype),
    )
