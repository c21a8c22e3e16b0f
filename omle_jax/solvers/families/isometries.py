"""The family of a `KrausPSR`. Its parameters are one vector: a unit column, and an isometry for each action.

In place of counts it has *visits*: for each isometry, the sum of the states ρ that it acted on.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.core.episodes import Episodes
from omle_jax.inference import linalg
from omle_jax.inference.chunks import Hints
from omle_jax.inference.operators import Operators
from omle_jax.inference.predictive import with_gradient
from omle_jax.inference.tables import EXACT
from omle_jax.models.kraus import KrausPSR, orthonormal
from omle_jax.solvers.families.family import PRIOR_COUNT, Evaluated, Family, joined

Vector = Float[Array, " P"]

_SHAKES = (0.1, 0.3, 0.6)  # of the starts that vary the best, in turn


class Isometries(Family):
    template: KrausPSR

    def stacks(self, vector: Vector) -> tuple[Float[Array, "1 M 1"], Float[Array, "K*A M r"]]:
        first, later = jnp.split(vector, [self.template.first_roots.size])
        steps, actions = self.template.amplitudes.shape[:2]
        return first.reshape(1, -1, 1), later.reshape(steps * actions, -1, self.template.size)

    def guess(self) -> Vector:
        return self.member(joined([self.template.first_roots, self.template.amplitudes]))

    def free_parameters(self) -> int:
        """Of the isometries. Some of them only turn the basis, so this is an upper bound."""
        shapes = (stack.shape for stack in self.stacks(self.guess()))
        return sum(count * (rows * size - size * (size + 1) // 2) for count, rows, size in shapes)

    @property
    def has_fixed_rewards(self) -> bool:
        return True

    def member(self, raw: Array) -> Vector:
        return joined(map(orthonormal, self.stacks(raw)))

    def model(self, params: Vector | np.ndarray) -> KrausPSR:
        (first, later), like = self.stacks(jnp.asarray(params)), self.template
        return dataclasses.replace(
            like,
            first_roots=first.reshape(like.first_roots.shape),
            amplitudes=later.reshape(like.amplitudes.shape),
        )

    def tables(self, params: Vector) -> Operators:
        return self.model(params).tables()

    def probs(self, params: Vector) -> Vector:
        later = self.stacks(params)[1]
        return joined([jnp.ones(1, params.dtype), jnp.matmul(later.mT, later, precision=EXACT)])

    def evaluated(self, params: Vector, data: Episodes, hints: Hints) -> Evaluated:
        system, pull = jax.vjp(self.tables, params)
        log_probs, gradient, visits = with_gradient(system, data.padded())
        return Evaluated(
            log_probs, joined([data.weights.sum().astype(params.dtype), visits]), pull(gradient)[0]
        )

    def coordinates(self, params: Vector, counts: Array) -> "_Principal":
        size = self.template.size
        strengths, axes = linalg.eigh(jnp.nan_to_num(counts[1:]).reshape(-1, size, size))
        visits = counts[:1].reshape(1, 1, 1), jax.nn.relu(strengths[:, None, ::-1])
        return _Principal(self, visits, (jnp.ones((1, 1, 1), params.dtype), axes[..., ::-1]))

    def restarts(self, best: Vector, counts: Array, size: int, key: PRNGKeyArray) -> Array:
        shakes = np.where(np.arange(size) < size // 2, np.resize(_SHAKES, size), 100).astype(best.dtype)
        return jax.vmap(self.member)(best + shakes[:, None] * self._random(size, key))

    def jittered(self, best: Vector, counts: Array, thin: Float[Array, " size"], key: PRNGKeyArray) -> Array:
        """Each direction of the state gains one random visit."""
        preconditioner = self.coordinates(best, counts)

        def start(least: Array, noise: Vector) -> Vector:
            parts = zip(self.stacks(preconditioner.point(best)), preconditioner.visits, strict=True)
            return preconditioner.params(
                joined((jnp.where(visits < least, 0, part) for part, visits in parts)) + 2 * noise
            )

        return jax.vmap(start)(thin, self._random(len(thin), key))

    def _random(self, size: int, key: PRNGKeyArray) -> Array:
        like = self.guess()
        return jax.vmap(self.member)(jax.random.normal(key, (size, len(like)), like.dtype))


class _Principal(NamedTuple):
    """An isometry's columns along the axes of its visits, the busiest first, each scaled by its share."""

    family: Isometries
    visits: tuple[Array, ...]
    axes: tuple[Array, ...]

    @property
    def reach(self) -> Array:
        return 2 * jnp.sqrt(self.visits[0].max() + PRIOR_COUNT)

    def point(self, params: Vector) -> Vector:
        parts = zip(self.family.stacks(params), self.axes, self.visits, strict=True)
        return joined(
            jnp.matmul(x, axes, precision=EXACT) * 2 * jnp.sqrt(n + PRIOR_COUNT) for x, axes, n in parts
        )

    def params(self, point: Vector) -> Vector:
        parts = zip(self.family.stacks(point), self.axes, strict=True)
        return joined((jnp.matmul(orthonormal(part), axes.mT, precision=EXACT) for part, axes in parts))
