"""The constrained likelihood problem that the fit and the optimistic search both climb."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.base.episodes import Episodes
from omle_jax.base.tables import Distributions, Tables
from omle_jax.inference.chunks import expected_counts
from omle_jax.models.pomdp import POMDP
from omle_jax.models.revealing import singular_values

SIGMA_TOLERANCE = 2e-4  # how far below α a model's σ_S may lie
_LEAST_PROBABILITY = 1e-10  # keeps every episode possible, and every state within reach of the next EM step


class Candidate(NamedTuple):
    """A model of the class, with what the data say of it."""

    probs: Distributions
    counts: Distributions  # expected
    scores: Float[Array, " N"]  # each episode's log-likelihood


class Problem(eqx.Module):
    """Episodes, and the models with a template's form that are α-revealing in m steps."""

    template: POMDP
    data: Episodes
    alpha: Float[Array, ""] | None  # None for no constraint
    m: int = eqx.field(static=True)
    chunk: int = eqx.field(static=True)
    guard: bool = eqx.field(static=True)  # against underflow, which only zeros in the transitions allow

    def tables(self, probs: Distributions) -> Tables:
        return self.template.tables_with(probs)

    def normalised(self, mass: Distributions) -> Distributions:
        """Rows in proportion to `mass` on the template's support. An empty row becomes uniform."""

        def rows(mass: Array, support: Array) -> Array:
            mass = jnp.where(support, mass + _LEAST_PROBABILITY**1.5, 0)
            return jnp.where(support, mass / mass.sum(-1, keepdims=True) + _LEAST_PROBABILITY, 0)

        return jax.tree.map(rows, mass, self.template.support)

    def evaluate(self, probs: Distributions) -> Candidate:
        """One pass over the data."""
        scores, counts = expected_counts(
            self.tables(probs), self.data, self.data.weights, largest_chunk=self.chunk, guard=self.guard
        )
        (counts,) = jax.linear_transpose(self.template.lay_out, probs)(counts)
        return Candidate(probs, counts, scores)

    def unevaluated(self, probs: Distributions) -> Candidate:
        """A placeholder of the right shapes, so that a loop can hold the only compiled pass."""
        return Candidate(probs, probs, jnp.zeros(len(self.data), probs.start.dtype))

    def total(self, scores: Float[Array, "... N"]) -> Float[Array, "..."]:
        """The weighted sum. For a difference of likelihoods, subtract the scores first: it keeps the digits."""
        return jnp.sum(self.data.weights.astype(scores.dtype) * scores, axis=-1)

    def revealing(self, probs: Distributions) -> Float[Array, ""]:
        return singular_values(self.tables(probs), self.m).min()

    def shortfalls(self, probs: Distributions) -> Float[Array, "windows S"]:
        """How far each singular value lies below α.

        The penalty is their sum of squares, which stays smooth where singular values coincide.
        """
        if self.alpha is None:
            return jnp.zeros((1, 1), probs.start.dtype)
        return jax.nn.relu(self.alpha - singular_values(self.tables(probs), self.m))

    def is_revealing(self, probs: Distributions) -> Array:
        return self.shortfalls(probs).max() <= SIGMA_TOLERANCE

    def penalty_unit(self) -> Float[Array, ""]:
        """The number of observations behind one emission table, which is the likelihood's curvature there."""
        steps = self.data.lengths + 1 if self.template.stationary else 1
        return jnp.sum(self.data.weights * steps).astype(self.template.logits.start.dtype)


def pose(template: POMDP, data: Episodes, alpha: float, m: int, chunk: int) -> Problem:
    """The problem, with only the parts that it needs compiled in."""
    bound = jnp.asarray(alpha, template.logits.start.dtype) if alpha > 0 else None
    has_zeros = not jax.device_get(template.support.transition).all()
    return Problem(template, data, bound, m, chunk, guard=has_zeros)
