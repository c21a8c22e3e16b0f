"""Policies as layered graphs: one class for plans, simple rules and their mixtures."""

import dataclasses
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from omle_jax.core.draws import pick, uniform_at
from omle_jax.core.episodes import MISSING
from omle_jax.core.errors import (
    InputError,
    array_module,
    as_numbers,
    check_count,
    check_distributions,
    check_key,
    check_number,
    checked_shares,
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
    observation_position,
    position_of,
    positions,
    whole_number,
)
from omle_jax.core.limits import check_size
from omle_jax.core.matching import check_labels, matched_policy
from omle_jax.core.regions import Regions
from omle_jax.core.types import Integer, Label, Numbers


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


class Policy(eqx.Module):
    """A graph with a layer of N nodes for each of H steps.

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

    @property
    def horizon(self) -> int:
        return self.action_probs.shape[-3]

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
        return None if self.regions is None else self.regions.centres.shape[-1]

    def discount_or(self, default: float) -> float:
        return default if self.discount is None else self.discount

    def start(self, observation: object = None, *, key: PRNGKeyArray | None = None) -> Memory:
        """The memory of a new episode.

        `start`, `act` and `update` also work under `jit`, `vmap` and `scan`. Bad values cannot raise there,
        so `act` gives -1 after one.

        Args:
            observation: o_0, as a position, a label or a vector [D]; None, -1 or NaN if there is none.
            key: for a random policy.
        """
        if key is not None:
            return self.start_from(observation, _seed(check_key(key)))
        xp, memory = array_module(self), self.start_from(observation, 0)
        rows, entries = (xp.asarray(probs) > 0 for probs in (self.action_probs, self.entry_probs))
        is_random = (rows.sum(-1) > 1).any() | (entries.sum() > 1)
        if xp is np and is_random:
            raise InputError("this policy is random, so start needs key=jax.random.key(seed)")
        return memory if xp is np else memory._replace(node=jnp.where(is_random, -1, memory.node))

    def start_from(self, observation: object, seed: Integer) -> Memory:
        """`start` with a seed of 31 bits in place of a key, which needs no device."""
        xp = array_module(self, observation, seed)
        seed = int(seed) if xp is np else seed
        entry = pick(xp.asarray(self.entry_probs), uniform_at(seed, 0))
        node = _follow(self, xp.asarray(self.entries)[entry], observation, entry)
        return Memory.of((0, node, entry, seed))

    def act(self, memory: Memory, *, mask: ArrayLike | None = None) -> Integer:
        """The action to take now: its position, or its label if the labels are whole numbers.

        Args:
            memory: from `start` or `update`.
            mask: [A], 0 for each forbidden action. One gives way to the next allowed, as during `learn`.
        """
        action, labels = _action(self, Memory.of(memory), mask), self.names.actions
        if labels is None or not are_integers(labels):
            return action
        return jnp.append(as_integers(labels), -1)[action] if is_traced(action) else int(labels[action])

    def act_label(self, memory: Memory, *, mask: ArrayLike | None = None) -> str:
        """The label of the action that `act` takes, given the same arguments."""
        refuse_traced("act_label", self, memory, mask, advice=", or use act")
        action = _action(self, Memory.of(memory), mask)
        return str(action) if self.names.actions is None else self.names.actions[action]

    def update(self, memory: Memory, observation: object, *, action: object = None) -> Memory:
        """The memory after an observation, given as for `start`.

        Give `action` if it was not the one that `act` returned without a mask.
        """
        memory = Memory.of(memory)
        xp, own = array_module(self, memory, observation, action), _action(self, memory, None)
        successors, taken = xp.asarray(self.successors), own
        if action is not None:
            taken = _taken(self, action, successors[memory.step, memory.node])
        node = _follow(self, successors[memory.step, memory.node, taken], observation, memory.entry)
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
        cls, actions: int | Sequence[Label], horizon: int, *, discount: float | None = None
    ) -> "Policy":
        """Each of these many actions, or of these labels, equally likely at every step."""
        count, labels = count_and_labels("actions", actions)
        shape = (check_count("horizon", horizon), 1, count)
        return _rule(np.broadcast_to(1 / count, shape), np.zeros(1), discount, Names(actions=labels))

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
        horizon: int,
        *,
        missing: int | str | None = None,
        discount: float | None = None,
    ) -> "Policy":
        """Act on the last observation alone.

        Args:
            table: an action for each observation, as a list [O] or a dict by label; or a distribution
                over actions for each [O, A].
            horizon: the number of actions.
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
        layers = xp.broadcast_to(nodes, (check_count("horizon", horizon), *nodes.shape))
        return _rule(layers, np.arange(len(nodes)), discount, Names(None, labels, seen))

    @classmethod
    @on_host
    def mixture(
        cls, policies: Sequence["Policy"], weights: ArrayLike | Sequence[float] | None = None
    ) -> "Policy":
        """Draw one of M policies at the start of each episode, in proportion to `weights` [M]."""
        discounts = {policy.discount for policy in map(_as_policy, policies)} - {None}
        if len({policy.horizon for policy in policies}) != 1 or len(discounts) > 1:
            raise InputError("a mixture needs at least one policy, and the same horizon and discount in all")
        shares = checked_shares(weights, len(policies))
        if len({(p.dimensions, p.regions and p.observations) for p in policies if p.observations}) > 1:
            raise InputError(
                "the policies of a mixture must all see symbols, or all as many regions of one space"
            )
        names = _shared_names(policies)
        actions = max(len(names.actions or ()), *(policy.actions for policy in policies))
        observations = max(len(names.observations or ()), *(p.observations or 0 for p in policies)) or None
        parts = jax.device_get([matched_policy(policy, names, actions, observations) for policy in policies])
        offsets = np.cumsum([0] + [part.action_probs.shape[1] for part in parts[:-1]], dtype=np.int32)
        placed = list(zip(parts, offsets, shares, strict=True))
        union = (
            np.concatenate([part.action_probs for part in parts], axis=1),
            np.concatenate([part.successors + offset for part, offset, _ in placed], axis=1),
            np.concatenate([part.entries + offset for part, offset, _ in placed]),
            np.concatenate([part.entry_probs * share for part, _, share in placed]),
        )
        regions = jax.device_put(_regions_by_entry(parts))
        mixed = cls(*jax.device_put(union), regions=regions, discount=next(iter(discounts), None)).named(
            names
        )
        return dataclasses.replace(mixed, order_is_arbitrary=any(p.order_is_arbitrary for p in policies))


