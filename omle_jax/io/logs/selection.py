"""Taking a log's columns and rows out of a table. Only a row that is blank throughout is left out."""

import re

import numpy as np
import pyarrow as pa

from omle_jax.core.errors import InputError
from omle_jax.io.logs.cells import Column, Origin, Rows, Table
from omle_jax.io.logs.header import find_columns, is_it, words_of
from omle_jax.io.logs.numbers import are_flags, floats
from omle_jax.io.logs.options import Options, folded, spelled

_ENDINGS = {"done", "dones", "terminal", "terminals", "terminated", "termination", "ended", "finished"}
_TOTAL = r"(?i)^(grand |sub-?)?(totals?|totale|totaal|sum|summe|suma|gesamt|mean|average)(:|\s|$)"
_NEXT = re.compile(r"next (obs|observation|state)s?|(obs|observation|state) next")


def rows_of(table: Table, options: Options) -> Rows:
    found = find_columns(table.header, options, table.header_place)
    spare = [at for at in range(len(table.header)) if at not in found.values()]
    endings = [at for at in spare if _ENDINGS.intersection(words_of(table.header[at]))]
    if "terminated" in found or "terminated" in options.renamed:
        endings = []
    # Where a row of totals says what it is. A frame's other columns may hold anything.
    leading = found.get("episode", 0 if table.may_have_spacing else min(found.values()))
    read, origin = _read(table, sorted({*found.values(), *endings, leading}))
    for at in (at for at in endings if are_flags(read[at])):
        raise is_it("terminated", table.header[at], table.header_place)
    rows = Rows({role: read[found[role]] for role in sorted(found, key=found.__getitem__)}, origin)
    _refuse_totals(read[leading], "episode" in found, leading in found.values(), origin)
    rows = _without_blanks(rows, table, spare, options)
    if len(rows.origin.numbers) == 0:
        raise InputError(f"{origin.source}: the log has no rows")
    _refuse_headers(rows)
    following = any(_NEXT.fullmatch(" ".join(words_of(table.header[at]))) for at in spare)
    return rows._replace(has_next_observation=following)


def _read(table: Table, used: list[int]) -> tuple[dict[int, Column], Origin]:
    cells, origin = table.read(used)
    columns = {}
    for at in used:
        try:
            columns[at] = Column.of(table.header[at], cells.pop(0))
        except (pa.ArrowException, TypeError) as error:
            raise InputError(
                f"{origin.source}: column '{table.header[at]}' must hold text or numbers: {error}"
            ) from None
    return columns, origin


def _without_blanks(rows: Rows, table: Table, spare: list[int], options: Options) -> Rows:
    filled = np.any([column.codes >= 0 for column in rows.columns.values()], axis=0)
    # With neither column, a row's place is all that makes it a step.
    are_steps = not {"episode", "step"} & set(rows.columns)
    if filled.all() or (are_steps and not table.may_have_spacing):
        return rows
    for column in _read(table, spare)[0].values() if spare else ():
        filled |= column.codes >= 0
    inside = np.maximum.accumulate(filled[::-1])[::-1]
    if are_steps and options.gaps is None and (blank := inside & ~filled).any():
        raise rows.origin.error(
            int(blank.argmax()),
            f"this row is blank. If it is a step that went unobserved, say {spelled('gaps', 'missing')}."
            f" If it is no step, say {spelled('gaps', 'ignore')}.",
        )
    return rows.chosen(inside if are_steps and options.gaps == "missing" else filled)


def _refuse_totals(column: Column, is_episode: bool, is_used: bool, origin: Origin) -> None:
    totals = column.matches(_TOTAL).copy()
    if is_episode and len(totals) > 2 and np.isfinite(floats(column.texts[:-1])).all():
        totals[-1] = np.isinf(floats(column.texts[-1:]))[0]  # a word in any language, below numbers
    if not totals.any():
        return
    counts = np.bincount(column.codes + 1, minlength=len(totals) + 1)[1:]
    suspect = column.by_row(totals & (counts == 1), False)
    if is_used and not is_episode:  # 'average' may be a label
        suspect &= column.by_row(column.matches("(?i)total"), False)
        suspect[:-1] = False
    column.refuse(
        suspect, origin, "this looks like a row of totals. Delete it, or if it is a step, reword that cell"
    )


def _refuse_headers(rows: Rows) -> None:
    """Files that were joined end to end have their header more than once."""
    repeated = np.ones(len(rows.origin.numbers), bool)
    for column in rows.columns.values():
        repeated &= column.holds({column.name, folded(column.name)})
        if not repeated.any():
            return
    raise rows.origin.error(int(repeated.argmax()), "this row repeats the header: delete it")
