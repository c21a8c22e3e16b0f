"""The extreme of a function over the confidence set, to the precision that an interval needs.

An augmented Lagrangian keeps L* - L at β while L-BFGS pushes the function. Only iterates that are verified to
lie in the set can be returned, so a search that stops short makes an interval too narrow.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from omle_jax.solvers.families.family import Params
from omle_jax.solvers.fitting.lbfgs import LBFGS
from omle_jax.solvers.fitting.preconditioner import Preconditioner
from omle_jax.solvers.fitting.problem import Candidate, Problem
from omle_jax.solvers.fitting.search import take

_THIN_ROWS = (0, 2, 30)  # beside the fit itself, one start each
_MOST_STAGES, _STEPS_PER_STAGE = 12, 25
_SETTLED = 1e-3  # a stage's gain, as a share of the way come, at which a search ends
_FIRMNESS = 1.5  # the weight on the squared excess over β, in units of 1 / β
_AIM = 0.999  # the share of β that the gap is steered to, so that a converging search is inside
_PENALTY_WEIGHT, _REPAIR_STEPS = 30.0, 4


class Extreme(NamedTuple):
    value: Array
    params: Params
    surplus: Array  # by how many nats some model on the way was likelier than the fit


class _Stage(NamedTuple):
    point: Array
    multiplier: Array
    best: Extreme
    left: Array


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
        return jnp.asarray(sign * function(problem.family.model(params)), problem.dtype)

    drawn = problem.family.jittered(fit.params, fit.counts, jnp.array(_THIN_ROWS, problem.dtype), key)
    starts = jnp.concatenate([hint[None], drawn])
    found = jax.vmap(lambda start: _descend(problem, fit, objective, beta, start))(starts)
    return take(found, jnp.argmin(found.value))._replace(surplus=found.surplus.max())


def _descend(
    problem: Problem, fit: Candidate, objective: Callable[[Params], Array], beta: Array, start: Params
) -> Extreme:
    preconditioner = Preconditioner.around(problem, fit)
    slope_at = jax.value_and_grad(lambda point: objective(preconditioner.params(point)))
    firmness, weight, at_fit = (
        _FIRMNESS / beta,
        _PENALTY_WEIGHT * problem.penalty_unit(),
        objective(fit.params),
    )

    def stage(before: _Stage) -> _Stage:
        def step(_: Array, carry: tuple[LBFGS, Array, Extreme]) -> tuple[LBFGS, Array, Extreme]:
            now, settled_force, best = carry
            (here, inward), (value, gradient) = preconditioner.evaluate(now.trial), slope_at(now.trial)
            gap, ((penalty, _), push) = (
                problem.total(fit.scores - here.scores),
                preconditioner.penalty(now.trial),
            )
            inside = (gap <= beta) & problem.is_revealing(here.params)
            best = best._replace(surplus=jnp.where(inside, jnp.maximum(best.surplus, -gap), best.surplus))
            better = best._replace(value=value, params=here.params)
            best = optax.tree.where(inside & (value < best.value), better, best)
            force = jax.nn.relu(1 + firmness * (gap - _AIM * beta))
            loss = (value - at_fit) / before.multiplier + force**2 / (2 * firmness) + weight * penalty
            restraint = weight * push - force * inward
            after = now.given(loss, gradient / before.multiplier + restraint)
            return after, jnp.where(after.loss < now.loss, force, settled_force), best

        first = (
            LBFGS.at(preconditioner.repaired(before.point, _REPAIR_STEPS)[0]),
            jnp.ones_like(beta),
            before.best,
        )
        last, force, best = jax.lax.fori_loop(0, _STEPS_PER_STAGE, step, first)
        stalled = (before.best.value - best.value < _SETTLED * (at_fit - best.value)) & (force < 1 + _SETTLED)
        left = jnp.where(stalled, 0, before.left - 1)
        return _Stage(last.point, before.multiplier * force.clip(0.2, 5), best, left)

    # Where the likelihood is round, this multiplier is already the right one.
    point = preconditioner.point(start)
    multiplier = (jnp.linalg.norm(slope_at(point)[1]) + 1e-6 * jnp.abs(at_fit) + 1e-20) / jnp.sqrt(2 * beta)
    first = _Stage(
        point, multiplier, Extreme(at_fit, fit.params, jnp.zeros_like(beta)), jnp.int32(_MOST_STAGES)
    )
    return jax.lax.while_loop(lambda now: now.left > 0, stage, first).best
