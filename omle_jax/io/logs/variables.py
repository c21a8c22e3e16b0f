"""Columns whose kinds the user has declared: the parts of an observation, and covariates."""

import numpy as np

from omle_jax.core.limits import MAX_COUNT
from omle_jax.core.variables import COUNT, MEASUREMENT, Kind, Variables
from omle_jax.io.logs.cells import Column, Rows
from omle_jax.io.logs.labels import labelled, refuse_ids, without_missing
from omle_jax.io.logs.numbers import has_mostly_numbers, numbers, within_limit, without_gaps
from omle_jax.io.logs.options import Options, spelled

Read = tuple[np.ndarray, Kind]


def mixed(columns: list[Column], rows: Rows, options: Options) -> tuple[np.ndarray, Variables]:
    """Of the columns of labels, then those of measurements, and then those of counts."""
    readers = [_measurements] * len(options.numeric) + [_counts] * len(options.counts)
    readers = [_labels] * (len(columns) - len(readers)) + readers
    found = [read(column, rows, options) for read, column in zip(readers, columns, strict=True)]
    for column, (values, _) in zip(columns, found, strict=True):
        if np.isnan(values).all():
            raise column.empty_error(rows.origin)
    return _together(columns, found)


def covariates(columns: list[Column], rows: Rows, options: Options) -> tuple[np.ndarray, Variables]:
    """A column of numbers is one term, unless its type or a leading zero shows that they are codes."""
    found = []
    for column in columns:
        are_codes = column.is_categorical or column.sample().matches(r"^0\d+$").any()
        read = _terms if has_mostly_numbers(without_gaps(column, options)) and not are_codes else _labels
        found.append(read(column, rows, options))
        complaint = "a covariate needs a value in every row. Fill it in, or leave this episode out"
        column.refuse(np.isnan(found[-1][0]), rows.origin, complaint)
    return _together(columns, found)


def _together(columns: list[Column], found: list[Read]) -> tuple[np.ndarray, Variables]:
    values, kinds = zip(*found, strict=True)
    return np.column_stack(values), Variables(tuple(column.name for column in columns), kinds)


def _labels(column: Column, rows: Rows, options: Options) -> Read:
    column = without_missing(column, rows.origin, options)
    refuse_ids(column, rows.origin, f"If it is an observed number, say {spelled('numeric', [column.name])}")
    codes, labels = labelled(column, rows.origin, options.case)
    return np.where(codes < 0, np.nan, codes), labels


def _measurements(column: Column, rows: Rows, options: Options, complaint: str = "") -> Read:
    return within_limit(numbers(column, rows, options, complaint), column, rows.origin), MEASUREMENT


def _terms(column: Column, rows: Rows, options: Options) -> Read:
    complaint = "a covariate of numbers needs a plain one, such as 1234.5, in every row"
    return _measurements(column, rows, options, complaint)


def _counts(column: Column, rows: Rows, options: Options) -> Read:
    values, otherwise = numbers(column, rows, options), f"say {spelled('numeric', [column.name])}"
    if (is_negative := values < 0).any():
        marker = spelled("missing", [column.text(int(is_negative.argmax()))])
        column.refuse(
            is_negative, rows.origin, f"a count cannot be negative. If that marks a gap, say {marker}"
        )
    column.refuse(values % 1 > 0, rows.origin, f"a count is a whole number. For measurements, {otherwise}")
    column.refuse(
        values > MAX_COUNT, rows.origin, f"the limit of a count is {MAX_COUNT:,}. For more, {otherwise}"
    )
    return values, COUNT
