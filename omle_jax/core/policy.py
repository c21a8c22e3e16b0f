"""Policies as layered graphs: one class for plans, simple rules and their mixtures."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol, runtime_checkable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from omle_jax.core.draws import pick, uniform_at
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
    refuse_any,
    refuse_traced,
)
from omle_jax.core.labels import (
    Labels,
    Names,
    are_integers,
    as_integers,
    checked_labels,
    count_and_labels,
    label_of,
    positions,
)
from omle_jax.core.limits import check_size
from omle_jax.core.matching import check_labels
from omle_jax.core.mixing import mixed
from omle_jax.core.regions import Regions
from omle_jax.core.running import Memory, action_at, followed, layer_at, seed_of, taken_at
from omle_jax.core.types import AnyArray, Integer, Label, Numbers


class Policy(eqx.Module):
    """A graph with a layer of N nodes for each of H steps, or if it `is_endless` one layer for all steps.

    A node has a distribution over actions, and a successor for every action and observation. One of M
    entries is drawn at the start, so a mixture is a graph too. The last slot of an observation axis is
    for a missing observation; an axis with that slot alone ignores observations. A policy that never
    takes the highest actions of a model may have a shorter action axis. Of a vector observation, a policy
    sees which of its entry's `regions` it lies in.
    """

    action_probs: Float[Array, "H N A"]
    successors: Int[Array, "H N A O+1"]
    entries: Int[Array, "M O+1"]
    entry_probs: Float[Array, " M"]
    regions: Regions | None = eqx.field(default=None, kw_only=True)
    discount: float | None = eqx.field(static=True, default=None, kw_only=True)  # None: the model's
    names: Names = eqx.field(static=True, default=Names(), kw_only=True)
    # True for a rule written in labels, whose positions mean nothing to any model.
    order_is_arbitrary: bool = eqx.field(static=True, default=False, kw_only=True)
    is_endless: bool = eqx.field(static=True, default=False, kw_only=True)
    may_omit_actions: ClassVar[bool] = True

    def __check_init__(self) -> None:
        if self.is_endless and self.layers != 1:
            raise InputError(f"a policy without a horizon has one layer of nodes, not {self.layers}")

    @property
    def layers(self) -> int:
        return self.action_probs.shape[-3]

    @property
    def horizon(self) -> int | None:
        return None if self.is_endless else self.layers

    @property
    def actions(self) -> int:
        return self.action_probs.shape[-1]

    @property
    def observations(self) -> int | None:
        """How many observations the policy tells apart, or None if it ignores them."""
        return self.entries.shape[-1] - 1 or None

    @property
    def dimensions(self) -> int | None:
        """The length of the vectors that the policy sees, if it does."""
        return None if self.regions is None else self.regions.dimensions

    @property
    def distributions(self) -> tuple[AnyArray, ...]:
        """All that it draws from."""
        return self.action_probs, self.entry_probs

    def node_at(self, edge: Integer, seed: Integer, step: Integer) -> Integer:
        """Where one of `entries` or `successors` leads. Here it is the node itself; see `StochasticGraph`."""
        return edge

    def by_edge(self, values: Float[Array, "N S"]) -> Float[Array, "R S"]:
        """The nodes' values, in the rows that `entries` and `successors` index."""
        return values

    def discount_or(self, default: float) -> float:
        return default if self.discount is None else self.discount

    def steps_within(self, limit: int | None) -> int:
        """The length of an episode: the policy's horizon, or without one the environment's time limit."""
        if (steps := self.horizon or limit) is None:
            raise InputError("neither the policy nor the environment has a horizon: give it a time limit")
        return steps

    def start(self, observation: object = None, *, key: PRNGKeyArray | None = None) -> Memory:
        """The memory of a new episode.

        `start`, `act` and `update` also work under `jit`, `vmap` and `scan`. Bad values cannot raise there,
        so `act` gives -1 after one.

        Args:
            observation: o_0, as a position, a label, a vector [D] or a dict by column. None, -1 or NaN
                says that there is none.
            key: for a random policy.
        """
        if key is not None:
            return self.start_from(observation, seed_of(check_key(key)))
        xp, memory = array_module(self), self.start_from(observation, 0)
        is_random = (
            xp.array([(xp.asarray(probs) > 0).sum(-1).max() for probs in self.distributions]).max() > 1
        )
        if xp is np and is_random:
            raise InputError("this policy is random, so start needs key=jax.random.key(seed)")
        return memory if xp is np else memory._replace(node=jnp.where(is_random, -1, memory.node))

    def start_from(self, observation: object, seed: Integer) -> Memory:
        """`start` with a seed of 31 bits in place of a key, which needs no device."""
        xp = array_module(self, observation, seed)
        seed = int(seed) if xp is np else seed
        entry = pick(xp.asarray(self.entry_probs), uniform_at(seed, 0))
        node = followed(self, xp.asarray(self.entries)[entry], observation, entry)
        return Memory.of((0, self.node_at(node, seed, 0), entry, seed))

    def act(self, memory: Memory, *, mask: ArrayLike | None = None) -> Integer:
        """The action to take now: its position, or its label if the labels are whole numbers.

        Args:
            memory: from `start` or `update`.
            mask: [A], 0 for each forbidden action. One gives way to the next allowed, as during `learn`.
        """
        action, labels = action_at(self, Memory.of(memory), mask), self.names.actions
        if labels is None or not are_integers(labels):
            return action
        return jnp.append(as_integers(labels), -1)[action] if is_traced(action) else int(labels[action])

    def act_label(self, memory: Memory, *, mask: ArrayLike | None = None) -> str:
        """The label of the action that `act` takes, given the same arguments."""
        refuse_traced("act_label", self, memory, mask, advice=", or use act")
        action = action_at(self, Memory.of(memory), mask)
        return str(action) if self.names.actions is None else self.names.actions[action]

    def update(self, memory: Memory, observation: object, *, action: object = None) -> Memory:
        """The memory after an observation, given as for `start`.

        Give `action` if it was not the one that `act` returned without a mask.
        """
        memory = Memory.of(memory)
        xp, own = array_module(self, memory, observation, action), action_at(self, memory, None)
        successors, taken = xp.asarray(self.successors)[layer_at(self, memory), memory.node], own
        if action is not None:
            taken = taken_at(self, action, successors)
        node = followed(self, successors[taken], observation, memory.entry)
        node = self.node_at(node, memory.seed, memory.step + 1)
        node = int(node) if xp is np else jnp.where((own >= 0) & (taken < self.actions), node, -1)
        return memory._replace(step=memory.step + 1, node=node)

    def smoothed(self, probability: ArrayLike) -> "Policy":
        """The policy with this probability of a random action at each step."""
        return dataclasses.replace(
            self, action_probs=(1 - probability) * self.action_probs + probability / self.actions
        )

    def named(self, names: Names) -> "Policy":
        """The same policy with a model's labels."""
        sees_symbols = self.observations is not None and self.regions is None
        kept = Names(None, names.actions, names.observations if sees_symbols else None, names.columns)
        return dataclasses.replace(self, names=kept, order_is_arbitrary=False)

    def by_position(self) -> "Policy":
        """The same policy without labels, so that every number is a position."""
        return dataclasses.replace(self, names=Names())

    @on_host
    def with_regions(self, centres: ArrayLike) -> "Policy":
        """The policy for vectors. It sees each as the number of the nearest of `centres` [O, D]."""
        centres = as_numbers("centres", centres) * 1.0
        if centres.ndim != 2 or len(centres) != self.observations or not np.isfinite(centres).all():
            raise InputError(f"centres must be finite, with shape [{self.observations or 0}, dimensions]")
        return self.within(Regions.of(centres, np.eye(centres.shape[1]))).named(self.names)

    def within(self, regions: Regions | None) -> "Policy":
        """The policy with these regions for every entry."""
        each = jax.tree.map(lambda part: jnp.repeat(part[None], len(self.entries), axis=0), regions)
        return dataclasses.replace(self, regions=each)

    @classmethod
    def uniform(
        cls, actions: int | Sequence[Label], horizon: int | None, *, discount: float | None = None
    ) -> "Policy":
        """Each of these many actions, or of these labels, equally likely at every step."""
        count, labels = count_and_labels("actions", actions)
        layers = np.broadcast_to(1 / count, (_layers(horizon), 1, count))
        return _rule(layers, np.zeros(1), discount, Names(actions=labels), horizon is None)

    @classmethod
    @on_host
    def fixed(cls, sequence: ArrayLike | Sequence[int | str], *, discount: float | None = None) -> "Policy":
        """The actions of `sequence` [H], which are positions or labels, whatever is observed."""
        rows, labels = _one_hot("sequence", sequence)
        return _rule(rows[:, None], np.zeros(1), discount, Names(actions=labels))

    @classmethod
    def reactive(
        cls,
        table: Numbers | Mapping[Any, int | str],
        horizon: int | None,
        *,
        missing: int | str | None = None,
        discount: float | None = None,
    ) -> "Policy":
        """Act on the last observation alone.

        Args:
            table: an action for each observation, as a list [O] or a dict by label; or a distribution
                over actions for each [O, A].
            horizon: the number of actions, or None for no end.
            missing: the action to take where the last observation is missing; by default the first.
            discount: the weight of each reward relative to the one before; by default the model's.
        """
        seen = checked_labels("table", list(table), len(table)) if isinstance(table, Mapping) else None
        table = list(table.values()) if isinstance(table, Mapping) else table
        xp = array_module(table)
        if is_traced(table) or np.ndim(np.asarray(table, object)) == 2:
            rows, labels = as_numbers("table", table), None
            if rows.ndim != 2:
                raise InputError("a traced table must hold a distribution for each observation, as [O, A]")
            check_distributions("table", rows)
            fallback = check_count("missing", missing or 0, 0, rows.shape[1] - 1)
            nodes = xp.vstack([rows, np.eye(rows.shape[1])[fallback]])
        else:
            labels = _one_hot("table", table)[1]
            unseen = (labels[0] if labels else 0) if missing is None else missing
            nodes, labels = _one_hot("table", [*np.asarray(table).tolist(), unseen])
        layers = xp.broadcast_to(nodes, (_layers(horizon), *nodes.shape))
        return _rule(layers, np.arange(len(nodes)), discount, Names(None, labels, seen), horizon is None)

    @classmethod
    @on_host
    def mixture(
        cls, policies: Sequence["Policy"], weights: ArrayLike | Sequence[float] | None = None
    ) -> "Policy":
        """Draw one of M policies at the start of each episode, in proportion to `weights` [M]."""
        return mixed([_as_policy(policy) for policy in policies], weights)


