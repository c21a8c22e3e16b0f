"""Episodes from a user's lists, and covariates from a user's dict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import jax
import numpy as np

from omle_jax.core.episodes import MISSING, Episodes, miscount, shaped
from omle_jax.core.errors import InputError, as_numbers
from omle_jax.core.labels import Labels, Names, checked_labels, in_natural_order, label_of, positions
from omle_jax.core.limits import MAX_MEASUREMENT, check_size
from omle_jax.core.ragged import each_group, members_of
from omle_jax.core.regions import as_point, by_columns
from omle_jax.core.steps import Steps, check_covariate_digits, padded
from omle_jax.core.variables import Variables, coded

Lists = Sequence[Sequence[Any]]


def from_lists(
    observations: Lists, actions: Lists | None, rewards: Lists | None, weights: Any, terminated: Any
) -> Episodes:
    lengths = _row_lengths("observations", observations) - 1
    if np.any(lengths < 0):
        raise InputError(f"episode {lengths.argmin()} is empty: it needs o_0, which may be None")
    for name, rows in (("actions", actions), ("rewards", rewards)):
        if rows is not None:
            _check_one_per_step(name, _row_lengths(name, rows), lengths)
    seen, names = _observed(observations)
    taken, action_labels = _numbered("actions", () if actions is None else actions)
    steps = Steps(
        seen,
        None if actions is None else _end_to_end("actions", taken, opening=1),
        None if rewards is None else _end_to_end("rewards", rewards, opening=1),
        None,
        lengths,
        shaped("weights", weights, lengths.shape, default=1),
        shaped("terminated", terminated, lengths.shape, default=False),
    )
    return steps.episodes(names._replace(actions=action_labels))


def with_covariates(data: Episodes, given: Mapping[str, Sequence[Any]]) -> Episodes:
    if not isinstance(given, Mapping) or not given:
        raise InputError("covariates must be a dict by name, such as {'age': [34, 51]}")
    lengths, names = np.asarray(data.lengths), checked_labels("the covariates", list(given), len(given)) or ()
    columns, kinds = zip(*map(_covariate, names, given.values(), [lengths] * len(names)), strict=True)
    check_covariate_digits(values := np.column_stack(columns), covariates := Variables(names, kinds))
    members = iter(members_of(data))

    def attached(group: Any) -> Any:
        is_own = np.isin(np.arange(len(data)), next(members))
        table = padded(values[np.repeat(is_own, lengths + 1)], lengths[is_own], 0)
        table = np.pad(table, ((0, 0), (0, group.horizon + 1 - table.shape[1]), (0, 0)))
        return replace(
            group, covariates=jax.device_put(table), names=group.names._replace(covariates=covariates)
        )

    return each_group(attached, data)


def _covariate(name: str, given: Any, lengths: np.ndarray) -> tuple[np.ndarray, Any]:
    """Its value at each o_t."""
    given = np.asarray(given) if hasattr(given, "shape") else given
    if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != len(lengths):
        raise InputError(
            f"the covariate {name!r} needs a value, or a list of them, for each of {len(lengths)} episodes"
        )
    rows = [
        list(own[: n + 1]) if np.ndim(own) else [own] * (n + 1) for own, n in zip(given, lengths, strict=True)
    ]
    for episode in np.flatnonzero(_row_lengths(name, rows) <= lengths):
        raise InputError(
            f"episode {episode} has {lengths[episode] + 1} observations, and fewer values of {name!r}"
        )
    values, kind = coded(name, list(chain(*rows)))
    for row in np.flatnonzero(~(np.abs(values) <= MAX_MEASUREMENT)):
        episode = np.searchsorted(np.cumsum(lengths + 1), row, "right")
        raise InputError(
            f"the covariate {name!r} of episode {episode} is missing, or past {MAX_MEASUREMENT:g}"
        )
    return values, kind


def _row_lengths(name: str, rows: Lists) -> np.ndarray:
    try:
        return np.array([len(row) for row in rows], dtype=int)
    except TypeError:
        raise InputError(f"{name} must be a list of episodes, each a list: [[...]] for one episode") from None


def _check_one_per_step(name: str, given: np.ndarray, lengths: np.ndarray) -> None:
    if len(given) != len(lengths):
        raise InputError(f"observations has {len(lengths)} episodes, but {name} has {len(given)}")
    for episode in np.flatnonzero(given != lengths):
        if name == "actions":
            raise miscount(f"episode {episode}", lengths[episode] + 1, given[episode])
        raise InputError(f"episode {episode} has {lengths[episode]} actions, but {given[episode]} {name}")


def _observed(rows: Lists) -> tuple[np.ndarray, Names]:
    first = next((seen for row in rows for seen in row if seen is not None), None)
    if not isinstance(first, Mapping) and np.ndim(np.asarray(first, object)) == 0:
        numbered, labels = _numbered("observations", rows)
        return _end_to_end("observations", numbered), Names(observations=labels)
    is_flat = isinstance(first, Mapping) and all(
        np.size(np.asarray(x, object)) == 1 and not isinstance(x, Mapping) for x in first.values()
    )
    columns = tuple(map(str, first or ())) if is_flat else None
    dicts = [seen for row in rows for seen in row if isinstance(seen, Mapping)] if columns else []
    if any(isinstance(value, str) for seen in dicts for value in seen.values()):
        return _with_labels(list(chain(*rows)), tuple(dict.fromkeys(chain(*dicts))))
    return _vectors(rows, len(as_point(first)), columns), Names(columns=columns)


def _with_labels(steps: list[Any], keys: tuple[Any, ...]) -> tuple[np.ndarray, Names]:
    """Of dicts that hold text. A key that one leaves out is missing there."""
    if not all(isinstance(seen, Mapping | None) for seen in steps):
        raise InputError("observations must all be dicts, or None, if some are dicts that hold labels")
    columns, kinds = zip(
        *(coded(str(key), [(seen or {}).get(key) for seen in steps]) for key in keys), strict=True
    )
    variables = Variables(tuple(map(str, keys)), kinds)
    return np.column_stack(columns), Names(columns=variables.names, variables=variables)


def _numbered(name: str, rows: Lists) -> tuple[list[list[Any]], Labels | None]:
    """The rows with -1 for None and positions for labels, and those labels if there are any."""
    rows = [row.tolist() if np.ma.isMaskedArray(row) else row for row in rows]  # type: ignore[attr-defined]
    texts = {symbol for row in rows for symbol in row if isinstance(symbol, str)}
    if not (labels := in_natural_order(set(map(label_of, texts)))):
        return [[MISSING if symbol is None else symbol for symbol in row] for row in rows], None
    position = {None: MISSING} | dict(zip(texts, positions(tuple(map(label_of, texts)), labels), strict=True))
    try:
        return [[position[symbol] for symbol in row] for row in rows], labels
    except (KeyError, TypeError):
        raise InputError(f"{name} must hold numbers only, or labels only") from None


def _vectors(rows: Lists, dimensions: int, columns: Labels | None) -> np.ndarray:
    check_size("the episodes", *(shape := (sum(map(len, rows)), dimensions)))
    points = np.full(shape, np.nan)
    places = ((episode, step, seen) for episode, row in enumerate(rows) for step, seen in enumerate(row))
    for at, (episode, step, seen) in enumerate(places):
        if seen is not None and len(point := as_point(by_columns(seen, columns))) != dimensions:
            raise InputError(
                f"observations[{episode}][{step}] has {len(point)} numbers, but the first has {dimensions}"
            )
        points[at] = np.nan if seen is None else point
    return points


def _end_to_end(name: str, rows: Lists, opening: int = 0) -> np.ndarray:
    """With so many zeros before each row."""
    parts, zeros = [np.zeros(0)], np.zeros(opening)
    for episode, row in enumerate(rows):
        if (values := as_numbers(f"{name}[{episode}]", row)).ndim != 1:
            raise InputError(f"{name}[{episode}] must be a flat list of numbers")
        parts += [zeros, values]
    return np.concatenate(parts)
