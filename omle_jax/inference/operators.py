"""A model without hidden states: an episode's probability is a product of signed matrices."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.core.errors import InputError
from omle_jax.core.tracing import at_step
from omle_jax.inference.tables import EXACT, System


class Operators(System):
    """A predictive state is a row of S numbers. Each step multiplies it by the matrix of what happened.

    Its product with a row of `totals` is the probability of the episode so far. There is a row for each
    step and the end, or one for all. R is 1 without a reward distribution.
    """

    opening: Float[Array, "O+1 S"]  # the state after each o_0; after a missing one if the model shows none
    matrices: Float[Array, "K A R O S S"]
    totals: Float[Array, "L S"]
    highest_reward: Float[Array, " K"]  # that a step can be expected to pay
    shows_first_observation: bool = eqx.field(static=True)
    has_linear_rewards: bool = eqx.field(static=True)

    @property
    def start(self) -> Float[Array, " S"]:
        return self.opening.sum(0)

    def probabilities(self, t: Array | int, mass: Float[Array, "S C"]) -> Float[Array, " C"]:
        return jnp.dot(at_step(self.totals, t), mass, precision=EXACT)

    def outcomes(self, t: Array, states: Float[Array, "S N"]) -> Float[Array, "S O+1 A N"]:
        seen = jnp.einsum("aosu,sn->uoan", at_step(self.matrices, t).sum(1), states, precision=EXACT)
        return jnp.concatenate([seen, seen.sum(1, keepdims=True)], axis=1)

    def continued(self, t: Array, after: Float[Array, "N A O S"]) -> Float[Array, "N A S"]:
        return jnp.einsum("aosu,naou->nas", at_step(self.matrices, t).sum(1), after, precision=EXACT)

    def continued_by(
        self, t: Array | int, action: Array, after: Float[Array, "N O S"]
    ) -> Float[Array, "N S"]:
        return jnp.einsum("osu,nou->ns", at_step(self.matrices, t)[action].sum(0), after, precision=EXACT)

    def step_reward(self) -> Float[Array, "K A S"]:
        if not self.has_linear_rewards:
            raise InputError(
                "the rewards are not linear in this PSR's state, as they tell apart states that no test can:"
                " use PSR.from_pomdp(model, keep_rewards=True)"
            )
        after = self.totals[-len(self.matrices) :]
        shown = self.rewards.by_observation
        paid = jnp.einsum("karosu,ku,ko->kas", self.matrices, after, shown, precision=EXACT)
        return self.rewards.by_state + paid

    def mean_of(self, levels: Float[Array, " R"]) -> Float[Array, "K A S"]:
        after = self.totals[-len(self.matrices) :]
        return jnp.einsum("karosu,ku,r->kas", self.matrices, after, levels, precision=EXACT)

    def first_outcomes(self) -> Float[Array, "O+1 S"]:
        return self.opening
