"""Beliefs as the rows of a matrix: a NumPy array, or a sparse one where each holds few of many states."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Complex, Float, Int
from scipy import sparse

Beliefs: TypeAlias = Any  # [N, S]


def stacked(parts: Sequence[Beliefs]) -> Beliefs:
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def summed(rows: Beliefs, keys: Int[np.ndarray, " N"]) -> tuple[Int[np.ndarray, " K"], Beliefs]:
    """The distinct keys, and the sum of each one's rows."""
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    adding = sparse.csr_array(
        (np.ones(len(keys)), order, np.append(firsts, len(keys))), (len(firsts), len(keys))
    )
    return keys[order[firsts]], adding @ rows


def weighted(beliefs: Beliefs, weights: Float[np.ndarray, " N"]) -> Beliefs:
    if not sparse.issparse(beliefs):
        return beliefs * weights[:, None]
    data = beliefs.data * np.repeat(weights, np.diff(beliefs.indptr))
    return sparse.csr_array((data, beliefs.indices, beliefs.indptr), beliefs.shape)


def worth(beliefs: Beliefs, vectors: Float[np.ndarray, "K S"], chosen: Int[np.ndarray, " N"]) -> np.ndarray:
    """Each belief's product with the vector chosen for it."""
    if not sparse.issparse(beliefs):
        return np.einsum("ns,ns->n", beliefs, vectors[chosen])
    rows = np.repeat(np.arange(len(chosen)), np.diff(beliefs.indptr))
    return np.bincount(rows, beliefs.data * vectors[chosen[rows], beliefs.indices], len(chosen))


def fingerprints(beliefs: Beliefs) -> Complex[np.ndarray, " N"]:
    """Equal for beliefs that differ by rounding alone. One projection would collide among a million."""
    angles = np.arange(1.0, beliefs.shape[1] + 1) ** 2
    return (beliefs**0.5 @ np.column_stack([np.sin(angles), np.cos(angles)])).round(11) @ [1, 1j]


def normalised(rows: Beliefs) -> Beliefs:
    return weighted(rows, 1 / rows.sum(1))


def distinct(beliefs: Beliefs) -> tuple[np.ndarray, np.ndarray]:
    """The first of each group of such beliefs, and each belief's group."""
    return np.unique(fingerprints(beliefs), return_index=True, return_inverse=True)[1:]


def by_support(beliefs: Beliefs, others: Beliefs) -> Iterator[tuple[np.ndarray, ...]]:
    """Groups within few states each: their rows, those of the others that fit there, and both as arrays."""
    if not sparse.issparse(beliefs):
        yield np.arange(len(beliefs)), np.arange(len(others)), beliefs, others
        return
    sizes = np.diff(beliefs.indptr)
    while sizes.any():
        widest = sizes.argmax()
        states = beliefs.indices[beliefs.indptr[widest] : beliefs.indptr[widest + 1]]
        outside = np.ones(beliefs.shape[1])
        outside[states] = 0
        rows, fitting = (
            np.flatnonzero((beliefs @ outside == 0) & (sizes > 0)),
            np.flatnonzero(others @ outside == 0),
        )
        sizes[rows] = 0
        yield rows, fitting, beliefs[rows][:, states].toarray(), others[fitting][:, states].toarray()
