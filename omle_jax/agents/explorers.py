"""Explorers: the rules that turn the chosen policy into the one played."""

import dataclasses
from abc import abstractmethod
from typing import Protocol

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, Int

from omle_jax.core.errors import array_module, check_traceable
from omle_jax.core.limits import check_size
from omle_jax.core.policy import Policy
from omle_jax.core.tracing import as_leaf, static
from omle_jax.core.types import AnyArray, Scalar

__all__ = ["AfterPrefix", "AroundEachStep", "AsChosen", "CoreTests", "EpsilonGreedy", "Overriding"]

ANY_ACTION = -1
Overrides = tuple[Float[AnyArray, "V H"], Int[np.ndarray, "V H"] | int]


class Explorer(Protocol):
    """A pure function from the chosen policy to the one to play. It runs under `jit`."""

    def __call__(self, policy: Policy) -> Policy: ...


@static
class AsChosen:
    """No exploration beyond the selector's own."""

    def __call__(self, policy: Policy) -> Policy:
        return policy


class Overriding(eqx.Module):
    """Each episode draws one of several variants of the policy, in which some actions are overridden."""

    @abstractmethod
    def overrides(self, horizon: int) -> Overrides:
        """By variant and step, the probability of an override; and the action taken then, or `ANY_ACTION`."""

    def variants(self, policy: Policy) -> Float[AnyArray, "V H N A"]:
        """The action probabilities of each variant."""
        xp, (probs, actions) = array_module(self, policy), self.overrides(policy.layers)
        check_size("the exploring policy", len(probs), *policy.successors.shape)
        own = xp.asarray(policy.action_probs)
        probs = probs[..., None, None]
        forced = np.asarray(actions)[..., None, None]
        instead = np.where(forced == ANY_ACTION, 1 / policy.actions, forced == np.arange(policy.actions))
        return ((1 - probs) * own + probs * instead).astype(own.dtype)

    def __call__(self, policy: Policy) -> Policy:
        xp, variants = array_module(self, policy), self.variants(policy)
        count, horizon, nodes, actions = variants.shape
        offsets = nodes * np.arange(count, dtype=np.int32)[:, None, None]
        successors = xp.asarray(policy.successors)[:, None] + offsets[..., None]
        changes = {
            "action_probs": xp.swapaxes(variants, 0, 1).reshape(horizon, -1, actions),
            "successors": successors.reshape(horizon, count * nodes, actions, -1),
            "entries": xp.concatenate(xp.asarray(policy.entries) + offsets),
            "entry_probs": xp.tile(xp.asarray(policy.entry_probs) / count, count),
            "regions": jax.tree.map(lambda part: xp.concatenate([part] * count), policy.regions),
        }
        return dataclasses.replace(policy, **jax.device_put(changes))


class EpsilonGreedy(Overriding):
    """Each action is uniform with probability `epsilon`."""

    epsilon: Scalar = eqx.field(converter=as_leaf, default=0.02)

    def __check_init__(self) -> None:
        check_traceable("epsilon", self.epsilon, 0, 1)

    def overrides(self, horizon: int) -> Overrides:
        return self.epsilon * np.ones((1, horizon), np.float32), ANY_ACTION


class AfterPrefix(Overriding):
    """Multi-step OMLE (Liu et al. 2022, arXiv:2204.08967): `m` - 1 or more uniform actions after a prefix."""

    m: int = eqx.field(static=True)

    def overrides(self, horizon: int) -> Overrides:
        return 1 - np.tri(horizon - self.m + 2, horizon, k=-1), ANY_ACTION


class CoreTests(Overriding):
    """For a PSR (Liu et al. 2022, arXiv:2209.14997): after a prefix, a uniform action and then a test's.

    Each of `tests` is a sequence of actions, with -1 for a uniform one. The policy then goes on.
    """

    tests: tuple[tuple[int, ...], ...] = eqx.field(static=True)

    def overrides(self, horizon: int) -> Overrides:
        check_size("the exploration", *(shape := (horizon, len(self.tests), horizon)))
        probs, actions = np.zeros(shape), np.full(shape, ANY_ACTION)
        for prefix, number in np.ndindex(*shape[:2]):
            forced = (ANY_ACTION, *self.tests[number])[: horizon - prefix]
            place = prefix, number, slice(prefix, prefix + len(forced))
            probs[place], actions[place] = 1, forced
        return probs.reshape(-1, horizon), actions.reshape(-1, horizon)


class AroundEachStep(Overriding):
    """OOM-UCB's: variant t makes the action into step t uniform, and the action out of it."""

    def overrides(self, horizon: int) -> Overrides:
        return np.eye(horizon) + np.eye(horizon, k=-1), ANY_ACTION
