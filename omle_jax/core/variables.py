"""Named columns of several kinds, held side by side in one vector: labels as positions, and NaN for a gap."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from omle_jax.core.errors import InputError, LabelError, array_module, as_numbers, is_traced, suggest
from omle_jax.core.labels import (
    EMPTY,
    Labels,
    checked_labels,
    column_order,
    in_natural_order,
    label_of,
    observation_position,
    positions,
    unknown_label,
)
from omle_jax.core.tracing import static
from omle_jax.core.types import AnyArray

COUNT, MEASUREMENT = "count", "measurement"
Kind = str | Labels  # one of those two, or the column's labels


@static
class Variables:
    """Their *features* are each number as it is, and an indicator for each label."""

    names: Labels
    kinds: tuple[Kind, ...]

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Variables":
        """From a user's dict of kinds by column."""

        def checked(name: str, kind: Any) -> Kind:
            if isinstance(kind, str) and kind in (COUNT, MEASUREMENT):
                return kind
            if isinstance(kind, str) or not np.size(kind) or not np.ndim(kind):
                raise InputError(
                    f"column {name!r} must be '{COUNT}', '{MEASUREMENT}' or a list of labels, not {kind!r}"
                )
            return checked_labels(f"the labels of {name!r}", kind, len(kind)) or ()

        names = checked_labels("the columns", list(given), len(given)) or ()
        return cls(names, tuple(map(checked, names, given.values())))

    @property
    def features(self) -> Labels:
        return tuple(
            feature
            for name, kind in zip(self.names, self.kinds, strict=True)
            for feature in ([name] if isinstance(kind, str) else [f"{name}={label}" for label in kind])
        )

    @property
    def owners(self) -> list[int]:
        """The column of each feature."""
        return [
            at for at, kind in enumerate(self.kinds) for _ in range(1 if isinstance(kind, str) else len(kind))
        ]

    @property
    def are_measured(self) -> np.ndarray:
        return np.array([kind == MEASUREMENT for kind in self.kinds])

    def chosen(self, columns: Sequence[int]) -> "Variables":
        return Variables(*(tuple(each[at] for at in columns) for each in (self.names, self.kinds)))  # type: ignore[arg-type]

    def expanded(self, points: Float[AnyArray, "... D"]) -> Float[Any, "... F"]:
        """The features. A gap is one in all those of its column."""
        xp, owners = array_module(points), np.array(self.owners)
        is_label = np.array([not isinstance(self.kinds[at], str) for at in owners])
        position, values = np.arange(len(owners)) - np.searchsorted(owners, owners), points[..., owners]
        return xp.where(is_label & ~xp.isnan(values), values == position, values)

    def point(self, observation: Any, holder: str) -> Float[AnyArray, " D"]:
        """From a dict, a frame's row or a list, which hold labels. An array holds positions already."""
        if hasattr(observation, "keys"):
            observation = self._in_order(dict(observation), holder)
        elif not isinstance(observation, list | tuple):
            return as_numbers("an observation", observation) * 1.0
        if len(observation) != len(self.names):
            raise InputError(f"expected a value for each of {', '.join(self.names)}, not {observation!r}")
        xp = array_module(observation)
        return xp.array(
            [_number(*each, holder) for each in zip(self.names, self.kinds, observation, strict=True)]
        )

    def _in_order(self, given: dict[Any, Any], holder: str) -> list[Any]:
        """A column that is left out is missing, unless another key may be meant for it."""
        values = {label_of(key).casefold(): value for key, value in given.items()}
        names = [name.casefold() for name in self.names]
        if absent := [name for name in names if name not in values]:
            for key in (key for key in values if key not in names):
                raise InputError(
                    f"{holder} has no column {key!r}, and {absent[0]!r} is not given;"
                    f" {suggest(key, self.names)}"
                )
        return [values.get(name) for name in names]

    def recoded(self, points: Float[AnyArray, "... D"], own: "Variables") -> Float[AnyArray, "... D"]:
        """Points of `own` columns, as those of these, which are a model's."""
        if own == self:
            return points
        xp, order = array_module(points), column_order(own.names, self.names, may_have_more=True)
        columns = (
            _recoded(name, xp.asarray(points)[..., at], own.kinds[at], kind)
            for name, kind, at in zip(self.names, self.kinds, order, strict=True)
        )
        return xp.stack(list(columns), axis=-1).astype(points.dtype)


def measurements(names: Labels) -> Variables:
    return Variables(names, (MEASUREMENT,) * len(names))


def coded(name: str, values: Sequence[Any]) -> tuple[np.ndarray, Kind]:
    """A user's column as numbers. If any value is text, all are labels."""
    if not any(isinstance(value, str) for value in values):
        return as_numbers(name, [np.nan if value is None else value for value in values]) * 1.0, MEASUREMENT
    texts = tuple("" if value is None else label_of(value) for value in values)
    found = positions(texts, labels := in_natural_order(set(texts) - set(EMPTY)))
    return np.where(found < 0, np.nan, found), labels


def _number(name: str, kind: Kind, value: Any, holder: str) -> Any:
    if not isinstance(kind, str):
        if isinstance(value, str) and label_of(value) not in (*kind, *EMPTY):
            raise unknown_label("label", value, f"column {name!r} of {holder}", kind)
        position = observation_position(value, kind, len(kind), f"column {name!r} of {holder}")
        return array_module(position).where(position < 0, np.nan, position)
    if is_traced(value):
        return value * 1.0
    if value is None or label_of(value) in EMPTY:
        return np.nan
    number = np.asarray(value)
    is_number = number.dtype.kind in "biuf" and number.size == 1 and not np.isinf(number)
    if not is_number or (kind == COUNT and (number < 0 or number % 1 > 0)):
        raise InputError(f"{name!r} is {value!r}: expected one {kind}")
    return float(as_numbers(name, value).item())


def _recoded(name: str, values: Any, own: Kind, known: Kind) -> Any:
    if own == known or (isinstance(own, str) and isinstance(known, str)):
        return values
    xp = array_module(values)
    if isinstance(own, str):  # numbers, which stand for the labels that spell them
        if xp is not np:
            raise InputError(f"column {name!r} holds numbers, and the model has labels there")
        numbers = np.unique(values[~np.isnan(values)])
        own = tuple(map(label_of, numbers))
        values = np.where(np.isnan(values), np.nan, np.searchsorted(numbers, values))
    if isinstance(known, str):
        raise InputError(
            f"column {name!r} holds labels, such as {own[0]!r}, and the model has a {known} there"
        )
    found = positions(own, known)
    for position in np.flatnonzero(found < 0) if xp is np else ():
        if np.any(used := values == position):
            error = unknown_label("label", own[position], f"column {name!r} of the model", known)
            raise LabelError.at_first(error, used)
    table = xp.asarray(np.append(np.where(found < 0, len(known), found), np.nan))
    return table[xp.nan_to_num(values, nan=-1).astype(int)]
