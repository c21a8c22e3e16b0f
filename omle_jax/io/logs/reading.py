"""Reading a log of episodes from a file."""

import bz2
import csv
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from omle_jax.core.episodes import Episodes, labelled_episodes
from omle_jax.core.errors import InputError
from omle_jax.io.files import complaints_about, decoded
from omle_jax.io.logs.arrays import episode_arrays
from omle_jax.io.logs.cells import Origin, Table
from omle_jax.io.logs.options import Options
from omle_jax.io.logs.selection import rows_of
from omle_jax.io.logs.sheets import WORKBOOKS, sheet_table
from omle_jax.io.logs.text import text_table

PARQUET_MAGIC = b"PAR1"
_DAMAGE = (pa.ArrowException, csv.Error, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def read_log(path: str | Path, **columns: str | Sequence[str] | None) -> Episodes:
    """The episodes in a file with a row for each step: the action, and then the observation that followed.

    Args:
        path: a CSV or TSV file, which may be compressed; a workbook; or a Parquet file.
        **columns: the file's own name for `episode`, `step`, `action`, `observation`, `reward`, `weight` or
            `terminated`. None says that it has no such column. In place of `observation`, `numeric` lists
            columns of measurements, and `labels` columns of labels. Where a log can be read in two ways,
            the error names the one of `order`, `gaps`, `missing`, `dates`, `decimal`, `quotes`, `case` and
            `sheet` that chooses.
    """
    options = Options.of(columns)
    try:
        with complaints_about(path):
            rows = rows_of(_table(str(path), options), options)
    except _DAMAGE as error:
        raise InputError(f"{path}: the log cannot be read: {str(error).splitlines()[0]}") from None
    pa.default_memory_pool().release_unused()
    arrays = episode_arrays(rows, options)
    del rows
    return labelled_episodes(*arrays)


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
        return text_table(path, decoded(file.read(), path), options)


def _parquet_table(path: str) -> Table:
    file = pyarrow.parquet.ParquetFile(path)
    header = file.schema_arrow.names
    origin = Origin(path, "row", np.arange(1, file.metadata.num_rows + 1, dtype=np.int32))
    return Table(header, path, lambda used: ([file.read([header[at]])[0] for at in used], origin))
