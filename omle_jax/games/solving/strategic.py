"""What the solvers need of a game over a fixed horizon, and the gap of a joint policy in it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from jaxtyping import Float

from omle_jax.core.errors import check_choice
from omle_jax.games.forms.controllers import Controller
from omle_jax.games.forms.decisions import Plans
from omle_jax.games.forms.play import check_players
from omle_jax.games.forms.policies import JointPolicy

NOTIONS = ("nash", "ce", "cce")
_ROUNDING = 1e-6  # of float32 payoffs, as a share of their size
Own = TypeVar("Own")  # the form of a player's strategies


class Interests(Enum):
    COMMON = auto()
    CONSTANT_SUM = auto()
    MIXED = auto()

    @classmethod
    def of(cls, payoffs: Float[np.ndarray, "steps cases P"]) -> "Interests":
        """The allowance for rounding is such that neither one huge payoff nor an offset hides a conflict."""
        slack = _ROUNDING * np.minimum(np.abs(payoffs).max(2), 10 * np.ptp(payoffs, axis=1).max())

        def is_constant(amounts: Float[np.ndarray, "steps cases"]) -> bool:
            return bool(np.all((amounts - slack).max(1) <= (amounts + slack).min(1)))

        if all(is_constant(own - payoffs[..., 0]) for own in np.moveaxis(payoffs, 2, 0)):
            return cls.COMMON
        return cls.CONSTANT_SUM if is_constant(payoffs.sum(2)) else cls.MIXED


class Repertoire(Protocol[Own]):
    """One player's *strategies*, which are its policies in the form that a solver computes with."""

    def uniform(self) -> Own: ...

    def key(self, strategy: Own, /) -> Hashable:
        """The same for two strategies that play alike."""

    def policy(self, strategy: Own, /, labelled: bool = True) -> Any: ...

    def strategy(self, policy: Any, /) -> Own: ...


class Response(NamedTuple):
    strategy: Plans | Controller  # a pure one
    value: float
    upper_bound: float  # above `value` only where a search was cut short


class StrategicGame(Protocol):
    """Its joint policies hold strategies."""

    @property
    def repertoires(self) -> Sequence[Repertoire]: ...

    @property
    def interests(self) -> Interests: ...

    def payoffs(self, joint: JointPolicy) -> Float[np.ndarray, "K P"]:
        """Every player's value of each profile."""

    def response(self, joint: JointPolicy, player: int, sought: Float[np.ndarray, " P"]) -> Response:
        """The player's strategy against the others that makes this weighted sum of the values largest."""


@dataclass(frozen=True)
class OptimisticGame:
    """The optimistic game: a player's value of a profile is the largest that any of the models gives it."""

    models: Sequence[StrategicGame]

    @property
    def repertoires(self) -> Sequence[Repertoire]:
        return self.models[0].repertoires

    @property
    def interests(self) -> Interests:
        is_common = all(model.interests is Interests.COMMON for model in self.models)
        return Interests.COMMON if is_common else Interests.MIXED

    def payoffs(self, joint: JointPolicy) -> np.ndarray:
        return np.max([model.payoffs(joint) for model in self.models], axis=0)

    def response(self, joint: JointPolicy, player: int, sought: np.ndarray) -> Response:
        """The best of the responses in each model."""
        found = (model.response(joint, player, sought).strategy for model in self.models)
        rivals = list({self.repertoires[player].key(each): each for each in found}.values())
        tried = [joint.replacing(player, each) for each in rivals]
        worth = [values(self, each) @ sought for each in tried]
        return Response(rivals[np.argmax(worth)], max(worth), max(worth))


class Deviation(NamedTuple):
    gain: float
    strategy: Plans | Controller


def check_notion(notion: str) -> str:
    return check_choice("equilibrium", notion, NOTIONS)


def own_value(players: int, player: int) -> np.ndarray:
    return np.eye(players)[player]


def values(game: StrategicGame, joint: JointPolicy) -> Float[np.ndarray, " P"]:
    return joint.weights @ game.payoffs(joint)


def deviation(
    game: StrategicGame, joint: JointPolicy, player: int, sought: np.ndarray, told: np.ndarray | None = None
) -> Deviation:
    """What the player gains by its best change of strategy, and the new strategy that gains most.

    `told` has what the player knows of each profile before it chooses. By default that is nothing.
    """
    told = np.zeros(len(joint.weights), int) if told is None else told
    worth, found = joint.weights * (game.payoffs(joint) @ sought), []
    for case in (told == signal for signal in np.unique(told)):
        response = game.response(joint.used(joint.weights * case), player, sought)
        gain = joint.weights[case].sum() * response.upper_bound - worth[case].sum()
        found.append(Deviation(max(float(gain), 0.0), response.strategy))
    return Deviation(sum(each.gain for each in found), max(found, key=lambda each: each.gain).strategy)


def deviations(game: StrategicGame, joint: JointPolicy, notion: str) -> list[Deviation]:
    """Each player's. In a correlated equilibrium it is told which of its own policies was drawn."""
    return [
        deviation(game, joint, player, own_value(joint.players, player), own if notion == "ce" else None)
        for player, own in enumerate(joint.profiles.T)
    ]


def gap(game: StrategicGame, joint: JointPolicy, notion: str) -> float:
    return sum(each.gain for each in deviations(game, joint, notion))


def uniform_play(game: StrategicGame) -> JointPolicy:
    return JointPolicy.one_each([own.uniform() for own in game.repertoires])


def as_strategies(game: StrategicGame, policy: JointPolicy) -> JointPolicy:
    """Policies that play alike become one, since being told either says the same."""
    check_players(policy, len(game.repertoires))
    joint, columns = policy.mapped(lambda player, each: game.repertoires[player].strategy(each)), []
    for own, pool, column in zip(game.repertoires, joint.pools, joint.profiles.T, strict=True):
        first: dict[Hashable, int] = {}
        columns.append(
            np.array([first.setdefault(own.key(each), at) for at, each in enumerate(pool)])[column]
        )
    return JointPolicy(joint.pools, np.column_stack(columns), joint.weights).used()


def as_policies(game: StrategicGame, joint: JointPolicy, labelled: bool = True) -> JointPolicy:
    return joint.mapped(lambda player, each: game.repertoires[player].policy(each, labelled))
