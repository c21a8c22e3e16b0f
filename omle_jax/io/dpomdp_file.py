"""Reading the .dpomdp format, which is Cassandra's with joint actions and observations and one reward."""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from omle_jax.core.limits import MAX_PLAYERS
from omle_jax.games.forms.pomg import POMG
from omle_jax.io.files import read_text
from omle_jax.io.pomdp_file import KEYWORDS, Reader
from omle_jax.io.pomdp_rewards import Index
from omle_jax.io.tokens import Tokens, plain_words


def read_dpomdp(path: str | Path) -> POMG:
    return _TeamReader(Tokens(plain_words(read_text(path)), str(path))).game()


def looks_like_dpomdp(opening: bytes) -> bool:
    return re.search(rb"^(\xef\xbb\xbf)?[ \t]*agents\s*:", opening, re.MULTILINE) is not None


class _TeamReader(Reader):
    """Each agent's actions and observations are kinds of their own here, beside the joint ones."""

    keywords = ("agents", *KEYWORDS)
    may_be_sparse = False

    def game(self) -> POMG:
        start, transition, emission, reward = self.arrays()
        actions, observations = (self.counts(kind) for kind in ("actions", "observations"))
        return POMG.from_probs(
            start,
            transition.reshape(*actions, len(start), -1),
            emission.reshape(*actions, len(start), *observations),
            state_reward=np.stack([reward.reshape(*actions, -1)] * len(actions)),
            discount=self.discount,
            player_names=tuple(self.names["agents"]) or None,
            state_names=tuple(self.names["states"]) or None,
            action_names=[tuple(self.names[own]) or None for own in self.own("actions")],
            observation_names=[tuple(self.names[own]) or None for own in self.own("observations")],
        )

    def own(self, kind: str) -> list[str]:
        return [f"agent {agent + 1} {kind}" for agent in range(self.sizes["agents"])]

    def counts(self, kind: str) -> list[int]:
        return [self.sizes[own] for own in self.own(kind)]

    def items(self, kind: str) -> None:
        if kind in ("agents", "states"):
            super().items(kind)
            if self.sizes.get("agents", 0) > MAX_PLAYERS:
                raise self.tokens.error(
                    f"there are {self.sizes['agents']:,} agents; the limit is {MAX_PLAYERS}"
                )
            return
        if "agents" not in self.sizes:
            raise self.tokens.error(f"'agents:' must come before '{kind}:'")
        for number, own in enumerate(self.own(kind)):
            if self.at_statement():
                raise self.tokens.error(
                    f"'{kind}:' needs a line for each of the {self.sizes['agents']} agents, and has {number}"
                )
            self.declare(own, [self.tokens.take(own) for _ in self.tokens.next_line()])
        self.sizes[kind], self.names[kind] = math.prod(self.counts(kind)), {}
        self.check_sizes()

    def indices(self, axes: Sequence[str]) -> list[list[Index]]:
        """A colon on the same line follows each index, but for a joint action that ends its line."""
        found: list[list[Index]] = []
        while len(found) < len(axes) and (words := self.field(is_first=not found)):
            kind = axes[len(found)]
            is_one_index = len(words) == 1 and (kind == "states" or words[0].isdigit())
            found.append([self.index(kind, words[0])] if is_one_index else self.by_agent(kind, words))
        if not found:
            raise self.tokens.error("expected a joint action")
        return found

    def field(self, is_first: bool) -> list[str]:
        ahead = self.tokens.next_line(until=":")
        if not is_first and self.tokens.peek(len(ahead)) != ":":
            return []
        words = [self.tokens.take("") for _ in ahead]
        self.tokens.skip(":")
        return words

    def by_agent(self, kind: str, words: list[str]) -> list[Index]:
        if kind != "states" and set(words) == {"*"} and len(words) in (1, self.sizes["agents"]):
            return [slice(None)]
        if kind == "states" or len(words) != self.sizes["agents"]:
            each = f"an {kind[:-1]} for each of the {self.sizes['agents']} agents"
            wanted = "one state" if kind == "states" else each
            raise self.tokens.error(f"expected {wanted}, but found '{' '.join(words)[:60]}'")
        own = zip(self.own(kind), words, strict=True)
        parts = [np.atleast_1d(np.arange(self.sizes[each])[self.index(each, word)]) for each, word in own]
        return [int(np.ravel_multi_index(each, self.counts(kind))) for each in itertools.product(*parts)]

    def label(self, kind: str, index: int) -> str:
        if kind != "actions":
            return super().label(kind, index)
        parts = zip(self.own(kind), np.unravel_index(index, self.counts(kind)), strict=True)
        return " ".join(self.label(own, int(part)) for own, part in parts)
