"""A policy graph whose edges lead to distributions over nodes: the layout of a stochastic controller."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.core.draws import pick, uniform_at
from omle_jax.core.errors import array_module
from omle_jax.core.policy import Policy
from omle_jax.core.types import AnyArray, Integer

_OWN_STREAM = 0x5BD1E995  # or a step's node and its action would come from one draw


class StochasticGraph(Policy):
    """Its `entries` and `successors` are rows of `node_probs`, so labels are matched as for any graph."""

    node_probs: Float[AnyArray, "R N"] = eqx.field(kw_only=True)
    may_omit_actions: ClassVar[bool] = False

    @property
    def distributions(self) -> tuple[AnyArray, ...]:
        return self.action_probs, self.entry_probs, self.node_probs

    def node_at(self, edge: Integer, seed: Integer, step: Integer) -> Integer:
        xp = array_module(self, edge, seed, step)
        node = pick(xp.asarray(self.node_probs)[edge], uniform_at(seed ^ _OWN_STREAM, step))
        return xp.where(edge < 0, -1, node)

    def by_edge(self, values: Float[Array, "N S"]) -> Float[Array, "R S"]:
        return jnp.dot(self.node_probs.astype(values.dtype), values, precision=jax.lax.Precision.HIGHEST)