# These are not methods, as Equinox takes tens of microseconds to look one up.
def _action(policy: Policy, memory: Memory, mask: ArrayLike | None) -> Integer:
    if not is_traced(memory.step) and memory.step >= policy.horizon:
        raise InputError(f"the policy has taken all {policy.horizon} of its actions; call start again")
    xp = array_module(policy, memory, mask)
    if xp is np and not 0 <= memory.node < policy.action_probs.shape[1]:
        raise InputError(f"the memory is at node {memory.node}, which this policy does not have")
    probs = xp.asarray(policy.action_probs)[memory.step, memory.node]
    if xp is np and np.isnan(probs[0]):
        raise InputError("the policy's probabilities are NaN, as after a traced run that failed")
    action = pick(probs, uniform_at(memory.seed, memory.step + 1))
    if mask is not None:  # without labels, a rule's action axis may be short
        size = array_module(mask).asarray(mask).size
        action = next_allowed(action, mask, len(policy.names.actions or ()) or max(policy.actions, size))
    if xp is np:
        return int(action)
    return jnp.where((memory.step < policy.horizon) & (memory.node >= 0) & ~jnp.isnan(probs[0]), action, -1)


def _taken(policy: Policy, action: Any, successors: Int[Array, "A O+1"]) -> Integer:
    """A rule without labels may have a short action axis, and moves on alike after any action."""
    is_alike = policy.names.actions is None and (successors == successors[0]).all()
    if not is_traced(action, is_alike) and is_alike:
        return min(check_count("action", action, 0), policy.actions - 1)
    if policy.names.actions is None and is_traced(action, is_alike):
        action = jnp.where(is_alike, jnp.minimum(whole_number("action", action), policy.actions - 1), action)
    return position_of("action", action, policy.names.actions, policy.actions, "the policy")


