"""Labels of states, actions and observations, and how one thing's labels are found among another's."""

import re
import unicodedata
import zlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from omle_jax.core.errors import InputError, as_numbers, check_count, is_traced, suggest
from omle_jax.core.origin import Origin
from omle_jax.core.types import Integer

if TYPE_CHECKING:
    from omle_jax.core.variables import Variables

END = "(end)"  # the absorbing state after an episode terminates, and the observation that it shows
OTHER = "(other)"  # a policy that has this observation takes any that it does not know for it
# What programs and people write for a missing value.
EMPTY = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")

Labels = tuple[str, ...]

_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
_DIGITS = re.compile(r"((?:^-)?\d{1,18}(?:\.\d+)?)", re.ASCII)
_LONGEST_SHOWN = 48
_MOST_REMEMBERED = 4096  # labels of arrays and dicts
_MOST_INDEXED = 16  # tuples of labels

_remembered: dict[Hashable, str] = {}
_indexed: dict[int, tuple[Labels, dict[str, int], bool]] = {}


class Names(NamedTuple):
    """The labels of each kind, in the order of the tables' axes; None where there are only positions."""

    states: Labels | None = None
    actions: Labels | None = None
    observations: Labels | None = None
    columns: Labels | None = None  # of a vector observation
    origin: Origin | None = None  # from which the holder's vectors are measured
    variables: "Variables | None" = None  # the same columns with their kinds, unless all are measurements
    covariates: "Variables | None" = None


def checked_labels(what: str, names: Sequence[object] | None, count: int) -> Labels | None:
    if names is None:
        return None
    labels = tuple(map(label_of, names))
    if isinstance(names, str):
        raise InputError(f"{what} must be a list of names, not the text {names!r}")
    if len(labels) != count or len(set(labels)) != count:
        raise InputError(f"{what} must be {count} different names, not {list(labels)}")
    return labels


def count_and_labels(what: str, given: int | Sequence[object]) -> tuple[int, Labels | None]:
    """An argument that is either a count or a list of labels."""
    if np.ndim(np.asarray(given, object)) == 0:
        return check_count(what, given), None
    labels = tuple(given)  # type: ignore[arg-type]
    return check_count(what, len(labels)), checked_labels(what, labels, len(labels))


def label_of(value: object) -> str:
    """The label of a value as a simulator gives it: text, a number, or a tuple, array or dict of them."""
    if not isinstance(value, np.ndarray | dict):
        return _spelled(value)
    # Spelling out a grid takes a thousand times as long as looking it up.
    if (label := _remembered.get(key := fingerprint(value))) is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        label = _remembered[key] = _spelled(value)
    return label


def fingerprint(value: Any) -> Hashable:
    """A key that is quick to make. Values with the same one have the same label."""
    if type(value) in (int, str):
        return value
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, np.generic | float):
        return type(value).__name__, value
    if isinstance(value, list | tuple):
        return tuple, *map(fingerprint, value)
    if isinstance(value, Mapping):
        return dict, *map(repr, value), *map(fingerprint, value.values())
    return None, _spelled(value)


def _spelled(value: object) -> str:
    # An accented letter has two spellings in Unicode, and systems differ in which they write.
    return unicodedata.normalize("NFC", str(_plain(value)))


def _plain(value: Any, is_part: bool = False) -> object:
    """Fractions in an array have the digits of a float32, so that a label does not depend on the dtype."""
    is_short = is_part or getattr(value, "dtype", None) == np.float32
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(value[key], True) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return tuple(_plain(part, True) for part in value)
    if is_short and isinstance(value, float) and not value.is_integer():
        value = float(str(np.float32(value)))
    is_whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
    return int(value) if is_whole else value


def without_text(value: Any) -> Any:
    """An observation less the entries of its dicts and tuples that are text."""
    if isinstance(value, Mapping):
        return {key: without_text(part) for key, part in value.items() if not isinstance(part, str)}
    if isinstance(value, tuple):
        return tuple(without_text(part) for part in value if not isinstance(part, str))
    return value


def shortened(label: str, most: int = _LONGEST_SHOWN) -> str:
    """For print. A checksum ends a label that is cut, as those of grids often differ only further on."""
    if len(label) <= most:
        return label
    return f"{label[: most - 10]}...#{zlib.crc32(label.encode(errors='replace')) >> 8:06x}"


