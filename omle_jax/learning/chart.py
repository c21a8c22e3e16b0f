"""Coordinates in which the likelihood is round.

A row's probabilities are the normalised squares of its coordinates, scaled by how much data the row has.
A unit step then costs about half a nat in any direction. In logits, by contrast, the gradient vanishes at
the near-zero entries of a fit, which is where both the penalty and optimism have to go.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.learning.problem import SIGMA_TOLERANCE, Candidate, Problem
from omle_jax.learning.rows import Rows

_PRIOR_COUNT = 1.0  # the scale of a row that has no data
_LONGEST_REPAIR_STEP = 0.3  # in the square root of a probability


class Chart(NamedTuple):
    problem: Problem
    radius: Float[Array, "rows 1"]  # of each row's sphere

    @classmethod
    def around(cls, problem: Problem, counts: Rows) -> "Chart":
        return cls(problem, 2 * jnp.sqrt(counts.sum(-1, keepdims=True) + _PRIOR_COUNT))

    def point(self, probs: Rows) -> Rows:
        return self.radius * jnp.sqrt(probs)

    def probs(self, point: Rows) -> Rows:
        return self.problem.normalised(point**2)

    def likelihood_gradient(self, point: Rows, candidate: Candidate) -> Rows:
        """The gradient of the log-likelihood at the point where `candidate` was evaluated."""
        by_probs = candidate.counts / jnp.where(candidate.probs > 0, candidate.probs, 1)
        return jax.vjp(self.probs, point)[1](by_probs)[0]

    def penalty(self, point: Rows) -> tuple[tuple[Array, Array], Rows]:
        """The squared shortfall from α and the largest single one, with the former's gradient."""

        def squared(point: Rows) -> tuple[Array, Array]:
            shortfalls = self.problem.shortfalls(self.probs(point))
            return jnp.sum(shortfalls**2), shortfalls.max()

        return jax.value_and_grad(squared, has_aux=True)(point)

    def repaired(self, point: Rows, most_steps: int) -> tuple[Rows, Array]:
        """Move to a revealing model by Newton steps on the shortfall, and say whether that succeeded.

        In these coordinates the shortest way there is also the one that costs the least likelihood.
        """
        if self.problem.alpha is None:
            return point, jnp.bool_(True)

        def unfinished(state: tuple[Rows, Array, Array]) -> Array:
            return ~state[1] & (state[2] <= most_steps)

        def step(state: tuple[Rows, Array, Array]) -> tuple[Rows, Array, Array]:
            point, _, steps = state
            (squared, worst), gradient = self.penalty(point)
            newton = 2 * squared / (jnp.sum(gradient**2) + 1e-30)
            longest = _LONGEST_REPAIR_STEP / (jnp.max(jnp.abs(gradient) / self.radius) + 1e-30)
            done = worst <= SIGMA_TOLERANCE / 2
            return point - jnp.where(done, 0, jnp.minimum(newton, longest)) * gradient, done, steps + 1

        point, done, _ = jax.lax.while_loop(unfinished, step, (point, jnp.bool_(False), jnp.int32(0)))
        return point, done
