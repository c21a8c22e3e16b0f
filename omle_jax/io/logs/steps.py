"""Putting a log's rows in order, by episode and step."""

import itertools

import numpy as np
import pyarrow.compute as pc

from omle_jax.core.errors import InputError
from omle_jax.core.labels import EMPTY
from omle_jax.core.limits import check_size
from omle_jax.io.logs.cells import Rows
from omle_jax.io.logs.numbers import GAPS, floats, is_written_number, numbers, without_gaps
from omle_jax.io.logs.options import Options, spelled
from omle_jax.io.logs.times import are_dates, parsed_times, periods

_UNIX_TIME = 1e8  # seconds in 1973, and the most episodes in a run
_LEAST_SHARING = 1.25  # rows in a wave, on average; a row's own number is no wave
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"


def in_order(rows: Rows, options: Options) -> tuple[Rows, np.ndarray, np.ndarray, bool]:
    """The rows in order, each one's episode and step from 0, and whether the log is a panel."""
    episode = _episodes(rows, options)
    when = _steps(rows, options) if "step" in rows.columns else None
    descends = episode[1:] < episode[:-1]
    if when is not None:
        descends |= (episode[1:] == episode[:-1]) & (when[1:] < when[:-1])
    if descends.any():  # most logs are in order, and sorting is a fifth of the work
        order = np.argsort(episode, kind="stable") if when is None else np.lexsort((when, episode))
        rows, episode, when = rows.chosen(order), episode[order], None if when is None else when[order]
    follows = np.append(False, episode[1:] == episode[:-1])
    step = np.arange(len(episode), dtype=np.int32)
    late: np.ndarray | int = 0
    is_panel = False
    if when is not None:
        if is_panel := _is_panel(rows, when, follows, options):
            options = options._replace(gaps="missing")
        if (counts := _advances(rows, when, follows, options)) is not None:
            check_size(f"{rows.origin.source}: with its missing steps, the log", int(counts.sum()))
            step[0], step[1:][~follows[1:]], step[follows] = 0, 0, counts
            step = step.cumsum(dtype=np.int32)
        if "episode" in rows.columns and np.any(when[~follows] != when[0]):
            _refuse_split_episodes(rows)
            if not is_panel:
                late = _late_starts(rows, when[~follows], np.flatnonzero(~follows), options)
    return rows, episode, step - (step[~follows] - late)[episode], is_panel


def _episodes(rows: Rows, options: Options) -> np.ndarray:
    """Each row's rank among the ids, by value if all are numbers."""
    if (column := rows.columns.get("episode")) is None:
        return np.zeros(len(rows.origin.numbers), np.int32)
    column.refuse(column.codes < 0, rows.origin, "every row needs its episode")
    column.refuse(
        column.holds((*EMPTY, *GAPS) if options.missing is None else options.missing),
        rows.origin,
        f"every row needs its episode. If that is an id, say {spelled('missing', [])}",
    )
    values = floats(column.texts)
    order = np.argsort(values, kind="stable") if np.isfinite(values).all() else pc.sort_indices(column.texts)
    return np.argsort(np.asarray(order)).astype(np.int32)[column.codes]


