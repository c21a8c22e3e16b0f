"""Extensive-form games with perfect recall: a tree that is known, with probabilities and payoffs to learn."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from omle_jax.core.errors import InputError, as_numbers, check_count, check_distributions
from omle_jax.core.labels import Labels, position_of
from omle_jax.games.forms.decisions import Decisions, Plans, by_depth
from omle_jax.games.forms.policies import Menu, Strategy

CHANCE, LEAF = -1, -2


@dataclass(frozen=True, eq=False)
class TreeShape:
    """The nodes, each after its parent. It holds no probability and no payoff."""

    parent: Int[np.ndarray, " N"] = field(repr=False)  # -1 for the root
    branch: Int[np.ndarray, " N"] = field(repr=False)  # which of its parent's children the node is
    mover: Int[np.ndarray, " N"] = field(repr=False)  # a player, CHANCE or LEAF
    infoset: Int[np.ndarray, " N"] = field(repr=False)  # among the mover's, in order of appearance
    menus: tuple[Menu, ...] = field(repr=False)
    player_names: Labels

    @property
    def players(self) -> int:
        return len(self.player_names)

    @cached_property
    def levels(self) -> list[np.ndarray]:
        return by_depth(self.parent)

    @cached_property
    def leaves(self) -> Int[np.ndarray, " L"]:
        return np.flatnonzero(self.mover == LEAF)

    @cached_property
    def sequences(self) -> Int[np.ndarray, "N P"]:
        """Each player's last sequence on the way to each node."""
        steps = np.zeros((len(self.parent), self.players), int)
        for player, menu in enumerate(self.menus):
            nodes = 1 + np.flatnonzero(self.mover[self.parent[1:]] == player)
            first = 1 + menu.counts.cumsum() - menu.counts
            steps[nodes, player] = first[self.infoset[self.parent[nodes]]] + self.branch[nodes]
        return self.downward(steps, np.maximum)  # later sequences have higher numbers

    @cached_property
    def repertoires(self) -> tuple["Strategies", ...]:
        def of(player: int) -> Strategies:
            nodes = np.flatnonzero(self.mover == player)
            first = nodes[np.unique(self.infoset[nodes], return_index=True)[1]]
            return Strategies(self.sequences[first, player], self.menus[player])

        return tuple(map(of, range(self.players)))

    def downward(self, values: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """Each node's value combined with those of all its ancestors."""
        values = values.copy()
        for level in self.levels[1:]:
            values[level] = combine(values[level], values[self.parent[level]])
        return values

    def upward(self, at_leaves: np.ndarray, combine: np.ufunc, nothing: float) -> np.ndarray:
        """For each node, the values of the leaves below it combined."""
        values = np.full((len(self.parent), *at_leaves.shape[1:]), nothing, float)
        values[self.leaves] = at_leaves
        for level in self.levels[:0:-1]:
            combine.at(values, self.parent[level], values[level])
        return values


class Strategies(Decisions):
    """A player's plans in a tree, and the `Strategy` that each is to a user."""

    def __init__(self, parents: np.ndarray, menu: Menu) -> None:
        super().__init__(parents, menu.counts)
        self.menu = menu

    def policy(self, plan: Plans, labelled: bool = True) -> Strategy:
        return Strategy(self.behaviour(plan), plan[self.parents], self.menu if labelled else None)

    def strategy(self, policy: object) -> Plans:
        if not isinstance(policy, Strategy):
            raise InputError(f"a player of a game tree needs a Strategy, not a {type(policy).__name__}")
        if policy.probs.shape != self.legal.shape or policy.menu not in (None, self.menu):
            raise InputError("the strategy is for another game or another player")
        return self.plans(policy.probs)


@dataclass(frozen=True, eq=False)
class GameTree:
    """An extensive-form game, from `read_game` or `from_openspiel`."""

    tree: TreeShape
    probs: Float[np.ndarray, " N"] = field(repr=False)  # of each node given its parent; 1 after a player
    payoffs: Float[np.ndarray, "L P"] = field(repr=False)

    @property
    def players(self) -> int:
        return self.tree.players

    @property
    def player_names(self) -> Labels:
        return self.tree.player_names

    @property
    def labels(self) -> tuple[Menu, ...]:
        """What each player's strategies are named by."""
        return self.tree.menus

    @cached_property
    def chance_reach(self) -> Float[np.ndarray, " L"]:
        """Chance's part in reaching each leaf."""
        return self.tree.downward(self.probs, np.multiply)[self.tree.leaves]

    def strategy(self, player: int, table: Mapping[str, Any] | None = None) -> Strategy:
        """A player's strategy from a dict by information set. In those that it leaves out, play is uniform.

        An entry is an action, a dict of probabilities by action, or a list of them.
        """
        own = self.tree.repertoires[check_count("player", player, 0, self.players - 1)]
        if not isinstance(table, Mapping | None):
            raise InputError(f"a strategy needs a dict by information set, not a {type(table).__name__}")
        probs = behaviour_from(own.menu, table or {})
        return replace(own.policy(own.plans(probs)), probs=probs)


def behaviour_from(menu: Menu, table: Mapping[str, Any]) -> np.ndarray:
    probs = (np.arange(menu.counts.max(initial=1)) < menu.counts[:, None]) / menu.counts[:, None]
    for label, entry in table.items():
        actions = menu.actions[infoset := menu.position(label)]
        if np.ndim(entry) == 0:
            chosen = entry if isinstance(entry, Mapping) else {entry: 1}
            holder = f"the information set {label!r}"
            given = {position_of("action", a, actions, len(actions), holder): p for a, p in chosen.items()}
            entry = [given.get(action, 0) for action in range(len(actions))]
        if np.shape(entry) != (len(actions),):
            raise InputError(f"the information set {label!r} needs {len(actions)} probabilities")
        probs[infoset, : len(actions)] = check_distributions(repr(label), as_numbers(repr(label), entry))
    return probs / probs.sum(1, keepdims=True)
