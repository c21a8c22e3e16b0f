"""The likelihood and the penalty as functions of a family's round coordinates."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from omle_jax.inference.tables import Tables
from omle_jax.solvers.families.family import Coordinates, Params
from omle_jax.solvers.fitting.problem import SIGMA_TOLERANCE, Candidate, Problem

_MOST_REPAIR_STEPS = 100
_LONGEST_REPAIR_STEP = 0.3  # in the square root of a probability


class Preconditioner(NamedTuple):
    problem: Problem
    coordinates: Coordinates

    @classmethod
    def around(cls, problem: Problem, centre: Candidate) -> "Preconditioner":
        return cls(problem, problem.family.coordinates(centre.params, centre.counts))

    def point(self, params: Params) -> Array:
        return self.coordinates.point(params)

    def params(self, point: Array) -> Params:
        return self.coordinates.params(point)

    def tables(self, point: Array) -> Tables:
        return self.problem.family.tables(self.params(point))

    def evaluate(self, point: Array) -> tuple[Candidate, Array]:
        """The model at a point, and the gradient of the log-likelihood there."""
        params, pull = jax.vjp(self.params, point)
        candidate, gradient = self.problem.with_gradient(params)
        return candidate, pull(gradient)[0]

    def penalty(self, point: Array) -> tuple[tuple[Array, Array], Array]:
        """The squared shortfall from α and the largest single one, with the former's gradient."""

        def squared(point: Array) -> tuple[Array, Array]:
            shortfalls = self.problem.shortfalls(self.params(point))
            return jnp.sum(shortfalls**2), shortfalls.max()

        return jax.value_and_grad(squared, has_aux=True)(point)

    def repaired(self, point: Array, most_steps: int = _MOST_REPAIR_STEPS) -> tuple[Array, Array]:
        """Move to a revealing model by Newton steps on the shortfall, and say whether that succeeded.

        In these coordinates the shortest way there is also the one that costs the least likelihood.
        """
        if self.problem.alpha is None:
            return point, jnp.bool_(True)

        def unfinished(state: tuple[Array, Array, Array]) -> Array:
            return ~state[1] & (state[2] <= most_steps)

        def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            point, _, steps = state
            (squared, worst), gradient = self.penalty(point)
            newton = 2 * squared / (jnp.sum(gradient**2) + 1e-30)
            longest = _LONGEST_REPAIR_STEP / (jnp.max(jnp.abs(gradient) / self.coordinates.reach) + 1e-30)
            done = worst <= SIGMA_TOLERANCE / 2
            return point - jnp.where(done, 0, jnp.minimum(newton, longest)) * gradient, done, steps + 1

        point, done, _ = jax.lax.while_loop(unfinished, step, (point, jnp.bool_(False), jnp.int32(0)))
        return point, done
