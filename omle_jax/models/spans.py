"""The fewest products of some matrices that span all the others, and a basis for them."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int


class Span(NamedTuple):
    """Independent rows, each with the labels of its root and then of the matrices that it went through."""

    rows: Float[np.ndarray, "d S"]
    words: list[tuple[Any, ...]]

    def echelon(self) -> tuple[Float[np.ndarray, "d S"], Int[np.ndarray, " d"]]:
        """A basis that is the identity on some columns, and those columns.

        Unlike an orthogonal one it keeps a model's zeros, and so the digits of its small probabilities.
        """
        orthogonal = np.linalg.qr(self.rows.T).Q.T
        pivots = np.sort(scipy.linalg.qr(orthogonal, mode="r", pivoting=True)[1][: len(orthogonal)])
        return np.linalg.solve(orthogonal[:, pivots], orthogonal).round(13), pivots


def spans(
    roots: Sequence[Span], matrices: Sequence[np.ndarray], labels: Sequence[object], tolerance: float
) -> list[Span]:
    """For each step, the span of its roots and of the step before's rows times each matrix [M, S, S].

    With roots for only one step, the matrices apply again and again. Short words are preferred.
    """

    def grown(kept: Span, source: Span, through: np.ndarray) -> Span:
        words = [(*word, label) for label, word in itertools.product(labels, source.words)]
        return _extended(kept, Span((source.rows @ through).reshape(len(words), -1), words), tolerance)

    found = [_extended(Span(each.rows[:0], []), each, tolerance) for each in roots]
    if len(roots) > 1:
        for step, through in enumerate(matrices):
            found[step + 1] = grown(found[step + 1], found[step], through)
        return found
    span, done = found[0], 0
    while done < len(span.words):
        done, span = len(span.words), grown(span, Span(span.rows[done:], span.words[done:]), matrices[0])
    return [span]


def _extended(kept: Span, offered: Span, tolerance: float) -> Span:
    """Add the rows that lie farthest from the span so far, for their length, until all lie in it."""
    lengths = np.linalg.norm(offered.rows, axis=1, keepdims=True)
    is_real = lengths > 1e-12 * lengths.max(initial=0)
    rest = np.where(is_real, offered.rows, 0) / np.where(is_real, lengths, 1)
    basis, chosen = np.linalg.qr(kept.rows.T).Q, []
    rest -= rest @ basis @ basis.T
    while (distances := np.linalg.norm(rest, axis=1)).max(initial=0) > tolerance:
        chosen.append(at := int(distances.round(9).argmax()))
        rest -= np.outer(rest @ rest[at], rest[at]) / distances[at] ** 2
    return Span(
        np.vstack([kept.rows, offered.rows[chosen]]), kept.words + [offered.words[at] for at in chosen]
    )
