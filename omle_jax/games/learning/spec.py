"""All that a learner may know of a game before it plays."""

import math
from typing import NamedTuple

import numpy as np

from omle_jax.core.spec import Spec
from omle_jax.games.forms.pomg import POMG
from omle_jax.games.forms.seats import Seat
from omle_jax.games.forms.tree import GameTree, TreeShape


class TreeSpec(NamedTuple):
    tree: TreeShape
    reward_range: tuple[float, float]

    @classmethod
    def of(cls, game: GameTree) -> "TreeSpec":
        return cls(game.tree, (float(game.payoffs.min()), float(game.payoffs.max())))

    @property
    def players(self) -> int:
        return self.tree.players


class MarkovSpec(NamedTuple):
    seats: tuple[Seat, ...]
    shown: np.ndarray  # [1 or H + 1, O, P]: the rewards on observations
    joint: Spec  # its range is that of every player's further rewards

    @classmethod
    def of(cls, game: POMG) -> "MarkovSpec":
        joint, (shown, hidden) = game.joint, game.reward_tables()
        spec = Spec(
            math.prod(game.actions),
            math.prod(game.observations),
            joint.stationary,
            joint.emits_by_action,
            shows_first_observation=joint.tables().shows_first_observation,
            reward_range=(float(hidden.min()), float(hidden.max())) if hidden.any() else None,
            reward_levels=hidden.shape[0] * hidden.shape[2] + 1,  # the codes of one action
            states=joint.states,
            horizon=joint.horizon,
            discount=joint.discount,
        )
        return cls(game.seats, shown, spec)

    @property
    def players(self) -> int:
        return len(self.seats)


GameSpec = TreeSpec | MarkovSpec
