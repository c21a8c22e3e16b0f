"""The member of a family in which nothing is hidden: each state shows an observation of its own.

Given more states than it needs, a fit splits real ones to follow noise, and a plan then chases that noise.
"""

import math

import jax
import numpy as np
from scipy.sparse import coo_array
from scipy.special import xlogy

from omle_jax.core.termination import has_ended, is_final
from omle_jax.inference.symbols import Symbols, encode
from omle_jax.solvers.families.rows import USED, pack
from omle_jax.solvers.families.tabular import Tabular
from omle_jax.solvers.fitting.problem import Candidate, Problem
from omle_jax.solvers.fitting.search import climbed, take


def unless_nothing_is_hidden(problem: Problem, fit: Candidate) -> Candidate:
    """The fit, or the model with seen states where there is one and BIC prefers it."""
    start, data = _start(problem, fit), jax.device_get(problem.data)
    if start is None or np.any((data.observations[:, :-1] < 0) & (data.actions >= 0)):
        return fit
    symbols = jax.device_get(encode(problem.family.tables(fit.params), data))
    likelihood, parameters = _of_seen_states(symbols, data.weights)
    cost = math.log(data.weights.sum()) / 2 * (_parameters(np.asarray(fit.counts)) - parameters)
    if float(problem.total(fit.scores)) - likelihood >= cost:
        return fit
    return take(climbed(problem, start[None], np.array(1)), 0)


def _of_seen_states(symbols: Symbols, weights: np.ndarray) -> tuple[float, int]:
    """The largest log-likelihood, and its parameters, where a step depends on the last observation alone.

    A step's reward and observation are counted together. A POMDP needs further states to tie the two, as
    when a goal both pays and ends the episode, but no value depends on that tie.
    """
    taken, before = symbols.action >= 0, np.vstack([symbols.first, symbols.emission[:-1]])
    paid = symbols.action if symbols.reward is None else symbols.reward
    rows, cells = (
        np.unique(np.stack(pair, axis=-1)[taken], axis=0, return_inverse=True)[1].ravel()
        for pair in ((before, symbols.action), (symbols.emission, paid))
    )
    steps = coo_array((np.broadcast_to(weights, taken.shape)[taken].astype(float), (rows, cells))).tocsr()
    firsts = np.bincount(symbols.first[taken[0]], weights[taken[0]])
    likelihood = xlogy(steps.data, steps.data).sum() - xlogy(steps.sum(1), steps.sum(1)).sum()
    return likelihood + xlogy(firsts, firsts / firsts.sum()).sum(), steps.nnz - steps.shape[0] + _parameters(
        firsts
    )


def _start(problem: Problem, fit: Candidate) -> np.ndarray | None:
    """Counts that give each observation seen a state. Nothing leads to the states left over."""
    family = problem.family
    if not isinstance(family, Tabular) or problem.alpha is not None:
        return None
    form, counts = family.template, family.unpack(np.asarray(fit.counts))
    if form.emits_by_action or not form.stationary:
        return None
    hidden = np.flatnonzero(~has_ended(form.names, form.states))
    seen = np.flatnonzero((counts.emission.sum(0) > USED) & ~is_final(form.names, form.observations))
    if not 0 < len(seen) < len(hidden):
        return None
    even = jax.tree.map(np.ones_like, counts)
    own, spare = hidden[: len(seen)], hidden[len(seen) :]
    even.emission[own] = np.eye(form.observations)[seen]
    even.start[spare], even.transition[..., spare] = 0, 0
    return np.asarray(pack(even))


def _parameters(counts: np.ndarray) -> int:
    return int(np.maximum(np.count_nonzero(counts > USED, axis=-1) - 1, 0).sum())
