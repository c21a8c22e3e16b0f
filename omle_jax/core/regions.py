"""The regions of observation space on which a policy branches: each is the points nearest to a centre."""

from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from omle_jax.core.errors import InputError, array_module, as_numbers
from omle_jax.core.labels import Labels, column_order
from omle_jax.core.origin import Origin, from_readings, moved, origin_of_points
from omle_jax.core.types import AnyArray, Integer


class Regions(NamedTuple):
    """The distance from x to a centre c is the length of (x - c) @ axes. Both are measured from `origin`."""

    centres: Float[Array, "*entries C D"]
    axes: Float[Array, "*entries D D"]
    origin: Origin | None = None

    @classmethod
    def of(cls, centres: np.ndarray, axes: np.ndarray) -> "Regions":
        """From centres in the readings' own terms."""
        origin = origin_of_points(centres.reshape(-1, centres.shape[-1]), fewest=2)
        return cls(*jax.device_put((moved(centres, None, origin), axes, origin)))

    def measured_from(self, origin: Origin | None) -> "Regions":
        return Regions(moved(self.centres, self.origin, origin), self.axes, origin)

    def reordered(self, order: list[int]) -> "Regions":
        origin = self.origin and self.origin.reordered(order)
        return Regions(self.centres[..., order], self.axes[..., order, :], origin)

    def of_entry(self, entry: Integer | list[int]) -> "Regions":
        return Regions(self.centres[entry], self.axes[entry], self.origin)

    def nearest(self, points: Float[Array, "... D"]) -> Int[Array, "..."]:
        """The region of each point; -1 for one with a NaN."""
        with jax.default_matmul_precision("highest"):
            middle = self.centres.mean(0)
            centres = (self.centres - middle) @ self.axes
            closeness = (points - middle) @ self.axes @ centres.T - jnp.sum(centres**2, axis=1) / 2
        return jnp.where(jnp.isnan(points).any(-1), -1, closeness.argmax(-1))

    def holding(self, observation: PyTree, columns: Labels | None = None) -> Int[Array, ""]:
        """The region of one reading, or -1. Its gaps take the values that bring each centre nearest."""
        point = as_point(observation := by_columns(observation, columns), array_module(observation))
        xp = array_module(self, point)
        centres, axes = xp.asarray(self.centres, float), xp.asarray(self.axes, float)
        if point.shape != centres.shape[1:] or (xp is np and np.isinf(point).any()):
            raise InputError(f"an observation must be {centres.shape[1]} finite numbers, not {observation!r}")
        point = from_readings(point, self.origin, columns)
        gaps = xp.isnan(point)

        def without_direction(_: Integer, vectors: tuple[Array, Array]) -> tuple[Array, Array]:
            offsets, free = vectors
            longest = free[xp.sum(free**2, axis=1).argmax()]
            projection = xp.outer(longest, longest) / (longest @ longest)
            return offsets - offsets @ projection, free - free @ projection

        with jax.default_matmul_precision("highest"):
            vectors = xp.where(gaps, 0, point - centres) @ axes, axes * gaps[:, None]
            count = gaps.sum() % len(gaps)
            if xp is np:
                for at in range(count):
                    vectors = without_direction(at, vectors)
            elif len(gaps) > 1:
                vectors = jax.lax.fori_loop(0, count, without_direction, jax.lax.stop_gradient(vectors))
        return xp.where(gaps.all(), -1, xp.sum(vectors[0] ** 2, axis=1).argmin())


def by_columns(observation: Any, columns: Labels | None) -> Any:
    """The values that a dict or a data frame's row has for these columns. Anything else stays as it is."""
    if columns is None or not hasattr(observation, "keys"):
        return observation
    keys, values = zip(*observation.items(), strict=True) if len(observation) else ((), ())
    return [values[at] for at in column_order(tuple(map(str, keys)), columns, may_have_more=True)]


def as_point(observation: PyTree, xp: ModuleType = np) -> Float[AnyArray, " D"]:
    """A number, an array, or a tuple or dict of those, as one vector. None is NaN."""
    parts = jax.tree.leaves(observation, is_leaf=lambda part: part is None)
    return xp.concatenate(
        [xp.ravel(as_numbers("an observation", np.nan if part is None else part)) * 1.0 for part in parts]
        or [np.zeros(0)]
    )
