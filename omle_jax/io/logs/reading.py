"""Reading a log of episodes from a file."""

import bz2
import csv
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError
from omle_jax.io.files import complaints_about, decoded
from omle_jax.io.logs.arrays import episodes_of
from omle_jax.io.logs.cells import Origin, Table
from omle_jax.io.logs.options import KEYWORDS_ENTRY, Options
from omle_jax.io.logs.selection import rows_of
from omle_jax.io.logs.sheets import WORKBOOKS, sheet_table
from omle_jax.io.logs.text import text_table
from omle_jax.io.ownership import OUR_CSV
from omle_jax.io.table_files import unguarded

PARQUET_MAGIC = b"PAR1"
_OPENING = 2**16  # bytes
_DAMAGE = (pa.ArrowException, csv.Error, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def read_log(path: str | Path, **columns: str | Sequence[str] | None) -> Episodes:
    """The episodes in a file with a row for each step: the action, and then the observation that followed.

    Args:
        path: a CSV or TSV file, which may be compressed; a workbook; or a Parquet file.
        **columns: the file's own name for `episode`, `step`, `action`, `observation`, `reward`, `weight` or
            `terminated`. None says that it has no such column. Several columns may be observed: `observation`
            lists those of labels, `numeric` those of measurements and `counts` those of counts. `labels`
            makes one label of its columns. `covariates` lists facts that bear on the states.
            Where a log can be read in two ways, the error names the one of `order`, `gaps`, `spacing`,
            `missing`, `dates`, `decimal`, `quotes`, `case` and `sheet` that chooses.
    """
    try:
        with complaints_about(path):
            table = _table(str(path), Options.of(columns))
            rows = rows_of(table, options := Options.over(table.keywords, columns))
    except _DAMAGE as error:
        raise InputError(f"{path}: the log cannot be read: {str(error).splitlines()[0]}") from None
    del table
    pa.default_memory_pool().release_unused()
    steps, names, index = episodes_of(rows, options)
    del rows
    return steps.episodes(names, index)


def _only_member(path: str, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a hidden file for each one that it packs.
        names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
        if len(names) != 1:
            raise InputError(f"{path}: the archive holds {len(names)} files: unpack it, and give the log")
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise InputError(f"{path}: {error}: unpack it, and give the log") from None


_OPENERS: dict[str, Callable[[str, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}
LOG_SUFFIXES = (".csv", ".tsv", ".parquet", *WORKBOOKS, *_OPENERS)


def _table(path: str, options: Options) -> Table:
    suffix = Path(path).suffix.lower()
    with open(path, "rb") as file:
        if file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC:
            return _parquet_table(path)
    if suffix in WORKBOOKS:
        return sheet_table(path, options)
    with _OPENERS.get(suffix, open)(path, "rb") as file:
        content = file.read()
    is_ours, text = re.search(OUR_CSV, content[:_OPENING]), decoded(content, path)
    del content
    table = text_table(path, text, options)
    return _as_it_was(table) if is_ours else table


def _as_it_was(table: Table) -> Table:
    """Without the apostrophes that keep a spreadsheet from running a text."""

    def read(used: list[int]) -> tuple[list[pa.ChunkedArray], Origin]:
        cells, origin = table.read(used)
        return list(map(unguarded, cells)), origin

    return table._replace(header=unguarded(pa.array(table.header)).to_pylist(), read=read)


def _parquet_table(path: str) -> Table:
    file = pyarrow.parquet.ParquetFile(path)
    header = file.schema_arrow.names
    origin = Origin(path, "row", np.arange(1, file.metadata.num_rows + 1, dtype=np.int32), has_types=True)
    stored = (file.schema_arrow.metadata or {}).get(KEYWORDS_ENTRY.encode())
    return Table(
        header, path, lambda used: ([file.read([header[at]])[0] for at in used], origin), keywords=stored
    )
