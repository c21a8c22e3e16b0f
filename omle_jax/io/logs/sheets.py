"""The table in a workbook."""

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from omle_jax.core.errors import InputError, suggest
from omle_jax.io.logs.cells import Origin, Table
from omle_jax.io.logs.header import HEADER_ROWS, likeness
from omle_jax.io.logs.options import Options, spelled

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def sheet_table(path: str, options: Options) -> Table:
    """That of the one sheet which has a log's header."""
    try:
        book = CalamineWorkbook.from_path(path)
        if options.sheet not in (None, *book.sheet_names):
            advice = suggest(str(options.sheet), book.sheet_names)
            raise InputError(f"{path}: there is no sheet {options.sheet!r}; {advice}")
        names = [options.sheet] if options.sheet else book.sheet_names
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except CalamineError as error:
        raise InputError(f"{path}: the workbook cannot be read: {error}") from None
    claims = [
        (likeness(list(map(_text, row)), options), name, number)
        for name, rows in sheets.items()
        for number, row in enumerate(rows[:HEADER_ROWS], start=1)
    ]
    if not claims:
        raise InputError(f"{path}: the file is empty")
    (named, _), name, number = max(claims, key=lambda claim: claim[0])
    # A second sheet with most of the same columns may be the rest of the log.
    for other in (other for (count, _), other, _ in claims if other != name and count > named / 2):
        raise InputError(
            f"{path}: the sheets {name!r} and {other!r} both hold a log. Choose one, as with"
            f" {spelled('sheet', name)}, or put all the rows on one."
        )
    header, *rows = sheets[name][number - 1 :]
    origin = Origin(f"{path}, sheet {name!r}", "row", np.arange(len(rows)) + number + 1)

    def read(used: list[int]) -> tuple[list[pa.ChunkedArray], Origin]:
        return [pa.chunked_array([[_text(row[at]) for row in rows]], pa.string()) for at in used], origin

    return Table(list(map(_text, header)), f"{origin.source}, row {number}", read, may_have_spacing=True)


def _text(cell: object) -> str:
    """A workbook keeps whole numbers as floats."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
