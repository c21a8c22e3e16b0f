"""What a user may say about a log: the names of its columns, and which reading of it is meant."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from omle_jax.core.errors import InputError, suggest

REQUIRED = ("episode", "step", "observation")
ROLES = (*REQUIRED, "action", "reward", "weight", "terminated")
CHOICES = {
    "order": ("action-first", "observation-first"),
    "gaps": ("missing", "ignore"),
    "dates": ("day-first", "month-first", "year-first"),
    "decimal": ("point", "comma"),
    "quotes": ("enclose", "literal"),
    "case": ("ignore", "keep"),
}
_KEYWORDS = (*ROLES, "numeric", "labels", "missing", "sheet", *CHOICES)


class Options(NamedTuple):
    """None leaves a choice to the log, which is refused if it does not settle it."""

    renamed: Mapping[str, Any]  # the column of each role that was given; None for no column
    numeric: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    missing: tuple[str, ...] | None = None
    sheet: str | None = None
    order: str | None = None
    gaps: str | None = None
    dates: str | None = None
    decimal: str | None = None
    quotes: str | None = None
    case: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        for name, value in given.items():
            if name not in _KEYWORDS:
                raise InputError(f"a log has no column or option '{name}'; {suggest(name, _KEYWORDS)}")
            if name in CHOICES and value not in (None, *CHOICES[name]):
                raise InputError(f"{name} must be {' or '.join(map(repr, CHOICES[name]))}, not {value!r}")
        numeric, labels = (_names(kind, given.get(kind)) for kind in ("numeric", "labels"))
        named, listed = given.get("observation", ""), numeric or labels
        if (numeric and labels) or (named and listed and [folded(named)] != list(map(folded, listed))):
            raise InputError(
                "name the observation's columns with only one of observation, numeric and labels"
            )
        if named is None and not listed:
            raise InputError("a log needs an observation column")
        if (missing := given.get("missing")) is not None:
            missing = tuple(str(marker).strip() for marker in _listed(missing))
        renamed = {role: given[role] for role in ROLES if role in given}
        return cls(
            renamed, numeric, labels, missing, **{name: given.get(name) for name in ("sheet", *CHOICES)}
        )


def folded(name: object) -> str:
    return str(name).strip().casefold()


def spelled(option: str, value: str | list[str] | None) -> str:
    """An option for a message, as a flag and in Python."""
    words = [word if re.fullmatch(r"\w[\w-]*", word) else repr(word) for word in _listed(value or "")]
    return f"{' '.join(f'--{option} {word}' for word in words)} ({option}={value!r} in Python)"


def _listed(given: str | float | Iterable[object]) -> list[Any]:
    return [given] if isinstance(given, str | int | float) else list(given)


def _names(kind: str, given: str | Iterable[object] | None) -> tuple[str, ...]:
    """Of a list, or of a text with commas between them."""
    listed = given.split(",") if isinstance(given, str) else _listed(() if given is None else given)
    names = tuple(str(name) for name in listed if folded(name))
    if len(set(map(folded, names))) < len(names):
        raise InputError(f"{kind} names a column twice: {', '.join(names)}")
    return names
