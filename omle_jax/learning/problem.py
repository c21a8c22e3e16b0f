"""The constrained likelihood problem that the fit and the optimistic search both climb."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from omle_jax.base.episodes import Episodes
from omle_jax.base.tables import Distributions, Tables
from omle_jax.inference.chunks import expected_counts
from omle_jax.learning.rows import Rows, pack, unpack
from omle_jax.models.pomdp import POMDP
from omle_jax.models.revealing import singular_values

SIGMA_TOLERANCE = 2e-4  # how far below α a model's σ_S may lie
_LEAST_PROBABILITY = 1e-10  # keeps every episode possible, and every state within reach of the next EM step


class Candidate(NamedTuple):
    """A model of the class, with what the data say of it."""

    probs: Rows
    counts: Rows  # expected
    scores: Float[Array, " N"]  # each episode's log-likelihood


class Problem(eqx.Module):
    """Episodes, and the models with a template's form that are α-revealing in m steps."""

    template: POMDP
    support: Bool[Array, "rows width"]
    data: Episodes
    alpha: Float[Array, ""] | None  # None for no constraint
    m: int = eqx.field(static=True)
    chunk: int = eqx.field(static=True)
    guard: bool = eqx.field(static=True)  # against underflow, which only zeros in the transitions allow

    @property
    def dtype(self) -> np.dtype:
        return self.template.logits.start.dtype

    def unpack(self, rows: Rows | np.ndarray) -> Distributions:
        return unpack(rows, self.template.support)

    def tables(self, probs: Rows) -> Tables:
        return self.template.tables_with(self.unpack(probs))

    def model(self, probs: Rows) -> POMDP:
        """The member of the class with these probabilities. Call it on the host."""
        return self.template.with_probs(self.unpack(np.asarray(probs)))

    def normalised(self, mass: Rows) -> Rows:
        """Rows in proportion to `mass` on the template's support. An empty row becomes uniform."""
        mass = jnp.where(self.support, mass + _LEAST_PROBABILITY**1.5, 0)
        return jnp.where(self.support, mass / mass.sum(-1, keepdims=True) + _LEAST_PROBABILITY, 0)

    def evaluate(self, probs: Rows) -> Candidate:
        """One pass over the data."""
        scores, counts = expected_counts(
            self.tables(probs), self.data, self.data.weights, largest_chunk=self.chunk, guard=self.guard
        )
        (counts,) = jax.linear_transpose(lambda rows: self.template.lay_out(self.unpack(rows)), probs)(counts)
        return Candidate(probs, counts, scores)

    def total(self, scores: Float[Array, "... N"]) -> Float[Array, "..."]:
        """The weighted sum. For a difference of likelihoods, subtract the scores first to keep digits."""
        return jnp.sum(self.data.weights.astype(self.dtype) * scores, axis=-1)

    def shortfalls(self, probs: Rows) -> Float[Array, "windows S"]:
        """How far each singular value lies below α.

        The penalty is their sum of squares, which stays smooth where singular values coincide.
        """
        if self.alpha is None:
            return jnp.zeros((1, 1), self.dtype)
        return jax.nn.relu(self.alpha - singular_values(self.tables(probs), self.m))

    def is_revealing(self, probs: Rows) -> Array:
        return self.shortfalls(probs).max() <= SIGMA_TOLERANCE

    def penalty_unit(self) -> Float[Array, ""]:
        """The number of observations behind one emission table, which is the likelihood's curvature there."""
        steps = self.data.lengths + 1 if self.template.stationary else 1
        return jnp.sum(self.data.weights * steps).astype(self.dtype)


def pose(template: POMDP, data: Episodes, alpha: float, m: int, chunk: int) -> Problem:
    """The problem, with only the parts that it needs compiled in."""
    bound = np.array(alpha, template.logits.start.dtype) if alpha > 0 else None
    has_zeros = not np.asarray(template.support.transition).all()
    support, data, bound = jax.device_put((pack(template.support), data, bound))
    return Problem(template, support, data, bound, m, chunk, guard=has_zeros)
