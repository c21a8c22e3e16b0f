"""A model file as a flat stream of words, each of which knows its line."""

import itertools
import math
import re
from collections import deque
from collections.abc import Iterator

from omle_jax.core.errors import InputError

_WORD = re.compile(r"[:*]|[^\s:*]+")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def is_number(word: str | None) -> bool:
    return word is not None and _NUMBER.fullmatch(word) is not None


def is_index(word: str) -> bool:
    return word.isascii() and word.isdigit() and len(word) < 19


class Tokens:
    """Words, each with its line, and a short look ahead."""

    def __init__(self, words: Iterator[tuple[str, int]], source: str) -> None:
        self.source = source
        self.line = 1  # of the word taken last
        self._rest = words
        self._ahead: deque[tuple[str, int]] = deque()

    def peek(self, offset: int = 0) -> str | None:
        """A word to come, or None past the end."""
        while len(self._ahead) <= offset and (following := next(self._rest, None)):
            self._ahead.append(following)
        return self._ahead[offset][0] if offset < len(self._ahead) else None

    def next_line(self, until: str | None = None) -> list[str]:
        """The words to come that stand on one line, up to a word that ends them."""
        count = 0
        while self.peek(count) not in (None, until) and self._ahead[count][1] == self._ahead[0][1]:
            count += 1
        return [word for word, _ in itertools.islice(self._ahead, count)]

    def take(self, expected: str) -> str:
        if (following := self._ahead.popleft() if self._ahead else next(self._rest, None)) is None:
            raise self.error(f"expected {expected}, but the file ends")
        word, self.line = following
        return word

    def skip(self, word: str) -> bool:
        """Take the next word if it is `word`."""
        if is_next := (self._ahead[0][0] if self._ahead else self.peek()) == word:
            self.line = self._ahead.popleft()[1]
        return is_next

    def number(self, expected: str) -> float:
        word = self.take(expected)
        if word in ("+", "-"):  # a word of its own in Cassandra's grammar
            word += self.take(expected)
        if not (is_number(word) and math.isfinite(float(word))):
            raise self.error(f"expected {expected}, but found '{word[:40]}'")
        return float(word)

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.source}, line {line or self.line}: {message}")


def plain_words(text: str) -> Iterator[tuple[str, int]]:
    """Those of Cassandra's formats, in which `#` starts a comment."""
    return itertools.chain.from_iterable(
        zip(_WORD.findall(line.partition("#")[0]), itertools.repeat(number))
        for number, line in enumerate(text.split("\n"), start=1)
    )
