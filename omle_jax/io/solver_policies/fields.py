"""The numbers of a policy file, checked against the model's sizes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgspec
import numpy as np
from jaxtyping import Float

from omle_jax.core.errors import InputError
from omle_jax.io.tokens import is_index, is_number


class Sizes(NamedTuple):
    states: int
    actions: int
    observations: int

    def action(self, word: str) -> int:
        return index(word, "action", self.actions, "the model")


class LineError(InputError):
    """Its message follows the file's name after a comma."""

    def __init__(self, line: int, message: object) -> None:
        super().__init__(f"line {line}: {message}")


@contextmanager
def at_line(line: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise LineError(line, error) from None


def index(word: str, kind: str, count: int, holder: str) -> int:
    if not is_index(word):
        raise InputError(f"expected the number of the {kind}, but found '{word[:40]}'")
    if int(word) >= count:
        raise InputError(f"there is no {kind} {word}: {holder} has {count:,}, numbered from 0")
    return int(word)


def numbers(words: Sequence[str]) -> Float[np.ndarray, " N"]:
    with suppress(ValueError):
        if np.isfinite(values := np.array(words, float)).all() and "_" not in "".join(words):
            return values
    wrong = next(word for word in words if not (is_number(word) and np.isfinite(float(word))))
    raise InputError(f"expected a finite number, but found '{wrong[:40]}'")


def spelled(values: np.ndarray) -> bytes:
    """The shortest digits that read back as the same numbers, each with the space that SARSOP needs."""
    return msgspec.json.encode(values.tolist())[1:-1].replace(b",", b" ") + b" "
