"""A column's cells as numbers and as flags."""

from string import ascii_lowercase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omle_jax.core.labels import EMPTY
from omle_jax.core.limits import MAX_MEASUREMENT
from omle_jax.io.logs.cells import Column, Origin, Rows
from omle_jax.io.logs.options import Options, spelled

NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# Gaps as SAS, Stata, databases, spreadsheets and people write them. Among labels, each could be one.
GAPS: tuple[str, ...] = (".", "-", "--", "–", "—", "?", "\\N", "na", "n.a.", "N/a", "NAN", "Null", "NaT")
GAPS += ("#DIV/0!", "#VALUE!", "#NULL!", "#NUM!", "#REF!", *(f".{letter}" for letter in ascii_lowercase))

_SPACES = " '’\u00a0\u202f"
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # the decimal mark, and the one between thousands
_WRITTEN = {
    name: rf"^[+−-]?((\d+|[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][+-]?\d+)?$"
    for name, (mark, other) in _MARKS.items()
}
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), 1)
_FLAGS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), 0)


def without_gaps(column: Column, options: Options) -> Column:
    """For a column in which no marker of a gap could be a value."""
    return column.without((*EMPTY, *GAPS, *(options.missing or ())))


def floats(texts: pa.Array) -> np.ndarray:
    """Infinite for a text that is no plain number."""
    try:
        values = texts.cast(pa.float64())
    except pa.ArrowInvalid:
        values = pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, "inf").cast(pa.float64())
    return np.nan_to_num(np.asarray(values), nan=np.inf, posinf=np.inf, neginf=np.inf)


def is_written_number(column: Column) -> np.ndarray:
    """For each distinct text, with either decimal mark."""
    return column.matches("|".join(_WRITTEN.values()))


def has_mostly_numbers(column: Column) -> bool:
    return 2 * is_written_number(column.sample()).sum() > len(column.sample().texts)


def may_hold_pairs(column: Column, origin: Origin, options: Options) -> bool:
    """Whether a cell such as 3,4 is as likely a place on a grid as a number."""
    has_decimal_commas = options.decimal is not None or origin.delimiter in (";", "\t")
    return not has_decimal_commas and bool(column.sample().matches(r"^-?\d+,\d+$").all())


def in_plain_digits(column: Column, rows: Rows, options: Options, way_out: str = "") -> Column:
    """With its numbers written as 1234.5."""
    mark = options.decimal or _decimal_mark(column, rows)
    if mark == "point" and _are_plain(column.texts):
        return column
    decimal, thousands = _MARKS[mark]
    texts = pc.replace_substring_regex(column.texts, f"[{thousands}{_SPACES}]", "")
    texts = pc.replace_substring(pc.replace_substring(texts, decimal, "."), "−", "-")
    is_written = column.matches(_WRITTEN[mark])
    column.refuse(
        column.by_row(~is_written & column.matches(NUMBER), False),
        rows.origin,
        f"the other numbers have a decimal comma{way_out}",
    )
    return column.reworded(pc.if_else(is_written, texts, column.texts))


def numbers(column: Column, rows: Rows, options: Options, complaint: str = "") -> np.ndarray:
    """NaN for an empty cell."""
    column = in_plain_digits(without_gaps(column, options), rows, options)
    return values_of(column, rows.origin, complaint)


def values_of(column: Column, origin: Origin, complaint: str = "") -> np.ndarray:
    values = column.by_row(floats(column.texts), np.nan)
    if (wrong := np.isinf(values)).any():
        marker = spelled("missing", [column.text(row := int(wrong.argmax()))[:40]])
        raise column.error(
            row,
            origin,
            complaint or f"expected a plain number, such as 1234.5. If it marks a gap, say {marker}",
        )
    return values


def within_limit(values: np.ndarray, column: Column, origin: Origin) -> np.ndarray:
    column.refuse(np.abs(values) > MAX_MEASUREMENT, origin, f"the limit is {MAX_MEASUREMENT:g} either way")
    return values


def are_flags(column: Column) -> bool:
    texts = column.without((*EMPTY, *GAPS)).texts
    return 0 < len(texts) <= len(_FLAGS) and all(text.lower() in _FLAGS for text in texts.to_pylist())


def flags(column: Column, origin: Origin, options: Options) -> np.ndarray:
    column = without_gaps(column, options)
    meanings = [_FLAGS.get(text.lower().replace(",", "."), -1) for text in column.texts.to_pylist()]
    values = column.by_row(np.array(meanings, np.int8), 0)
    column.refuse(values < 0, origin, "expected true or false")
    return values > 0


def _are_plain(texts: pa.Array) -> bool:
    try:
        texts.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def _shown_marks(column: Column) -> set[str]:
    """The decimal marks that some number can only be read with."""
    point, comma = (column.matches(_WRITTEN[mark]) for mark in _MARKS)
    return {mark for mark, only in (("point", point & ~comma), ("comma", comma & ~point)) if only.any()}


def _decimal_mark(column: Column, rows: Rows) -> str:
    """By the column's own numbers; if those are all like 1.250, by the other columns' and the delimiter."""
    if not (own := _shown_marks(column.sample())):
        marked = np.logical_or(*(pc.match_substring(column.texts, mark) for mark in ".,"))
        own = _shown_marks(column) if marked.any() else {"point"}
    if own:
        return "comma" if "comma" in own else "point"
    if not (marked := marked & column.matches(_WRITTEN["point"])).any():
        return "point"
    others = (other for role, other in rows.columns.items() if role != "episode")
    shown, delimiter = set().union(*(_shown_marks(other.sample()) for other in others)), rows.origin.delimiter
    row = int(column.by_row(marked, False).argmax())
    written = "comma" if "," in column.text(row) else "point"
    # Between tabs either mark is usual, but a program that writes 1.250 for 1.25 writes 980.000 too.
    is_mixed = delimiter in ("\t", "|") and column.matches(r"^[+-]?[1-9]\d*$").any()
    usual = "comma" if delimiter == ";" else None if is_mixed else "point"
    if shown == {written} or (not shown and usual == written):
        return written
    other = "point" if written == "comma" else "comma"
    raise column.error(
        row,
        rows.origin,
        f"if that is a decimal {written}, say {spelled('decimal', written)}."
        f" If it stands between thousands, say {spelled('decimal', other)}.",
    )
