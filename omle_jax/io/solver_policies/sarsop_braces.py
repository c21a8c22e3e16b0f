"""SARSOP's older .policy file: planes in braces, each of which applies only where it has entries."""

import re
from typing import NamedTuple

import numpy as np

from omle_jax.core.errors import InputError
from omle_jax.core.limits import check_size
from omle_jax.io.solver_policies.fields import Sizes, at_line, index
from omle_jax.io.tokens import Tokens
from omle_jax.planning.endless.vectors import Vectors

_WORD = re.compile(r"=>|[][{}]|[^][{}\s,=]+|=")
_TYPES = ('"MaxPlanesLowerBoundWithObservedState"', '"MaxPlanesLowerBound"')


class _Plane(NamedTuple):
    line: int
    action: int
    observed: int
    entries: dict[int, float]


class _Words(Tokens):
    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(message)  # `parse_braces` adds the line

    def expect(self, phrase: str) -> None:
        for word in phrase.split():
            if (found := self.take(f"'{word}'")) != word:
                raise InputError(f"expected '{word}', but found '{found[:40]}'")

    def field(self, name: str) -> str:
        self.expect(f"{name} =>")
        return self.take(name)


def parse_braces(text: str, sizes: Sizes) -> Vectors:
    lines = enumerate(text.split("\n"), start=1)
    words = _Words(((word, at) for at, line in lines for word in _WORD.findall(line.partition("#")[0])), "")
    try:
        planes = _planes(words, sizes)
    except InputError:
        with at_line(words.line):
            raise
    last = max(planes, key=lambda plane: plane.observed)  # the solver has a plane for every value
    width, rest = divmod(sizes.states, last.observed + 1)
    with at_line(last.line):
        if rest:
            raise InputError(
                f"{last.observed + 1:,} observed values do not divide the model's {sizes.states:,} states"
            )
    check_size("the vectors", len(planes), width)
    values = np.full((len(planes), width), -np.inf)
    for row, plane in zip(values, planes, strict=True):
        with at_line(plane.line):
            index(str(max(plane.entries, default=0)), "state", width, "for each observed value, the model")
        row[list(plane.entries)] = list(plane.entries.values())
    return Vectors(
        np.array([each.action for each in planes]), values, np.array([each.observed for each in planes])
    )


def _planes(words: _Words, sizes: Sizes) -> list[_Plane]:
    words.expect("{")
    if (kind := words.field("policyType")) not in _TYPES:
        raise InputError(f"the policyType must be {' or '.join(_TYPES)}, not {kind[:40]}")
    promised, planes = words.field("numPlanes"), []
    words.expect("planes => [")
    while words.skip("{"):
        planes.append(_plane(words, sizes))
    words.expect("] }")
    if promised != str(len(planes)) or not planes:
        raise InputError(f"numPlanes is {promised[:40]}, and the file has {len(planes) or 'no'} planes")
    if words.peek() is not None:
        raise InputError(f"expected the end of the file, but found '{words.take('')[:40]}'")
    return planes


def _plane(words: _Words, sizes: Sizes) -> _Plane:
    line, action, observed, entries = words.line, sizes.action(words.field("action")), 0, {}
    if words.peek() == "observed":
        observed = index(words.field("observed state val"), "state", sizes.states, "the model")
    promised = words.field("numEntries")
    words.expect("entries => [")
    while not words.skip("]"):
        state = index(words.take("a state"), "state", sizes.states, "the model")
        entries[state] = words.number("a finite number")
    if promised != str(len(entries)):
        raise InputError(
            f"numEntries is {promised[:40]}, but the plane has entries for {len(entries):,} states"
        )
    words.expect("}")
    return _Plane(line, action, observed, entries)
