"""Whether a log's observations are labels or measurements, and their values."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omle_jax.core.labels import Names, are_integers, label_of
from omle_jax.io.logs.cells import Column, Origin, Rows
from omle_jax.io.logs.header import PART
from omle_jax.io.logs.labels import labelled, refuse_ids, without_missing
from omle_jax.io.logs.numbers import (
    floats,
    has_mostly_numbers,
    in_plain_digits,
    may_hold_pairs,
    values_of,
    within_limit,
    without_gaps,
)
from omle_jax.io.logs.options import Options, folded, spelled
from omle_jax.io.logs.variables import mixed

_SCALE = 12  # the most levels of a rating scale or a short list of codes
_CODE = r"^[A-Za-z]+[-.]?\d[\w.-]*$|^\d+\+$"  # such as V10 or 3+
_WITH_UNIT = r"^[+-]?\d+(?:[.,]\d+)? ?(?P<unit>[^\d\s.,]\D*)$"
LABELS, MEASUREMENT, EITHER = "labels", "measurement", "either"


def observations(rows: Rows, options: Options) -> tuple[np.ndarray, Names]:
    """Each row's position among the labels, or its vector."""
    columns, origin = rows.numbered(PART), rows.origin
    is_listed = options.renamed["observation"] and len(columns) > 1
    if is_listed or options.counts:
        vectors, variables = mixed(columns, rows, options)
        return vectors, Names(columns=variables.names, variables=variables)
    if options.labels:
        return _symbols(columns, rows, options)
    plain = [without_gaps(column, options) for column in columns]
    if_labels = f"If they are labels, say {_as('labels', columns)}."
    if not options.numeric and not any(map(has_mostly_numbers, plain)):
        for column in plain:
            _refuse_units(column, origin, if_labels)
            refuse_ids(column, origin, f"If so, cut it into bins. {if_labels}")
        return _symbols(columns, rows, options)
    digits = [in_plain_digits(column, rows, options, f". {if_labels}") for column in plain]
    kinds = [MEASUREMENT] if options.numeric else list(map(_kind, digits))
    either = f"If they are measurements, say {_as('numeric', columns)}. {if_labels}"
    if kinds == [LABELS]:
        refuse_ids(digits[0], origin, either)
        return _symbols(columns, rows, options, are_numbers=np.isfinite(floats(digits[0].texts)).all())
    if MEASUREMENT not in kinds or (not options.numeric and may_hold_pairs(plain[0], origin, options)):
        odd = digits[0].by_row(np.isinf(floats(digits[0].texts)), False)
        row = int(np.argmax(odd if odd.any() else plain[0].codes >= 0))
        raise plain[0].error(row, origin, f"the observations could be measurements or labels. {either}")
    points = [within_limit(values_of(_filled(column, origin), origin), column, origin) for column in digits]
    return np.column_stack(points), Names(columns=tuple(folded(column.name) for column in columns))


def _as(kind: str, columns: list[Column]) -> str:
    return spelled(kind, [column.name for column in columns])


def _filled(column: Column, origin: Origin) -> Column:
    if not len(column.texts):
        raise column.empty_error(origin)
    return column


def _kind(column: Column) -> str:
    """Of a column of mostly numbers. Codes are whole, and few or counted up from 0 or 1."""
    values = floats(column.texts)
    is_number = np.isfinite(values)
    numbers, filled = values[is_number], np.count_nonzero(column.codes >= 0)
    are_whole, recur = np.all(numbers == np.floor(numbers)), filled >= 2 * len(values)
    has_zeros = column.sample().matches(r"^0\d+$").any()  # as in 007
    if is_number.all() and not (are_whole or recur or has_zeros):
        return MEASUREMENT
    if not is_number.any() or (has_zeros and are_whole):
        return LABELS
    levels = np.unique(numbers)
    gaps = np.diff(levels) if len(levels) > 1 else np.ones(1)
    # Readings that recur fill the grid of their rounding, which codes such as 401.9 do not.
    is_sparse = len(levels) <= _SCALE or (recur and np.median(gaps) > 2.5 * gaps.min())
    if is_sparse and not is_number.all() and column.matches(_CODE)[~is_number].all():
        return LABELS
    if not are_whole:
        return EITHER if is_sparse or has_zeros or len(levels) < len(values) else MEASUREMENT
    pointed = values[is_number & column.matches(r"\.")]
    if len(np.unique(pointed)) < len(pointed):  # 250.0 beside 250.00
        return EITHER
    is_counted = levels[0] in (0, 1) and np.median(gaps) <= 2
    is_scale = len(levels) <= 3 or np.abs(levels).max() <= _SCALE or (recur and np.median(gaps) > 2)
    return LABELS if is_counted or (is_scale and len(levels) <= _SCALE) else EITHER


def _refuse_units(column: Column, origin: Origin, if_labels: str) -> None:
    parts = pc.extract_regex(column.sample().texts, _WITH_UNIT)
    if len(parts) > _SCALE and not parts.null_count and len(pc.unique(parts.field("unit"))) == 1:
        complaint = f"if these are measurements, move the unit to the header. {if_labels}"
        column.refuse(column.codes >= 0, origin, complaint)


def _symbols(
    columns: list[Column], rows: Rows, options: Options, are_numbers: bool = False
) -> tuple[np.ndarray, Names]:
    origin = rows.origin
    columns = [_filled(without_missing(column, origin, options), origin) for column in columns]
    if are_numbers:
        columns = [in_plain_digits(column, rows, options) for column in columns]
    parts = [labelled(column, origin, options.case, are_numbers) for column in columns]
    if len(parts) == 1:
        return parts[0][0], Names(observations=parts[0][1])
    codes = np.column_stack([codes for codes, _ in parts])
    is_seen = (codes >= 0).any(1)
    for column in columns:
        column.refuse(
            is_seen & (column.codes < 0), origin, "a label in several columns needs all or none of them"
        )
    combinations, places = np.unique(codes[is_seen], axis=0, return_inverse=True)
    # Worded as a simulator's tuples are, so that a log of its episodes meets a model of it.
    words = [list(map(int, labels)) if are_integers(labels) else labels for _, labels in parts]
    texts = [label_of([own[at] for own, at in zip(words, each, strict=True)]) for each in combinations]
    joint = np.full(len(codes), -1, np.int32)
    joint[is_seen] = places.ravel()
    seen, labels = labelled(
        Column(", ".join(column.name for column in columns), pa.array(texts), joint), origin, "keep"
    )
    return seen, Names(observations=labels)
