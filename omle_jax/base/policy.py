"""Policies as layered graphs: one class for plans, simple rules and their mixtures."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray

from omle_jax.base.episodes import MISSING
from omle_jax.base.errors import (
    InputError,
    as_numbers,
    check_count,
    check_distributions,
    check_number,
    refuse_any,
)
from omle_jax.base.tables import Tables


class Memory(NamedTuple):
    """Where a live policy stands. Its random draws are made at the start, so `act` is repeatable."""

    step: int
    node: int
    draws: np.ndarray


class Policy(eqx.Module):
    """A graph with a layer of N nodes for each of H steps.

    A node has a distribution over actions, and a successor for every action and observation. One of M
    entries is drawn at the start, so a mixture is a graph too. The last slot of an observation axis is
    for a missing observation; an axis with that slot alone ignores observations. A policy that never
    takes the highest actions of a model may have a shorter action axis.
    """

    action_probs: Float[Array, "H N A"]
    successors: Int[Array, "H N A O+1"]
    entries: Int[Array, "M O+1"]
    entry_probs: Float[Array, " M"]
    discount: float = eqx.field(static=True, default=1.0, kw_only=True)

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

    def start(self, observation: int | None = None, *, key: PRNGKeyArray | None = None) -> Memory:
        """Begin an episode with its first observation, if there is one. A random policy needs `key`."""
        if key is not None:
            draws = np.asarray(jax.random.uniform(key, (self.horizon + 1,)))
        elif any(
            np.any(np.count_nonzero(np.asarray(p), -1) > 1) for p in (self.action_probs, self.entry_probs)
        ):
            raise InputError("this policy is random, so start needs key=jax.random.key(seed)")
        else:
            draws = np.zeros(self.horizon + 1)
        entry = _pick(np.asarray(self.entry_probs), draws[-1])
        return Memory(0, int(np.asarray(self.entries)[entry, self._slot(observation)]), draws)

    def act(self, memory: Memory) -> int:
        """The action to take now."""
        if memory.step >= self.horizon:
            raise InputError(f"the policy has taken all {self.horizon} of its actions; call start again")
        return _pick(np.asarray(self.action_probs)[memory.step, memory.node], memory.draws[memory.step])

    def update(self, memory: Memory, observation: int | None, *, action: int | None = None) -> Memory:
        """Move on after an observation. Give `action` if it was not the one that `act` chose."""
        taken = self.act(memory)
        if action is not None:
            # Rules whose action axis is short move on alike whatever was done.
            follows = np.asarray(self.successors)[memory.step, memory.node]
            most = np.inf if self.observations is None or np.all(follows == follows[0]) else self.actions - 1
            taken = min(check_count("action", action, 0, most), self.actions - 1)
        node = np.asarray(self.successors)[memory.step, memory.node, taken, self._slot(observation)]
        return Memory(memory.step + 1, int(node), memory.draws)

    def _slot(self, observation: int | None) -> int:
        if observation is None or self.observations is None:
            return MISSING
        return check_count("observation", observation, MISSING, self.observations - 1)

    def widened(self, actions: int, observations: int | None) -> "Policy":
        """The same policy, with full axes for this many actions and observations."""
        if self.actions > actions:
            raise InputError(f"the policy has {self.actions} actions, but the model has {actions}")
        if self.observations not in (None, observations):
            raise InputError(f"the policy has {self.observations} observations, but the model {observations}")
        slots, more = (observations or 0) + 1, (0, actions - self.actions)
        successors = jnp.pad(self.successors, ((0, 0), (0, 0), more, (0, 0)), mode="edge")
        return dataclasses.replace(
            self,
            action_probs=jnp.pad(self.action_probs, ((0, 0), (0, 0), more)),
            successors=jnp.broadcast_to(successors, (*successors.shape[:-1], slots)),
            entries=jnp.broadcast_to(self.entries, (len(self.entries), slots)),
        )

    def fitted_to(self, tables: Tables) -> "Policy":
        """The policy widened to a model's sizes, after checking that it can run there."""
        tables.check_horizon("the policy", self.horizon)
        return self.widened(tables.actions, tables.observations)

    @classmethod
    def uniform(cls, actions: int, horizon: int, *, discount: float = 1.0) -> "Policy":
        """Every action equally likely at every step."""
        shape = (check_count("horizon", horizon), 1, check_count("actions", actions))
        return _rule(np.full(shape, 1 / actions), np.zeros(1), discount)

    @classmethod
    def fixed(cls, sequence: ArrayLike | Sequence[int], *, discount: float = 1.0) -> "Policy":
        """These actions in order, whatever is observed."""
        return _rule(_one_hot("sequence", sequence)[:, None], np.zeros(1), discount)

    @classmethod
    def reactive(cls, table: Any, horizon: int, *, missing: int = 0, discount: float = 1.0) -> "Policy":
        """Act on the last observation alone.

        Args:
            table: an action for each observation [O], or a distribution over actions for each [O, A].
            horizon: the number of actions.
            missing: the action to take where the last observation is missing.
            discount: the weight of each reward relative to the one before.
        """
        rows = as_numbers("table", table)
        rows = check_distributions("table", rows) if rows.ndim == 2 else _one_hot("table", rows)
        actions = max(rows.shape[1], check_count("missing", missing, 0) + 1)
        nodes = np.vstack([np.pad(rows, ((0, 0), (0, actions - rows.shape[1]))), np.eye(actions)[missing]])
        return _rule(np.tile(nodes, (check_count("horizon", horizon), 1, 1)), np.arange(len(nodes)), discount)

    @classmethod
    def mixture(
        cls, policies: Sequence["Policy"], weights: ArrayLike | Sequence[float] | None = None
    ) -> "Policy":
        """Draw one of the policies at the start of each episode, in proportion to `weights`."""
        if len({(policy.horizon, policy.discount) for policy in policies}) != 1:
            raise InputError("a mixture needs at least one policy, and the same horizon and discount in all")
        shares = np.ones(len(policies)) if weights is None else as_numbers("weights", weights)
        if shares.shape != (len(policies),) or not (np.all(shares >= 0) and 0 < shares.sum() < np.inf):
            raise InputError(f"weights must be {len(policies)} finite numbers from 0, not all zero")
        actions = max(policy.actions for policy in policies)
        observations = max(policy.observations or 0 for policy in policies) or None
        parts = jax.device_get([policy.widened(actions, observations) for policy in policies])
        offsets = np.cumsum([0] + [part.action_probs.shape[1] for part in parts[:-1]], dtype=np.int32)
        placed = list(zip(parts, offsets, shares / shares.sum(), strict=True))
        union = (
            np.concatenate([part.action_probs for part in parts], axis=1),
            np.concatenate([part.successors + offset for part, offset, _ in placed], axis=1),
            np.concatenate([part.entries + offset for part, offset, _ in placed]),
            np.concatenate([part.entry_probs * share for part, _, share in placed]),
        )
        return cls(*jax.device_put(union), discount=parts[0].discount)


def _rule(action_probs: np.ndarray, node_after: np.ndarray, discount: float) -> Policy:
    """A graph whose node depends on the last observation alone."""
    node_after = node_after.astype(np.int32)
    successors = np.broadcast_to(node_after, (*action_probs.shape, len(node_after)))
    arrays = jax.device_put((action_probs, successors, node_after[None], np.ones(1)))
    return Policy(*arrays, discount=check_number("discount", discount, 0, 1))


def _one_hot(name: str, actions: Any) -> np.ndarray:
    chosen = np.asarray(as_numbers(name, actions))
    if chosen.ndim != 1 or chosen.size == 0:
        raise InputError(f"{name} must be a flat list of at least one action")
    refuse_any(name, chosen, (chosen < 0) | (chosen % 1 != 0), "is {}: actions are whole numbers from 0")
    return (chosen[:, None] == np.arange(chosen.max() + 1)).astype(float)


def _pick(probs: np.ndarray, draw: float) -> int:
    cumulative = np.cumsum(probs, dtype=float)
    return int(np.searchsorted(cumulative, draw * cumulative[-1], side="right"))