def _follow(policy: Policy, nodes: Int[Array, " O+1"], observation: object, entry: Integer) -> Integer:
    if observation is None or (count := policy.observations) is None:
        return nodes[MISSING]
    if policy.regions is not None:
        xp = np if isinstance(nodes, np.ndarray) else jnp
        regions = jax.tree.map(xp.asarray, policy.regions).of_entry(entry)
        return nodes[regions.holding(observation, policy.names.columns)]
    slot = observation_position(observation, policy.names.observations, count, "the policy")
    return jnp.where(slot < count, nodes[slot], -1) if is_traced(slot) else nodes[slot]


@jax.jit
def _seed(key: PRNGKeyArray) -> Int[Array, ""]:
    return (jax.random.bits(key, (), jnp.uint32) >> 1).astype(jnp.int32)


def check_policy(policy: object, names: Names) -> Policy:
    """`policy`, if it is one whose labels can be matched to these."""
    check_labels(policy := _as_policy(policy), names)
    return policy


def _as_policy(policy: object) -> Policy:
    if not isinstance(policy, Policy):
        raise InputError(f"expected a Policy, such as plan(...).policy, not {type(policy).__name__}")
    if policy.action_probs.ndim > 3:
        raise InputError("this is a stack of policies: use jax.vmap, or jax.tree.map(lambda x: x[i], stack)")
    return policy


def _shared_names(policies: Sequence[Policy]) -> Names:
    """The labels of all the policies, in a model's order where one has it, for those that have none."""
    ordered = sorted(policies, key=lambda policy: policy.order_is_arbitrary)
    names = Names(*map(_union, zip(*(policy.names[:4] for policy in ordered), strict=True)))  # type: ignore[arg-type]
    for kind in ("actions", "observations"):
        labelled = [policy for policy in ordered if getattr(policy.names, kind)]
        numbered = any(getattr(policy, kind) and not getattr(policy.names, kind) for policy in ordered)
        if labelled and numbered and labelled[0].order_is_arbitrary:
            raise InputError(
                f"some policies of the mixture give their {kind} as labels and some as positions, which"
                " only a model could match: write them all in one way"
            )
    for policy in ordered:
        if policy.names.actions is None:
            check_labels(policy, names)
    return names


def _regions_by_entry(parts: Sequence[Policy]) -> Regions | None:
    """A policy that ignores observations borrows another's regions."""
    if (spare := next((part.regions for part in parts if part.regions is not None), None)) is None:
        return None
    each = [part.regions or spare.of_entry([0] * len(part.entries)) for part in parts]
    each = [regions.measured_from(spare.origin) for regions in each]
    return jax.tree.map(lambda *fields: np.concatenate(fields), *each)


def _union(choices: Sequence[Labels | None]) -> Labels | None:
    return tuple(dict.fromkeys(label for labels in choices for label in labels or ())) or None


def _rule(action_probs: np.ndarray, node_after: np.ndarray, discount: float | None, names: Names) -> Policy:
    """A graph whose node depends on the last observation alone."""
    check_size("the policy", *action_probs.shape, len(node_after))
    node_after = node_after.astype(np.int32)
    successors = np.broadcast_to(node_after, (*action_probs.shape, len(node_after)))
    arrays = jax.device_put((action_probs, successors, node_after[None], np.ones(1)))
    discount = None if discount is None else check_number("discount", discount, 0, 1)
    return Policy(*arrays, discount=discount, names=names, order_is_arbitrary=any(names))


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
