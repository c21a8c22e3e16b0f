"""What one player of a POMG faces: a process over the others' node and the state, on the host or traced."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from omle_jax.core.errors import array_module
from omle_jax.core.limits import check_size
from omle_jax.core.types import AnyArray
from omle_jax.games.forms.controllers import Controller, Controllers
from omle_jax.games.forms.rules import Rules
from omle_jax.games.forms.seats import Seat, action_counts, by_own_part, observation_counts


class Process(NamedTuple):
    """Its state X is a pair of the others' node and the game's state. A and O are the player's own."""

    opening: Float[AnyArray, "O+1 X"]
    kernel: Float[Any, "H A O X X"]  # the probability of an observation with the next state
    reward: Float[Any, "H A X"]


class Facing(NamedTuple):
    others: Controller
    actions: Int[AnyArray, "A B"]  # the joint action of the player's and the others'
    observations: Int[AnyArray, "O Q"]  # likewise
    sought: Float[AnyArray, " P"]  # the weight of each player's reward

    @classmethod
    def of(cls, seats: Sequence[Seat], player: int, others: Controller, sought: np.ndarray) -> "Facing":
        actions, observations = (
            by_own_part(counts(seats), player) for counts in (action_counts, observation_counts)
        )
        return cls(others, actions, observations, sought)

    @classmethod
    def of_all(cls, seats: Sequence[Seat], horizon: int) -> "Facing":
        """The players of a team as one, who sees and does everything."""
        whole = Seat("", math.prod(action_counts(seats)), math.prod(observation_counts(seats)))
        nobody = Controllers(Seat("", 1, 1), horizon, 1.0)
        return cls.of([whole, nobody.seat], 0, nobody.uniform(), np.eye(len(seats))[0])

    def process(self, rules: Rules) -> Process:
        xp = array_module(self, rules)
        (horizon, nodes, _), states = self.others.probs.shape, rules.opening.shape[1]
        shape = horizon, len(self.actions), len(self.observations), nodes * states, nodes * states
        check_size("the process that a player faces", *shape)

        def each_step(table: AnyArray) -> Float[AnyArray, "H A B ..."]:
            by_action = xp.broadcast_to(table[:horizon], (horizon, self.actions.size, *table.shape[2:]))
            return by_action[:, self.actions]

        leads = self.others.probs[..., None, None] * (self.others.successors[..., None] == xp.arange(nodes))
        with jax.default_matmul_precision("highest"):
            shown = each_step(rules.emission)[..., self.observations]
            after = xp.einsum("habuoq,hnbqm->habuonm", shown, leads, optimize=True)
            kernel = xp.einsum("habsu,habuonm->haonsmu", each_step(rules.transition), after, optimize=True)
            reward = xp.einsum("habs,hnb->hans", each_step(rules.reward @ self.sought), self.others.probs)
            first = xp.einsum("oqs,qn->ons", rules.opening[self.observations], self.others.opening[:-1])
        unseen = self.others.opening[-1, :, None] * rules.opening[-1]
        opening = xp.concatenate([first, unseen[None]]).reshape(-1, nodes * states)
        return Process(opening, kernel.reshape(shape), reward.reshape(horizon, -1, nodes * states))
