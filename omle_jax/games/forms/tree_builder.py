"""Building a game tree from its nodes in depth-first order, and refusing one that cannot be solved."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from omle_jax.core.errors import ROW_SUM_TOLERANCE, InputError
from omle_jax.core.labels import Labels, label_of
from omle_jax.core.limits import MAX_MEASUREMENT, MAX_PLAYERS, MAX_TREE_NODES, check_rewards, check_size
from omle_jax.games.forms.policies import Menu
from omle_jax.games.forms.tree import CHANCE, LEAF, GameTree, TreeShape


class _Opening(NamedTuple):
    """The place of a node that is still to come."""

    parent: int
    branch: int
    probability: float
    recall: tuple[tuple[int, int] | None, ...]  # each player's last information set and action
    paid: tuple[float, ...]


class _Infoset(NamedTuple):
    number: int
    name: str
    actions: Labels
    recall: tuple[int, int] | None


class TreeBuilder:
    def __init__(self, players: Sequence[str]) -> None:
        if not 1 <= len(players) <= MAX_PLAYERS:
            raise InputError(f"the game has {len(players):,} players; it needs 1 to {MAX_PLAYERS}")
        self.player_names = _distinct(players)
        self._open = [_Opening(-1, 0, 1.0, (None,) * len(players), (0.0,) * len(players))]
        self._nodes: list[tuple[int, int, int, int]] = []
        self._probs: list[float] = []
        self._payoffs: list[tuple[float, ...]] = []
        self._infosets: list[dict[Hashable, _Infoset]] = [{} for _ in players]

    @property
    def is_whole(self) -> bool:
        return not self._open

    def pay(self, payoffs: Sequence[float]) -> None:
        """Add these at the next node, and so to every leaf below it."""
        place = self._open.pop()
        self._open.append(place._replace(paid=tuple(a + b for a, b in zip(place.paid, payoffs, strict=True))))

    def leaf(self) -> None:
        self._payoffs.append(self._add(LEAF, 0, 0).paid)

    def chance(self, probs: Sequence[float]) -> None:
        if abs((total := sum(probs)) - 1) > ROW_SUM_TOLERANCE or min(probs) < 0:
            raise InputError(f"a chance node's probabilities must sum to 1; these sum to {total:.6g}")
        node, place = len(self._nodes), self._add(CHANCE, 0, len(probs))
        self._open += [
            _Opening(node, branch, probs[branch] / total, place.recall, place.paid)
            for branch in reversed(range(len(probs)))
        ]

    def decision(self, player: int, key: Hashable, name: str, actions: Sequence[str]) -> None:
        known, recall = self._infosets[player], self._open[-1].recall
        if key not in known:
            known[key] = _Infoset(len(known), name, _distinct(actions), recall[player])
        infoset = known[key]
        if len(actions) != len(infoset.actions) or not actions:
            raise InputError(
                f"the information set {key!r} has {len(actions)} actions here"
                + (f" and {len(infoset.actions)} elsewhere" if infoset.actions else "")
            )
        if infoset.recall != recall[player]:
            raise InputError(
                f"the game lacks perfect recall: the player {self.player_names[player]!r} reaches the"
                f" information set {key!r} after different choices or sights of its own"
            )
        node, place = len(self._nodes), self._add(player, infoset.number, len(actions))
        self._open += [
            _Opening(node, a, 1.0, (*recall[:player], (infoset.number, a), *recall[player + 1 :]), place.paid)
            for a in reversed(range(len(actions)))
        ]

    def game(self) -> GameTree:
        menus = tuple(
            Menu(_set_labels(known), tuple(each.actions for each in known.values()))
            for known in self._infosets
        )
        for menu in menus:
            check_size("a strategy", len(menu.counts), int(menu.counts.max(initial=0)))
        check_rewards("payoffs", payoffs := np.array(self._payoffs), MAX_MEASUREMENT)
        parent, branch, mover, infoset = np.array(self._nodes).T
        tree = TreeShape(parent, branch, mover, infoset, menus, self.player_names)
        return GameTree(tree, np.array(self._probs), payoffs)

    def _add(self, mover: int, infoset: int, children: int) -> _Opening:
        if len(self._nodes) + len(self._open) + children > MAX_TREE_NODES:
            raise InputError(f"the game has more nodes than the limit of {MAX_TREE_NODES:,}")
        place = self._open.pop()
        self._nodes.append((place.parent, place.branch, mover, infoset))
        self._probs.append(place.probability)
        return place


def _distinct(names: Sequence[str], numbers: Sequence[Hashable] | None = None) -> Labels:
    """The names, each after its number if some are empty or alike."""
    labels = tuple(map(label_of, names))
    if all(labels) and len(set(labels)) == len(labels):
        return labels
    numbered = zip(numbers or range(1, len(labels) + 1), labels, strict=True)
    return tuple(f"{number} {label}".strip() for number, label in numbered)


def _set_labels(known: dict[Hashable, _Infoset]) -> Labels:
    names = [each.name for each in known.values()]
    return tuple(names) if names == list(known) else _distinct(names, list(known))
