"""A column's cells as labels."""

import re
import unicodedata

import numpy as np

from omle_jax.core.labels import EMPTY, Labels, in_natural_order, label_of, positions
from omle_jax.core.limits import MAX_LABELS
from omle_jax.io.logs.cells import Column, Origin
from omle_jax.io.logs.numbers import GAPS, NUMBER
from omle_jax.io.logs.options import Options, spelled

_WHOLE = re.compile(r"(-?\d+)\.0*")  # a column with gaps leaves pandas and spreadsheets as floats
_SHORT_WORDS = ("ok", "no", "on", "up", "go", "hi", "lo")
_REGION = re.compile(f"(?!{'|'.join(_SHORT_WORDS).upper()})" r"[A-Z]{2}|EMEA|APAC|LATAM")
_GAPS_AMONG_NUMBERS = ("None", "none", "missing", "Missing")


def markers(column: Column) -> set[str]:
    """What may mark a gap. Beside a plus, a minus is a test's result."""
    return {*EMPTY, *GAPS} - ({"-"} if column.among(["+"]) else set())


def without_missing(column: Column, origin: Origin, options: Options) -> Column:
    """With empty cells for the markers of a gap. One that could be a label is refused."""
    if options.missing is not None:
        return column.without(options.missing)
    rest = column.without((*EMPTY, *GAPS, *_GAPS_AMONG_NUMBERS))
    if rest is column:
        return column
    others, doubtful = rest.texts[:MAX_LABELS].to_pylist(), markers(column) - set(EMPTY)
    if others and all(re.match(NUMBER, text) for text in others):
        doubtful.update(_GAPS_AMONG_NUMBERS)
    if all(map(str.isupper, others)) and any(map(_REGION.fullmatch, others)):
        doubtful.add("NA")
    refuse_markers(column, column.holds(doubtful), origin, "If it marks a missing value, {missing}.")
    return column.without(EMPTY)


def refuse_markers(column: Column, wrong: np.ndarray, origin: Origin, if_missing: str) -> None:
    if wrong.any():
        marker = column.text(row := int(wrong.argmax()))
        rest = [each for each in column.among(EMPTY) if each != marker]
        if_missing = if_missing.format(missing=f"say {spelled('missing', [marker, *rest])}")
        raise column.error(
            row,
            origin,
            f"that may be a gap or a label. {if_missing} If it is a label, say {spelled('missing', rest)}.",
        )


def labelled(
    column: Column, origin: Origin, case: str | None, are_numbers: bool = False
) -> tuple[np.ndarray, Labels]:
    """Each row's position among the sorted labels, and those labels."""
    if len(column.texts) > MAX_LABELS:
        raise column.error(
            int(np.argmax(column.codes >= 0)),
            origin,
            f"the column has {len(column.texts):,} different values; the limit is {MAX_LABELS:,} labels",
        )
    written = column.texts.to_pylist()
    short = [whole[1] if (whole := _WHOLE.fullmatch(text)) else text for text in written]
    # 250 and 250.0 are one number, but two diagnoses.
    is_safe = are_numbers or len(set(short)) == len(short)
    texts = tuple(map(label_of, short if is_safe else written))
    if case != "keep":
        texts = _in_one_spelling(texts, column, origin, case)
    labels = in_natural_order(set(texts))
    return column.by_row(positions(texts, labels), -1), labels


def _in_one_spelling(texts: Labels, column: Column, origin: Origin, case: str | None) -> Labels:
    """Each word as it is most often typed. Unasked, a slip is refused, and codes such as Aa and AA stay."""
    words = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    words = [word.rstrip(".") if any(map(str.isalpha, word)) else word for word in words]
    if len(set(words)) == len(set(texts)):
        return texts
    counts = np.bincount(column.codes + 1, minlength=len(texts) + 1)[1:]
    usual = {word: text for _, text, word in sorted(zip(counts, texts, words, strict=True))}
    if case == "ignore":
        return tuple(usual[word] for word in words)
    for at, word in enumerate(words):
        if texts[at] != usual[word] and (len(word) > 2 or word in _SHORT_WORDS):
            raise column.error(
                int(np.argmax(column.codes == at)),
                origin,
                f"the column also has {usual[word]!r}. "
                f"If they are one label, say {spelled('case', 'ignore')}."
                f" If they are two, say {spelled('case', 'keep')}.",
            )
    return texts


def refuse_ids(column: Column, origin: Origin, way_out: str) -> None:
    """Labels recur. The shorter a log is, the more of them appear only once."""
    distinct, filled = len(column.texts), np.count_nonzero(column.codes >= 0)
    if distinct > min(max(16, 0.8 * filled), max(100, 0.5 * filled)):
        column.refuse(
            column.codes >= 0,
            origin,
            f"the column has {distinct:,} different values in {filled:,} rows, so it looks like a measurement"
            f" or an id. {way_out}",
        )
