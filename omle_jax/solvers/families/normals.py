"""The normal densities of a family, as rows of moments that EM can sum like counts.

A row is a mass times (1, mean, covariance). The covariance is about that mean, so no digits cancel.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.core.errors import array_module
from omle_jax.core.origin import narrow_deviation
from omle_jax.core.types import AnyArray, Scalar
from omle_jax.inference.tables import EXACT
from omle_jax.models.gaussians import Gaussians
from omle_jax.solvers.families.family import PRIOR_COUNT

Moments = Float[Array, "K 1+D+C"]

_POOL = 512  # points from which fresh means are drawn
_LEAST_MASS = 1e-12
_NARROW_TO_WHOLE = 16  # a column's variance counts as at most this many times its narrowest part's
_SPLIT = 0.7  # how far the halves of a component move, in its deviations


class Normals(eqx.Module):
    pool: Float[Array, "P D"]
    centre: Float[Array, " D"]
    variances: Float[Array, " D"]  # of all the data
    floors: Float[Array, " D"]
    bounds: Float[Array, " 2"]  # on every mean
    count: int = eqx.field(static=True)
    is_diagonal: bool = eqx.field(static=True)
    is_pooled: bool = eqx.field(static=True)  # whether all have one covariance

    @classmethod
    def of(
        cls,
        like: Gaussians,
        points: Float[AnyArray, "n D"],
        floor: Scalar,
        is_pooled: bool = False,
        bounds: tuple[Scalar, Scalar] = (-np.inf, np.inf),
    ) -> "Normals":
        """`floor` is the least variance, as a share of that within the `points`, which may have gaps."""
        xp, (centre, variances, within) = array_module(points, floor, bounds), middle_and_variances(points)
        pool = pool_of(points)
        floors = xp.maximum(floor * within, np.finfo(like.means.dtype).tiny)
        numbers = xp.where(xp.isnan(pool), centre, pool), centre, variances, floors, bounds
        arrays = jax.device_put([xp.array(each, like.means.dtype) for each in numbers])
        return cls(*arrays, len(like.means), like.slants is None, is_pooled)  # type: ignore[call-arg]

    @property
    def shape(self) -> tuple[int, int]:
        dimensions = len(self.centre)
        return self.count, 1 + dimensions + dimensions ** (1 if self.is_diagonal else 2)

    def free_parameters(self) -> int:
        dimensions = len(self.centre)
        each = dimensions if self.is_diagonal else dimensions * (dimensions + 1) // 2
        return self.count * dimensions + each * (1 if self.is_pooled else self.count)

    def rows(self, means: Array, covariances: Array) -> Moments:
        """Of mass 1, from covariances [K, D, D]."""
        kept = jnp.diagonal(covariances, axis1=1, axis2=2) if self.is_diagonal else covariances
        return jnp.hstack([jnp.ones_like(means[:, :1]), means, kept.reshape(len(means), -1)])

    def rows_of(self, density: Gaussians) -> Moments:
        return self.rows(density.means, density.covariances)

    def density(self, rows: Moments) -> Gaussians:
        means, rest = jnp.split(rows[:, 1:], [len(self.centre)], axis=1)
        covariances = rest if self.is_diagonal else rest.reshape(*means.shape, -1)
        return Gaussians.of(means, covariances, self.floors_at(jax.lax.stop_gradient(means)))

    def floors_at(self, means: Float[AnyArray, "K D"]) -> Float[Array, "K D"]:
        """No density is narrower than the rounding of its mean."""
        xp = array_module(self, means)
        rounding = (2 * np.finfo(means.dtype).eps * xp.asarray(means)) ** 2
        return xp.maximum(xp.asarray(self.floors), rounding.max(0) if self.is_pooled else rounding)

    def member(self, mass: Moments) -> Moments:
        """A row without mass stands for all the data."""
        mass += _LEAST_MASS * self._broad(self.centre[None]) * (mass[:, :1] < _LEAST_MASS**0.5)
        ones, means, rest = jnp.split(mass / mass[:, :1], [1, 1 + len(self.centre)], axis=1)
        if self.is_pooled:
            rest = jnp.broadcast_to(jnp.average(rest, 0, mass[:, 0]), rest.shape)
        return jnp.hstack([ones, means.clip(*self.bounds), rest])

    def expected(self, now: Gaussians, gradient: Gaussians, visits: Float[Array, " K"]) -> Moments:
        """The moments of the evidence, from the likelihood's gradient. Gaps are filled as by EM."""
        roots, shears, mass = now.roots, now.shears, visits[:, None] + _LEAST_MASS
        by_slants = jnp.zeros_like(shears) if gradient.slants is None else gradient.slants
        by_scales = gradient.log_scales - jnp.sum(by_slants * shears, axis=2)
        with jax.default_matmul_precision("highest"):
            lower = jnp.tril(shears.mT @ (by_slants + jax.vmap(jnp.diag)(by_scales))) / mass[..., None]
            step = jnp.einsum("kde,kd->ke", roots, gradient.means) / mass
            identity = jnp.eye(len(self.centre), dtype=lower.dtype)
            scatter = identity + lower + jnp.tril(lower, -1).mT - step[..., None] * step[:, None]
            moved = now.means + jnp.einsum("kde,ke->kd", roots, step)
            return visits[:, None] * self.rows(moved, roots @ scatter @ roots.mT)

    def coordinates(self, rows: Moments, mass: Moments) -> "Standardised":
        visits = mass[:, 0] + PRIOR_COUNT
        behind_covariance = jnp.full_like(visits, visits.mean()) if self.is_pooled else visits
        return Standardised(self, self.density(rows), jnp.sqrt(visits), jnp.sqrt(behind_covariance))

    def fresh(self, key: PRNGKeyArray) -> Moments:
        """Broad densities, each at a point that tends to lie far from those before it."""

        def place(distances: Array, draws: Array) -> tuple[Array, Array]:
            point = self.pool[jnp.argmax((distances + 1e-6) / draws)]
            return jnp.minimum(distances, jnp.sum((self.pool - point) ** 2 / self.variances, 1)), point

        farthest = jnp.full(_POOL, 4 * len(self.centre), self.pool.dtype)  # so that outliers draw few
        draws = jax.random.exponential(key, (self.count, _POOL), self.pool.dtype)
        return self._broad(jax.lax.scan(place, farthest, draws)[1], 1 / 4)

    def split(self, mass: Moments, key: PRNGKeyArray) -> Moments:
        """A component that another could stand in for goes to halve a busy and broad one."""
        rows, visits = self.member(mass), mass[:, 0] + _LEAST_MASS
        now, dimensions = self.density(rows), len(self.centre)
        noise = jax.random.normal(key, (2 * self.count + dimensions,), rows.dtype)
        gaps = (now.means[:, None] - now.means) * jnp.exp(-now.log_scales)
        costs = jnp.sum(gaps**2, -1) / (1 / visits[:, None] + 1 / visits)
        cost = jnp.min(costs, 1, where=~jnp.eye(self.count, dtype=bool), initial=1e30)
        freed = jnp.argmin(jnp.log(cost + 1) + noise[: self.count])
        appeal = jnp.log(visits) + now.log_scales.sum(1) + noise[self.count : -dimensions]
        busy = jnp.argmax(appeal.at[freed].set(-jnp.inf))
        # Through the root, the direction favours the component's longest axis.
        shift = _SPLIT * jnp.dot(now.roots[busy], noise[-dimensions:], precision=EXACT) / dimensions**0.5
        shift = jnp.pad(shift, (1, rows.shape[1] - 1 - dimensions))
        return rows.at[freed].set(rows[busy] + shift).at[busy].add(-shift)

    def _broad(self, means: Array, share: float = 1.0) -> Moments:
        return self.rows(means, jnp.tile(jnp.diag(share * self.variances), (len(means), 1, 1)))


