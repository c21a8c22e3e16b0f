"""From a table with a row for each step to the rectangular arrays of episodes."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pyarrow as pa

from omle_jax.core.errors import InputError, suggest
from omle_jax.core.labels import Names
from omle_jax.core.limits import check_size
from omle_jax.io.cells import Column, Origin

REQUIRED = ("episode", "step", "observation")
ROLES = (*REQUIRED, "action", "reward", "weight", "terminated", "numeric")

Renamed = Mapping[str, Any]  # the column of each role that is not its own name; None for no column

_COORDINATE = "numeric "  # with a number, the role of one column of a vector observation
_NUMBERED = re.compile(r"observation[ _.]?\d+")


def folded(name: object) -> str:
    return str(name).strip().casefold()


def wanted_columns(renamed: Renamed) -> dict[str, str]:
    for role in renamed:
        if role not in ROLES:
            raise InputError(f"a log has no '{role}' column to rename; {suggest(role, ROLES)}")
    renamed = _spelled_out(renamed)
    roles = dict.fromkeys((*ROLES, *renamed))
    wanted = {role: folded(name) for role in roles if (name := renamed.get(role, role)) is not None}
    if not _observation_roles(wanted):
        raise InputError("a log needs an observation column")
    # A column that was given to one role is not also another's by its name.
    claimed = {wanted[role] for role in renamed if role in wanted}
    return {role: name for role, name in wanted.items() if role in renamed or name not in claimed}


def _spelled_out(renamed: Renamed) -> Renamed:
    """With a role for each of the numeric columns, which are a list or are separated by commas."""
    if not (numeric := renamed.get("numeric")):
        return {**renamed, "numeric": None}
    if renamed.get("observation") is not None:
        raise InputError(
            "name a column of labels with observation, or columns of numbers with numeric: not both"
        )
    names = (
        [name for name in numeric.split(",") if name.strip()] if isinstance(numeric, str) else list(numeric)
    )
    if len(set(map(folded, names))) < len(names):
        raise InputError(f"numeric names a column twice: {', '.join(map(str, names))}")
    return {**renamed, "numeric": None, "observation": None} | {
        f"{_COORDINATE}{at}": name for at, name in enumerate(names)
    }


def _observation_roles(roles: Iterable[str]) -> list[str]:
    return [role for role in roles if role == "observation" or role.startswith(_COORDINATE)]


def find_columns(header: Sequence[object], renamed: Renamed, source: str) -> dict[str, int]:
    """The position in the header of each role that it has."""
    names, found = [folded(name) for name in header], {}
    if "observation" not in names and not {"observation", "numeric"} & set(renamed):
        renamed = {**renamed, "numeric": [name for name in names if _NUMBERED.fullmatch(name)]}
    wanted = wanted_columns(renamed)
    spare = [name for name in names if name and name not in wanted.values()]
    for role, name in wanted.items():
        how = "--{0} NAME, or {0}= in Python".format(role.split()[0])
        how += "; for columns of measurements, --numeric NAME,NAME" * (role == "observation")
        if names.count(name) > 1:
            raise InputError(f"{source}: two columns are named '{name}'")
        if name in names:
            found[role] = names.index(name)
        elif role in REQUIRED or role.split()[0] in renamed:
            listed = ", ".join(f"{column!s:.40}" for column in header[:20])
            if "\ufffd" in listed and not name.isascii():
                raise InputError(
                    f"{source}: the header is not UTF-8, so '{name}' is not found: save it as UTF-8"
                )
            raise InputError(f"{source}: there is no column '{name}' among {listed}. Name it with {how}.")
        elif close := get_close_matches(name, spare, 1, 0.8) or [n for n in spare if n == name[:3]]:
            raise InputError(
                f"{source}: is '{close[0]}' the {role} column? If so, name it with {how}."
                f" If not, say --{role} '', or {role}=None."
            )
    if not _observation_roles(found):
        raise InputError(
            f"{source}: the column 'observation' has another role; name the observation column too"
        )
    if spare and "action" in wanted and "action" not in found:
        warnings.warn(
            f"{source} has no column 'action', so it is read as a hidden Markov model's log. Name one of"
            f" {', '.join(spare[:8])} with --action NAME, or action= in Python. If none is, say"
            " --action '', or action=None.",
            stacklevel=1,
        )
    return found


def frame_columns(frame: Any, renamed: Renamed) -> tuple[dict[str, Column], Origin]:
    """The columns of a pandas, Polars or Arrow frame, or of a dict of sequences."""
    header = getattr(frame, "column_names", getattr(frame, "columns", frame))
    if not hasattr(frame, "columns") and not isinstance(frame, Mapping):
        raise InputError(f"expected a data frame or a dict of columns, not {type(frame).__name__}")
    header, columns = list(header), {}
    for role, position in find_columns(header, renamed, "the frame").items():
        try:
            cells = pa.table({role: frame[header[position]]})[role]
            columns[role] = Column.of(str(header[position]), cells)
        except (pa.ArrowException, TypeError) as error:
            raise InputError(
                f"the frame: column '{header[position]}' must hold text or numbers: {error}"
            ) from None
    if len(sizes := {len(column.codes) for column in columns.values()}) > 1:
        raise InputError("the frame: its columns have different lengths")
    return columns, Origin("the frame", "row", np.arange(sizes.pop()))


def episode_arrays(columns: dict[str, Column], origin: Origin) -> tuple[dict[str, Any], Names]:
    """The arguments of `Episodes.from_arrays`, with episodes in order of their ids, and the labels."""
    columns, origin, episode = _in_order(columns, origin)
    firsts = np.flatnonzero(np.diff(episode, prepend=-1))
    is_first = np.zeros(len(episode), bool)
    is_first[firsts] = True
    seen, names = _observations(
        [columns[role] for role in _observation_roles(columns)], "observation" in columns, origin
    )

    taken, action_labels = columns["action"].labels(origin) if "action" in columns else (None, ())
    if taken is None or not action_labels:
        taken = -is_first.astype(np.int32)
    else:
        columns["action"].refuse(
            (taken < 0) & ~is_first,
            origin,
            "only an episode's first row may lack one. A row holds an action and the observation that"
            " follows it; if yours holds the one before it, move the actions down a row",
        )
    acts = taken >= 0
    step = np.arange(len(episode), dtype=np.int32) - (firsts - acts[firsts]).astype(np.int32)[episode]
    lasts = np.append(firsts[1:], len(episode)) - 1
    shape = len(firsts), int(step.max()) + 1
    check_size(f"{origin.source}: padded to its longest episode, the log", *shape, *seen.shape[1:])

    def laid_out(values: np.ndarray, empty: float) -> np.ndarray:
        table = np.full(shape + values.shape[1:], empty, values.dtype)
        table[episode, step] = values
        return table

    arrays = {
        "observations": laid_out(seen, np.nan if names.columns else -1),
        "actions": laid_out(taken, -1)[:, 1:],
        "lengths": step[lasts],
    }
    if (column := columns.get("reward")) and len(column.texts):
        column.refuse(
            acts & (column.codes < 0), origin, "an action needs its reward, which is 0 if nothing was paid"
        )
        arrays["rewards"] = laid_out(column.amounts(origin), 0)[:, 1:]
    if (column := columns.get("weight")) and len(column.texts):
        weights = column.amounts(origin)
        column.refuse(~(weights >= 0), origin, "a weight is a number from 0, on every row")
        column.refuse(
            weights != weights[firsts][episode], origin, "an episode has one weight on all its rows"
        )
        arrays["weights"] = weights[firsts]
    if column := columns.get("terminated"):
        ended = column.flags(origin)
        column.refuse(ended & ~np.roll(is_first, -1), origin, "the episode has further rows")
        arrays["terminated"] = ended[lasts]
    return arrays, names._replace(actions=action_labels or None)


def _observations(columns: list[Column], may_be_labels: bool, origin: Origin) -> tuple[np.ndarray, Names]:
    for column in (column for column in columns if not len(column.texts)):
        raise InputError(f"{origin.source}: column '{column.name}' is empty in every row")
    if may_be_labels and not columns[0].is_measurement(origin):
        seen, labels = columns[0].labels(origin)
        return seen, Names(observations=labels)
    points = np.column_stack([column.amounts(origin) for column in columns])
    return points, Names(columns=tuple(folded(column.name) for column in columns))


def _in_order(columns: dict[str, Column], origin: Origin) -> tuple[dict[str, Column], Origin, np.ndarray]:
    """The rows that are not blank, by episode and step, and the number of each one's episode."""

    def rows(chosen: np.ndarray) -> tuple[dict[str, Column], Origin]:
        kept = {role: column._replace(codes=column.codes[chosen]) for role, column in columns.items()}
        return kept, origin._replace(numbers=origin.numbers[chosen])

    columns, origin = rows(np.any([column.codes >= 0 for column in columns.values()], axis=0))
    if len(origin.numbers) == 0:
        raise InputError(f"{origin.source}: the log has no rows")
    episode = np.zeros(len(origin.numbers), np.int32)
    if column := columns.get("episode"):
        column.refuse(column.codes < 0, origin, "every row needs its episode")
        episode = column.ranks()
    if "step" not in columns:
        order = np.argsort(episode, kind="stable")
        return *rows(order), episode[order]

    step = times = columns["step"].times(origin)
    if step is None:
        step = columns["step"].numbers(origin)
        columns["step"].refuse(step % 1 != 0, origin, "steps are whole numbers")
    order = np.lexsort((step, episode))
    (columns, origin), episode, step = rows(order), episode[order], step[order]
    follows = np.diff(episode, prepend=-1) == 0
    if times is not None:
        is_repeated = follows & (step == np.roll(step, 1))
        columns["step"].refuse(is_repeated, origin, "its episode has another row at that time")
        return columns, origin, episode
    expected = np.where(follows, np.roll(step, 1) + 1, step.min())
    for row in np.flatnonzero(step != expected)[:1]:
        which = f"episode {columns['episode'].text(row)[:40]!r}" if "episode" in columns else "the log"
        if step[row] < expected[row]:
            raise origin.error(
                row, f"{which} has step {step[row]:.0f} twice, also at {origin.place(row - 1)}"
            )
        raise origin.error(
            row,
            f"{which} has no step {expected[row]:.0f}. A step with a missing observation still needs its row,"
            " with that cell empty.",
        )
    return columns, origin, episode
