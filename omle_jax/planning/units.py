"""Rewards in units of their own, so that no search depends on where their zero lies or on their scale."""

from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from omle_jax.core.policy import Policy
from omle_jax.core.tracing import in_float64
from omle_jax.inference.tables import AnySystem, System

_MOST_UNITS = 1e12  # between two rewards, so that a gradient's square fits a float32
_NEAR_THE_TOP = 16  # units; a reward further down is a penalty, which as the zero would cost the rest digits


class RewardUnits(NamedTuple):
    """The unit is the least by which a reward falls short of a step's best. Zero is the lowest near that."""

    unit: Float[Array, ""]
    first: Float[Array, ""]
    by_observation: Float[Array, " K"]
    hidden: Float[Array, " K"]

    @classmethod
    @eqx.filter_jit
    def of(cls, system: System) -> "RewardUnits":
        rewards = system.rewards
        hidden = rewards.by_state if rewards.values is None else rewards.values[None]
        tables = rewards.first[None], rewards.by_observation, hidden.reshape(len(hidden), -1)
        shortfalls = [table.max(1, keepdims=True) - table for table in tables]
        rounding = 4 * jnp.finfo(system.dtype).eps
        least = jnp.array(
            [
                jnp.min(short, where=short > rounding * jnp.abs(table), initial=jnp.inf)
                for table, short in zip(tables, shortfalls, strict=True)
            ]
        ).min()
        widest = jnp.array([short.max() for short in shortfalls]).max()
        unit = jnp.where(least < jnp.inf, jnp.maximum(least, widest / _MOST_UNITS), 1)
        first, *later = (
            jnp.min(table, 1, where=short <= _NEAR_THE_TOP * unit, initial=jnp.inf)
            for table, short in zip(tables, shortfalls, strict=True)
        )
        return cls(unit, first[0], *later)

    def applied(self, system: AnySystem) -> AnySystem:
        """The model with its rewards in these units. It is for values, and not for a likelihood."""
        rewards = system.rewards
        moved = replace(
            rewards,
            first=(rewards.first - self.first) / self.unit,
            by_observation=(rewards.by_observation - self.by_observation[:, None]) / self.unit,
            by_state=(rewards.by_state - self.hidden[:, None, None]) / self.unit,
        )
        if rewards.values is not None:  # their mean is taken anew, or it would keep the offset's rounding
            levels = (rewards.values - self.hidden[0]) / self.unit
            moved = replace(moved, levels=levels, by_state=system.mean_of(levels))  # type: ignore[call-arg]
        return replace(system, rewards=moved)

    def restored(self, value: float, system: System, policy: Policy) -> float:
        """A policy's value in these units, in the model's own. It is worked out on the host, in float64."""
        unit, first, by_observation, hidden = in_float64(self)
        discount = policy.discount_or(system.discount)
        weights = 1 / (1 - discount) if policy.is_endless else discount ** np.arange(policy.layers)
        later = np.sum((by_observation[: policy.layers] + hidden[: policy.layers]) * weights)
        return float(value * unit + first * system.shows_first_observation + later)


def standardised(system: AnySystem) -> AnySystem:
    return RewardUnits.of(system).applied(system)


def stake(value: Array) -> Array:
    """What a share of a standardised value is taken of: itself if rewards are rare, and else one unit."""
    return jnp.minimum(jnp.abs(value), 1)
