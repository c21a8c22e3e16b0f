"""Local ascent of the likelihood from one start: EM, and a penalised quasi-Newton finish."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array

from omle_jax.learning.chart import Chart
from omle_jax.learning.problem import Candidate, Problem
from omle_jax.learning.rows import Rows

_MOST_REPAIR_STEPS = 100
_SUFFICIENT_DECREASE = 1e-4


def expectation_maximisation(problem: Problem, mass: Rows, steps: ArrayLike) -> Candidate:
    """The model after `steps` EM steps from rows in proportion to `mass`. They ignore the constraint."""

    def step(_: Array, candidate: Candidate) -> Candidate:
        return problem.evaluate(problem.normalised(candidate.counts))

    # Starting one step early leaves a single pass over the data to compile.
    return jax.lax.fori_loop(
        0, steps + 1, step, Candidate(mass, mass, jnp.zeros(len(problem.data), mass.dtype))
    )


class _Descent(NamedTuple):
    point: Rows
    loss: Array
    direction: Rows
    slope: Array
    length: Array
    memory: optax.OptState


def polish(problem: Problem, start: Candidate, steps: ArrayLike, stiffness: ArrayLike) -> Rows:
    """L-BFGS on likelihood minus penalty, and then the repair of what the penalty left of the shortfall.

    Each step makes one pass over the data, and a failed step is retried shorter by the next. Optax's line
    searches would make every restart under `vmap` wait for the slowest.
    """
    chart = Chart.around(problem, start.counts)
    weight = stiffness * problem.penalty_unit()
    lbfgs = optax.scale_by_lbfgs()

    def step(_: Array, now: _Descent) -> _Descent:
        point = now.point - now.length * now.direction
        candidate, ((penalty, _), push) = problem.evaluate(chart.probs(point)), chart.penalty(point)
        loss = problem.total(start.scores - candidate.scores) + weight * penalty
        gradient = weight * push - chart.likelihood_gradient(point, candidate)
        direction, memory = lbfgs.update(gradient, now.memory, point)
        direction = jnp.where(jnp.sum(direction * gradient) > 0, direction, gradient)
        moved = _Descent(point, loss, direction, jnp.sum(direction * gradient), jnp.ones_like(loss), memory)
        stayed = now._replace(length=now.length / 4)
        return optax.tree.where(
            loss < now.loss - _SUFFICIENT_DECREASE * now.length * now.slope, moved, stayed
        )

    point, zero = chart.point(start.probs), jnp.zeros_like(weight)
    first = _Descent(point, zero + jnp.inf, jnp.zeros_like(point), zero, zero, lbfgs.init(point))
    point, _ = chart.repaired(jax.lax.fori_loop(0, steps, step, first).point, _MOST_REPAIR_STEPS)
    return chart.probs(point)
