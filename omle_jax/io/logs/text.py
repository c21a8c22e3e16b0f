"""The table in a text file: its delimiter, its header, and the line of each row."""

import csv
import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from omle_jax.core.errors import InputError
from omle_jax.io.logs.cells import Origin, Table
from omle_jax.io.logs.header import HEADER_ROWS, likeness
from omle_jax.io.logs.options import Options, spelled

_DELIMITERS = ",;\t|"
_OPENING = 2**18  # characters within which the header must lie
_LITERAL = f"If quote marks are plain text in this file, say {spelled('quotes', 'literal')}."


def text_table(path: str, text: str, options: Options) -> Table:
    line, delimiter, header = _header(path, text[:_OPENING], options)
    if options.quotes != "literal" and ' "' in text:
        # Arrow takes a quote mark after a space for text.
        text = re.sub(rf'(?m)(^|[{delimiter}]) +"(?!"[^{delimiter}\n])', r'\1"', text)
    content = text.encode()
    begin, end = 0, len(content)
    for _ in range(line):
        begin = content.find(b"\n", begin) + 1 or end
    while end > begin and content[end - 1] in b" \n\x1a":
        end -= 1
    if begin == end:
        raise InputError(f"{path}: the log has no rows")
    body = pa.py_buffer(content).slice(begin, end - begin)
    lines = range(line + 1, line + 2 + content.count(b"\n", begin, end))
    read = partial(_columns, path, body, lines, delimiter, len(header), options.quotes)
    may_have_spacing = len(header) > 1 or re.search(r"\n\s*\n.", text) is not None
    return Table(header, f"{path}, line {line}", read, may_have_spacing)


def _header(path: str, opening: str, options: Options) -> tuple[int, str, list[str]]:
    """The number, delimiter and cells of the first line that is most like a header."""
    readings = [
        (number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for number, line in enumerate(opening.split("\n")[:HEADER_ROWS], start=1)
        for delimiter in _DELIMITERS
        if line.strip()
    ]
    if not readings:
        raise InputError(f"{path}: the file is empty")
    line, delimiter, cells = max(readings, key=lambda reading: likeness(reading[2], options))
    return line, delimiter, [cell.strip() for cell in cells]


def _columns(
    path: str, body: pa.Buffer, lines: range, delimiter: str, width: int, quotes: str | None, used: list[int]
) -> tuple[list[pa.ChunkedArray], Origin]:
    table, ragged = _parsed(path, body, lines, delimiter, width, quotes, used)
    count = len(table) + len(ragged)
    numbers = np.arange(lines.start, lines.start + count, dtype=np.int32)
    kept = np.delete(np.arange(count, dtype=np.int32), [row.number - 1 for row in ragged])
    spanning = []
    if count < len(lines):  # some cell holds a line break
        table, _ = _parsed(path, body, lines, delimiter, width, quotes, list(range(width)))
        breaks = np.zeros(count + 1, np.int32)
        for at, cells in enumerate(table.columns):
            breaks[kept + 1] += (own := np.asarray(pc.count_substring(cells, "\n")))
            spanning += [(kept[row], at, cells[row].as_py()) for row in np.flatnonzero(own)]
        numbers += breaks.cumsum()[:-1]
    origin = Origin(path, "line", numbers, delimiter)
    malformed = [row for row in ragged if row.text.strip(f" \t{delimiter}")]
    for row, at, cell in sorted(spanning) if quotes is None else ():
        is_open = (row, at) == (count - 1, width - 1) and body[-1] != ord('"')
        if (is_open or _holds_rows(cell, at, delimiter, width)) and not (
            malformed and malformed[0].number <= row
        ):
            raise origin.error(
                row,
                f"a quote mark opens a cell that takes in what looks like more rows: {cell[:60]!r}."
                f" {_LITERAL} If it is all one cell, say {spelled('quotes', 'enclose')}.",
            )
    for bad in malformed:
        hint = f". {_LITERAL}" if '"' in bad.text and quotes != "literal" else ""
        raise origin.error(
            bad.number - 1, f"{bad.actual_columns} cells, but the header has {width}: {bad.text[:60]!r}{hint}"
        )
    return [table[str(at)] for at in used], origin._replace(numbers=numbers[kept])


def _holds_rows(cell: str, position: int, delimiter: str, width: int) -> bool:
    """Whether a cell with line breaks has the rest of its own row, and the next row up to its column."""
    first, *later = cell.split("\n")
    has_next_row = any(line.count(delimiter) >= position for line in later)
    return (
        has_next_row and first.count(delimiter) >= width - 1 - position and cell.count(delimiter) >= width - 1
    )


def _parsed(
    path: str, body: pa.Buffer, lines: range, delimiter: str, width: int, quotes: str | None, used: list[int]
) -> tuple[pa.Table, list[pyarrow.csv.InvalidRow]]:
    """The used columns, and the rows that were left out for having another number of cells."""
    names, ragged = list(map(str, used)), []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            # With one thread the reader knows the number of a ragged row.
            pyarrow.csv.ReadOptions(use_threads=False, column_names=list(map(str, range(width)))),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char=False if quotes == "literal" else '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), include_columns=names),
        )
    except pa.ArrowInvalid:  # Arrow gives up on a cell that is longer than its blocks
        for number, line in zip(lines, body.to_pybytes().split(b"\n"), strict=True):
            if line.count(b'"') % 2:
                raise InputError(f"{path}, line {number}: a quote mark is never closed. {_LITERAL}") from None
        raise
    return table, ragged
