"""A PSR that can be learned, since every value of its parameters gives valid probabilities."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from omle_jax.core.errors import InputError, as_numbers, check_count, is_traced, on_host
from omle_jax.core.labels import END, Names, count_and_labels
from omle_jax.core.limits import MAX_HORIZON, check_rewards, check_size, rounded_rewards
from omle_jax.core.termination import Termination
from omle_jax.core.types import Label, Numbers
from omle_jax.inference import linalg
from omle_jax.inference.operators import Operators
from omle_jax.inference.rewards import Rewards
from omle_jax.inference.tables import EXACT
from omle_jax.models.psr import PSR


class KrausPSR(eqx.Module):
    """Its state is a positive semidefinite matrix ρ, which each outcome takes to the sum of its K ρ Kᵀ.

    Stacked, an action's matrices K are made an isometry, so the traces that they give are probabilities.
    Of size r it holds every POMDP with r states, and other processes of rank up to r (r + 1) / 2.
    """

    first_roots: Float[Array, "O r r"]  # of ρ with each o_0; only one if nothing shows first
    amplitudes: Float[Array, "K A R O r r r"]
    reward: Float[Array, "*steps O"] | None
    reward_values: Float[Array, " R"] | None
    names: Names = eqx.field(static=True)
    stationary: bool = eqx.field(static=True)
    shows_first_observation: bool = eqx.field(static=True)
    discount: float = eqx.field(static=True, kw_only=True, default=1.0)

    @classmethod
    @on_host
    def of(
        cls,
        size: int,
        actions: int | Sequence[Label],
        observations: int | Sequence[Label],
        *,
        horizon: int | None = None,
        reward: Numbers | None = None,
        reward_values: Any = None,
        first_observation: bool = True,
    ) -> "KrausPSR":
        """An arbitrary member of the class, to give as `init`.

        Args:
            size: r. The predictive state has r² numbers.
            actions: their number, or their labels.
            observations: likewise.
            horizon: gives each of this many steps operators of its own. By default all steps share theirs.
            reward: [O], or [H + 1, O] with a horizon: paid with each observation.
            reward_values: what else a step can pay. When it pays which is learned.
            first_observation: whether anything is seen before the first action.
        """
        size = check_count("size", size)
        steps = check_count("horizon", 1 if horizon is None else horizon, 1, MAX_HORIZON)
        actions, action_labels = count_and_labels("actions", actions)
        observations, labels = count_and_labels("observations", observations)
        if END in (labels or ()):
            raise InputError(f"a KrausPSR has no state for the end of an episode, so it cannot show '{END}'")
        values = _checked("reward_values", reward_values, [(max(1, np.size(reward_values)),)])
        outcomes = steps, actions, 1 if values is None else len(values), observations
        check_size("the operators", *outcomes, size**2, size**2)
        rng, firsts = np.random.default_rng(0), observations if first_observation else 1
        roots, amplitudes = (
            jnp.asarray(rng.normal(size=(*shape, size, size))) for shape in ((firsts,), (*outcomes, size))
        )
        names = Names(None, action_labels, labels)
        return cls(
            roots, amplitudes, None, values, names, horizon is None, bool(first_observation)
        ).with_rewards(reward)

    @property
    def size(self) -> int:
        return self.amplitudes.shape[-1]

    @property
    def horizon(self) -> int | None:
        return None if self.stationary else self.amplitudes.shape[-7]

    @property
    def has_rewards(self) -> bool:
        return self.reward is not None or self.reward_values is not None

    @on_host
    def with_rewards(self, reward: Numbers | None) -> "KrausPSR":
        """The model with these rewards on its observations: [O], or [H + 1, O] with a horizon."""
        steps, _, _, observations = self.amplitudes.shape[:4]
        shapes = [(observations,)] + [(steps + 1, observations)] * (not self.stationary)
        return dataclasses.replace(self, reward=_checked("reward", reward, shapes))

    def __str__(self) -> str:
        return repr(self) if is_traced(self) else str(PSR.from_pomdp(self))

    def tables(self) -> Operators:
        (steps, actions, _, observations), size = self.amplitudes.shape[:4], self.size
        kraus = orthonormal(self.amplitudes.reshape(steps, actions, -1, size)).reshape(self.amplitudes.shape)
        matrices = jnp.einsum("...bui,...bvj->...ijuv", kraus, kraus, precision=EXACT)
        matrices = matrices.reshape(*kraus.shape[:4], size**2, size**2)
        roots, trace = self.first_roots, jnp.eye(size, dtype=kraus.dtype).ravel()
        opening = jnp.einsum("oib,ojb->oij", roots, roots, precision=EXACT).reshape(len(roots), -1) / jnp.sum(
            roots**2
        )
        reward = jnp.zeros((steps + 1, observations), kraus.dtype) + (
            0 if self.reward is None else self.reward
        )
        values = jnp.zeros(1, kraus.dtype) if self.reward_values is None else self.reward_values
        by_state = jnp.einsum("karosu,u,r->kas", matrices, trace, values, precision=EXACT)
        return Operators(
            rewards=Rewards.of(reward[0], reward[1:], by_state, self.reward_values),
            horizon=self.horizon,
            discount=self.discount,
            names=self.names,
            termination=Termination(),
            opening=jnp.pad(opening, ((0, 1) if self.shows_first_observation else (observations, 0), (0, 0))),
            matrices=matrices,
            totals=jnp.tile(trace, ((self.horizon or 0) + 1, 1)),
            highest_reward=reward[1:].max(1) + values.max(),
            shows_first_observation=self.shows_first_observation,
            has_linear_rewards=True,
        )


def orthonormal(matrices: Float[Array, "... M r"]) -> Float[Array, "... M r"]:
    """Gram and Schmidt's columns, in which each gives way to those before it."""
    gram = jnp.einsum("...mi,...mj->...ij", matrices, matrices, precision=EXACT)
    shares = linalg.lower_inverse(linalg.cholesky(gram))
    return jnp.einsum("...mj,...ij->...mi", matrices, shares, precision=EXACT)


def _checked(name: str, rewards: Numbers | None, shapes: Sequence[tuple[int, ...]]) -> Array | None:
    if rewards is None:
        return None
    if (rewards := as_numbers(name, rewards)).shape not in shapes:
        raise InputError(f"{name} must have shape {' or '.join(str(list(each)) for each in shapes)}")
    return rounded_rewards(name, check_rewards(name, rewards), jnp.result_type(float))
