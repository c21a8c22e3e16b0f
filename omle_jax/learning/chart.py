"""Coordinates in which the likelihood is round.

A row's probabilities are the normalised squares of its coordinates, scaled by how much data the row has.
A unit step then costs about half a nat in any direction. In logits, by contrast, the gradient vanishes at
the near-zero entries of a fit, which is where both the penalty and optimism have to go.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from omle_jax.base.tables import Distributions
from omle_jax.learning.problem import SIGMA_TOLERANCE, Candidate, Problem

Point = Distributions

_PRIOR_COUNT = 1.0  # the scale of a row that has no data
_LONGEST_REPAIR_STEP = 0.3  # in the square root of a probability


class Chart(NamedTuple):
    problem: Problem
    radius: Distributions  # of each row's sphere

    @classmethod
    def around(cls, problem: Problem, counts: Distributions) -> "Chart":
        return cls(problem, jax.tree.map(lambda n: 2 * jnp.sqrt(n.sum(-1, keepdims=True) + _PRIOR_COUNT), counts))

    def point(self, probs: Distributions) -> Point:
        return jax.tree.map(lambda p, radius: radius * jnp.sqrt(p), probs, self.radius)

    def probs(self, point: Point) -> Distributions:
        return self.problem.normalised(jax.tree.map(jnp.square, point))

    def likelihood_gradient(self, point: Point, candidate: Candidate) -> Point:
        """The gradient of the log-likelihood at the point where `candidate` was evaluated."""
        by_probs = jax.tree.map(lambda n, p: n / jnp.where(p > 0, p, 1), candidate.counts, candidate.probs)
        return jax.vjp(self.probs, point)[1](by_probs)[0]

    def penalty(self, point: Point) -> tuple[tuple[Array, Array], Point]:
        """The squared shortfall from α and the largest single one, with the former's gradient."""

        def squared(point: Point) -> tuple[Array, Array]:
            shortfalls = self.problem.shortfalls(self.probs(point))
            return jnp.sum(shortfalls**2), shortfalls.max()

        return jax.value_and_grad(squared, has_aux=True)(point)

    def repaired(self, point: Point, most_steps: int) -> tuple[Point, Array]:
        """Move to a revealing model by Newton steps on the shortfall, and say whether that succeeded.

        In these coordinates the shortest way there is also the one that costs the least likelihood.
        """
        if self.problem.alpha is None:
            return point, jnp.bool_(True)

        def unfinished(state: tuple[Point, Array, Array]) -> Array:
            return ~state[1] & (state[2] <= most_steps)

        def step(state: tuple[Point, Array, Array]) -> tuple[Point, Array, Array]:
            point, _, steps = state
            (squared, worst), gradient = self.penalty(point)
            length = 2 * squared / (optax.tree.vdot(gradient, gradient) + 1e-30)
            reach = optax.tree.max(jax.tree.map(lambda g, radius: jnp.abs(g) / radius, gradient, self.radius))
            length = jnp.minimum(length, _LONGEST_REPAIR_STEP / (reach + 1e-30))
            done = worst <= SIGMA_TOLERANCE / 2
            return optax.tree.add_scale(point, jnp.where(done, 0, -length), gradient), done, steps + 1

        point, done, _ = jax.lax.while_loop(unfinished, step, (point, jnp.bool_(False), jnp.int32(0)))
        return point, done
