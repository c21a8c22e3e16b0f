"""Normal densities, as the components of a model's observations."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.inference import linalg
from omle_jax.inference.sums import short_sum
from omle_jax.inference.tables import EXACT
from omle_jax.inference.unbatched import anywhere

_LOG_ROOT_TAU = math.log(2 * math.pi) / 2


class Gaussians(eqx.Module):
    """A covariance has the lower root diag(exp(log_scales)) (I + slants), so any real numbers are valid."""

    means: Float[Array, "K D"]
    log_scales: Float[Array, "K D"]
    slants: Float[Array, "K D D"] | None  # read below the diagonal; None for diagonal covariances

    takes_gaps = True

    @classmethod
    def of(cls, means: Array, covariances: Array, least: Array | float = 0.0) -> "Gaussians":
        """`covariances` are [K, D, D], or variances [K, D]. Given those before, each is `least` or more."""
        if covariances.ndim == means.ndim:
            return cls(means, jnp.log(jnp.maximum(covariances, least)) / 2, None)
        roots = linalg.cholesky(covariances, least)
        scales = jnp.diagonal(roots, axis1=-2, axis2=-1)
        return cls(means, jnp.log(scales), jnp.tril(roots / scales[..., None], -1))

    @property
    def shears(self) -> Float[Array, "K D D"]:
        """I + slants."""
        identity = jnp.eye(self.means.shape[-1], dtype=self.means.dtype)
        return identity + (0 * self.means[..., None] if self.slants is None else jnp.tril(self.slants, -1))

    @property
    def roots(self) -> Float[Array, "K D D"]:
        return jnp.exp(self.log_scales)[..., None] * self.shears

    @property
    def whitening(self) -> Float[Array, "K D D"]:
        """The inverses of the roots."""
        return linalg.lower_inverse(self.shears) * jnp.exp(-self.log_scales)[..., None, :]

    @property
    def covariances(self) -> Float[Array, "K D D"]:
        return jnp.matmul(self.roots, jnp.swapaxes(self.roots, -1, -2), precision=EXACT)

    def log_density(self, points: Float[Array, "n D"]) -> Float[Array, "n K"]:
        if self._is_diagonal:
            return self._of_each_coordinate(points.T).T
        # Recomputed in the backward pass, the rare branch leaves the common one nothing to store for it.
        with_gaps = jax.checkpoint(Gaussians._by_conditioning)
        return jax.lax.cond(anywhere(jnp.isnan(points)), with_gaps, Gaussians._of_whole, self, points.T).T

    def log_density_of_whole(self, points: Float[Array, "n D"]) -> Float[Array, "n K"]:
        return (self._of_each_coordinate if self._is_diagonal else self._of_whole)(points.T).T

    def sample(self, key: PRNGKeyArray, count: int) -> Float[Array, "count K D"]:
        return self._from_noise(jax.random.normal(key, (count, self.means.shape[1]), self.means.dtype))

    def probes(self, count: int) -> Float[Array, "count K D"]:
        from scipy.stats.qmc import Sobol  # half a second that other models need not wait

        return self._from_noise(
            scipy.special.ndtri(Sobol(self.means.shape[1], seed=0).random(count).clip(1e-9))
        )

    def moments(self) -> tuple[Float[Array, "K D"], Float[Array, "K D"]]:
        return self.means, jnp.sum(self.roots**2, axis=-1)

    def log_overlaps(self) -> Float[Array, "K K"]:
        """The logarithm of the integral of each pair's product."""
        count, dimensions = self.means.shape
        gaps = (self.means[:, None] - self.means).reshape(-1, dimensions)
        own = jnp.exp(2 * self.log_scales) if self.slants is None else self.covariances
        pairs = Gaussians.of(gaps, (own[:, None] + own).reshape(-1, *own.shape[1:]))
        whitened = jnp.einsum("kde,ke->kd", pairs.whitening, gaps, precision=EXACT)
        return -jnp.sum(whitened**2 / 2 + pairs.log_scales + _LOG_ROOT_TAU, axis=1).reshape(count, count)

    @property
    def _is_diagonal(self) -> bool:
        return self.slants is None or self.means.shape[1] == 1

    def _from_noise(self, noise: Array | np.ndarray) -> Float[Array, "n K D"]:
        noise = jnp.asarray(noise, self.means.dtype)
        return self.means + jnp.einsum("kde,ne->nkd", self.roots, noise, precision=EXACT)

    def _of_each_coordinate(self, points: Float[Array, "D n"]) -> Float[Array, "K n"]:
        seen, log_scales = ~jnp.isnan(points), self.log_scales[..., None]
        whitened = (jnp.where(seen, points, 0) - self.means[..., None]) * seen * jnp.exp(-log_scales)
        return -short_sum(whitened**2 / 2 + seen * (log_scales + _LOG_ROOT_TAU), 1)

    def _of_whole(self, points: Float[Array, "D n"]) -> Float[Array, "K n"]:
        # Each mean is subtracted first: one product for all would cancel the digits of far components.
        means, whitening = jax.lax.stop_gradient(self.means), self.whitening
        whitened = jnp.einsum("kde,ken->kdn", whitening, points - means[..., None], precision=EXACT)
        # This zero carries the derivative by the means, which then needs no product over all the points.
        whitened += jnp.einsum("kde,ke->kd", whitening, means - self.means, precision=EXACT)[..., None]
        return -short_sum(whitened**2, 1) / 2 - jnp.sum(self.log_scales + _LOG_ROOT_TAU, 1, keepdims=True)

    def _by_conditioning(self, points: Float[Array, "D n"]) -> Float[Array, "K n"]:
        """Each coordinate that is seen, given those seen before it, as in a Kalman filter."""

        @jax.checkpoint
        def step(belief: tuple[Array, Array], at: Array) -> tuple[tuple[Array, Array], Array]:
            (means, roots), seen = belief, ~jnp.isnan(points[at])
            row = roots[:, at]
            variance, gap = jnp.sum(row**2, 1), (jnp.nan_to_num(points[at]) - means[:, at]) * seen
            gain = seen * jnp.sum(roots * row[:, None], 2) / variance[:, None]
            after = means + gain * gap[:, None], roots - gain[:, :, None] * row[:, None]
            return after, -(gap**2) / variance / 2 - seen * (jnp.log(variance) / 2 + _LOG_ROOT_TAU)

        first = tuple(jnp.repeat(each[..., None], points.shape[1], -1) for each in (self.means, self.roots))
        return jax.lax.scan(step, first, jnp.arange(len(points)))[1].sum(0)  # type: ignore[arg-type]
