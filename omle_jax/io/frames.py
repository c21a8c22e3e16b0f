"""A log that is a data frame."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from omle_jax.core.errors import InputError
from omle_jax.io.logs.arrays import episode_arrays
from omle_jax.io.logs.cells import Origin, Rows, Table
from omle_jax.io.logs.options import Options
from omle_jax.io.logs.selection import rows_of

__all__ = ["episode_arrays", "frame_columns"]


def frame_columns(frame: Any, given: Mapping[str, Any]) -> tuple[Rows, Options]:
    """The arguments of `episode_arrays` for a pandas, Polars or Arrow frame, or a dict of sequences."""
    if not hasattr(frame, "columns") and not isinstance(frame, Mapping):
        raise InputError(f"expected a data frame or a dict of columns, not {type(frame).__name__}")
    header = list(getattr(frame, "column_names", getattr(frame, "columns", frame)))
    options = Options.of(given)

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
        return columns, Origin("the frame", "row", np.arange(len(columns[0])))

    return rows_of(Table(list(map(str, header)), "the frame", read), options), options
