"""Reading Gambit's .efg format: a heading, and then the nodes of a game tree in depth-first order."""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from omle_jax.core.errors import InputError
from omle_jax.games.forms.tree import GameTree
from omle_jax.games.forms.tree_builder import TreeBuilder
from omle_jax.io.files import read_text
from omle_jax.io.tokens import Tokens, is_index, is_number

_WORD = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}"]|[^\s{},"]+', re.DOTALL)
_CHANCE = 0
_Item = TypeVar("_Item")


def read_efg(path: str | Path) -> GameTree:
    return _Reader(Tokens(_words(read_text(path)), str(path))).game()


def looks_like_efg(opening: bytes) -> bool:
    return re.match(rb"(\xef\xbb\xbf)?\s*EFG\s", opening) is not None


def _words(text: str) -> Iterator[tuple[str, int]]:
    """Quoted text may span lines. Commas mean nothing."""
    line, counted = 1, 0
    for match in _WORD.finditer(text):
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        yield match.group(), line


class _Reader:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        for allowed in (["EFG"], ["2"], ["R", "D"]):
            if tokens.take("the heading 'EFG 2 R'") not in allowed:
                raise tokens.error("an .efg file begins with 'EFG 2 R'")
        self.text("the title")
        players = self.listed(lambda: self.text("a player's name"), "the players")
        self.builder = self.checked(TreeBuilder, players)
        self.label()
        # An information set or an outcome is described once, and may then be named by its number alone.
        self.infosets: dict[tuple[int, int], tuple[str, list[Any]]] = {}
        self.outcomes: dict[int, list[float]] = {0: [0.0] * len(players)}

    def game(self) -> GameTree:
        while not self.builder.is_whole:
            self.node()
        if self.tokens.peek() is not None:
            raise self.tokens.error(f"the tree is complete before '{self.tokens.take('')[:40]}'")
        return self.checked(self.builder.game)

    def node(self) -> None:
        if (kind := self.tokens.take("another node")) not in ("p", "c", "t"):
            raise self.tokens.error(f"expected a node, which begins with p, c or t, but found '{kind[:40]}'")
        self.text("the node's name")
        if kind == "t":
            self.outcome()
            return self.checked(self.builder.leaf)
        player = self.index("a player's number") if kind == "p" else _CHANCE
        if kind == "p" and not 1 <= player <= len(self.builder.player_names):
            raise self.tokens.error(
                f"there is no player {player}: they run from 1 to {len(self.builder.player_names)}"
            )
        number = self.index("the number of an information set")
        name, actions = self.infoset(player, number)
        self.outcome()
        if kind == "c":
            return self.checked(self.builder.chance, actions)
        return self.checked(self.builder.decision, player - 1, number, name, actions)

    def infoset(self, player: int, number: int) -> tuple[str, list[Any]]:
        """Its name, with a player's actions or chance's probabilities."""

        def action() -> str | float:
            name = self.text("an action's name")
            return self.number("its probability") if player == _CHANCE else name

        name = self.label()
        if self.tokens.peek() == "{":
            actions = self.listed(action, "the actions")
            if self.infosets.setdefault((player, number), (name, actions))[1] != actions:
                raise self.tokens.error(f"the information set {number} was given other actions before")
        if (player, number) not in self.infosets:
            raise self.tokens.error(f"the information set {number} is new, so it needs its actions in braces")
        return self.infosets[player, number]

    def outcome(self) -> None:
        number, _ = self.index("the number of an outcome, or 0"), self.label()
        if self.tokens.peek() == "{":
            payoffs = self.listed(lambda: self.number("a payoff"), "the payoffs")
            if len(payoffs) != len(self.builder.player_names):
                raise self.tokens.error(
                    f"there are {len(payoffs)} payoffs for {len(self.builder.player_names)} players"
                )
            if self.outcomes.setdefault(number, payoffs) != payoffs:
                raise self.tokens.error(
                    f"the outcome {number} "
                    + ("was given other payoffs before" if number else "stands for no payoffs")
                )
        if number not in self.outcomes:
            raise self.tokens.error(f"the outcome {number} is new, so it needs its payoffs in braces")
        self.builder.pay(self.outcomes[number])

    def listed(self, item: Callable[[], _Item], what: str) -> list[_Item]:
        if self.tokens.take(what) != "{":
            raise self.tokens.error(f"expected {what} in braces")
        items = []
        while not self.tokens.skip("}"):
            items.append(item())
        return items

    def label(self) -> str:
        """Text that may be left out."""
        return self.text("") if (self.tokens.peek() or "").startswith('"') else ""

    def text(self, expected: str) -> str:
        if (word := self.tokens.take(expected)) == '"':
            raise self.tokens.error("a quotation mark is never closed")
        if not word.startswith('"'):
            raise self.tokens.error(
                f"expected {expected} in straight quotation marks, but found '{word[:40]}'"
            )
        return re.sub(r'\\(["\\])', r"\1", word[1:-1])

    def index(self, expected: str) -> int:
        if not is_index(word := self.tokens.take(expected)):
            raise self.tokens.error(f"expected {expected}, but found '{word[:40]}'")
        return int(word)

    def number(self, expected: str) -> float:
        """A decimal or a fraction."""
        above, is_fraction, below = (word := self.tokens.take(expected)).partition("/")
        divisor = float(below) if is_number(below) else 0 if is_fraction else 1
        if not (is_number(above) and divisor and math.isfinite(value := float(above) / divisor)):
            raise self.tokens.error(f"expected {expected}, but found '{word[:40]}'")
        return value

    def checked(self, build: Callable[..., _Item], *arguments: object) -> _Item:
        try:
            return build(*arguments)
        except InputError as error:
            raise self.tokens.error(str(error)) from None
