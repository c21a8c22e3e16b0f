"""The stochastic finite-state controller, as a differentiable module."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from omle_jax.core.errors import (
    InputError,
    array_module,
    as_numbers,
    check_count,
    check_distributions,
    check_key,
    check_number,
    is_traced,
    on_host,
)
from omle_jax.core.labels import Names, checked_labels, count_and_labels
from omle_jax.core.limits import check_size
from omle_jax.core.policy import Policy
from omle_jax.core.running import Memory
from omle_jax.core.stochastic import StochasticGraph
from omle_jax.core.types import AnyArray, Integer, Label, Numbers
from omle_jax.planning.outline import Outline


class Choices(NamedTuple):
    """One array for each family of a controller's distributions, which lie along its last axis."""

    start: Any  # [N], or [O + 1, N] by the first observation
    action: Any  # [N, A]
    successor: Any  # [N, A, O + 1, N]; the last slot is for a missing observation


class Controller(eqx.Module):
    """N nodes, each with a distribution over actions, and one over nodes for every action and observation.

    Each is a softmax of finite, trainable logits. An exact zero is a false entry of `support`, so no gradient
    step can move it. Build it with `from_probs`, `random` or `from_policy`.
    """

    logits: Choices
    support: Choices
    discount: float | None = eqx.field(static=True, default=None, kw_only=True)  # None: the model's
    names: Names = eqx.field(static=True, default=Names(), kw_only=True)
    order_is_arbitrary: bool = eqx.field(static=True, default=False, kw_only=True)  # as in `Policy`

    @classmethod
    def from_probs(
        cls,
        start: Numbers,
        action: Numbers,
        successor: Numbers,
        *,
        missing: Numbers | None = None,
        discount: float | None = None,
        action_names: Sequence[str] | None = None,
        observation_names: Sequence[str] | None = None,
    ) -> "Controller":
        """A controller from probabilities, which are checked unless they are traced.

        Args:
            start: [N], which ignores o_0; or [O + 1, N], a row for each o_0 and the last for a missing one.
            action: [N, A].
            successor: [N, A, O, N], from the first axis to the last.
            missing: [N, A, N], the successor where an observation is missing. By default it stays put.
            discount: the weight of each reward relative to the one before; by default the model's.
        """
        given = {"start": start, "action": action, "successor": successor, "missing": missing}
        arrays = {name: as_numbers(name, table) for name, table in given.items() if table is not None}
        nodes, actions, observations = _checked_sizes({name: each.shape for name, each in arrays.items()})
        for name, array in arrays.items():
            check_distributions(name, array)
        xp, dtype = array_module(arrays), jnp.result_type(float)
        unseen = xp.broadcast_to(arrays.get("missing", np.eye(nodes)[:, None]), (nodes, actions, nodes))
        later = xp.concatenate([arrays["successor"], unseen[:, :, None]], axis=2)
        probs = Choices(arrays["start"], arrays["action"], later)
        return cls(
            jax.tree.map(lambda table: jnp.asarray(xp.log(xp.where(table > 0, table, 1.0)), dtype), probs),
            jax.tree.map(lambda table: jnp.asarray(table > 0), probs),
            discount=None if discount is None else check_number("discount", discount, 0, 1),
            names=Names(
                actions=checked_labels("action_names", action_names, actions),
                observations=checked_labels("observation_names", observation_names, observations),
            ),
        )

    @classmethod
    def random(
        cls,
        nodes: int,
        actions: int | Sequence[Label],
        observations: int | Sequence[Label],
        key: PRNGKeyArray,
        *,
        discount: float | None = None,
    ) -> "Controller":
        """Standard normal logits, to train from. `actions` and `observations` are counts or labels."""
        nodes, keys = check_count("nodes", nodes), jax.random.split(check_key(key), 3)
        actions, action_names = count_and_labels("actions", actions)
        observations, observation_names = count_and_labels("observations", observations)
        shapes = (nodes,), (nodes, actions), (nodes, actions, observations, nodes)
        check_size("the controller", *shapes[-1])
        return cls.from_probs(
            *(jax.nn.softmax(jax.random.normal(*each)) for each in zip(keys, shapes, strict=True)),
            discount=discount,
            action_names=action_names,
            observation_names=observation_names,
        )

    @classmethod
    @on_host
    def from_policy(cls, policy: Policy) -> "Controller":
        """The controller that acts as a policy without a horizon does, node for node."""
        if not (isinstance(policy, Policy) and policy.is_endless):
            raise InputError("from_policy needs a Policy without a horizon, such as plan(model).policy")
        if policy.regions is not None:
            raise InputError("a controller sees symbols, and this policy sees vectors")
        nodes = np.arange(policy.action_probs.shape[1])
        check_size("the controller", *policy.successors.shape[1:], len(nodes))
        later = np.asarray(policy.successors)[0, ..., None] == nodes
        start = np.tensordot(
            np.asarray(policy.entry_probs), np.asarray(policy.entries)[..., None] == nodes, 1
        )
        found = cls.from_probs(
            start[0] if np.all(start == start[0]) else start,
            np.asarray(policy.action_probs)[0],
            later[:, :, :-1],
            missing=later[:, :, -1],
            discount=policy.discount,
        )
        return replace(found, names=policy.names, order_is_arbitrary=policy.order_is_arbitrary)

    @property
    def nodes(self) -> int:
        return self.logits.action.shape[-2]

    @property
    def actions(self) -> int:
        return self.logits.action.shape[-1]

    @property
    def observations(self) -> int | None:
        """How many observations it tells apart, or None if it ignores them."""
        return self.logits.successor.shape[-2] - 1 or None

    @property
    def horizon(self) -> None:
        return None

    @property
    def start_probs(self) -> Float[Array, "*first N"]:
        return jnp.asarray(_softmax(self.logits.start, self.support.start))

    @property
    def action_probs(self) -> Float[Array, "N A"]:
        return jnp.asarray(_softmax(self.logits.action, self.support.action))

    @property
    def successor_probs(self) -> Float[Array, "N A O N"]:
        return jnp.asarray(_softmax(self.logits.successor, self.support.successor)[..., :-1, :])

    @property
    def missing_probs(self) -> Float[Array, "N A N"]:
        return jnp.asarray(_softmax(self.logits.successor, self.support.successor)[..., -1, :])

    def discount_or(self, default: float) -> float:
        return default if self.discount is None else self.discount

    def policy_graph(self) -> StochasticGraph:
        """The controller in the layout that values, rollouts and drawings read."""
        if self.logits.action.ndim != 2:
            raise InputError("this is a stack of controllers: map over it with equinox.filter_vmap")
        start, action, successor = map(_softmax, self.logits, self.support)
        later, first = successor.reshape(-1, self.nodes), start.reshape(-1, self.nodes)
        rows: Any = np.arange(len(later) + len(first), dtype=np.int32)
        return StochasticGraph(
            action[None],
            rows[: len(later)].reshape(1, *successor.shape[:-1]),
            rows[None, len(later) + np.arange(successor.shape[2]) % len(first)],
            np.ones(1, action.dtype),  # type: ignore[arg-type]
            node_probs=array_module(self).concatenate([later, first]),
            discount=self.discount,
            names=self.names,
            order_is_arbitrary=self.order_is_arbitrary,
            is_endless=True,
        )

    def start(self, observation: object = None, *, key: PRNGKeyArray | None = None) -> Memory:
        """The memory of a new episode. This and the next three methods work as those of a `Policy` do."""
        return self.policy_graph().start(observation, key=key)

    def act(self, memory: Memory, *, mask: ArrayLike | None = None) -> Integer:
        return self.policy_graph().act(memory, mask=mask)

    def act_label(self, memory: Memory, *, mask: ArrayLike | None = None) -> str:
        return self.policy_graph().act_label(memory, mask=mask)

    def update(self, memory: Memory, observation: object, *, action: object = None) -> Memory:
        return self.policy_graph().update(memory, observation, action=action)

    def __str__(self) -> str:
        if is_traced(self) or self.logits.action.ndim != 2:
            return repr(self)
        return Outline.of(self.policy_graph()).text()


