"""The extreme of a function over the confidence set, to the precision that an interval needs.

An augmented Lagrangian keeps L* - L at β while L-BFGS pushes the function. Only iterates that are verified to
lie in the set can be returned, so a search that stops short makes an interval too narrow, never too wide.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.learning.chart import Chart
from omle_jax.learning.descent import Descent
from omle_jax.learning.family import Params
from omle_jax.learning.problem import Candidate, Problem

_THIN_ROWS = (0, 2, 30)  # beside the fit itself, one start each
_STAGES, _STEPS_PER_STAGE = 10, 25
_FIRMNESS = 1.5  # the weight on the squared excess over β, in units of 1 / β
_AIM = 0.999  # the share of β that the gap is steered to, so that a converging search is inside
_STIFFNESS, _REPAIR_STEPS = 30.0, 4


class Extreme(NamedTuple):
    value: Array
    params: Params


@eqx.filter_jit
def lowest(
    problem: Problem,
    fit: Candidate,
    function: Callable[[Any], Array],
    sign: ArrayLike,
    beta: Array,
    hint: Params,
    key: PRNGKeyArray,
) -> Extreme:
    """The least of `sign * function(model)` within `beta` nats of the fit. One search starts at `hint`."""

    def objective(params: Params) -> Array:
        return (sign * function(problem.family.model(params))).astype(problem.dtype)

    drawn = problem.family.jittered(fit.params, fit.counts, jnp.array(_THIN_ROWS, problem.dtype), key)
    starts = jnp.concatenate([hint[None], drawn])
    found = jax.vmap(lambda start: _descend(problem, fit, objective, beta, start))(starts)
    return jax.tree.map(lambda leaf: leaf[jnp.argmin(found.value)], found)


def _descend(
    problem: Problem, fit: Candidate, objective: Callable[[Params], Array], beta: Array, start: Params
) -> Extreme:
    chart = Chart.around(problem, fit)
    slope_at = jax.value_and_grad(lambda point: objective(chart.params(point)))
    firmness, weight, at_fit = _FIRMNESS / beta, _STIFFNESS * problem.penalty_unit(), objective(fit.params)

    def stage(_: Array, carry: tuple[Array, Float[Array, ""], Extreme]) -> tuple[Array, Array, Extreme]:
        point, multiplier, best = carry

        def step(_: Array, carry: tuple[Descent, Array, Extreme]) -> tuple[Descent, Array, Extreme]:
            now, settled_force, best = carry
            here, (value, slope) = problem.evaluate(chart.params(now.trial)), slope_at(now.trial)
            gap, ((penalty, _), push) = problem.total(fit.scores - here.scores), chart.penalty(now.trial)
            inside = (gap <= beta) & problem.is_revealing(here.params)
            best = optax.tree.where(inside & (value < best.value), Extreme(value, here.params), best)
            force = jax.nn.relu(1 + firmness * (gap - _AIM * beta))
            loss = (value - at_fit) / multiplier + force**2 / (2 * firmness) + weight * penalty
            gradient = slope / multiplier - force * chart.likelihood_gradient(now.trial, here) + weight * push
            after = now.given(loss, gradient)
            return after, jnp.where(after.loss < now.loss, force, settled_force), best

        first = Descent.at(chart.repaired(point, _REPAIR_STEPS)[0]), jnp.ones_like(beta), best
        last, force, best = jax.lax.fori_loop(0, _STEPS_PER_STAGE, step, first)
        return last.point, multiplier * force.clip(0.2, 5), best

    # Where the likelihood is round, this multiplier is already the right one.
    point = chart.point(start)
    multiplier = (jnp.linalg.norm(slope_at(point)[1]) + 1e-6 * jnp.abs(at_fit) + 1e-20) / jnp.sqrt(2 * beta)
    return jax.lax.fori_loop(0, _STAGES, stage, (point, multiplier, Extreme(at_fit, fit.params)))[2]
