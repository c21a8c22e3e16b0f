"""Reading a log of episodes from CSV, TSV or Parquet."""

import codecs
import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from omle_jax.core.episodes import Episodes, labelled_episodes
from omle_jax.core.errors import InputError
from omle_jax.io.cells import Column, Origin
from omle_jax.io.files import complaints_about, decoded
from omle_jax.io.frames import Renamed, episode_arrays, find_columns, folded, wanted_columns

PARQUET_MAGIC = b"PAR1"
_DELIMITERS = ",;\t|"
_OPENING_BYTES, _OPENING_LINES = 2**16, 30  # within which the header must lie


def read_log(path: str | Path, **columns: str | Sequence[str] | None) -> Episodes:
    """The episodes in a file with a row for each step: the action, and then the observation that followed.

    Args:
        path: a CSV, TSV or Parquet file.
        **columns: the file's own name for `episode`, `step`, `action`, `observation`, `reward`, `weight` or
            `terminated`. None says that it has no such column. `numeric` lists the columns of a vector
            observation, in place of `observation`.
    """
    with complaints_about(path), open(path, "rb") as file:
        opening = file.read(_OPENING_BYTES)
    try:
        found = (
            _parquet_columns(str(path), columns)
            if opening.startswith(PARQUET_MAGIC)
            else _text_columns(str(path), decoded(opening, path), columns)
        )
    except (pa.ArrowException, OSError, csv.Error) as error:
        raise InputError(f"{path}: the log cannot be read: {str(error).splitlines()[0]}") from None
    pa.default_memory_pool().release_unused()
    return labelled_episodes(*episode_arrays(*found))


def _parquet_columns(path: str, renamed: Renamed) -> tuple[dict[str, Column], Origin]:
    file = pyarrow.parquet.ParquetFile(path)
    header = file.schema_arrow.names
    columns = {
        role: Column.of(header[position], file.read([header[position]])[0])
        for role, position in find_columns(header, renamed, path).items()
    }
    return columns, Origin(path, "row", np.arange(1, file.metadata.num_rows + 1, dtype=np.int32))


def _text_columns(path: str, opening: str, renamed: Renamed) -> tuple[dict[str, Column], Origin]:
    line, delimiter, header = _header(path, opening, renamed)
    found, blank, malformed = find_columns(header, renamed, f"{path}, line {line}"), [], []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f" \t\x1a{delimiter}"):
            malformed.append(row)
            return "error"
        blank.append(row.number)
        return "skip"

    used = [str(position) for position in set(found.values())]
    try:
        table = pyarrow.csv.read_csv(
            _as_utf8(path),
            # With one thread the reader knows the line of a malformed row.
            pyarrow.csv.ReadOptions(
                use_threads=False, skip_rows=line, column_names=list(map(str, range(len(header))))
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(used, pa.string()), include_columns=used),
        )
    except pa.ArrowInvalid as error:
        for row in malformed:
            raise InputError(
                f"{path}, line {row.number}: {row.actual_columns} cells, but the header has {len(header)}:"
                f" {row.text[:60]!r}"
            ) from None
        if "Empty CSV" in str(error) or "Could not skip" in str(error):
            raise InputError(f"{path}: the log has no rows") from None
        raise
    lines = np.arange(line + 1, line + 1 + len(table) + len(blank), dtype=np.int32)
    columns = {role: Column.of(header[at].strip(), table[str(at)]) for role, at in found.items()}
    origin = Origin(path, "line", lines[~np.isin(lines, blank)], decimal_comma=delimiter == ";")
    for column in columns.values():
        column.refuse(column.containing("\ufffd"), origin, "save the file as UTF-8")
    return columns, origin


def _as_utf8(path: str) -> pa.NativeFile:
    """Other bytes become U+FFFD, as in `decoded`. In a ragged row, pyarrow would print a traceback."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return pa.TransformInputStream(pa.OSFile(path), lambda part: decoder.decode(part, not part).encode())


def _header(path: str, opening: str, renamed: Renamed) -> tuple[int, str, list[str]]:
    """The number, delimiter and cells of the first line that names the most columns that a log has."""
    wanted = set(wanted_columns(renamed).values())
    readings = [
        (number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for number, line in enumerate(opening.split("\n")[:_OPENING_LINES], start=1)
        for delimiter in _DELIMITERS
        if line.strip()
    ]
    if not readings:
        raise InputError(f"{path}: the file is empty")
    return max(readings, key=lambda reading: (len(wanted & set(map(folded, reading[2]))), len(reading[2])))
