"""A log's table and its columns as text, with the place of any cell that cannot be read."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omle_jax.core.errors import InputError

_SAMPLE = 1000


class Origin(NamedTuple):
    """Where a table's rows came from."""

    source: str
    unit: str  # "line" or "row"
    numbers: np.ndarray
    delimiter: str | None = None
    has_types: bool = False  # as a frame and a Parquet file do

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.source}, {self.place(row)}: {message}")


class Table(NamedTuple):
    """What each format gives. Only the columns that are asked for are read."""

    header: list[str]
    header_place: str
    read: Callable[[list[int]], tuple[list[pa.ChunkedArray], Origin]]
    may_have_spacing: bool = False  # whether a blank row may be there for the eye alone
    keywords: bytes | None = None  # as JSON, that read a table of our own


class Column(NamedTuple):
    """Each distinct text once, and each row's position among them, which is -1 for an empty cell."""

    name: str
    texts: pa.Array
    codes: np.ndarray
    originals: pa.Array | None = None  # for each text, a cell that it came from
    is_categorical: bool = False  # by its type

    @classmethod
    def of(cls, name: str, cells: pa.ChunkedArray) -> "Column":
        if is_categorical := pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(pc.is_nan(cells), None, cells)
        coded = pc.dictionary_encode(cells, null_encoding="encode").combine_chunks()
        distinct = cls(
            name, coded.dictionary.cast(pa.string()), np.arange(len(coded.dictionary), dtype=np.int32)
        )
        _, texts, places, *_ = distinct.reworded(pc.utf8_trim_whitespace(distinct.texts)).without([""])
        sources = np.zeros(len(texts) + 1, np.int32)
        sources[places] = distinct.codes
        return cls(
            name, texts, places[coded.indices.to_numpy()], coded.dictionary.take(sources[:-1]), is_categorical
        )

    def reworded(self, texts: pa.Array) -> "Column":
        """With these in place of its texts. Equal ones merge, and a null one is empty."""
        if not texts.null_count and texts.equals(self.texts):
            return self
        merged = pc.dictionary_encode(texts)
        return Column(self.name, merged.dictionary, self.by_row(merged.indices.fill_null(-1), -1))

    def without(self, markers: Iterable[str]) -> "Column":
        """With empty cells in place of these."""
        kept = ~self._is_among(markers)
        if kept.all():
            return self
        places = np.where(kept, kept.cumsum(dtype=np.int32) - 1, -1)
        return Column(self.name, self.texts.filter(kept), self.by_row(places, -1))

    def by_row(self, by_text: np.ndarray | pa.Array, empty: float) -> np.ndarray:
        values = np.asarray(by_text)
        return np.append(values, np.array(empty, values.dtype))[self.codes]

    def values(self, origin: Origin) -> pa.Array:
        """Its texts as a data frame of the table would have them, as far as that loses nothing."""
        if origin.has_types:
            return self.originals
        return self.texts.cast(pa.int64()) if self.matches(r"^(0|-?[1-9]\d{0,17})$").all() else self.texts

    def sample(self) -> "Column":
        """Its first texts, which tell its form."""
        return self._replace(texts=self.texts[:_SAMPLE])

    def among(self, texts: Iterable[str]) -> list[str]:
        return self.texts.filter(self._is_among(texts)).to_pylist()

    def holds(self, texts: Iterable[str]) -> np.ndarray:
        return self.by_row(self._is_among(texts), False)

    def matches(self, pattern: str) -> np.ndarray:
        """For each distinct text."""
        return np.asarray(pc.match_substring_regex(self.texts, pattern))

    def text(self, row: int) -> str:
        return "" if self.codes[row] < 0 else self.texts[self.codes[row]].as_py()

    def error(self, row: int, origin: Origin, complaint: str) -> InputError:
        cell = f"{self.text(row)[:40]!r}" if self.codes[row] >= 0 else "empty"
        return origin.error(row, f"'{self.name}' is {cell}: {complaint}")

    def empty_error(self, origin: Origin) -> InputError:
        return InputError(f"{origin.source}: column '{self.name}' is empty in every row")

    def refuse(self, wrong: np.ndarray, origin: Origin, complaint: str) -> None:
        if wrong.any():
            raise self.error(int(wrong.argmax()), origin, complaint)

    def _is_among(self, texts: Iterable[str]) -> np.ndarray:
        return np.asarray(pc.is_in(self.texts, pa.array(list(texts), pa.string())))


class Rows(NamedTuple):
    """A log's columns by role, in the order of its header."""

    columns: dict[str, Column]
    origin: Origin
    has_next_observation: bool = False  # as a column of its own, which is not read

    def numbered(self, role: str) -> list[Column]:
        """Those of a role that has several."""
        return [
            self.columns[f"{role}{at}"] for at in range(sum(each.startswith(role) for each in self.columns))
        ]

    def chosen(self, rows: np.ndarray) -> "Rows":
        kept = {role: column._replace(codes=column.codes[rows]) for role, column in self.columns.items()}
        return self._replace(columns=kept, origin=self.origin._replace(numbers=self.origin.numbers[rows]))
