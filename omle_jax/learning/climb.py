"""Local ascent of the likelihood from one start: EM, and a penalised quasi-Newton finish."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array

from omle_jax.base.tables import Distributions
from omle_jax.learning.chart import Chart, Point
from omle_jax.learning.problem import Candidate, Problem

_MOST_REPAIR_STEPS = 100
_SUFFICIENT_DECREASE = 1e-4


def expectation_maximisation(problem: Problem, probs: Distributions, steps: ArrayLike) -> Candidate:
    """The model after `steps` EM steps, which ignore the constraint."""

    def step(index: Array, candidate: Candidate) -> Candidate:
        return problem.evaluate(optax.tree.where(index == 0, probs, problem.normalised(candidate.counts)))

    return jax.lax.fori_loop(0, steps + 1, step, problem.unevaluated(probs))


class _Descent(NamedTuple):
    point: Point
    loss: Array
    gradient: Point
    direction: Point
    length: Array
    memory: optax.OptState


def polish(problem: Problem, start: Candidate, steps: ArrayLike, stiffness: ArrayLike) -> Distributions:
    """L-BFGS on likelihood minus penalty, and then the repair of what the penalty left of the shortfall.

    Each step makes one pass over the data, and a failed step is retried shorter by the next. Optax's line
    searches would make every restart under `vmap` wait for the slowest.
    """
    chart = Chart.around(problem, start.counts)
    weight = stiffness * problem.penalty_unit()
    lbfgs = optax.scale_by_lbfgs()

    def loss_and_gradient(point: Point) -> tuple[Array, Point]:
        candidate = problem.evaluate(chart.probs(point))
        (penalty, _), push = chart.penalty(point)
        gradient = jax.tree.map(lambda up, out: weight * out - up, chart.likelihood_gradient(point, candidate), push)
        return problem.total(start.scores - candidate.scores) + weight * penalty, gradient

    def step(_: Array, now: _Descent) -> _Descent:
        point = optax.tree.add_scale(now.point, -now.length, now.direction)
        loss, gradient = loss_and_gradient(point)
        direction, memory = lbfgs.update(gradient, now.memory, point)
        direction = optax.tree.where(optax.tree.vdot(direction, gradient) > 0, direction, gradient)
        promised = now.length * optax.tree.vdot(now.direction, now.gradient)
        moved = _Descent(point, loss, gradient, direction, jnp.ones_like(loss), memory)
        stayed = now._replace(length=now.length / 4)
        return optax.tree.where(loss < now.loss - _SUFFICIENT_DECREASE * promised, moved, stayed)

    point = chart.point(start.probs)
    still, infinity = optax.tree.zeros_like(point), jnp.full_like(weight, jnp.inf)
    first = _Descent(point, infinity, still, still, jnp.ones_like(weight), lbfgs.init(point))
    point, _ = chart.repaired(jax.lax.fori_loop(0, steps, step, first).point, _MOST_REPAIR_STEPS)
    return chart.probs(point)
