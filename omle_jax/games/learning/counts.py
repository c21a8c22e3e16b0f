"""What is known of a game tree: the fit is counting, and optimism is a bound at each chance node and leaf."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
from jaxtyping import Float, PRNGKeyArray

from omle_jax.agents import radii
from omle_jax.agents.selectors.selector import Task
from omle_jax.core.spec import widened
from omle_jax.games.forms.play import Paths, leaf_distribution
from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.forms.tree import CHANCE, GameTree, TreeShape
from omle_jax.games.learning.knowledge import Outlook
from omle_jax.games.solving.sequence_form import SequenceForm

_GUESS_MARGIN = 0.01  # of the range of payoffs, at both ends so that a constant sum stays one


@dataclass(frozen=True, eq=False)
class LeafCounts:
    tree: TreeShape
    reward_range: tuple[float, float]
    beta: float | None  # None for one that grows
    arrivals: Float[np.ndarray, " L"]
    paid: Float[np.ndarray, "L P"]  # in all

    task = Task(1, 1.0)
    first_round = 1

    @classmethod
    def before_play(
        cls, tree: TreeShape, reward_range: tuple[float, float], beta: float | None
    ) -> "LeafCounts":
        shape = len(tree.leaves), tree.players
        return cls(tree, reward_range, beta, np.zeros(shape[0]), np.zeros(shape))

    def later_round(self, policy: JointPolicy, planned: int) -> int:
        """One visit settles a leaf, so a round ends about when the new leaves that it aims at are seen."""
        probs = leaf_distribution(self.fit, policy)[self.arrivals == 0]
        wait = probs.sum() / max(probs @ probs, np.finfo(float).tiny)
        return math.ceil(wait) if 0 < wait < planned else planned

    def told(self, episodes: Paths) -> "LeafCounts":
        leaves, rewards, paid = episodes.leaves, episodes.rewards[:, 0], self.paid.copy()
        np.add.at(paid, leaves, rewards)
        ends = widened(self.reward_range, rewards)
        arrivals = self.arrivals + np.bincount(leaves, minlength=len(paid))
        return replace(self, reward_range=ends, arrivals=arrivals, paid=paid)

    def fitted(self, trusting: bool = False) -> SequenceForm:
        return SequenceForm.of_tree(
            replace(self.fit, payoffs=self._optimistic_payoffs(0)) if trusting else self.fit
        )

    def outlook(
        self, optimists: Sequence[int], last: JointPolicy, episodes: int, key: PRNGKeyArray
    ) -> Outlook:
        beta = float(radii.Logarithmic().after(episodes)) if self.beta is None else self.beta
        by_chance = 1 + np.flatnonzero(self.tree.mover[self.tree.parent[1:]] == CHANCE)
        seen, before = self._visits[by_chance], self._visits[self.tree.parent[by_chance]]
        likelihood = float(scipy.special.xlogy(seen, seen / np.maximum(before, 1)).sum())
        game = replace(self.fit, payoffs=self._optimistic_payoffs(beta)) if optimists else self.fit
        return Outlook(SequenceForm.of_tree(game), beta, likelihood)

    def final_game(self) -> GameTree:
        return self.fit

    def explored(self, policy: JointPolicy) -> JointPolicy:
        return policy.named(self.tree.menus)

    @cached_property
    def fit(self) -> GameTree:
        """Each chance node has one more episode, spread evenly, so that play is sound after any outcome."""
        parent = self.tree.parent[1:]
        shares = (self._visits[1:] + 1 / np.bincount(parent)[parent]) / (self._visits[parent] + 1)
        probs = np.append(1, np.where(self.tree.mover[parent] == CHANCE, shares, 1))
        return GameTree(self.tree, probs, self._or_else(self._guessed_payoffs()))

    @cached_property
    def _visits(self) -> Float[np.ndarray, " N"]:
        return self.tree.upward(self.arrivals, np.add, 0)

    def _or_else(self, unseen: np.ndarray | float) -> Float[np.ndarray, "L P"]:
        return np.where(self.arrivals[:, None] > 0, self.paid / np.maximum(self.arrivals, 1)[:, None], unseen)

    def _guessed_payoffs(self) -> Float[np.ndarray, "L P"]:
        """For a leaf, the mean of those seen that some player cannot tell from it, or else of all."""
        seen = np.column_stack([self._or_else(0), self.arrivals > 0])
        totals = np.zeros_like(seen)
        for own, sequences in zip(
            self.tree.repertoires, self.tree.sequences[self.tree.leaves].T, strict=True
        ):
            by_sequence = np.zeros((own.sequences, seen.shape[1]))
            np.add.at(by_sequence, sequences, seen)
            totals += by_sequence[sequences]
        totals = np.where(totals[:, -1:] > 0, totals, seen.sum(0))
        # Optimism never tries a leaf beside one that pays the top, so a guess must not tie with that one.
        (low, high), margin = self.reward_range, _GUESS_MARGIN * np.ptp(self.reward_range)
        return (totals[:, :-1] / np.maximum(totals[:, -1:], 1)).clip(low + margin, high - margin)

    def _optimistic_payoffs(self, beta: float) -> Float[np.ndarray, "L P"]:
        """With the fit's probabilities, they bound every policy's value in every model of the confidence set.

        A chance node whose n visits lose at most β nats moves by √(β / 2n) in total variation (Pinsker),
        and so changes a value by at most that share of the span of the payoffs below it.
        """
        tree, (low, high) = self.tree, map(self._or_else, self.reward_range)
        span = tree.upward(high, np.maximum, -np.inf) - tree.upward(low, np.minimum, np.inf)
        doubt = np.where(tree.mover == CHANCE, np.sqrt(beta / np.maximum(2 * self._visits, beta + 1e-12)), 0)
        return high + tree.downward(span * doubt[:, None], np.add)[tree.leaves]
