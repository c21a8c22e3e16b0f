"""The regions of observation space on which a policy branches: each is the points nearest to a centre."""

from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from omle_jax.core.errors import InputError, array_module, as_numbers
from omle_jax.core.labels import Labels, column_order, positions
from omle_jax.core.origin import Origin, from_readings, moved, origin_of_points
from omle_jax.core.types import AnyArray, Integer
from omle_jax.core.variables import Kind, Variables


class Regions(NamedTuple):
    """The distance from x to a centre c is the length of (x - c) @ axes. Both are measured from `origin`.

    With `variables`, x is the features of an observation.
    """

    centres: Float[Array, "*entries C F"]
    axes: Float[Array, "*entries F F"]
    origin: Origin | None = None
    variables: Variables | None = None

    @classmethod
    def of(cls, centres: np.ndarray, axes: np.ndarray, variables: Variables | None = None) -> "Regions":
        """From centres in the readings' own terms."""
        points = centres.reshape(-1, centres.shape[-1])
        if variables is not None:
            points = points[:, np.unique(variables.owners, return_index=True)[1]]
        origin = origin_of_points(points, fewest=2, among=variables and variables.are_measured)
        return jax.device_put(cls(centres, axes, None, variables).measured_from(origin))  # type: ignore[arg-type]

    @property
    def dimensions(self) -> int:
        return self.centres.shape[-1] if self.variables is None else len(self.variables.names)

    def measured_from(self, origin: Origin | None) -> "Regions":
        owners = self.variables and self.variables.owners
        ends = (each.reordered(owners) if each and owners else each for each in (self.origin, origin))
        return self._replace(centres=moved(self.centres, *ends), origin=origin)

    def reordered(self, order: list[int] | None, wanted: Variables | None = None) -> "Regions":
        """With its columns in this order, and with the labels of `wanted`."""
        own, origin = self.variables, self.origin.reordered(order) if self.origin and order else self.origin
        if order is None and (own is None or wanted in (None, own)):
            return self
        if own is not None:
            wanted, owners = wanted or own.chosen(order or ()), np.array(own.owners)
            pairs = zip(order or range(len(own.names)), wanted.kinds, strict=True)
            order = [int(x) for at, kind in pairs for x in np.flatnonzero(owners == at)[_same(own, at, kind)]]
        return Regions(self.centres[..., order], self.axes[..., order, :], origin, own and wanted)

    def of_entry(self, entry: Integer | list[int]) -> "Regions":
        return self._replace(centres=self.centres[entry], axes=self.axes[entry])

    def nearest(self, points: Float[Array, "... D"]) -> Int[Array, "..."]:
        """The region of each point; -1 for one with a NaN."""
        points = points if self.variables is None else self.variables.expanded(points)
        with jax.default_matmul_precision("highest"):
            middle = self.centres.mean(0)
            centres = (self.centres - middle) @ self.axes
            closeness = (points - middle) @ self.axes @ centres.T - jnp.sum(centres**2, axis=1) / 2
        closeness = (
            closeness if self.variables is None else jnp.where(self._are_copies(), -jnp.inf, closeness)
        )
        return jnp.where(jnp.isnan(points).any(-1), -1, closeness.argmax(-1))

    def _are_copies(self) -> Any:
        """Labels and counts may show fewer points than there are centres. Rounding must not choose a copy."""
        xp = array_module(self)
        centres = xp.asarray(self.centres)
        return xp.tril((centres[:, None] == centres).all(-1), -1).any(1)

    def _holding_features(
        self, observation: PyTree, variables: Variables, has_labels: bool
    ) -> Int[Array, ""]:
        """A gap takes the mean of the centres. Left free, a label's gap would pass for some label."""
        point = (
            variables.point(observation, "the policy")
            if has_labels
            else as_point(observation, array_module(observation))
        )
        xp = array_module(self, point)
        if point.shape != (self.dimensions,) or (xp is np and np.isinf(point).any()):
            raise InputError(
                f"an observation must be a dict of {', '.join(variables.names)}, not {observation!r}"
            )
        features, centres = (
            variables.expanded(from_readings(point, self.origin, variables.names)),
            xp.asarray(self.centres),
        )
        is_own = ~self._are_copies()
        filled = xp.where(xp.isnan(features), xp.mean(centres, axis=0, where=is_own[:, None]), features)
        with jax.default_matmul_precision("highest"):
            distances = xp.sum(((filled - centres) @ xp.asarray(self.axes)) ** 2, axis=1)
        return xp.where(xp.isnan(point).all(), -1, xp.where(is_own, distances, np.inf).argmin())

    def holding(self, observation: PyTree, columns: Labels | None = None) -> Int[Array, ""]:
        """The region of one reading, or -1. Its gaps take the values that bring each centre nearest."""
        if self.variables is not None:
            return self._holding_features(observation, self.variables, columns is not None)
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


def _same(own: Variables, column: int, kind: Kind) -> np.ndarray:
    """Where a model's labels of a column lie among a policy's. Without one, the distances change."""
    kinds = own.kinds[column], kind
    mine, theirs = (("a number",) if isinstance(each, str) else each for each in kinds)
    if set(mine) != set(theirs):
        raise InputError(
            f"in column {own.names[column]!r} the policy sees {', '.join(mine[:12])},"
            f" but the model shows {', '.join(theirs[:12])}"
        )
    return positions(theirs, mine)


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