@runtime_checkable
class HasGraph(Protocol):
    """What lays itself out as a policy graph, as a `Controller` does."""

    def policy_graph(self) -> Policy: ...


def as_policy(policy: object) -> Policy:
    return _as_policy(policy.policy_graph() if isinstance(policy, HasGraph) else policy)


def check_policy(policy: object, names: Names) -> Policy:
    """`policy` as a graph, if its labels can be matched to these."""
    check_labels(policy := as_policy(policy), names)
    return policy


def game_horizon(policy: Policy) -> int:
    if policy.horizon is None:
        raise InputError("a game needs policies with a horizon, and this one has none")
    return policy.horizon


def _as_policy(policy: object) -> Policy:
    if not isinstance(policy, Policy):
        raise InputError(f"expected a Policy, such as plan(...).policy, not {type(policy).__name__}")
    if policy.action_probs.ndim > 3:
        raise InputError("this is a stack of policies: use jax.vmap, or jax.tree.map(lambda x: x[i], stack)")
    return policy


def _layers(horizon: int | None) -> int:
    return 1 if horizon is None else check_count("horizon", horizon)


def _rule(
    action_probs: np.ndarray,
    node_after: np.ndarray,
    discount: float | None,
    names: Names,
    is_endless: bool = False,
) -> Policy:
    """A graph whose node depends on the last observation alone."""
    check_size("the policy", *action_probs.shape, len(node_after))
    node_after = node_after.astype(np.int32)
    successors = np.broadcast_to(node_after, (*action_probs.shape, len(node_after)))
    arrays = jax.device_put((action_probs, successors, node_after[None], np.ones(1)))
    discount = None if discount is None else check_number("discount", discount, 0, 1)
    return Policy(
        *arrays, discount=discount, names=names, order_is_arbitrary=any(names), is_endless=is_endless
    )


def _one_hot(name: str, actions: Numbers) -> tuple[np.ndarray, Labels | None]:
    """A row for each of the actions, and their labels if they are given as text."""
    if isinstance(actions, list | tuple) and actions and all(isinstance(action, str) for action in actions):
        labels = tuple(dict.fromkeys(spelled := tuple(map(label_of, actions))))
        check_size("the policy", len(spelled), len(labels))
        return np.eye(len(labels))[positions(spelled, labels)], labels
    if (
        isinstance(actions, str)
        or (chosen := np.asarray(as_numbers(name, actions))).ndim != 1
        or not chosen.size
    ):
        raise InputError(f"{name} must be a flat list of at least one action")
    wrong = (chosen < 0) | (chosen != np.floor(chosen)) | np.isinf(chosen)
    refuse_any(name, chosen, wrong, "is {}: positions are whole numbers from 0, and labels are text")
    check_size("the policy", len(chosen), int(chosen.max()) + 1)
    return (chosen[:, None] == np.arange(chosen.max() + 1)).astype(float), None