def or_numbers(labels: Labels | None, count: int) -> Labels:
    return tuple(map(str, range(count))) if labels is None else labels


def are_integers(labels: Labels | None) -> bool:
    return labels is not None and all(label in (END, OTHER) or _INTEGER.fullmatch(label) for label in labels)


def in_natural_order(labels: Iterable[str]) -> Labels:
    """Sorted, with numbers by value: bin2 comes before bin10."""

    def key(label: str) -> tuple[list[float | str], str]:
        return [float(part) if at % 2 else part for at, part in enumerate(_DIGITS.split(label))], label

    return tuple(sorted(labels, key=key))


def positions(labels: Labels, among: Labels) -> np.ndarray:
    """Where each label stands among others, or -1."""
    where = {label: position for position, label in enumerate(among)}
    return np.array([where.get(label, -1) for label in labels], np.int32)


def column_order(own: Labels, wanted: Labels, may_have_more: bool = False) -> list[int]:
    """Where the wanted columns lie among one's own. As in a log's header, letter case does not count."""
    have, want = (tuple(label_of(name).casefold() for name in each) for each in (own, wanted))
    if not set(want) <= set(have) or (len(have) > len(want) and not may_have_more):
        raise InputError(f"expected the columns {', '.join(wanted)}, not {', '.join(own)}")
    return positions(want, have).tolist()


def unknown_label(kind: str, label: str, holder: str, known: Labels) -> InputError:
    label = shortened(label)
    return InputError(f"{holder} has no {kind} {label!r}; {suggest(label, map(shortened, known))}")


def _index(labels: Labels) -> tuple[dict[str, int], bool]:
    """The labels' positions, and whether any is a whole number. Kept by identity, as hashing reads all."""
    if (found := _indexed.get(id(labels))) is None:
        if len(_indexed) >= _MOST_INDEXED:
            _indexed.clear()
        where = {label: at for at, label in enumerate(labels)}
        found = _indexed[id(labels)] = labels, where, any(map(_INTEGER.fullmatch, labels))
    return found[1:]


def position_of(kind: str, value: object, labels: Labels | None, count: int, holder: str) -> Integer:
    """A user's label as a position. A whole number is a position, unless some label is a whole number.

    A traced number cannot be refused, so one that stands for nothing gives `count`.
    """
    if is_traced(value):
        number = whole_number(kind, value)
        if labels is None or not any(map(_INTEGER.fullmatch, labels)):
            return jnp.where((number >= 0) & (number < count), number, count)
        matches = (number == as_integers(labels)) & np.array([bool(_INTEGER.fullmatch(x)) for x in labels])
        return jnp.where(matches.any(), matches.argmax(), count)
    value = _plain(value)
    if labels is None or (isinstance(value, int) and not any(map(_INTEGER.fullmatch, labels))):
        return check_count(kind, value, 0, count - 1)
    if (label := label_of(value)) not in labels:
        raise unknown_label(kind, label, holder, labels)
    return labels.index(label)


def observation_position(value: object, labels: Labels | None, count: int, holder: str) -> Integer:
    """The same for an observation, with -1 for a missing one."""
    where, has_integers = _index(labels or ())
    if is_traced(value):
        position = position_of("observation", value, labels, count, holder)
        unknown = jnp.where(jnp.asarray(value) == -1, -1, where.get(OTHER, count))
        return jnp.where(position == count, unknown, position)
    if value is None:
        return -1
    if (label := label_of(value)) in where:
        return where[label]
    if label in ("-1", *EMPTY):
        return -1
    if isinstance(value, Mapping | tuple) and (bare := label_of(without_text(value))) in where:
        return where[bare]
    if OTHER in where and (has_integers or not _INTEGER.fullmatch(label) or not 0 <= int(label) < count):
        return where[OTHER]
    return position_of("observation", value, labels, count, holder)


def as_integers(labels: Labels) -> np.ndarray:
    """The number that each label spells, or -1."""
    return np.array([int(label) if _INTEGER.fullmatch(label) else -1 for label in labels])


def whole_number(what: str, value: object) -> Int[Array, ""]:
    """One integer for a traced program."""
    number = jnp.asarray(as_numbers(what, value))
    if number.ndim or number.dtype.kind not in "biu":
        raise InputError(f"{what} must be one integer, not {number.dtype} of shape {list(number.shape)}")
    return number.astype(jnp.int32)
