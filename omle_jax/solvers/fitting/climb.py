"""Local ascent of the likelihood from one start: EM, and a penalised quasi-Newton finish."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from omle_jax.solvers.families.family import Params
from omle_jax.solvers.fitting.lbfgs import LBFGS
from omle_jax.solvers.fitting.preconditioner import Preconditioner
from omle_jax.solvers.fitting.problem import Candidate, Problem

_LEAST_PROMISE = 1e-6  # nats
_NUDGE = 0.05


def expectation_maximisation(problem: Problem, start: Array, steps: ArrayLike) -> Candidate:
    """The model after `steps` EM steps, which ignore the constraint. A family without EM stays put."""
    if not problem.family.has_em:
        return problem.evaluate(start)

    def step(_: Array, candidate: Candidate) -> Candidate:
        return problem.evaluate(problem.family.member(candidate.counts))

    # Starting one step early leaves a single pass over the data to compile.
    return jax.lax.fori_loop(0, steps + 1, step, Candidate(start, start, jnp.zeros_like(problem.weights)))


def polish(problem: Problem, start: Candidate, steps: ArrayLike, penalty_weight: ArrayLike) -> Params:
    """L-BFGS on likelihood minus penalty, and then the repair of what the penalty left of the shortfall."""
    preconditioner, weight = Preconditioner.around(problem, start), penalty_weight * problem.penalty_unit()

    point = preconditioner.point(start.params)
    # The penalty has no gradient at a zero that EM has left, nor between two cells that it has made equal.
    nudge = np.random.default_rng(0).uniform(0, _NUDGE, point.shape).astype(point.dtype)
    point += jnp.where(problem.is_revealing(start.params), 0, nudge)

    def unfinished(state: tuple[LBFGS, Array]) -> Array:
        return (state[1] < steps) & ~(state[0].promise < _LEAST_PROMISE)

    def step(state: tuple[LBFGS, Array]) -> tuple[LBFGS, Array]:
        now, done = state
        (candidate, gradient), ((penalty, _), push) = (
            preconditioner.evaluate(now.trial),
            preconditioner.penalty(now.trial),
        )
        loss = problem.total(start.log_probs - candidate.log_probs) + weight * penalty
        return now.given(loss, weight * push - gradient), done + 1

    point = jax.lax.while_loop(unfinished, step, (LBFGS.at(point), jnp.int32(0)))[0].point
    return preconditioner.params(preconditioner.repaired(point)[0])
