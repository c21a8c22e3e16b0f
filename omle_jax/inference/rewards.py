"""Rewards as a part of a model: what a step is expected to pay, what it can pay, and what that tells."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from omle_jax.core.draws import pick
from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.indexing import rows_at
from omle_jax.core.tracing import at_step, step_rows
from omle_jax.core.types import Integer


class Neighbours(NamedTuple):
    symbols: Int[Array, "H n"]  # a · R + the level
    shares: Float[Array, "H n"]  # of each reward that counts for it, and not for its nearest level


@dataclass(frozen=True)  # Equinox's methods would take most of the time of a step on the host
class Rewards(ABC):
    """A step pays for the observation that follows, and a hidden amount for its action in its state.

    The kinds differ in how the hidden amount lies around its mean. The axis K is that of a `System`.
    """

    first: Float[Array, " O"]  # paid with o_0
    by_observation: Float[Array, "K O"]
    by_state: Float[Array, "K A S"]  # the mean of the hidden amount

    is_evidence: ClassVar[bool] = False  # whether the rewards in episodes count in the likelihood
    is_measured: ClassVar[bool] = False  # whether they count as real numbers

    @staticmethod
    def of(
        first: Array,
        by_observation: Array,
        by_state: Array,
        values: Array | None = None,
        noise: Array | None = None,
        interpolates: bool = False,
    ) -> "Rewards":
        if values is not None:
            kind = InterpolatedRewards if interpolates else CategoricalRewards
            return kind(first, by_observation, by_state, values)
        if noise is not None:
            return NormalRewards(first, by_observation, by_state, noise)
        return KnownRewards(first, by_observation, by_state)

    @abstractmethod
    def sample(self, t: Integer, action: Array, state: Array, probs: Any, uniform: Any, normal: Any) -> Array:
        """The hidden amount, from the model's `probs.reward` and a draw of each standard distribution."""

    @property
    def values(self) -> Float[Array, " R"] | None:
        """The levels that the hidden amount takes, if it has any."""
        return None

    def paid_at(self, level: Array, expected: Array) -> Array:
        """The hidden amount in a model without states, which draws its level with the observation."""
        return expected

    def symbols(self, data: Episodes) -> Int[Array, "H n"] | None:
        """a · R + the level of each step's reward, where that is evidence."""
        return None

    def neighbours(self, data: Episodes) -> Neighbours | None:
        """Where a reward also counts for the level on its other side."""
        return None

    def log_densities(self, data: Episodes) -> Float[Array, "H S n"] | None:
        """Of each step's reward in each state, where that is evidence."""
        return None

    @property
    def measures(self) -> tuple[Any, Any]:
        """The means and deviations that `log_densities` reads."""
        return None, None

    def with_measures(self, means: Any, deviations: Any) -> Self:
        return self

    def of_step(self, t: Array) -> Self:
        """The rewards of one step, as if every step had them."""
        rows = self.by_observation, self.by_state, self.measures
        by_observation, by_state, measures = jax.tree.map(lambda table: at_step(table, t)[None], rows)
        return replace(self, by_observation=by_observation, by_state=by_state).with_measures(*measures)

    def hidden(self, data: Episodes) -> Float[Array, "H n"]:
        """Each step's reward, less what came with its observation."""
        assert data.rewards is not None
        seen, steps = data.symbols.T[1:], step_rows(self.by_observation, data.horizon)
        return data.rewards.T - jnp.where(seen < 0, 0, self.by_observation[steps[:, None], seen])


@jax.tree_util.register_dataclass
class KnownRewards(Rewards):
    """The hidden amount is its mean, and no likelihood reads it."""

    def sample(self, t: Integer, action: Array, state: Array, probs: Any, uniform: Any, normal: Any) -> Array:
        return at_step(self.by_state, t)[action, state]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CategoricalRewards(Rewards):
    """The hidden amount is one of a few levels, whose probabilities are among the model's."""

    levels: Float[Array, " R"]

    is_evidence = True

    @property
    def values(self) -> Float[Array, " R"]:
        return self.levels

    def sample(self, t: Integer, action: Array, state: Array, probs: Any, uniform: Any, normal: Any) -> Array:
        return self.levels[pick(at_step(probs, t)[action, state], uniform)]

    def paid_at(self, level: Array, expected: Array) -> Array:
        return self.levels[level]

    def symbols(self, data: Episodes) -> Int[Array, "H n"] | None:
        if data.rewards is None:
            return None
        distance, action = jnp.abs(self.hidden(data)[..., None] - self.levels), data.actions.T
        level = jnp.argmin(distance, axis=-1).astype(action.dtype)
        return jnp.where(action < 0, MISSING, action * len(self.levels) + level)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class InterpolatedRewards(CategoricalRewards):
    """A reward between two levels counts for both, in the shares that keep its mean.

    So every state and action has the mean of its own rewards, however few the levels. It is the projection of
    categorical distributional RL (Bellemare, Dabney and Munos 2017).
    """

    def neighbours(self, data: Episodes) -> Neighbours | None:
        if data.rewards is None:
            return None
        action, paid = data.actions.T, jax.lax.stop_gradient(self.hidden(data))
        gaps = jax.lax.stop_gradient(self.levels) - paid[..., None]
        below, above = (jnp.where(sign * gaps >= 0, sign * gaps, jnp.inf) for sign in (-1, 1))
        nearest = jnp.argmin(jnp.abs(gaps), axis=-1)
        near, far = jnp.minimum(below.min(-1), above.min(-1)), jnp.maximum(below.min(-1), above.min(-1))
        known = jnp.abs(self.by_observation).max()
        rounding = 4 * jnp.finfo(paid.dtype).eps * (jnp.abs(paid) + known) * (known > 0)
        is_between = (near > rounding) & (far < jnp.inf) & (action >= 0)
        other = jnp.where(nearest == below.argmin(-1), above.argmin(-1), below.argmin(-1))
        return Neighbours(
            jnp.where(is_between, action * len(self.levels) + other.astype(action.dtype), MISSING),
            jnp.where(is_between, near / (near + far), 0).astype(self.levels.dtype),
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NormalRewards(Rewards):
    """The hidden amount is its mean plus normal noise."""

    noise: Float[Array, "K A S"]  # the deviation

    is_evidence = is_measured = True

    def sample(self, t: Integer, action: Array, state: Array, probs: Any, uniform: Any, normal: Any) -> Array:
        return at_step(self.by_state, t)[action, state] + at_step(self.noise, t)[action, state] * normal

    def log_densities(self, data: Episodes) -> Float[Array, "H S n"] | None:
        if data.rewards is None:
            return None
        actions = data.actions.T
        mean, noise = (
            rows_at(
                jnp.concatenate(table),
                step_rows(table, data.horizon)[:, None] * table.shape[1] + actions.clip(0),
            ).mT
            for table in self.measures
        )
        logs = jax.scipy.stats.norm.logpdf(self.hidden(data)[:, None].astype(mean.dtype), mean, noise)
        return jnp.where(actions[:, None] >= 0, logs, 0)

    @property
    def measures(self) -> tuple[Any, Any]:
        return self.by_state, self.noise

    def with_measures(self, means: Any, deviations: Any) -> Self:
        return replace(self, by_state=means, noise=deviations)
