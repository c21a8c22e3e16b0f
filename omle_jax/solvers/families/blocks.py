"""The parts of a density as blocks of parameters, with a row for each component.

A row is a mass times (1, the part's moments), so that EM can sum rows like counts.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.core.errors import array_module
from omle_jax.core.types import AnyArray, Integer, Scalar
from omle_jax.models.gaussians import Gaussians
from omle_jax.models.parts import Categorical, Parts, Poisson
from omle_jax.solvers.families.family import PRIOR_COUNT, Coordinates
from omle_jax.solvers.families.normals import Moments, Normals, pool_of
from omle_jax.solvers.families.tabular import LEAST_PROBABILITY

_OF_A_FRESH_ROW = 0.3  # in each half of a component that is split


class Block(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    def free_parameters(self) -> Integer: ...

    def rows_of(self, density: Any) -> Moments:
        """Of mass 1."""

    def density(self, rows: Moments) -> Any: ...

    def member(self, mass: Moments) -> Moments:
        """The M-step. A row without mass stands for all the data."""

    def expected(self, now: Any, gradient: Any, visits: Float[Array, " K"]) -> Moments:
        """The moments of the evidence, from the likelihood's gradient. Gaps are filled as by EM."""

    def coordinates(self, rows: Moments, mass: Moments) -> Coordinates: ...

    def fresh(self, key: PRNGKeyArray) -> Moments: ...


class Frequencies(eqx.Module):
    """A part whose moments are how often something is seen, and whose parameters are their logarithms."""

    overall: Float[Array, " W"]  # in all the data

    @abstractmethod
    def of_density(self, density: Any) -> Float[Array, "K W"]: ...

    @abstractmethod
    def valid(self, means: Float[Array, "K W"]) -> Float[Array, "K W"]: ...

    def rows_of(self, density: Any) -> Moments:
        return _with_ones(self.of_density(density))

    def member(self, mass: Moments) -> Moments:
        has_mass = mass[:, :1] > 1e-6
        means = jnp.where(has_mass, mass[:, 1:] / jnp.where(has_mass, mass[:, :1], 1), self.overall)
        return _with_ones(self.valid(means.clip(0) + LEAST_PROBABILITY))

    def expected(self, now: Any, gradient: Any, visits: Float[Array, " K"]) -> Moments:
        surplus = jax.tree.leaves(gradient)[0].reshape(
            len(visits), -1
        )  # of what was seen over what was expected
        return visits[:, None] * self.rows_of(now) + jnp.pad(surplus, ((0, 0), (1, 0)))

    def coordinates(self, rows: Moments, mass: Moments) -> "Roots":
        return Roots(self, 2 * jnp.sqrt(mass[:, :1] + PRIOR_COUNT))


class Rates(Frequencies):
    pool: Float[Array, " P"]
    count: int = eqx.field(static=True)

    @classmethod
    def of(cls, like: Poisson, points: Float[AnyArray, "n 1"], floor: Scalar) -> "Rates":
        xp, pool = array_module(points), pool_of(points)[:, 0]
        mean = (xp.nansum(points, axis=0) + 1) / (xp.sum(~xp.isnan(points)) + 1)
        arrays = (
            xp.asarray(each, like.log_rates.dtype) for each in (mean, xp.where(xp.isnan(pool), mean, pool))
        )
        return cls(*jax.device_put(tuple(arrays)), len(like.log_rates))  # type: ignore[call-arg]

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, 2

    def free_parameters(self) -> int:
        return self.count

    def of_density(self, density: Poisson) -> Float[Array, "K 1"]:
        return density.rates[:, None]

    def density(self, rows: Moments) -> Poisson:
        return Poisson(jnp.log(rows[:, 1]))

    def valid(self, means: Float[Array, "K 1"]) -> Float[Array, "K 1"]:
        return means

    def fresh(self, key: PRNGKeyArray) -> Moments:
        """Each near a count that was seen. Equal counts must not give equal rates, which EM cannot part."""
        places, shares = jax.random.uniform(key, (2, self.count, 1), self.pool.dtype)
        seen = self.pool[(places * len(self.pool)).astype(int)]
        return _with_ones(seen + (0.05 + 0.4 * shares) * (self.overall - seen))


class Shares(Frequencies):
    like: Categorical

    @classmethod
    def of(cls, like: Categorical, points: Float[AnyArray, "n 1"], floor: Scalar) -> "Shares":
        xp = array_module(points)
        counts = xp.stack([xp.sum(points == label) for label in range(len(like.kind))]) + 1
        return cls(jnp.asarray(counts / counts.sum(), like.logits.dtype), like)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.like.logits), 1 + len(self.overall)

    def free_parameters(self) -> Integer:
        return array_module(self).asarray(self.like.support).sum() - self.shape[0]

    def of_density(self, density: Categorical) -> Float[Array, "K L"]:
        return density.probs

    def density(self, rows: Moments) -> Categorical:
        return replace(self.like, logits=jnp.log(jnp.where(self.like.support, rows[:, 1:], 1)))

    def valid(self, means: Float[Array, "K L"]) -> Float[Array, "K L"]:
        return (kept := jnp.where(self.like.support, means, 0)) / kept.sum(1, keepdims=True)

    def fresh(self, key: PRNGKeyArray) -> Moments:
        draws = jax.random.exponential(key, self.like.logits.shape, self.overall.dtype)
        return _with_ones(self.valid(draws * jnp.sqrt(self.overall)))