def _softmax(logits: Array, support: Array) -> Any:
    """In NumPy if it can be, so that a live step compiles nothing."""
    if is_traced(logits, support):
        return jax.nn.softmax(jnp.where(support, logits, -jnp.inf))
    masked: AnyArray = np.where(support, logits, -np.inf)
    weights = np.exp(masked - masked.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def _checked_sizes(shapes: dict[str, tuple[int, ...]]) -> tuple[int, int, int]:
    for name, axes in (("action", "NA"), ("successor", "NAON")):
        if len(shapes[name]) != len(axes) or 0 in shapes[name][:2]:
            raise InputError(f"{name} must have the shape [{', '.join(axes)}], not {list(shapes[name])}")
    (nodes, actions), observations = shapes["action"], shapes["successor"][2]
    allowed: dict[str, list[list[int]]] = {
        "start": [[nodes], [observations + 1, nodes]],
        "successor": [[nodes, actions, observations, nodes]],
        "missing": [[nodes, actions, nodes]],
    }
    for name, choices in allowed.items():
        if name in shapes and list(shapes[name]) not in choices:
            raise InputError(
                f"action has {nodes} nodes and {actions} actions, so {name} must have the shape"
                f" {' or '.join(map(str, choices))}, not {list(shapes[name])}"
            )
    return nodes, actions, observations
