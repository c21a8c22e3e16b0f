"""Heuristic trials: episodes played side by side, whose beliefs are worth backing up."""

import math

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from omle_jax.planning.beliefs import Beliefs, distinct
from omle_jax.planning.dynamics import Step
from omle_jax.planning.endless.lower import LowerBound
import os
_GUIDES = eval(os.environ.get("GU","(0.65, 0.25, 0.1)"))  # the shares led by the best policy, by the hidden state, and by the upper bound
_SLIP = float(os.environ.get("SL",0.1))
_DEEPEST = int(os.environ.get("DP",100))


def trials(
    step: Step, roots: Beliefs, lower: LowerBound, informed: Float[np.ndarray, "S A"], precision: float, rng: np.random.Generator
) -> list[Beliefs]:
    """The distinct beliefs at each step of an episode from each root. One ends where little is left to gain.

    Led by the hidden state, it is forward search value iteration (Shani, Brafman and Shimony 2007).
    """
    beliefs, visited, (actions, observations, count) = roots, [], step.emission.shape
    states, guides = _drawn(sparse.csr_array(roots), rng), rng.choice(3, roots.shape[0], p=_GUIDES)
    for t in range(min(_DEEPEST, math.ceil(2 / (1 - step.discount)) + 2)):
        (nodes, assured), hoped = lower.best(beliefs), beliefs @ informed
        is_open = step.discount**t * (hoped.max(1) - assured) > precision / 4
        if not is_open.any():
            break
        taken = np.choose(guides, [lower.graph.actions[nodes], informed[states].argmax(1), hoped.argmax(1)])
        taken = np.where(rng.random(len(taken)) < _SLIP, rng.integers(actions, size=len(taken)), taken)
        beliefs, taken, states, guides = (each[is_open] for each in (beliefs, taken, states, guides))
        visited.append(beliefs[distinct(beliefs)[0]])
        states, seen = step.sampled(states, taken, rng)
        branches = step.branches(beliefs, taken)
        is_taken = branches.observation == seen[branches.parent]
        beliefs, states, guides = branches.belief[is_taken], states[branches.parent[is_taken]], guides[branches.parent[is_taken]]
    return visited


def _drawn(rows: sparse.csr_array, rng: np.random.Generator) -> Int[np.ndarray, " N"]:
    return rows.indices[np.searchsorted(rows.data.cumsum(), np.arange(rows.shape[0]) + rng.random(rows.shape[0])).clip(rows.indptr[:-1], rows.indptr[1:] - 1)]
