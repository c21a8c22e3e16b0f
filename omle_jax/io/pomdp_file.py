"""Reading Cassandra's .pomdp format."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy.sparse import eye_array

from omle_jax.core.errors import ROW_SUM_TOLERANCE, InputError, suggest
from omle_jax.core.labels import Labels, checked_labels
from omle_jax.core.limits import MAX_LABELS, MAX_REWARD, MAX_SPARSE_ENTRIES, MAX_TABLE_ENTRIES, check_size
from omle_jax.io.files import read_text
from omle_jax.io.pomdp_rewards import Index, RewardStatement, expected_rewards
from omle_jax.io.pomdpx_file import pomdpx_model
from omle_jax.io.sparse_rows import SparseRows
from omle_jax.io.tokens import Tokens, is_index, is_number, plain_words
from omle_jax.models.pomdp import POMDP
from omle_jax.models.sparse import SparsePOMDP

_KINDS = ("states", "actions", "observations")
KEYWORDS = ("discount", "values", *_KINDS, "start", "T", "O", "R")
LABELS_COMMENT = "# labels of the"  # then the kind, a colon and a JSON list: labels that the grammar forbids
_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}


def read_pomdp(path: str | Path) -> POMDP | SparsePOMDP:
    """The model in a .pomdp or .pomdpx file: tied tables, emissions by action, and costs negated.

    It is a `SparsePOMDP` if A × S × S is past 200,000,000, or for a .pomdpx file past 2²⁴.
    """
    text = read_text(path)
    if text.lstrip().startswith("<") or (
        Path(path).suffix.lower() == ".pomdpx" and not looks_like_pomdp(text.encode())
    ):
        return pomdpx_model(text, path)
    return Reader(Tokens(plain_words(text), str(path))).model(text)


def looks_like_pomdp(opening: bytes) -> bool:
    return re.search(rb"^[ \t]*(states|discount|values)\s*:", opening, re.MULTILINE) is not None


class Reader:
    keywords: tuple[str, ...] = KEYWORDS
    may_be_sparse = True

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.declared: set[str] = set()
        self.sizes: dict[str, int] = {}
        self.names: dict[str, dict[str, int]] = {}
        self.sign, self.discount = 1.0, 1.0
        self.start: np.ndarray | None = None
        self.tables: dict[str, Any] = {}
        self.lines: dict[str, np.ndarray] = {}  # where each row was last set
        self.rewards: list[RewardStatement] = []

    def arrays(self) -> tuple[Any, ...]:
        """The start, the transition, the emission and the reward."""
        while self.tokens.peek() is not None:
            self.statement()
        self.allocate("the end of the file")
        if self.is_sparse:
            with self.at_this_line():
                self.tables["T"] = self.tables["T"].matrices(
                    tuple(self.names["actions"]), tuple(self.names["states"])
                )
        for table in self.tables:
            self.check_rows(table)
        reward = self.sign * expected_rewards(self.rewards, self.tables["T"], self.tables["O"]) + 0.0
        return self.start_belief(), self.tables["T"], self.tables["O"], reward

    def model(self, text: str) -> POMDP | SparsePOMDP:
        *probs, reward = self.arrays()
        return (SparsePOMDP if self.is_sparse else POMDP).from_probs(
            *probs,
            state_reward=reward,
            discount=self.discount,
            state_names=self.labels("states", text),
            action_names=self.labels("actions", text),
            observation_names=self.labels("observations", text),
        )

    def labels(self, kind: str, text: str) -> Labels | None:
        comment = re.search(f"^{LABELS_COMMENT} {kind}: (.*)$", text, re.MULTILINE)
        if self.names[kind] or comment is None:
            return tuple(self.names[kind]) or None
        try:
            return checked_labels("these", msgspec.json.decode(comment[1], type=list[str]), self.sizes[kind])
        except (msgspec.DecodeError, InputError) as error:
            line = text.count("\n", 0, comment.start()) + 1
            raise self.tokens.error(f"the labels of the {kind}: {error}", line) from None

    def statement(self) -> None:
        tokens = self.tokens
        keyword = tokens.take("a statement")
        if keyword not in self.keywords:
            if is_number(keyword):
                raise tokens.error(f"the number {keyword} is one too many for the statement before it")
            raise tokens.error(f"unknown statement '{keyword[:40]}'; {suggest(keyword, self.keywords)}")
        listing = tokens.take("") if keyword == "start" and tokens.peek() in ("include", "exclude") else None
        if not tokens.skip(":"):
            raise tokens.error(f"expected ':' after '{keyword}'")
        if keyword in _AXES:
            return self.entries(keyword)
        if keyword in self.declared and keyword not in ("discount", "values"):  # of those, the last holds
            raise tokens.error(f"'{keyword}' is given twice")
        self.declared.add(keyword)
        if keyword in (*_KINDS, "agents"):
            self.items(keyword)
        elif keyword == "start":
            self.start = self.first_belief(listing)
        elif keyword == "discount":
            self.discount = tokens.number("the discount")
            if not 0 <= self.discount <= 1:
                raise tokens.error("the discount must be from 0 to 1")
        elif (sense := tokens.take("'reward' or 'cost'")) in ("reward", "cost"):
            self.sign = 1.0 if sense == "reward" else -1.0
        else:
            raise tokens.error(f"values must be 'reward' or 'cost', not '{sense}'")

    def words(self, expected: str) -> list[str]:
        """The words up to the next statement: at least one."""
        words = []
        while not self.at_statement():
            words.append(self.tokens.take(expected))
        if not words:
            raise self.tokens.error(f"expected {expected}")
        return words

    def at_statement(self) -> bool:
        """Whether a statement or the end of the file comes next."""
        first, second, third = map(self.tokens.peek, range(3))
        is_listing = first == "start" and second in ("include", "exclude") and third == ":"
        return first is None or second == ":" or is_listing

    def items(self, kind: str) -> None:
        self.declare(kind, self.words(f"the number of {kind}, or their names"))
        self.check_sizes()

    def declare(self, kind: str, words: list[str]) -> None:
        self.names[kind] = {}
        if len(words) == 1 and is_number(words[0]):
            if not is_index(words[0]) or int(words[0]) == 0:
                raise self.tokens.error(f"the number of {kind} must be a whole number from 1, not {words[0]}")
            self.sizes[kind] = int(words[0])
        else:
            for position, name in enumerate(words):
                if name == "*" or (is_number(name) and name != str(position)):
                    raise self.tokens.error(
                        f"'{name}' cannot name one of the {kind}: use a word, not a number"
                    )
                if self.names[kind].setdefault(name, position) != position:
                    raise self.tokens.error(f"two {kind} are named '{name}'")
            self.sizes[kind] = len(words)

    def shape(self, table: str) -> list[int]:
        return [self.sizes.get(axis, 1) for axis in _AXES[table]]

    @property
    def is_sparse(self) -> bool:
        return self.may_be_sparse and math.prod(self.shape("T")) > MAX_TABLE_ENTRIES

    def check_sizes(self) -> None:
        with self.at_this_line():
            for kind in ("actions", "observations"):
                if self.sizes.get(kind, 1) > MAX_LABELS:
                    raise InputError(f"there are {self.sizes[kind]:,} {kind}; the limit is {MAX_LABELS:,}")
            if self.is_sparse:
                check_size("even a sparse table T", *self.shape("T")[:2], limit=MAX_SPARSE_ENTRIES)
            for table in "O" if self.is_sparse else "TO":
                check_size(f"the table {table}", *self.shape(table))

    @contextmanager
    def at_this_line(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.tokens.error(str(error)) from None

    def index(self, kind: str, word: str) -> Index:
        if word == "*":
            return slice(None)
        if word in self.names[kind]:
            return self.names[kind][word]
        if is_index(word) and int(word) < self.sizes[kind]:
            return int(word)
        if is_number(word) or not self.names[kind]:
            raise self.tokens.error(
                f"there is no {kind[:-1]} {word}: they run from 0 to {self.sizes[kind] - 1}"
            )
        raise self.tokens.error(f"unknown {kind[:-1]} '{word}'; {suggest(word, self.names[kind])}")

    def first_belief(self, listing: str | None) -> np.ndarray:
        if "states" not in self.sizes:
            raise self.tokens.error("'states' must come before 'start'")
        states, words = self.sizes["states"], self.words("the start belief")
        if listing is None and words == ["uniform"]:
            return np.full(states, 1 / states)
        one_state = len(words) == 1 and is_index(words[0]) and int(words[0]) < states
        if listing is None and not one_state and all(map(is_number, words)):
            belief = np.array(words, float)
            if len(belief) != states:
                raise self.tokens.error(f"start has {len(belief)} probabilities for {states} states")
            if belief.min() < 0 or abs(belief.sum() - 1) > ROW_SUM_TOLERANCE:
                raise self.tokens.error(
                    f"start must be probabilities that sum to 1; these sum to {belief.sum():g}"
                )
            return belief
        listed = np.zeros(states, bool)
        for word in words:
            listed[self.index("states", word)] = True
        counted = ~listed if listing == "exclude" else listed
        if not counted.any():
            raise self.tokens.error("start excludes every state")
        return counted / counted.sum()

    def start_belief(self) -> np.ndarray:
        """Uniform unless given. Asking fixes it, as a `reset` that came before a `start` would be wrong."""
        self.declared.add("start")
        return np.full(self.sizes["states"], 1 / self.sizes["states"]) if self.start is None else self.start

    def allocate(self, before: str) -> None:
        if self.tables:
            return
        for kind in _KINDS:
            if kind not in self.sizes:
                raise self.tokens.error(f"'{kind}:' must come before {before}")
        rows = self.shape("T")[:2]
        self.tables = {
            "T": SparseRows(*rows) if self.is_sparse else np.zeros(self.shape("T")),
            "O": np.zeros(self.shape("O")),
        }
        self.lines = {table: np.zeros(rows, int) for table in self.tables}

    def entries(self, table: str) -> None:
        """A T, O or R statement. The indices given decide whether a number, a row or a matrix follows."""
        self.allocate(f"the first '{table}:'")
        tokens, axes, line = self.tokens, _AXES[table], self.tokens.line
        index = self.indices(axes)
        shape = tuple(self.sizes[axis] for axis in axes[len(index) :])
        if table == "R":
            if len(index) < 2:
                raise tokens.error("'R:' needs an action and a start state")
            paid = self.numbers(table, shape, line)[0]
            self.rewards += [RewardStatement(where, paid) for where in itertools.product(*index)]
            return
        values, lines = self.shorthand(table, shape) or self.numbers(table, shape, line)
        try:  # not `at_this_line`, which is slow for a million statements
            for where in itertools.product(*index):
                self.tables[table][where], self.lines[table][where[:2]] = values, lines
        except InputError as error:
            raise tokens.error(str(error)) from None

    def indices(self, axes: Sequence[str]) -> list[list[Index]]:
        """For each axis that a statement names, the places on it."""
        index: list[list[Index]] = []
        while not index or (len(index) < len(axes) and self.tokens.skip(":")):
            kind = axes[len(index)]
            index.append([self.index(kind, self.tokens.take(f"one of the {kind}"))])
        return index

    def shorthand(self, table: str, shape: tuple[int, ...]) -> tuple[Any, int] | None:
        tokens = self.tokens
        if shape and tokens.skip("uniform"):
            return np.full(shape[-1], 1 / shape[-1]), tokens.line
        if len(shape) == 2 and shape[0] == shape[1] and tokens.skip("identity"):
            return (eye_array if table == "T" and self.is_sparse else np.eye)(shape[0]), tokens.line
        if shape and table == "T" and tokens.skip("reset"):
            return self.start_belief(), tokens.line
        return None

    def numbers(self, table: str, shape: tuple[int, ...], line: int) -> tuple[Any, Any]:
        """The numbers of a statement, and the line on which each row of them ends."""
        if not shape:
            return self.number(table, "a number", line), self.tokens.line
        with self.at_this_line():
            check_size(f"the numbers after '{table}:'", *shape)
        values, lines = np.empty(shape), np.empty(shape, int)
        for position in range(values.size):
            values.flat[position] = self.number(table, f"number {position + 1} of {values.size}", line)
            lines.flat[position] = self.tokens.line
        return values, lines[..., -1]

    def number(self, table: str, which: str, line: int) -> float:
        value = self.tokens.number(f"{which} for the '{table}:' of line {line}")
        if table != "R" and not 0 <= value <= 1 + ROW_SUM_TOLERANCE:
            raise self.tokens.error(f"{value:g} is not a probability")
        if abs(value) > MAX_REWARD:
            raise self.tokens.error(f"the reward is {value:g}; the limit is {MAX_REWARD:g} either way")
        return value

    def check_rows(self, table: str) -> None:
        sums = np.array([matrix.sum(1) for matrix in self.tables[table]])
        for action, state in np.argwhere(np.abs(sums - 1) > ROW_SUM_TOLERANCE):
            row = f"{table}: {self.label('actions', action)} : {self.label('states', state)}"
            if line := self.lines[table][action, state]:
                raise self.tokens.error(f"the row '{row}' sums to {sums[action, state]:.6g}, not 1", line)
            raise self.tokens.error(f"the file ends without giving the row '{row}'")

    def label(self, kind: str, index: int) -> str:
        return list(self.names[kind])[index] if self.names[kind] else str(index)
