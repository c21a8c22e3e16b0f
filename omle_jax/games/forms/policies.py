"""A player's strategy in a game tree, and the joint policy of all the players of any game."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float, Int, PRNGKeyArray

from omle_jax.core.draws import generator, pick
from omle_jax.core.errors import InputError, check_count, checked_shares, is_traced, on_host
from omle_jax.core.labels import Labels, Names, label_of, unknown_label
from omle_jax.core.policy import Policy, game_horizon
from omle_jax.core.types import Label


@dataclass(frozen=True)
class Menu:
    """The labels of a player's information sets, and of the actions in each."""

    infosets: Labels
    actions: tuple[Labels, ...]

    @cached_property
    def counts(self) -> Int[np.ndarray, " infosets"]:
        return np.array([len(each) for each in self.actions], int)

    def position(self, infoset: Label) -> int:
        if (label := label_of(infoset)) not in self._positions:
            raise unknown_label("information set", label, "the player", self.infosets)
        return self._positions[label]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {label_of(label): at for at, label in enumerate(self.infosets)}


@dataclass(frozen=True, eq=False)
class Strategy:
    """A distribution over actions for each of one player's information sets."""

    probs: Float[np.ndarray, "infosets width"] = field(repr=False)
    reach: Float[np.ndarray, " infosets"] = field(repr=False)  # the player's own part in reaching each
    menu: Menu | None = field(repr=False)

    @property
    def table(self) -> dict[str, dict[str, float]]:
        """The probability of each action in each information set, by label."""
        return {label: self._row(at) for at, label in enumerate(self._labels.infosets)}

    @on_host
    def act(self, infoset: str, *, key: PRNGKeyArray) -> str:
        """Draw the label of an action."""
        at = self._labels.position(infoset)
        return self._labels.actions[at][pick(self.probs[at], generator(key).random())]

    def named(self, menu: Menu) -> "Strategy":
        return replace(self, menu=menu)

    @classmethod
    def mixture(cls, strategies: Sequence["Strategy"], weights: np.ndarray) -> "Strategy":
        """The one strategy that plays as a draw from these would, which perfect recall allows."""
        shares = np.array([each.reach for each in strategies]) * weights[:, None]
        reach = shares.sum(0)
        shares = np.where(reach > 0, shares / np.where(reach > 0, reach, 1), weights[:, None])
        probs = np.einsum("ki,kia->ia", shares, np.array([each.probs for each in strategies]))
        return cls(probs, reach, strategies[0].menu)

    @property
    def _labels(self) -> Menu:
        assert self.menu is not None, "only a learner's own records go without labels"
        return self.menu

    def _row(self, at: int) -> dict[str, float]:
        return dict(zip(self._labels.actions[at], self.probs[at].tolist(), strict=False))


