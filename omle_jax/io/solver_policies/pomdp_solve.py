"""pomdp-solve's files: vectors in .alpha, and a graph in .pg."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from omle_jax.core.errors import InputError
from omle_jax.core.limits import check_size
from omle_jax.io.ownership import FIRST_LINE_END
from omle_jax.io.solver_policies.fields import LineError, Sizes, at_line, index, numbers, spelled
from omle_jax.planning.endless.vectors import Vectors
from omle_jax.planning.endless.wiring import Wiring

NO_EDGE = -1
_NO_EDGE_MARKS = ("X", "-")  # an impossible observation, and one that the solver knows nothing of


def alpha_lines(actions: Int[np.ndarray, " K"], vectors: Float[np.ndarray, "K S"]) -> Iterator[bytes]:
    for at, (action, vector) in enumerate(zip(actions, vectors, strict=True)):
        yield b"%d%b%b\n\n" % (action, b"\n" if at else FIRST_LINE_END, spelled(vector))


def pg_lines(wiring: Wiring) -> Iterator[bytes]:
    for node, (action, edges) in enumerate(zip(*wiring, strict=True)):
        yield b"%d %d  %b%b" % (node, action, spelled(edges), b"\n" if node else FIRST_LINE_END)


def looks_like_alpha(text: str) -> bool:
    """A graph's line has at least three words."""
    return len(next(_lines(text[: 2**16]), (0, []))[1]) == 1


def parse_alpha(text: str, sizes: Sizes) -> Vectors:
    actions, vectors, lines = [], [], _lines(text)
    for line, words in lines:
        with at_line(line):
            if len(words) != 1:
                raise InputError(f"expected an action alone on its line, but found '{' '.join(words)[:40]}'")
            actions.append(sizes.action(words[0]))
        line, words = next(lines, (line, []))
        with at_line(line):
            if not words:
                raise InputError("the file ends before this action's vector")
            vectors.append(numbers(words))
            if len(words) != sizes.states:
                raise InputError(
                    f"the vector has {len(words):,} entries, but the model {sizes.states:,} states"
                )
    if not actions:
        raise InputError("the file has no vectors")
    return Vectors(np.array(actions), np.array(vectors), np.zeros(len(actions), int))


def parse_pg(text: str, sizes: Sizes) -> tuple[Wiring, Int[np.ndarray, " N"]]:
    """The graph, with `NO_EDGE` for a mark, and each node's line."""
    if not (count := sum(1 for _ in _lines(text))):
        raise InputError("the file has no nodes")
    check_size("the policy", count, sizes.actions, sizes.observations + 1)
    actions, lines, edges = (
        np.zeros(count, int),
        np.zeros(count, int),
        np.zeros((count, sizes.observations), int),
    )
    for line, words in _lines(text):
        with at_line(line):
            node = index(words[0], "node", count, "the file")
            if len(words) != 2 + sizes.observations:
                raise InputError(
                    f"expected a node, an action and an edge for each of the model's {sizes.observations:,}"
                    f" observations, but found {len(words):,} words"
                )
            if lines[node]:
                raise InputError(f"node {node} was already given in line {lines[node]}")
            actions[node], lines[node] = sizes.action(words[1]), line
        try:
            edges[node] = [
                NO_EDGE if word in _NO_EDGE_MARKS else index(word, "node", count, "the file")
                for word in words[2:]
            ]
        except InputError as error:
            hint = "If pomdp-solve had not converged, its edges lead to an earlier epoch: read the .alpha"
            raise LineError(line, f"{error}. {hint}") from None
    return Wiring(actions, edges), lines


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.split("\n"), start=1):
        if words := line.partition("#")[0].split():
            yield number, words
