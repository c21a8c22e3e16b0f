"""The member of a family in which nothing is hidden: each state shows an observation of its own.

Given more states than it needs, a fit splits real ones to follow noise, and a plan then chases that noise.
"""

import math

import jax.numpy as jnp
from jax.scipy.special import xlogy
from jaxtyping import Array

from omle_jax.core.indexing import sum_by_index
from omle_jax.inference.symbols import encode, times
from omle_jax.inference.tables import Distributions
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.families.rows import USED, pack
from omle_jax.solvers.fitting.problem import Candidate, Problem


def unless_nothing_is_hidden(problem: Problem, fit: Candidate) -> Params:
    """The fit, or the model with seen states where there is one and BIC prefers it."""
    family, data = problem.family.plain, problem.data
    if family is None or family.template.emits_by_action:
        return fit.params
    if problem.alpha is not None or not problem.stationary:
        return fit.params
    form, zeros = family.template, family.unpack(jnp.zeros_like(fit.counts))
    states = form.states
    ended = form.termination.has_ended(form.states)
    final = form.termination.is_final(form.observations)
    is_seen = (family.unpack(fit.counts).emission.sum(0) > USED) & ~final
    own = jnp.where(
        final, jnp.argmax(form.support.emission & ended[:, None], axis=0), jnp.cumsum(is_seen) - 1
    )
    # One more state stands for a missing last one.
    path = jnp.append(own, states)[data.observations].clip(0, states)

    # A step's reward and observation count together. A POMDP needs further states to tie the two, as when a
    # goal both pays and ends the episode, but no value depends on that tie.
    symbols = encode(family.tables(fit.params), data)[1]
    slots = 1 if zeros.reward is None else zeros.reward.shape[-1]
    shape = form.actions, states, states + 1, slots
    weights = jnp.where((data.actions >= 0) & (path[:, :-1] < states), data.weights[:, None], 0).T

    def counted(levels: Array | None, shares: Array | None) -> Array:
        cells = data.actions.T, path.T[:-1], path.T[1:], 0 if levels is None else levels % slots
        index, mass = jnp.ravel_multi_index(cells, shape, mode="clip"), times(weights, shares)
        return sum_by_index(mass.astype(problem.dtype).ravel(), index.ravel(), math.prod(shape))

    steps = symbols.over_levels(counted).reshape(shape)
    firsts = sum_by_index(data.weights.astype(problem.dtype), path[:, 0], states)

    rows = steps.reshape(-1, (states + 1) * slots)
    cost = (
        jnp.log(data.weights.sum()) / 2 * (_parameters(fit.counts) - _parameters(rows) - _parameters(firsts))
    )
    loss = problem.total(fit.log_probs) - _log_likelihood(rows) - _log_likelihood(firsts)
    has_gaps = jnp.any((data.observations[:, :-1] < 0) & (data.actions >= 0))
    is_preferred = (loss < cost) & (is_seen.sum() > 0) & (is_seen.sum() < (~ended).sum()) & ~has_gaps

    shows = (own == jnp.arange(states)[:, None]) & (is_seen | final)
    # An action that was never tried leads to any state that is in use.
    moves = steps[:, :, :-1].sum(-1) + 1e-6 * shows.any(1)
    counts = Distributions(firsts, moves, shows * 1.0, None, None if zeros.reward is None else steps.sum(2))
    return jnp.where(is_preferred, family.member(pack(counts).astype(problem.dtype)), fit.params)


def _log_likelihood(counts: Array) -> Array:
    return xlogy(counts, counts / jnp.where(counts > 0, counts.sum(-1, keepdims=True), 1)).sum()


def _parameters(counts: Array) -> Array:
    return jnp.maximum(jnp.sum(counts > USED, axis=-1) - 1, 0).sum()