@dataclass(frozen=True, eq=False)
class JointPolicy:
    """A policy for every player, drawn together before each episode. After that each sees its own history.

    A player's policy is a `Policy` in a POMG, and a `Strategy` in a game tree.
    """

    pools: tuple[tuple[Any, ...], ...] = field(repr=False)  # each player's policies
    profiles: Int[np.ndarray, "K P"] = field(repr=False)  # a position in each pool
    weights: Float[np.ndarray, " K"]

    @classmethod
    def independent(cls, policies: Sequence[Policy | Strategy]) -> "JointPolicy":
        """A policy for each player."""
        if not isinstance(policies, list | tuple) or not policies:
            raise InputError(
                f"a game needs a JointPolicy, or a list of the players' policies, not {policies!r:.40}"
            )
        for each in policies:
            if not isinstance(each, Policy | Strategy):
                raise InputError(f"each player needs a Policy or a Strategy, not a {type(each).__name__}")
            if isinstance(each, Policy):
                game_horizon(each)
        if is_traced(policies):
            raise InputError("a game's policies cannot be traced: close over them, and trace the game alone")
        return cls.one_each(policies)

    @classmethod
    def one_each(cls, policies: Sequence[object]) -> "JointPolicy":
        """The same unchecked, for the solvers, which keep policies in forms of their own."""
        return cls(tuple((each,) for each in policies), np.zeros((1, len(policies)), int), np.ones(1))

    @classmethod
    @on_host
    def mixture(
        cls, parts: Sequence["Policies"], weights: ArrayLike | Sequence[float] | None = None
    ) -> "JointPolicy":
        """Draw one of these for all the players at once: each a joint policy, or a list of policies."""
        joints = list(map(as_joint, parts))
        if len({joint.players for joint in joints}) != 1:
            raise InputError("a mixture needs at least one part, and the same number of players in all")
        shares = checked_shares(weights, len(joints))
        sizes = np.array([[len(pool) for pool in joint.pools] for joint in joints])
        placed = zip(joints, sizes.cumsum(0) - sizes, strict=True)
        return cls(
            tuple(sum(pools, ()) for pools in zip(*(joint.pools for joint in joints), strict=True)),
            np.concatenate([joint.profiles + offset for joint, offset in placed]),
            np.concatenate([j.weights * s for j, s in zip(joints, shares, strict=True)]),
        ).used()

    @property
    def players(self) -> int:
        return len(self.pools)

    def of(self, player: int) -> Any:
        """One player's policy on its own. Players who each draw theirs apart lose any correlation."""
        pool = self.pools[check_count("player", player, 0, self.players - 1)]
        if len(pool) == 1:
            return pool[0]
        shares = np.bincount(self.profiles[:, player], self.weights, len(pool))
        return (Policy if isinstance(pool[0], Policy) else Strategy).mixture(pool, shares)

    @on_host
    def draw(self, key: PRNGKeyArray) -> tuple[Any, ...]:
        """Every player's policy for one episode."""
        return self.members(self.profiles[pick(self.weights, generator(key).random())])

    def members(self, profile: Sequence[int] | np.ndarray) -> tuple[Any, ...]:
        """Every player's policy in one row [P] of `profiles`."""
        return tuple(pool[at] for pool, at in zip(self.pools, profile, strict=True))

    def uncorrelated(self) -> "JointPolicy":
        """Every player's policy on its own, as `of` gives it."""
        return JointPolicy.one_each([self.of(player) for player in range(self.players)])

    def mapped(self, convert: Callable[[int, Any], object]) -> "JointPolicy":
        """With `convert(player, policy)` in the place of each policy."""
        pools = (tuple(convert(player, each) for each in pool) for player, pool in enumerate(self.pools))
        return replace(self, pools=tuple(pools))

    def named(self, labels: Sequence[Names | Menu]) -> "JointPolicy":
        """With a game's `labels`."""
        return self.mapped(lambda player, each: each.named(labels[player]))

    def in_notion(self, equilibrium: str) -> "JointPolicy":
        """As that kind of equilibrium reads it."""
        return self.uncorrelated() if equilibrium == "nash" else self

    def replacing(self, player: int, policy: object) -> "JointPolicy":
        pools = (*self.pools[:player], (policy,), *self.pools[player + 1 :])
        return JointPolicy(pools, self.profiles * (np.arange(self.players) != player), self.weights)

    def used(self, weights: np.ndarray | None = None) -> "JointPolicy":
        """Without what is never drawn, by these weights if they are given."""
        weights = self.weights if weights is None else weights
        kept = [np.unique(column, return_inverse=True) for column in self.profiles[weights > 0].T]
        return JointPolicy(
            tuple(tuple(pool[at] for at in used) for pool, (used, _) in zip(self.pools, kept, strict=True)),
            np.column_stack([places for _, places in kept]),
            weights[weights > 0] / weights[weights > 0].sum(),
        )


Policies = JointPolicy | Sequence[Policy | Strategy]


def as_joint(policy: Policies) -> JointPolicy:
    return policy if isinstance(policy, JointPolicy) else JointPolicy.independent(policy)
