"""The cells of a log's columns as labels, numbers and flags, with the place of any that cannot be read."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omle_jax.core.errors import InputError
from omle_jax.core.labels import EMPTY, Labels, in_natural_order, label_of, look_alikes, positions
from omle_jax.core.limits import MAX_LABELS, MAX_MEASUREMENT

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_DATE = r"(?i)^\d+[-/.]\d+[-/.]\d+|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\d"
_ZONE = r":.*[Z+-]"
_WHOLE = re.compile(r"(-?\d+)(?:\.0*)?")  # a column with gaps leaves pandas and spreadsheets as floats
_FLAGS = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}


class Origin(NamedTuple):
    """Where a table's rows came from."""

    source: str
    unit: str  # "line" or "row"
    numbers: np.ndarray
    decimal_comma: bool = False

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.source}, {self.place(row)}: {message}")


class Column(NamedTuple):
    """Each distinct text once, and each row's position among them, which is -1 for an empty cell."""

    name: str
    texts: pa.Array
    codes: np.ndarray

    @classmethod
    def of(cls, name: str, cells: pa.ChunkedArray) -> "Column":
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        coded = pc.dictionary_encode(cells, null_encoding="encode").combine_chunks()
        texts = pc.utf8_trim_whitespace(coded.dictionary.cast(pa.string()))
        tidy = pc.dictionary_encode(pc.if_else(pc.is_in(texts, pa.array(EMPTY)), None, texts))
        return cls(name, tidy.dictionary, tidy.indices.fill_null(-1).to_numpy()[coded.indices.to_numpy()])

    def text(self, row: int) -> str:
        return "" if self.codes[row] < 0 else self.texts[self.codes[row]].as_py()

    def containing(self, part: str) -> np.ndarray:
        return np.append(pc.match_substring(self.texts, part), False)[self.codes]

    def refuse(self, wrong: np.ndarray, origin: Origin, complaint: str) -> None:
        for row in np.flatnonzero(wrong)[:1]:
            cell = f"{self.text(row)[:40]!r}" if self.codes[row] >= 0 else "empty"
            raise origin.error(row, f"'{self.name}' is {cell}: {complaint}")

    def ranks(self) -> np.ndarray:
        """Each row's rank among the distinct cells, by value if all are numbers."""
        is_numeric = pc.all(pc.match_substring_regex(self.texts, _NUMBER)).as_py()
        order = pc.sort_indices(self.texts.cast(pa.float64()) if is_numeric else self.texts).to_numpy()
        return np.argsort(order).astype(np.int32)[self.codes]

    def is_measurement(self, origin: Origin) -> bool:
        """Whether it has too many values to be labels, and they are numbers, not all whole."""
        if not self._is_mostly_distinct():
            return False
        values = self._values(origin)
        return bool(np.isfinite(values).mean() > 0.5 and np.any(values[np.isfinite(values)] % 1))

    def _is_mostly_distinct(self) -> bool:
        filled = np.count_nonzero(self.codes >= 0)
        # The shorter a log is, the more of its real labels appear only once.
        return len(self.texts) > min(MAX_LABELS, max(16, 0.8 * filled), max(100, 0.5 * filled))

    def labels(self, origin: Origin) -> tuple[np.ndarray, Labels]:
        """Each row's position among the sorted labels, and those labels."""
        distinct, filled = len(self.texts), np.count_nonzero(self.codes >= 0)
        if self._is_mostly_distinct():
            raise InputError(
                f"{origin.source}: column '{self.name}' has {distinct:,} different values in {filled:,} rows,"
                f" such as {self.texts[0].as_py()[:40]!r}, so it looks like a measurement or an id."
                " Name a measured observation with --numeric NAME, or numeric= in Python."
                " Cut anything else into bins."
            )
        texts = self._spelled(origin)
        labels = in_natural_order(set(texts))
        if alike := look_alikes(labels):
            warnings.warn(
                f"{origin.source}: column '{self.name}' has both {alike[0]!r} and {alike[1]!r}, which count"
                " as different labels",
                stacklevel=1,
            )
        return np.append(positions(texts, labels), np.int32(-1))[self.codes], labels

    def numbers(self, origin: Origin) -> np.ndarray:
        """NaN for an empty cell."""
        values = np.append(self._values(origin), np.nan)[self.codes]
        self.refuse(np.isinf(values), origin, "expected a plain number, such as 1234.5")
        return values

    def times(self, origin: Origin) -> np.ndarray | None:
        """Nanoseconds, if the column has dates."""
        if not pc.any(pc.match_substring_regex(self.texts, _DATE)).as_py():
            return None
        self.refuse(self.codes < 0, origin, "every row needs its time")
        zone = "UTC" if pc.any(pc.match_substring_regex(self.texts, _ZONE)).as_py() else None
        try:
            return self.texts.cast(pa.timestamp("ns", zone)).cast(pa.int64()).to_numpy()[self.codes]
        except pa.ArrowInvalid as error:
            raise InputError(
                f"{origin.source}: write the times in '{self.name}' as 2024-12-31 23:59, all with a zone"
                " or all without; or sort the rows, and say --step '', or step=None."
                f" {str(error).partition(' as a')[0]}"
            ) from None

    def amounts(self, origin: Origin) -> np.ndarray:
        """Numbers that the model will compute with."""
        values = self.numbers(origin)
        self.refuse(np.abs(values) > MAX_MEASUREMENT, origin, f"the limit is {MAX_MEASUREMENT:g} either way")
        return values

    def _values(self, origin: Origin) -> np.ndarray:
        """Of the distinct texts; infinite for one that is no number."""
        texts = self.texts
        if origin.decimal_comma and not pc.any(pc.match_substring(texts, ".")).as_py():
            texts = pc.replace_substring(texts, ",", ".")
        readable = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, "inf")
        return readable.cast(pa.float64()).to_numpy()

    def flags(self, origin: Origin) -> np.ndarray:
        values = np.array([_FLAGS.get(text.lower(), -1) for text in self._spelled(origin)] + [0], np.int8)[
            self.codes
        ]
        self.refuse(values < 0, origin, "expected true or false")
        return values > 0

    def _spelled(self, origin: Origin) -> Labels:
        texts = self.texts.to_pylist()
        if origin.decimal_comma and all(_WHOLE.fullmatch(text.replace(",", ".")) for text in texts):
            texts = [text.replace(",", ".") for text in texts]
        return tuple(whole[1] if (whole := _WHOLE.fullmatch(text)) else label_of(text) for text in texts)
