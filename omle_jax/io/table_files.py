"""Tables as CSV or Parquet files. In CSV, a user's text stays text when a spreadsheet opens it."""

import codecs
import io
import warnings
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from omle_jax.core.errors import InputError
from omle_jax.io.files import write_whole
from omle_jax.io.ownership import SIGNATURE, check_replaceable

TABLE_SUFFIXES = ".csv", ".parquet"
# Text that a spreadsheet would run. With apostrophes before it, taking one off again is exact.
_FORMULA = r"('*[=+\-@\t\r])"


def write_table(table: pa.Table, path: str | Path) -> None:
    check_replaceable(path, suffix := Path(path).suffix.lower())
    if suffix != ".csv":
        return write_whole(path, _parquet(table))
    guarded = pa.table(list(map(_guarded, table.columns)), _guarded(pa.array(table.column_names)).to_pylist())
    write_whole(path, _csv(guarded))
    for name, own in zip(table.column_names, guarded.columns, strict=True):
        if _is_text(own) and pc.any(pc.match_substring_regex(own, f"^'{_FORMULA}")).as_py():
            warnings.warn(
                f"some of {name!r} would be formulas to a spreadsheet, and have an apostrophe before them."
                " read_log takes it off; to join with other tools, write .parquet",
                stacklevel=4,
            )


def of_frame(frame: Any) -> pa.Table:
    """An index is kept if it has a name."""
    try:
        return pa.Table.from_pandas(frame.reset_index(drop=not any(frame.index.names)), preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"the frame cannot be written: {error}") from None


def unguarded(cells: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray:
    """The texts of a CSV file of our own, as they were."""
    return pc.replace_substring_regex(cells, f"^'{_FORMULA}", r"\1")


def _guarded(cells: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray:
    cells = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
    if pa.types.is_timestamp(cells.type):  # without the zeros of a fraction, which a spreadsheet cannot read
        return pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+(\D|$)", r"\1")
    return pc.replace_substring_regex(cells, f"^{_FORMULA}", r"'\1") if _is_text(cells) else cells


def _is_text(cells: pa.ChunkedArray | pa.Array) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def _csv(table: pa.Table) -> list[bytes]:
    """The header alone ends in CR LF, which marks the file as ours and troubles no reader."""
    header, body = io.BytesIO(), io.BytesIO()
    pyarrow.csv.write_csv(table[:0], header)
    pyarrow.csv.write_csv(table, body, pyarrow.csv.WriteOptions(include_header=False))
    parts = [header.getvalue()[:-1], b"\r\n", body.getvalue()]
    return parts if all(map(bytes.isascii, parts)) else [codecs.BOM_UTF8, *parts]  # or Excel misreads it


def _parquet(table: pa.Table) -> bytes:
    file = io.BytesIO()
    metadata = (table.schema.metadata or {}) | {b"creator": SIGNATURE.encode()}
    pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), file)
    return file.getvalue()
