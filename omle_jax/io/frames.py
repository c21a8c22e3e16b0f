"""Episodes from a data frame, and back."""

from collections.abc import Hashable, Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError
from omle_jax.io.logs.arrays import episodes_of
from omle_jax.io.logs.cells import Origin, Table
from omle_jax.io.logs.options import KEYWORDS_ENTRY, LISTS, ROLES, Options
from omle_jax.io.logs.selection import rows_of
from omle_jax.io.logs.writing import as_table


def to_frame(data: Episodes) -> Any:
    frame = (table := as_table(data)).to_pandas()
    frame.attrs[KEYWORDS_ENTRY] = table.schema.metadata[KEYWORDS_ENTRY.encode()].decode()
    return frame


def from_frame(frame: Any, given: Mapping[str, Any]) -> Episodes:
    """From a pandas, Polars or Arrow frame, or a dict of sequences."""
    if not hasattr(frame, "columns") and not isinstance(frame, Mapping):
        raise InputError(f"expected a data frame or a dict of columns, not {type(frame).__name__}")
    header = list(getattr(frame, "column_names", getattr(frame, "columns", frame)))
    options = Options.over(_stored(frame, header), given)

    lengths: set[int] = set()

    def cells(name: Hashable) -> pa.ChunkedArray:
        try:
            return pa.table({"cells": frame[name]})[0]
        except (pa.ArrowException, TypeError) as error:
            raise InputError(f"the frame: column '{name}' must hold text or numbers: {error}") from None

    def read(used: list[int]) -> tuple[list[pa.ChunkedArray], Origin]:
        columns = [cells(header[at]) for at in used]
        lengths.update(map(len, columns))
        if len(lengths) > 1:
            raise InputError("the frame: its columns have different lengths")
        return columns, Origin("the frame", "row", np.arange(len(columns[0])), has_types=True)

    steps, names, index = episodes_of(
        rows_of(Table(list(map(str, header)), "the frame", read), options), options
    )
    return steps.episodes(names, index)


def _stored(frame: Any, header: list[Hashable]) -> bytes | None:
    """The keywords that `to_frame` left on a pandas frame, less the columns that it has lost since."""
    if not isinstance(attrs := getattr(frame, "attrs", None), dict) or KEYWORDS_ENTRY not in attrs:
        return None
    stored, kept = msgspec.json.decode(attrs[KEYWORDS_ENTRY]), {}
    for keyword, value in stored.items():
        if keyword in ("observation", *LISTS):
            kept[keyword] = [name for name in value if name in header]
        elif keyword not in ROLES or value in header or (value is None and keyword not in header):
            kept[keyword] = value
    return msgspec.json.encode(kept)
