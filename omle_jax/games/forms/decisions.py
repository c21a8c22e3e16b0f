"""One player's decisions under perfect recall, and the passes over them that the sequence form needs.

A *sequence* is an information set with one of its actions; sequence 0 is the empty one. A *plan* gives each
sequence the player's own probability of playing it. Plans and gains may have further axes, for a batch.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

Plans = Float[np.ndarray, "sequences ..."]
Behaviour = Float[np.ndarray, "infosets width ..."]


class Decisions:
    def __init__(self, parents: Int[np.ndarray, " infosets"], actions: Int[np.ndarray, " infosets"]) -> None:
        """Each information set has the sequence that leads to it, which is an earlier set's."""
        self.parents, self.actions, self.sequences = parents, actions, 1 + int(actions.sum())
        slots = np.arange(actions.max(initial=1))
        self.legal = slots < actions[:, None]
        # An action that does not exist has the spare sequence past the last.
        self.table = np.where(self.legal, (1 + actions.cumsum() - actions)[:, None] + slots, self.sequences)
        above = np.append(-1, np.repeat(np.arange(len(actions)), actions))[parents]
        self.levels = by_depth(above)
        self._upward = [
            sparse.csr_array(
                (np.ones(len(level)), (parents[level], np.arange(len(level)))),
                (self.sequences + 1, len(level)),
            )
            for level in self.levels
        ]

    def uniform(self) -> Plans:
        return self.plans(self.legal / self.actions[:, None])

    def key(self, plan: Plans) -> bytes:
        return plan.round(9).tobytes()

    def plans(self, behaviour: Behaviour) -> Plans:
        plans = np.ones((self.sequences + 1, *behaviour.shape[2:]))
        for level in self.levels:
            plans[self.table[level]] = plans[self.parents[level], None] * behaviour[level]
        return plans[:-1]

    def pure(self, choices: Int[np.ndarray, "infosets ..."]) -> Plans:
        slots = np.arange(self.legal.shape[1]).reshape(-1, *[1] * (choices.ndim - 1))
        return self.plans(choices[:, None] == slots)

    def behaviour(self, mass: Float[np.ndarray, " sequences"]) -> Behaviour:
        """Each action in proportion to its sequence's mass, or all alike where they have none."""
        shares = np.append(np.maximum(mass, 0), 0)[self.table]
        shares = np.where(shares.any(1, keepdims=True), shares, self.legal)
        return shares / shares.sum(1, keepdims=True)

    def worth(self, gains: Plans, behaviour: Behaviour | None = None) -> Plans:
        """Each sequence's gain with all that follows it, by this behaviour or else by the best."""
        total = np.concatenate([gains, np.full_like(gains[:1], -np.inf if behaviour is None else 0)])
        for level, upward in zip(self.levels[::-1], self._upward[::-1], strict=True):
            options = total[self.table[level]]
            total += upward @ (options.max(1) if behaviour is None else (options * behaviour[level]).sum(1))
        return total

    def best(self, gains: Plans) -> tuple[Plans, np.ndarray]:
        """The pure plan that gains most, and its total."""
        total = self.worth(gains)
        return self.pure(total[self.table].argmax(1)), total[0]

    def every_choice(self, most: int) -> Int[np.ndarray, "infosets plans"] | None:
        """The choices of all the different pure plans, or None if there are more than `most`."""
        decided = np.zeros((0, 1), np.int32)  # by row, the sequence chosen; 0 where the set is not reached
        row_of = np.zeros(self.sequences + 1, int)
        row_of[self.table] = np.arange(len(self.parents))[:, None]
        for infoset, parent in enumerate(self.parents):
            reached = decided[row_of[parent]] == parent if parent else np.ones(decided.shape[1], bool)
            copies = np.where(reached, self.actions[infoset], 1)
            if copies.sum() > most:
                return None
            action = np.arange(copies.sum()) - np.repeat(copies.cumsum() - copies, copies)
            chosen = np.repeat(reached, copies) * self.table[infoset, action].astype(np.int32)
            decided = np.vstack([np.repeat(decided, copies, axis=1), chosen])
        return np.maximum(decided - self.table[:, :1].astype(np.int32), 0)

    def constraints(self) -> sparse.csr_array:
        """The matrix whose product with any plan is 1, 0, 0, ..."""
        sets = np.arange(1, len(self.parents) + 1)
        rows = np.concatenate([[0], np.repeat(sets, self.actions), sets])
        columns = np.append(np.arange(self.sequences), self.parents)
        signs = np.append(np.ones(self.sequences), -np.ones(len(sets)))
        return sparse.csr_array((signs, (rows, columns)))


def by_depth(parents: Int[np.ndarray, " N"]) -> list[np.ndarray]:
    """The members of a forest, level by level. A root's parent is -1."""
    depth, above = (parents >= 0).astype(int), parents
    while (above >= 0).any():  # each pass doubles the steps counted
        depth, above = depth + np.append(depth, 0)[above], np.append(above, -1)[above]
    return np.split(np.argsort(depth, kind="stable"), np.bincount(depth).cumsum())[:-1]
