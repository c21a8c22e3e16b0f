"""Rows of results as CSV or Markdown, in which a user's text stays text."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence

Rows = Sequence[Sequence[object]]  # the first is the header

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def spread_out(row: Mapping[str, object]) -> dict[str, object]:
    """With a column for each number of a list, such as value_0 and value_1 for two players."""
    cells: dict[str, object] = {}
    for name, cell in row.items():
        if isinstance(cell, list | tuple):
            cells |= {f"{name}_{at}": each for at, each in enumerate(cell)}
        else:
            cells[name] = cell
    return cells


def under_one_header(records: Sequence[Mapping[str, object]]) -> Rows:
    header = list(dict.fromkeys(name for record in records for name in record))
    return [header, *(list(map(record.get, header)) for record in records)]


def csv_text(rows: Rows) -> str:
    def cell(value: object) -> str:
        is_formula = isinstance(value, str) and value.startswith(_FORMULA_STARTS)
        return "'" * is_formula + _worded(value, ".9g")

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()


def markdown_text(rows: Rows) -> str:
    def line(row: Sequence[object]) -> str:
        cells = (" ".join(_worded(value, ".4g").split()) for value in row)
        return "| " + " | ".join(re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", cell) for cell in cells) + " |\n"

    return line(rows[0]) + "|---" * len(rows[0]) + "|\n" + "".join(map(line, rows[1:]))


def _worded(value: object, form: str) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else format(value, form)
    return "" if value is None else str(value)