class Standardised(NamedTuple):
    """A mean and a root as a central density sees them, scaled by the roots of the counts behind them."""

    normals: Normals
    centre: Gaussians
    of_means: Float[Array, " K"]
    of_roots: Float[Array, " K"]

    @property
    def reach(self) -> Float[Array, "K 1"]:
        return self.of_means[:, None]

    def point(self, rows: Moments) -> Moments:
        now, whitening = self.normals.density(rows), self.centre.whitening
        means = jnp.einsum("kde,ke->kd", whitening, now.means - self.centre.means, precision=EXACT)
        scales = jax.vmap(jnp.diag)(2**0.5 * (now.log_scales - self.centre.log_scales))
        roots = scales + jnp.tril(jnp.matmul(whitening, now.roots, precision=EXACT), -1)
        return self.normals.rows(self.of_means[:, None] * means, self.of_roots[:, None, None] * roots)

    def params(self, point: Moments) -> Moments:
        normals, (count, dimensions) = self.normals, self.centre.means.shape
        steps = point[:, 1 : 1 + dimensions] / self.of_means[:, None]
        rest = point[:, 1 + dimensions :] / self.of_roots[:, None]
        rest = jnp.broadcast_to(rest.mean(0), rest.shape) if normals.is_pooled else rest
        rest = jax.vmap(jnp.diag)(rest) if normals.is_diagonal else rest.reshape(count, dimensions, -1)
        relative = jnp.tril(rest, -1) + jax.vmap(jnp.diag)(
            jnp.exp(jnp.diagonal(rest, axis1=1, axis2=2) / 2**0.5)
        )
        with jax.default_matmul_precision("highest"):
            roots = self.centre.roots @ relative
            means = self.centre.means + jnp.matvec(self.centre.roots, steps)
            return normals.member(normals.rows(means, roots @ roots.mT))


def pool_of(points: Float[AnyArray, "n D"]) -> Float[Array, "P D"]:
    """A sample of the points that are not all gaps."""
    xp = array_module(points)
    seen = xp.cumsum(~xp.isnan(points).all(1))
    drawn = xp.searchsorted(
        seen, (np.random.default_rng(0).random(_POOL) * seen[-1]).astype(seen.dtype), "right"
    )
    return points[xp.minimum(drawn, len(points) - 1)]


def middle_and_variances(points: Float[AnyArray, "n D"]) -> tuple[Float[Array, " D"], ...]:
    """Of each column, with its most extreme values drawn in. Never zero, so that a constant has a scale.

    The second variance leaves out the distance between groups of values that lie far apart.
    """
    xp = array_module(points)
    values = xp.sort(points.astype(float), axis=0)  # the gaps go last
    narrow = _NARROW_TO_WHOLE * narrow_deviation(values) ** 2
    count = xp.maximum(xp.sum(~xp.isnan(values), axis=0), 1)
    values, is_seen = xp.nan_to_num(values), xp.arange(len(values))[:, None] < count
    ranks = xp.round(np.array([[0.02], [0.98], [1]]) * (count - 1)).astype(int)
    low, high, highest = xp.take_along_axis(values, ranks, 0)
    tamed = values.clip(low, high)
    variance = xp.select(
        [low < high, values[0] < highest, highest != 0],
        [xp.var(tamed, 0, where=is_seen), xp.var(values, 0, where=is_seen), highest**2],
        1.0,
    )
    return xp.mean(tamed, 0, where=is_seen), variance, xp.minimum(variance, narrow)