class Roots(NamedTuple):
    """The square root of a frequency has the same error, whatever its size."""

    block: Frequencies
    reach: Float[Array, "K 1"]

    def point(self, rows: Moments) -> Moments:
        return self.reach * jnp.sqrt(rows)

    def params(self, point: Moments) -> Moments:
        return self.block.member(_with_ones((point[:, 1:] / self.reach) ** 2))


_BLOCKS: dict[type, Any] = {Gaussians: Normals, Poisson: Rates, Categorical: Shares}


class Product(eqx.Module):
    """The blocks of several parts, side by side."""

    blocks: tuple[Block, ...]
    widths: tuple[int, ...] = eqx.field(static=True)

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks[0].shape[0], sum(block.shape[1] for block in self.blocks)

    def cut(self, rows: Moments) -> list[Moments]:
        return jnp.split(rows, np.cumsum([block.shape[1] for block in self.blocks])[:-1], axis=1)

    def free_parameters(self) -> Integer:
        return sum(block.free_parameters() for block in self.blocks)

    def rows_of(self, density: Parts) -> Moments:
        return jnp.hstack(
            [block.rows_of(part) for block, part in zip(self.blocks, density.parts, strict=True)]
        )

    def density(self, rows: Moments) -> Parts:
        return Parts(
            tuple(block.density(own) for block, own in zip(self.blocks, self.cut(rows), strict=True)),
            self.widths,
        )

    def member(self, mass: Moments) -> Moments:
        return jnp.hstack([block.member(own) for block, own in zip(self.blocks, self.cut(mass), strict=True)])

    def expected(self, now: Parts, gradient: Parts, visits: Float[Array, " K"]) -> Moments:
        each = zip(self.blocks, now.parts, gradient.parts, strict=True)
        return jnp.hstack([block.expected(part, by_part, visits) for block, part, by_part in each])

    def coordinates(self, rows: Moments, mass: Moments) -> "SideBySide":
        each = zip(self.blocks, self.cut(rows), self.cut(mass), strict=True)
        return SideBySide(self, tuple(block.coordinates(*own) for block, *own in each))

    def fresh(self, key: PRNGKeyArray) -> Moments:
        keys = jax.random.split(key, len(self.blocks))
        return jnp.hstack([block.fresh(own) for block, own in zip(self.blocks, keys, strict=True)])

    def split(self, mass: Moments, key: PRNGKeyArray) -> Moments:
        """A component that is little used goes to halve a busy one."""
        rows, visits = self.member(mass), jnp.log(mass[:, 0] + 1)
        noise = jax.random.normal(key, (2, len(rows)), rows.dtype)
        freed = jnp.argmin(visits + noise[0])
        busy = jnp.argmax((visits + noise[1]).at[freed].set(-jnp.inf))
        is_half = jnp.isin(jnp.arange(len(rows)), jnp.stack([freed, busy]))[:, None]
        return jnp.where(is_half, rows[busy] + _OF_A_FRESH_ROW * (self.fresh(key) - rows[busy]), rows)


class SideBySide(NamedTuple):
    product: Product
    each: tuple[Coordinates, ...]

    @property
    def reach(self) -> Array:
        pairs = zip(self.each, self.product.blocks, strict=True)
        return jnp.hstack([jnp.broadcast_to(own.reach, block.shape) for own, block in pairs])

    def point(self, rows: Moments) -> Moments:
        return jnp.hstack(
            [own.point(part) for own, part in zip(self.each, self.product.cut(rows), strict=True)]
        )

    def params(self, point: Moments) -> Moments:
        return jnp.hstack(
            [own.params(part) for own, part in zip(self.each, self.product.cut(point), strict=True)]
        )


def block_for(density: Gaussians | Parts, points: Float[AnyArray, "n D"], floor: Scalar) -> Normals | Product:
    """`floor` is the least variance of a measurement, as a share of that within the `points`."""
    if not isinstance(density, Parts):
        return Normals.of(density, points, floor)
    return Product(
        tuple(_BLOCKS[type(part)].of(part, points[:, span], floor) for span, part in density.spans()),
        density.widths,
    )


def _with_ones(means: Float[Array, "K W"]) -> Moments:
    return jnp.pad(means, ((0, 0), (1, 0)), constant_values=1)
