"""The point from which vectors are measured, where float32 would blur them if that were zero.

Densities and regions are held relative to it. Ordinary data have none, and neither has anything in float64.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from omle_jax.core.errors import InputError, array_module, is_traced
from omle_jax.core.tracing import static
from omle_jax.core.types import AnyArray

# Distances from zero, in deviations. Float32 steps by 1/2000 of one at the first, and by 1/4 at the second.
FAR, TOO_FAR = 2.0**12, 2.0**21
_LEAST_GAIN = 4  # that is worth an origin
_NARROW = 0.05  # the quantile of the windows that stands for a column's narrowest part
_WINDOWS, _SAMPLE = 128, 4096


@static
class Origin:
    point: tuple[float, ...]
    # By column, how far from `point` another origin may lie and still serve. Negative where none does.
    leeway: tuple[float, ...]

    def reordered(self, order: list[int]) -> "Origin":
        return Origin(*(tuple(each[at] for at in order) for each in (self.point, self.leeway)))


class Centred(NamedTuple):
    """Vectors less their origin."""

    values: Float[Array, "... D"]
    origin: Origin


def moved(points: Any, old: Origin | None, new: Origin | None) -> Any:
    """Vectors that are measured from one origin, as measured from another. On the host, in float64."""
    if not np.any(shift := _point(old) - _point(new)):
        return points
    if not is_traced(points):
        return np.asarray(points, float) + shift
    rounded = shift.astype(points.dtype)  # in two parts, of which the first cancels exactly
    return points + rounded + (shift - rounded).astype(points.dtype)


def from_readings(points: Any, origin: Origin | None, columns: tuple[str, ...] | None) -> Any:
    """Raw readings as measured from an origin. Those that a trace has blurred already are refused."""
    if is_traced(points) and (column := blurred_column(origin, None, columns)):
        raise InputError(
            f"{column} lies so far from zero that traced readings lose its digits to float32: give them"
            " outside jit, or as Episodes that were built outside it, or set JAX_ENABLE_X64=1"
        )
    return moved(points, None, origin)


def blurred_column(own: Origin | None, other: Origin | None, columns: tuple[str, ...] | None) -> str | None:
    """The first that float32 cannot hold if it is measured from the other origin, in words."""
    if own is None or not _is_single():
        return None
    for at in np.flatnonzero(np.abs(_point(own) - _point(other)) > own.leeway):
        return f"column {columns[at] if columns else str(at)!r}"
    return None


def origin_of_points(points: Float[np.ndarray, "n D"], fewest: int = 16, among: Any = None) -> Origin | None:
    """Judged on a sample. A column with fewer different values than `fewest` tells no spread to insist on.

    With a mask of columns, the others are measured from zero.
    """
    if not _is_single():
        return None
    columns = zip(points.T, [True] * points.shape[1] if among is None else among, strict=True)
    return _joined([_of_column(column, fewest) if moves else (0.0, np.inf) for column, moves in columns])


def origin_of_normals(means: Float[np.ndarray, "K D"], deviations: Float[np.ndarray, "K D"]) -> Origin | None:
    if not _is_single():
        return None
    parts = zip(means.T, deviations.T, strict=True)
    return _joined([(_best(*each, share=1)[0], _leeway(each[1].min())) for each in parts])


def narrow_deviation(ordered: Float[AnyArray, "n D"]) -> Float[AnyArray, " D"]:
    """Of the narrowest sizeable part of each sorted column that is not one repeated value; or infinite."""
    xp, deviations = array_module(ordered), _windows(ordered)[1]
    ranks = (_NARROW * xp.sum(deviations > 0, axis=0, keepdims=True)).astype(int)
    return xp.take_along_axis(xp.sort(xp.where(deviations > 0, deviations, np.inf), axis=0), ranks, 0)[0]


def _windows(ordered: Float[AnyArray, "n D"]) -> tuple[Any, Any]:
    """Stretches of 2% of each sorted column: where each lies, and the deviation of a normal as dense."""
    xp = array_module(ordered)
    count = xp.maximum(xp.sum(~xp.isnan(ordered), axis=0), 1)
    span = xp.minimum(count - 1, xp.maximum(count // 50, 4))
    first = (np.linspace(0, 1, _WINDOWS)[:, None] * (count - 1 - span)).astype(int)
    low, high = (xp.take_along_axis(ordered, xp.minimum(at, count - 1), 0) for at in (first, first + span))
    return (low + high) / 2, (high - low) * (count / xp.maximum(span, 1) / np.sqrt(2 * np.pi))


def _of_column(column: np.ndarray, fewest: int) -> tuple[float, float]:
    values = _sample(column)
    if 4 * len(values := values[~np.isnan(values)]) < min(len(column), _SAMPLE):  # mostly gaps or padding
        values = _sample(column[~np.isnan(column)])
    if not len(values := np.sort(values).astype(float)):
        return 0.0, np.inf
    places, deviations = (each[:, 0] for each in _windows(values[:, None]))
    varies = deviations > 1e-14 * np.abs(places)  # by more than float64's own rounding
    if not varies.any():  # a model may still need the digits of a lone reading
        return float(places[0]) if abs(places[0]) > FAR else 0.0, np.inf
    deviations = np.minimum(deviations[varies], values.std())
    point, distance = _best(places[varies], deviations, 1 - _NARROW)
    if np.count_nonzero(np.diff(values)) + 1 < fewest:
        return point, np.inf
    return point, -1.0 if distance > TOO_FAR else _leeway(np.median(deviations))


def _sample(values: np.ndarray) -> np.ndarray:
    if len(values) <= _SAMPLE:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=_SAMPLE)]


def _best(places: np.ndarray, deviations: np.ndarray, share: float) -> tuple[float, float]:
    """A round point near this share of the places, or 0; and how many deviations they lie from it."""

    def distance(points: np.ndarray) -> np.ndarray:
        distances = np.sort(np.abs(places - points[:, None]) / deviations)
        return distances[:, round(share * (len(places) - 1))]

    if (from_zero := distance(np.zeros(1))[0]) <= FAR:
        return 0.0, from_zero
    grid = 10 ** np.ceil(np.log10(16 * deviations))  # so that like data get one origin
    points = (np.round(places / grid) * grid)[:: -(-len(places) // _WINDOWS)]
    at = (distances := distance(points)).argmin()
    return (float(points[at]), distances[at]) if _LEAST_GAIN * distances[at] < from_zero else (0.0, from_zero)


def _leeway(deviation: float) -> float:
    return float(TOO_FAR * 2 ** np.round(np.log2(deviation)))


def _joined(columns: list[tuple[float, float]]) -> Origin | None:
    return Origin(*zip(*columns, strict=True)) if any(at or room < 0 for at, room in columns) else None


def _point(origin: Origin | None) -> np.ndarray:
    return np.array(0.0 if origin is None else origin.point)


def _is_single() -> bool:
    return jax.dtypes.canonicalize_dtype(float) == np.float32
