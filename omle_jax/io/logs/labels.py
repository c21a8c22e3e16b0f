"""A column's cells as labels."""

import re
import warnings

import numpy as np

from omle_jax.core.labels import EMPTY, Labels, in_natural_order, label_of, look_alikes, positions
from omle_jax.core.limits import MAX_LABELS
from omle_jax.io.logs.cells import Column, Origin
from omle_jax.io.logs.numbers import GAPS, NUMBER
from omle_jax.io.logs.options import Options, spelled

_WHOLE = re.compile(r"(-?\d+)\.0*")  # a column with gaps leaves pandas and spreadsheets as floats
_REGION = re.compile(r"(?!OK|NO|ON|UP|GO|HI|LO)[A-Z]{2}|EMEA|APAC|LATAM")
_GAPS_AMONG_NUMBERS = ("None", "none", "missing", "Missing")


def markers(column: Column) -> set[str]:
    """What may mark a gap. Beside a plus, a minus is a test's result."""
    return {*EMPTY, *GAPS} - ({"-"} if column.among(["+"]) else set())


def without_missing(column: Column, origin: Origin, options: Options) -> Column:
    """With empty cells for the markers of a gap. One that could be a label is refused."""
    if options.missing is not None:
        return column.without(options.missing)
    rest = column.without((*EMPTY, *GAPS, *_GAPS_AMONG_NUMBERS))
    if rest is column:
        return column
    others, doubtful = rest.texts[:MAX_LABELS].to_pylist(), markers(column) - set(EMPTY)
    if others and all(re.match(NUMBER, text) for text in others):
        doubtful.update(_GAPS_AMONG_NUMBERS)
    if all(map(str.isupper, others)) and any(map(_REGION.fullmatch, others)):
        doubtful.add("NA")
    refuse_markers(column, column.holds(doubtful), origin, "If it marks a missing value, {missing}.")
    return column.without(EMPTY)


def refuse_markers(column: Column, wrong: np.ndarray, origin: Origin, if_missing: str) -> None:
    if wrong.any():
        marker = column.text(row := int(wrong.argmax()))
        rest = [each for each in column.among(EMPTY) if each != marker]
        if_missing = if_missing.format(missing=f"say {spelled('missing', [marker, *rest])}")
        raise column.error(
            row,
            origin,
            f"that may be a gap or a label. {if_missing} If it is a label, say {spelled('missing', rest)}.",
        )


def labelled(column: Column, origin: Origin, are_numbers: bool = False) -> tuple[np.ndarray, Labels]:
    """Each row's position among the sorted labels, and those labels."""
    if len(column.texts) > MAX_LABELS:
        raise column.error(
            int(np.argmax(column.codes >= 0)),
            origin,
            f"the column has {len(column.texts):,} different values; the limit is {MAX_LABELS:,} labels",
        )
    written = column.texts.to_pylist()
    short = [whole[1] if (whole := _WHOLE.fullmatch(text)) else text for text in written]
    # 250 and 250.0 are one number, but two diagnoses.
    is_safe = are_numbers or len(set(short)) == len(short)
    texts = tuple(map(label_of, short if is_safe else written))
    labels = in_natural_order(set(texts))
    if alike := look_alikes(labels):
        warnings.warn(
            f"{origin.source}: column '{column.name}' has both {alike[0]!r} and {alike[1]!r}, which count"
            " as different labels",
            stacklevel=1,
        )
    return column.by_row(positions(texts, labels), -1), labels


def refuse_ids(column: Column, origin: Origin, way_out: str) -> None:
    """Labels recur. The shorter a log is, the more of them appear only once."""
    distinct, filled = len(column.texts), np.count_nonzero(column.codes >= 0)
    if distinct > min(max(16, 0.8 * filled), max(100, 0.5 * filled)):
        column.refuse(
            column.codes >= 0,
            origin,
            f"the column has {distinct:,} different values in {filled:,} rows, so it looks like a measurement"
            f" or an id. {way_out}",
        )
