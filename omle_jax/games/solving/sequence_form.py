"""A game as payoffs on the meetings of its players' sequences, in which each value is linear in each plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from jaxtyping import Float, Int
from scipy import sparse

from omle_jax.games.forms.decisions import Plans
from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.forms.tree import GameTree
from omle_jax.games.solving.strategic import Interests, Response, own_value

_DENSE_SHARE = 0.1  # from this share of a matrix's entries, BLAS beats a sparse product
_ENTRIES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class SequenceForm:
    """The first meeting is that of the empty sequences. It holds what is paid whatever is played."""

    repertoires: Sequence[Any]  # each is `Decisions` too
    meetings: Int[np.ndarray, "L P"]
    stakes: Float[np.ndarray, "L P"]  # the payoffs there, times chance's part in getting there
    interests: Interests

    @classmethod
    def of_tree(cls, game: GameTree) -> "SequenceForm":
        tree, offset = game.tree, offset_of(game.payoffs)
        meetings = np.vstack([np.zeros(tree.players, int), tree.sequences[tree.leaves]])
        stakes = np.vstack([offset, game.chance_reach[:, None] * (game.payoffs - offset)])
        return cls(tree.repertoires, meetings, stakes, Interests.of(game.payoffs[None]))

    @property
    def players(self) -> int:
        return len(self.repertoires)

    @property
    def batch(self) -> int:
        """How many plans to handle at once."""
        sizes = (
            max(own.table.size, len(others))
            for own, (_, others) in zip(self.repertoires, self._faced, strict=True)
        )
        return max(1, _ENTRIES_AT_ONCE // max(sizes))

    def gains(self, player: int, plans: Sequence[Plans], sought: np.ndarray | None = None) -> Plans:
        """What each of a player's sequences earns against the others' plans. Its own is not read."""
        others, sought = self._faced[player][1], own_value(self.players, player) if sought is None else sought
        reach = np.ones((len(others), *plans[player - 1].shape[1:]))
        for other in (other for other in range(self.players) if other != player):
            reach *= plans[other][others[:, other]]
        return self._matrix(player, sought) @ reach

    def payoffs(self, joint: JointPolicy) -> np.ndarray:
        plans = [np.column_stack(pool) for pool in joint.pools]
        rest, group = np.unique(joint.replacing(0, None).profiles, axis=0, return_inverse=True)
        found = []
        for rows in np.array_split(rest, -(-len(rest) // self.batch)):
            faced = [plan[:, column] for plan, column in zip(plans, rows.T, strict=True)]
            found.append([plans[0].T @ self.gains(0, faced, sought) for sought in np.eye(self.players)])
        return np.concatenate(found, axis=2)[:, joint.profiles[:, 0], group].T

    def response(self, joint: JointPolicy, player: int, sought: np.ndarray) -> Response:
        plans, gains = [np.column_stack(pool) for pool in joint.pools], 0
        for rows in np.array_split(np.arange(len(joint.weights)), -(-len(joint.weights) // self.batch)):
            faced = [plan[:, column] for plan, column in zip(plans, joint.profiles[rows].T, strict=True)]
            gains += self.gains(player, faced, sought) @ joint.weights[rows]
        plan, value = self.repertoires[player].best(gains)
        return Response(plan, float(value), float(value))

    @cached_property
    def _faced(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each player, which combination of the others' sequences each meeting has, and those."""

        def of(player: int) -> tuple[np.ndarray, np.ndarray]:
            first, column = np.zeros(1, int), np.zeros(len(self.meetings), int)
            for other in (other for other in range(self.players) if other != player):
                combined = column * self.repertoires[other].sequences + self.meetings[:, other]
                _, first, column = np.unique(combined, return_index=True, return_inverse=True)
            return column, self.meetings[first]

        return list(map(of, range(self.players)))

    @cached_property
    def _matrices(self) -> dict[tuple[int, bytes], np.ndarray | sparse.csr_array]:
        return {}

    def _matrix(self, player: int, sought: np.ndarray) -> np.ndarray | sparse.csr_array:
        if (key := (player, sought.tobytes())) not in self._matrices:
            column, others = self._faced[player]
            shape = self.repertoires[player].sequences, len(others)
            matrix = sparse.coo_array((self.stakes @ sought, (self.meetings[:, player], column)), shape)
            is_dense = matrix.nnz > _DENSE_SHARE * shape[0] * shape[1]
            self._matrices[key] = matrix.toarray() if is_dense else matrix.tocsr()
        return self._matrices[key]


def offset_of(payoffs: Float[np.ndarray, "cases P"]) -> Float[np.ndarray, " P"]:
    """Each player's median, unless it is so large that subtracting it would blur other payoffs."""
    median, sizes = np.median(payoffs, axis=0), np.abs(payoffs)
    return np.where(np.abs(median) <= 1e6 * sizes.min(0, where=sizes > 0, initial=np.inf), median, 0)


def saddle_point(form: SequenceForm, player: int) -> JointPolicy | None:
    """The maximin plan of one of two players, by the linear program of Koller, Megiddo and von Stengel 1994.

    The variables are a plan and the values of the other's information sets. The dual is its plan.
    """
    own, other, stakes = form.repertoires[player], form.repertoires[1 - player], form.stakes[1:, player]
    places = form.meetings[1:, 1 - player], form.meetings[1:, player]
    matrix = sparse.csr_array(
        (stakes / (np.abs(stakes).max() or 1), places), (other.sequences, own.sequences)
    )
    ours, theirs = own.constraints(), other.constraints()
    values = theirs.shape[0]
    solved = scipy.optimize.linprog(
        -1.0 * (np.arange(own.sequences + values) == own.sequences),
        A_ub=sparse.hstack([-matrix, theirs.T]),
        b_ub=np.zeros(other.sequences),
        A_eq=sparse.hstack([ours, sparse.csr_array((ours.shape[0], values))]),
        b_eq=np.arange(ours.shape[0]) == 0,
        bounds=[(0, None)] * own.sequences + [(None, None)] * values,
    )
    if not solved.success:
        return None
    found = {player: solved.x[: own.sequences], 1 - player: -solved.ineqlin.marginals}
    return JointPolicy.one_each(
        [each.plans(each.behaviour(found[at].round(10))) for at, each in enumerate(form.repertoires)]
    )
