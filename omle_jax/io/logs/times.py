"""Steps that are dates or times, and the period at which they come."""

import warnings

import numpy as np
import pyarrow.compute as pc

from omle_jax.io.logs.cells import Column, Origin
from omle_jax.io.logs.numbers import floats
from omle_jax.io.logs.options import Options, spelled

# With a year: 'Jan-24' could be a day.
_DATED = r"^\d{4}[-/. ]?[A-Za-z]|\d{4}[-/.]\d|\d[-/.]\d{4}|[A-Za-z].*\d{4}|^\d{8}($|T)"
_DATED += r"|^\d\d?[-/. ]\w+[-/. ]\d\d|^[A-Za-z]+ \d\d?,? \d\d\b"
_SHORT = r"^(?:[A-Za-z]+,? )?(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.](?P<third>\d+)"
_ZONE = r":.*([Z+-]|UTC|GMT)"
_EXPECTED = "expected a date, such as 2024-12-31 or 2024-12-31 23:59"
_BATCH = 2**17  # the parser takes Python's strings, which are large
_JITTER = 0.1  # of a period: clocks change, and people are late


def are_dates(column: Column) -> bool:
    return len(column.texts) > 0 and bool(column.sample().matches(_DATED)[0])


def parsed_times(column: Column, origin: Origin, options: Options) -> np.ndarray:
    """In UTC."""
    import pandas as pd  # slow to load

    reading, zoned = None, column.matches(_ZONE)
    if not column.matches(r"^\d{4}-").all():
        column.refuse(column.by_row(~column.matches(_DATED), False), origin, _EXPECTED)
        reading = _date_order(column, origin, options)
    column.refuse(
        column.by_row(zoned != zoned[0], False), origin, "write the times all with a zone or all without"
    )
    batches = []
    for begin in range(0, len(column.texts), _BATCH):
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(
                column.texts[begin : begin + _BATCH].to_numpy(zero_copy_only=False),
                format="mixed",
                dayfirst=reading == "day-first",
                yearfirst=reading == "year-first",
                utc=True,
                errors="coerce",
            ).tz_localize(None)
        # A time with no year lands outside this range, which is that of nanoseconds.
        batches.append(times.where((times > "1678") & (times < "2262")).to_numpy("datetime64[ns]"))
    times = np.concatenate(batches)[column.codes]
    column.refuse(np.isnat(times), origin, _EXPECTED)
    return times


def periods(times: np.ndarray, follows: np.ndarray) -> np.ndarray | None:
    """For each row that follows another, how many periods later it comes. None if times are irregular."""
    spans = np.diff(times.view(np.int64))[follows[1:]]
    if len(spans) and spans.min() > np.timedelta64(27, "D") / np.timedelta64(1, "ns"):
        months, days = times.astype("datetime64[M]"), times.astype("datetime64[D]")
        is_same_day = np.diff(days - months).astype(int) == 0
        ends_month = (days + 1).astype("datetime64[M]") > months
        if (is_same_day | ends_month[1:] | ends_month[:-1])[follows[1:]].all():
            spans = np.maximum(np.diff(months).astype(int)[follows[1:]], 1)
    if len(spans) == 0:
        return spans
    ratios = spans / np.quantile(spans, 0.5, method="lower")
    counts = np.round(ratios)
    # A few times fall near a grid by chance, so a period that is not the majority's must be exact.
    jitter = _JITTER if np.mean(np.abs(ratios - 1) <= _JITTER) > 0.5 else 0
    is_on_grid = (np.abs(ratios - counts) <= jitter) & (counts >= 1)
    is_regular = np.mean(is_on_grid & (counts == 1)) >= 0.5 and is_on_grid.mean() >= 0.9
    return np.maximum(counts, 1) if is_regular else None


def _date_order(column: Column, origin: Origin, options: Options) -> str | None:
    """Of dates such as 01/02/2024. The whole column settles it, since the parser looks at one at a time."""
    is_short = column.matches(_SHORT)
    if not is_short.any():
        return None
    column.refuse(column.by_row(is_short != is_short[0], False), origin, "write all the dates in one form")
    fields = pc.extract_regex(column.texts, _SHORT)
    first, second, third = (floats(fields.field(name)) for name in ("first", "second", "third"))
    misfits = {"day-first": second > 12, "month-first": first > 12}
    if options.dates == "year-first" or (third.max() <= 31 and fields[0]["mark"].as_py() == "-"):
        misfits["year-first"] = (second > 12) | (third > 31)
    possible = [options.dates] if options.dates else [name for name in misfits if not misfits[name].any()]
    if len(possible) > 1 and (differs := (first != second) | ("year-first" in possible)).any():
        ways = " or ".join(spelled("dates", name) for name in possible)
        column.refuse(column.by_row(differs, False), origin, f"the order of the date is in doubt. Say {ways}")
    reading = possible[0] if possible else min(misfits, key=lambda name: misfits[name].sum())
    column.refuse(column.by_row(misfits[reading], False), origin, f"the other dates are {reading}")
    return reading
