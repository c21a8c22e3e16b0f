"""A context tree: the distribution of one outcome of a step, by as much of the history as the data ask for.

Its roots are the pairs of an observation and an action. As in U-Tree (McCallum 1995), a leaf is split by a
register or by the step. The test is a Bayes factor, which pools the evidence of all leaves for a register.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

_MOST_SPLITS = 12
_SHARES = np.array([0.5, 0.05])  # of the leaves for which a register matters, if it does at all
_PRICE = 6.0  # nats, of trying so many registers so often
_MOST_CELLS = 2**23


class Steps(NamedTuple):
    """The last column of `contexts` is the step's number, and the others are registers."""

    roots: Int[np.ndarray, " n"]
    contexts: Int[np.ndarray, "n F+1"]


class Split(NamedTuple):
    """Some leaves' children, by one column or by whether it passes each leaf's threshold."""

    column: int
    thresholds: Int[np.ndarray, " nodes"] | None
    children: Int[np.ndarray, "nodes values"]  # -1 for a value never met; a node that is not split has itself

    def child(self, nodes: Int[np.ndarray, " n"], contexts: np.ndarray) -> Int[np.ndarray, " n"]:
        values = (
            contexts[:, self.column]
            if self.thresholds is None
            else contexts[:, self.column] > self.thresholds[nodes]
        )
        return self.children[nodes, np.minimum(values, self.children.shape[1] - 1, dtype=int)]


class Tree(NamedTuple):
    splits: list[Split]
    counts: Float[np.ndarray, "nodes outcomes"]
    is_leaf: np.ndarray

    def leaves(self, steps: Steps) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, " n"]]:
        """Each step's node and the counts behind it. One that is new to a split stays above it, with none."""
        nodes = steps.roots
        for split in self.splits:
            nodes = np.where((children := split.child(nodes, steps.contexts)) < 0, nodes, children)
        return nodes, (self.counts.sum(1) * self.is_leaf)[nodes]

    @property
    def is_sure(self) -> bool:
        return bool(np.all(np.count_nonzero(self.counts[self.is_leaf], axis=1) <= 1))

    @property
    def probs(self) -> Float[np.ndarray, "nodes outcomes"]:
        return self.counts / np.maximum(self.counts.sum(1, keepdims=True), 1e-300)


def grown(
    steps: Steps,
    outcomes: Int[np.ndarray, " n"],
    weights: Float[np.ndarray, " n"],
    shape: tuple[int, int],
    price: Callable[[int, list[int]], float],
    least_effect: float,
    forced: int | None = None,
) -> Tree:
    """Split while that pays.

    Args:
        shape: the numbers of roots and of outcomes.
        price: in nats, of a column beside those that are in use; infinite if it cannot be had.
        least_effect: the nats that a leaf must gain for each step that leaves its largest child.
        forced: a column by which to split every root, whatever the data say.
    """

    def counted(nodes: np.ndarray, size: int) -> np.ndarray:
        return np.bincount(nodes * shape[1] + outcomes, weights, size * shape[1]).reshape(size, -1)

    def chosen() -> Candidate | None:
        if forced is not None and not splits and price(forced, []) < np.inf:
            return forced, None, counts.sum(1) > 0
        is_mixed, used = (np.count_nonzero(counts, axis=1) > 1)[nodes], [each.column for each in splits]
        mixed = (each[is_mixed] for each in (nodes, steps.contexts, outcomes, weights))
        return _best(_candidates(*mixed, counts=counts, least=least_effect), lambda at: price(at, used))

    nodes, splits = steps.roots, list[Split]()
    counts, is_leaf = counted(nodes, shape[0]), np.ones(shape[0], bool)
    while len(splits) < _MOST_SPLITS and (best := chosen()) is not None:
        column, thresholds, is_split = best
        values = (
            steps.contexts[:, column] if thresholds is None else steps.contexts[:, column] > thresholds[nodes]
        )
        children = np.tile(np.where(is_split, -1, np.arange(len(counts)))[:, None], int(values.max()) + 2)
        is_met = np.zeros(children.shape, bool)
        is_met[nodes, values.astype(int)] = is_split[nodes]
        children[is_met] = len(counts) + np.arange(is_met.sum())
        splits.append(Split(column, thresholds, children))
        nodes, is_leaf = (
            splits[-1].child(nodes, steps.contexts),
            np.append(is_leaf & ~is_split, np.ones(is_met.sum(), bool)),
        )
        counts = np.concatenate([counts, counted(nodes, len(is_leaf))[len(counts) :]])
    return Tree(splits, counts, is_leaf)


Candidate = tuple[int, np.ndarray | None, np.ndarray]  # a column, any thresholds, and a number for each node


def _candidates(*steps: np.ndarray, counts: np.ndarray, least: float) -> Iterator[Candidate]:
    """Each way to split, with each node's log Bayes factor under Perks's Dirichlet prior."""
    nodes, contexts, outcomes, weights = steps
    if not len(nodes):
        return
    is_cell = np.zeros(counts.shape, bool)
    is_cell[nodes, outcomes] = True
    owners, cells = np.nonzero(is_cell)[0], (is_cell.cumsum().reshape(counts.shape) - 1)[nodes, outcomes]
    mixed, firsts, sizes = np.unique(owners, return_index=True, return_counts=True)
    prior = np.repeat(1 / sizes, sizes)[:, None]

    def evidence(table: Float[np.ndarray, "cells K"]) -> Float[np.ndarray, "mixed K"]:
        terms, (rows, columns) = np.zeros(table.shape), np.nonzero(table > 1e-9)
        terms[rows, columns] = scipy.special.gammaln(
            table[rows, columns] + prior[rows, 0]
        ) - scipy.special.gammaln(prior[rows, 0])
        return np.add.reduceat(terms, firsts) - scipy.special.gammaln(np.add.reduceat(table, firsts) + 1)

    def by_node(numbers: np.ndarray, rest: float) -> np.ndarray:
        every = np.full(len(counts), rest, numbers.dtype)
        every[mixed] = numbers
        return every

    def if_over(needed: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return by_node(np.where(gains > needed, gains, np.minimum(gains, 0)), 0)

    whole = evidence(counts[is_cell][:, None])
    for column, values in enumerate(contexts.T.copy()):
        if (size := int(values.max()) + 1) * len(owners) > _MOST_CELLS or values.min() == size - 1:
            continue
        table = np.bincount(cells * size + values, weights, len(owners) * size).reshape(-1, size)
        children = np.add.reduceat(table, firsts)
        needed = least * (children.sum(1) - children.max(1)) + 1e-6
        yield column, None, if_over(needed, evidence(table).sum(1) - whole[:, 0])
        if column == contexts.shape[1] - 1:
            before = table.cumsum(1)
            gains = evidence(before) + evidence(before[:, -1:] - before) - whole - np.log(size)
            yield column, by_node(gains.argmax(1), 0), if_over(needed, gains.max(1))


def _best(candidates: Iterator[Candidate], price: Callable[[int], float]) -> Candidate | None:
    """The best that pays, with the nodes to split."""
    scored = []
    for column, thresholds, gains in candidates:
        totals = np.logaddexp(np.log1p(-_SHARES), np.log(_SHARES) + gains[:, None]).sum(0)
        share = _SHARES[totals.argmax()]
        scored.append((totals.max() - _PRICE, (column, thresholds, gains > np.log((1 - share) / share))))
    best, most = None, 0.0
    for total, candidate in sorted(scored, key=lambda each: -each[0]):
        if total > most and candidate[2].any() and (net := total - price(candidate[0])) > most:
            best, most = candidate, net
    return best
