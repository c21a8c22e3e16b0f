"""Heuristic trials: episodes played side by side, whose beliefs are worth backing up."""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from omle_jax.planning.beliefs import Beliefs, distinct
from omle_jax.planning.dynamics import Step
from omle_jax.planning.endless.lower import LowerBound

_GUIDES = 0.65, 0.25, 0.1  # the shares led by the best policy so far, by the hidden state, by the upper bound
_SLIP = 0.1  # the probability of a random action
_DEEPEST = 100


class Trials:
    """Led by the hidden state, it is forward search value iteration (Shani, Brafman and Shimony 2007)."""

    def __init__(self, step: Step, roots: Beliefs, root_probs: np.ndarray) -> None:
        self.step, self.roots, self.root_probs, self.rng = step, roots, root_probs, np.random.default_rng(0)
        self.starts, self.moves = (
            _Rows(roots),
            _Rows(sparse.vstack(list(map(sparse.csr_array, step.transition)))),
        )

    def __call__(
        self,
        count: int,
        lower: LowerBound,
        informed: Float[np.ndarray, "S A"],
        precision: float,
        has_time: Callable[[], bool],
    ) -> list[Beliefs]:
        """The distinct beliefs at each step. An episode ends where little is left to gain."""
        step, rng, (actions, size) = self.step, self.rng, self.step.reward.shape
        firsts, guides = (
            rng.choice(len(self.root_probs), count, p=self.root_probs),
            rng.choice(3, count, p=_GUIDES),
        )
        beliefs, states, visited = self.roots[firsts], self.starts.drawn(firsts, rng), []
        for t in range(min(_DEEPEST, math.ceil(2 / (1 - step.discount)) + 2)):
            (nodes, assured), at_most = lower.best(beliefs), beliefs @ informed
            if (
                not (is_open := step.discount**t * (at_most.max(1) - assured) > precision / 4).any()
                or not has_time()
            ):
                break
            taken = np.choose(
                guides, [lower.graph.actions[nodes], informed[states].argmax(1), at_most.argmax(1)]
            )
            taken = np.where(rng.random(len(taken)) < _SLIP, rng.integers(actions, size=len(taken)), taken)
            beliefs, taken, states, guides = (each[is_open] for each in (beliefs, taken, states, guides))
            visited.append(beliefs[distinct(beliefs)[0]])
            states = self.moves.drawn(taken * size + states, rng)
            seen = np.argmax(step.emission[taken, :, states].cumsum(1) > rng.random((len(taken), 1)), axis=1)
            branches = step.branches(beliefs, taken)
            parents = branches.parent[is_taken := branches.observation == seen[branches.parent]]
            beliefs, states, guides = branches.belief[is_taken], states[parents], guides[parents]
        return visited


class _Rows:
    """Distributions to draw from."""

    def __init__(self, matrix: Beliefs) -> None:
        self.rows = sparse.csr_array(matrix)
        self.sums = self.rows.data.cumsum()

    def drawn(self, rows: Int[np.ndarray, " N"], rng: np.random.Generator) -> Int[np.ndarray, " N"]:
        places = np.searchsorted(self.sums, rows + rng.random(len(rows)))
        return self.rows.indices[places.clip(self.rows.indptr[rows], self.rows.indptr[rows + 1] - 1)]
