"""A model file as a flat stream of words, each of which knows its line."""

import math
import re
from collections.abc import Iterator

from omle_jax.base.errors import InputError

_WORD = re.compile(r"[:*]|[^\s:*]+")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def is_number(word: str | None) -> bool:
    return word is not None and _NUMBER.fullmatch(word) is not None


def is_index(word: str) -> bool:
    return word.isascii() and word.isdigit() and len(word) < 19


class Tokens:
    """Words with a short look ahead. Line breaks mean nothing, and `#` starts a comment."""

    def __init__(self, text: str, source: str) -> None:
        self.source = source
        self.line = 1  # of the word taken last
        self._rest = _words(text)
        self._ahead: list[tuple[str, int]] = []

    def peek(self, offset: int = 0) -> str | None:
        """A word to come, or None past the end."""
        while len(self._ahead) <= offset and (following := next(self._rest, None)):
            self._ahead.append(following)
        return self._ahead[offset][0] if offset < len(self._ahead) else None

    def take(self, expected: str) -> str:
        if self.peek() is None:
            raise self.error(f"expected {expected}, but the file ends")
        word, self.line = self._ahead.pop(0)
        return word

    def skip(self, word: str) -> bool:
        """Take the next word if it is `word`."""
        return self.peek() == word and bool(self.take(word))

    def number(self, expected: str) -> float:
        word = self.take(expected)
        if not (is_number(word) and math.isfinite(float(word))):
            raise self.error(f"expected {expected}, but found '{word[:40]}'")
        return float(word)

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.source}, line {line or self.line}: {message}")


def _words(text: str) -> Iterator[tuple[str, int]]:
    for number, line in enumerate(text.split("\n"), start=1):
        for match in _WORD.finditer(line.partition("#")[0]):
            yield match.group(), number
