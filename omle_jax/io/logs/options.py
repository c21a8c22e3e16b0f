"""What a user may say about a log: the names of its columns, and which reading of it is meant."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from omle_jax.core.errors import InputError, check_number, suggest
from omle_jax.core.variables import COUNT, MEASUREMENT, Variables

REQUIRED = ("episode", "step", "observation")
ROLES = (*REQUIRED, "action", "reward", "weight", "terminated")
LISTS = ("numeric", "labels", "counts", "covariates")
CHOICES = {
    "order": ("action-first", "observation-first"),
    "gaps": ("missing", "ignore"),
    "dates": ("day-first", "month-first", "year-first"),
    "decimal": ("point", "comma"),
    "quotes": ("enclose", "literal"),
    "case": ("ignore", "keep"),
}
_KEYWORDS = (*ROLES, *LISTS, "missing", "spacing", "sheet", *CHOICES)
KEYWORDS_ENTRY = "omle-jax keywords"  # in the metadata of a frame or a Parquet file of ours


class Options(NamedTuple):
    """None leaves a choice to the log, which is refused if it does not settle it."""

    renamed: Mapping[
        str, Any
    ]  # the column of each role that was given; None for none. The observation has a tuple
    numeric: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    missing: tuple[str, ...] | None = None
    spacing: float | None = None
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
        numeric, labels, counts, covariates = (_names(kind, given.get(kind)) for kind in LISTS)
        named = given.get("observation", "")
        if named is None and not (numeric or labels or counts):
            raise InputError("a log needs an observation column")
        named = (
            (named,) * bool(named) if isinstance(named, str | int | None) else _names("observation", named)
        )
        if [*map(folded, named)] in ([*map(folded, each)] for each in (numeric, labels, counts)):
            named = ()  # that list tells its kind
        if labels and (named or numeric or counts):
            raise InputError("labels makes one label of its columns: beside others, list them as observation")
        _names(
            "observation, numeric, counts and covariates, taken together,",
            (*named, *numeric, *labels, *counts, *covariates),
        )
        if (missing := given.get("missing")) is not None:
            missing = tuple(str(marker).strip() for marker in _listed(missing))
        if (spacing := given.get("spacing")) is not None:
            is_written = isinstance(spacing, str) and re.fullmatch(r"\d+\.?\d*", spacing)
            spacing = check_number("spacing", float(spacing) if is_written else spacing, 1e-9)
        renamed = {role: given[role] for role in ROLES if role in given} | {"observation": named}
        choices = {name: given.get(name) for name in ("sheet", *CHOICES)}
        return cls(renamed, numeric, labels, counts, covariates, missing, spacing, **choices)

    @classmethod
    def over(cls, stored: str | bytes | None, given: Mapping[str, Any]) -> "Options":
        """With the keywords that a table of ours carries, wherever the user's say nothing."""
        own, kinds = msgspec.json.decode(stored or "{}"), {"observation", "numeric", "labels", "counts"}
        return cls.of(
            {name: own[name] for name in own if not (name in kinds and kinds & set(given))} | dict(given)
        )


def keywords_for(variables: Variables) -> dict[str, Any]:
    """Those that read these columns as the observation."""
    keywords: dict[str, Any] = {}
    for name, kind in zip(variables.names, variables.kinds, strict=True):
        keyword = "numeric" if kind == MEASUREMENT else "counts" if kind == COUNT else "observation"
        keywords.setdefault(keyword, []).append(name)
    return keywords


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