def _steps(rows: Rows, options: Options) -> np.ndarray:
    """Numbers, or times."""
    column, origin = without_gaps(rows.columns["step"], options), rows.origin
    column.refuse(column.codes < 0, origin, "every row needs its step")
    is_number = np.isfinite(floats(column.texts[:1])).all()
    if are_dates(column) and (not is_number or column.matches(_COMPACT_DATE).all()):
        return parsed_times(column, origin, options)
    if not is_written_number(column.sample())[0]:
        way = f"If the rows are in order, say {spelled('step', None)}"
        column.refuse(column.codes == 0, origin, f"steps are whole numbers, or dates with a year. {way}")
    steps = numbers(column, rows, options)
    if steps.min() >= _UNIX_TIME and steps.max() < 9e18:
        to_nanoseconds = 1000 ** max(0, int(np.log10(9e18 / steps.max()) // 3))
        whole = steps.astype(np.int64)
        return (whole * to_nanoseconds + ((steps - whole) * to_nanoseconds).astype(int)).view(
            "datetime64[ns]"
        )
    if options.spacing is not None:
        waves = (steps - steps.min()) / options.spacing
        column.refuse(
            np.abs(waves - waves.round()) > 1e-6, origin, f"steps must lie {options.spacing:g} apart"
        )
        return steps if options.spacing == 1 else waves.round()
    if options.gaps != "ignore":
        hint = f"steps are whole numbers. If these only give the order, say {spelled('gaps', 'ignore')}"
        column.refuse(steps != np.floor(steps), origin, hint)
    return steps


def _is_panel(rows: Rows, when: np.ndarray, follows: np.ndarray, options: Options) -> bool:
    """Whether some episodes enter late, or skip a wave that others attend."""
    if options.gaps is not None or when.dtype.kind == "M" or not _is_passive(rows):
        return False
    if options.spacing is not None:
        return True
    advances = np.diff(when)[follows[1:]]
    if not len(advances) or (np.all(advances == 1) and np.all(when[~follows] == when[0])):
        return False
    waves = np.unique(when)
    is_shared = len(when) >= _LEAST_SHARING * len(waves) and np.all(np.diff(waves) == 1)
    return bool(is_shared and np.mean(advances == 1) >= 0.5)


def _advances(rows: Rows, when: np.ndarray, follows: np.ndarray, options: Options) -> np.ndarray | None:
    """For each row that follows another, by how many steps. None if that is 1 for all."""
    column, origin, are_times = rows.columns["step"], rows.origin, when.dtype.kind == "M"
    for row in np.flatnonzero(follows[1:] & (when[1:] == when[:-1]))[:1] + 1:
        raise origin.error(
            row, f"{_which(rows, row)} has step {column.text(row)} twice, also at {origin.place(row - 1)}"
        )
    if options.gaps == "ignore":
        return None
    counts = periods(when, follows) if are_times else np.diff(when)[follows[1:]]
    if counts is None and options.gaps == "missing":
        raise origin.error(
            0, f"the times are irregular, so no step can be missing: say {spelled('gaps', 'ignore')}"
        )
    if counts is None or not (skips := counts > 1).any():
        return None
    if options.gaps == "missing" and _is_passive(rows):
        return counts
    row = int(np.flatnonzero(follows)[skips.argmax()])
    absent = (
        f"between {column.text(row - 1)} and {column.text(row)}"
        if are_times or options.spacing
        else f"{when[row - 1] + 1:.0f}"
    )
    error = _gap(rows, row, absent, "each row is the next step")
    if not are_times and (least := np.gcd.reduce(counts.clip(max=2**53).astype(np.int64))) > 1:
        raise InputError(f"{error} If steps lie {least} apart, say {spelled('spacing', str(least))}.")
    raise error


def _late_starts(rows: Rows, starts: np.ndarray, firsts: np.ndarray, options: Options) -> np.ndarray | int:
    """The steps before each episode's first row. Where most count from 0 or 1, the others lack rows."""
    if starts.dtype.kind == "M" or options.gaps == "ignore" or starts.min() not in (0, 1):
        return 0
    late = starts - starts.min()
    if np.mean(late == 0) <= 0.5:
        return 0
    if options.gaps == "missing" and _is_passive(rows):
        check_size(f"{rows.origin.source}: with its missing steps, the log", int(late.max()))
        return late.astype(np.int32)
    raise _gap(
        rows, firsts[np.argmax(late > 0)], f"{starts.min():.0f}", "each episode starts at its first row"
    )


def _is_passive(rows: Rows) -> bool:
    """Whether a step that has no row lacks only its observation."""
    return not any(len(rows.columns[role].texts) for role in ("action", "reward") if role in rows.columns)


def _which(rows: Rows, row: int) -> str:
    return f"episode {rows.columns['episode'].text(row)[:40]!r}" if "episode" in rows.columns else "the log"


def _gap(rows: Rows, row: int, absent: str, otherwise: str) -> InputError:
    way = "add its row, with what was done and paid and an empty observation"
    return rows.origin.error(
        row,
        f"{_which(rows, row)} has no step {absent}. If that step took place unobserved,"
        f" {'say ' + spelled('gaps', 'missing') if _is_passive(rows) else way}."
        f" If {otherwise}, say {spelled('gaps', 'ignore')}.",
    )


def _refuse_split_episodes(rows: Rows) -> None:
    """Where episodes may start at any step, nothing else shows that an id was typed in two ways."""
    column = rows.columns["episode"]
    plain = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(column.texts, "NFKC")), r"\.0*$", "")
    if len(pc.unique(plain)) == len(plain):
        return
    alike = column.reworded(plain)
    firsts = np.flatnonzero(np.diff(column.codes, prepend=-1))
    firsts = firsts[np.argsort(alike.codes[firsts], kind="stable")]
    steps = rows.columns["step"].codes
    for one, other in itertools.pairwise(firsts.tolist()):
        if alike.codes[one] == alike.codes[other] and steps[one] != steps[other]:
            raise column.error(
                other,
                rows.origin,
                f"{rows.origin.place(one)} has {column.text(one)[:40]!r}. If they are one episode, spell"
                " them alike. If not, give them ids that differ more",
            )
