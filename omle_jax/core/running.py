"""One step of a running policy, on the host or under a trace."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from omle_jax.core.draws import pick, uniform_at
from omle_jax.core.episodes import MISSING
from omle_jax.core.errors import (
    InputError,
    array_module,
    check_count,
    is_traced,
)
from omle_jax.core.labels import (
    observation_position,
    position_of,
    whole_number,
    without_text,
)
from omle_jax.core.types import Integer

if TYPE_CHECKING:
    from omle_jax.core.policy import Policy


class Memory(NamedTuple):
    """Where a running policy stands. Its random draws follow from `seed`, so `act` is repeatable.

    Outside a trace it holds Python integers, so that it can be stored as JSON between steps.
    """

    step: Integer
    node: Integer  # -1 after traced input that would have been refused
    entry: Integer
    seed: Integer

    @classmethod
    def of(cls, stored: Sequence[Integer]) -> "Memory":
        try:
            return cls(*(stored if is_traced(stored) else map(operator.index, stored)))
        except TypeError:
            raise InputError(f"expected the memory that start or update gave, not {stored!r:.40}") from None


# These are not methods, as Equinox takes tens of microseconds to look one up.
def layer_at(policy: "Policy", memory: Memory) -> Integer:
    return 0 if policy.is_endless else memory.step


def action_at(policy: "Policy", memory: Memory, mask: ArrayLike | None) -> Integer:
    layer = layer_at(policy, memory)
    if not is_traced(layer) and layer >= policy.layers:
        raise InputError(f"the policy has taken all {policy.horizon} of its actions; call start again")
    xp = array_module(policy, memory, mask)
    if xp is np and not 0 <= memory.node < policy.action_probs.shape[1]:
        raise InputError(f"the memory is at node {memory.node}, which this policy does not have")
    probs = xp.asarray(policy.action_probs)[layer, memory.node]
    if xp is np and np.isnan(probs[0]):
        raise InputError("the policy's probabilities are NaN, as after a traced run that failed")
    action = pick(probs, uniform_at(memory.seed, memory.step + 1))
    if mask is not None:  # without labels, a rule's action axis may be short
        size = array_module(mask).asarray(mask).size
        action = next_allowed(action, mask, len(policy.names.actions or ()) or max(policy.actions, size))
    if xp is np:
        return int(action)
    return jnp.where((layer < policy.layers) & (memory.node >= 0) & ~jnp.isnan(probs[0]), action, -1)


def taken_at(policy: "Policy", action: Any, successors: Int[Array, "A O+1"]) -> Integer:
    """A rule without labels may have a short action axis, and moves on alike after any action."""
    is_alike = policy.names.actions is None and (successors == successors[0]).all()
    if not is_traced(action, is_alike) and is_alike:
        return min(check_count("action", action, 0), policy.actions - 1)
    if policy.names.actions is None and is_traced(action, is_alike):
        action = jnp.where(is_alike, jnp.minimum(whole_number("action", action), policy.actions - 1), action)
    return position_of("action", action, policy.names.actions, policy.actions, "the policy")


def followed(policy: "Policy", nodes: Int[Array, " O+1"], observation: object, entry: Integer) -> Integer:
    if hasattr(observation, "step_type"):  # a dm_env TimeStep, which would pass for an unknown label
        observation = getattr(observation, "observation", observation)
    if observation is None or (count := policy.observations) is None:
        return nodes[MISSING]
    if policy.regions is not None:
        xp = np if isinstance(nodes, np.ndarray) else jnp
        regions = jax.tree.map(xp.asarray, policy.regions).of_entry(entry)
        columns = policy.names.columns
        return nodes[regions.holding(observation if columns else without_text(observation), columns)]
    slot = observation_position(observation, policy.names.observations, count, "the policy")
    return jnp.where(slot < count, nodes[slot], -1) if is_traced(slot) else nodes[slot]


@jax.jit
def seed_of(key: PRNGKeyArray) -> Int[Array, ""]:
    return (jax.random.bits(key, (), jnp.uint32) >> 1).astype(jnp.int32)


def next_allowed(action: Integer, mask: ArrayLike | Sequence[int], actions: int) -> Int[Array, ""]:
    """The first action from this one on, going round, that the mask allows; -1 if a traced one has none."""
    flags = jnp.asarray(mask) if is_traced(mask) else np.asarray(mask, object)
    if flags.shape != (actions,) or not (
        is_traced(mask) or (np.all((flags == 0) | (flags == 1)) and flags.any())
    ):
        raise InputError(f"an action mask needs {actions} entries of 0 or 1, and a 1 among them: not {mask}")
    xp = array_module(action, mask)
    allowed = xp.asarray(flags != 0)[(action + xp.arange(actions)) % actions]
    return xp.where(allowed.any(), (action + allowed.argmax()) % actions, -1).astype(np.int32)[()]
