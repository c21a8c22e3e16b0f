"""The likelihood's curvature at its maximum, and what that says of each estimate.

It is taken in a family's round coordinates, where seen states would make it 1 in every direction. So an
eigenvalue is the share of the information that hiding them leaves, and one threshold finds the flat ones.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Bool, Float

from omle_jax.core.errors import InputError
from omle_jax.core.types import AnyArray
from omle_jax.models.quantities import quantities
from omle_jax.solvers.families.family import joined
from omle_jax.solvers.fitting.preconditioner import Preconditioner
from omle_jax.solvers.fitting.problem import Candidate, Problem

ZERO = 1e-8  # a probability or a rate
_FLAT = 1e-6
_STEP = 1e-4  # of central differences, which in float64 are then good to about 1e-8
_NUDGE = 0.3
_MOST_GAIN = 2.0  # nats, past which a fit lies outside its own confidence set
_MOST_STEPS = 1000
_ROUNDING, _TINY = 1e-13, 1e-30
_BARRIER = 0.02  # counts
_Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]  # with its gradient


class Spread(NamedTuple):
    """Of all the `quantities` of a model, end to end."""

    values: Float[np.ndarray, " E"]  # at the maximum, which a fit stops a little short of
    errors: Float[np.ndarray, " E"]  # along the directions that are curved
    loosened: Float[np.ndarray, " E"]  # the same, without taking the estimates of 0 as known
    drifts: Float[np.ndarray, " E"]  # the change for a unit step along the flat ones
    is_free: Bool[np.ndarray, " E"]


def spread_at_maximum(problem: Problem, may_vanish: Bool[np.ndarray, " E"]) -> Spread:
    """The problem must be in float64, and its guess be near the maximum."""
    at_fit = _with_gradient(problem, problem.family.guess())[0]
    round_at, origin = _around(problem, at_fit)
    weights, base = np.asarray(problem.weights), np.asarray(at_fit.log_probs)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        found, gradient = _with_gradient(problem, _params(round_at, point))
        lost = weights @ np.where(weights > 0, base - np.asarray(found.log_probs), 0)
        return lost, -np.asarray(_pulled(round_at, point, gradient))

    if not np.isfinite(base[weights > 0]).all():
        raise InputError("some of these episodes are impossible in the fit")
    # A nudge leads away from the end of a flat ridge, which would pass for a boundary.
    noise = np.random.default_rng(0).normal(size=origin.shape)
    point, lost = _lowest(loss, origin + _NUDGE * noise)
    if not -0.1 < lost < 1e-3:  # it has gone to another maximum
        point, lost = _lowest(loss, origin)
    if lost < -_MOST_GAIN:
        raise InputError(
            f"the fit is {-lost:.3g} nats short of a maximum for these episodes, so it has no errors:"
            " give the episodes that it was fitted to, or fit again with more max_iterations"
        )
    is_free, is_used = jax.device_get(_reach(round_at, origin, noise))
    directions = np.zeros((np.count_nonzero(is_used), point.size))
    directions[np.arange(len(directions)), np.flatnonzero(is_used)] = 1
    values, slopes = jax.device_get(_slopes(round_at, point, directions))
    errors, drifts = _propagated(_hessian(loss, point, directions), slopes)
    loosened = errors
    if (is_zero := may_vanish & is_free & (values < ZERO)).any():
        loosened = _with_loose_zeros(loss, round_at, point + _NUDGE * noise / 3, directions, is_zero)
    return Spread(values, errors, loosened, drifts, is_free)


def _with_loose_zeros(
    loss: _Loss, round_at: Preconditioner, start: np.ndarray, directions: np.ndarray, is_zero: np.ndarray
) -> Float[np.ndarray, " E"]:
    """The errors if a zero that a slope g holds there may still be about 1 / g.

    A slight barrier moves each just inside, where its coordinate moves it. There its curvature is g² / its
    count, of which g² is kept.
    """

    def barred(point: np.ndarray) -> tuple[float, np.ndarray]:
        (lost, gradient), (logs, pull) = loss(point), jax.device_get(_log_sum(point, round_at, is_zero))
        return lost - _BARRIER * logs, gradient - _BARRIER * pull

    point = _lowest(barred, start)[0]
    values, slopes = jax.device_get(_slopes(round_at, point, directions))
    relative = slopes[:, is_zero] / values[is_zero].clip(_TINY)
    hessian = _hessian(barred, point, directions) - (_BARRIER - _BARRIER**2) * relative @ relative.T
    return _propagated(hessian, slopes)[0]


def _lowest(loss: _Loss, start: AnyArray) -> tuple[np.ndarray, float]:
    def flat(point: np.ndarray) -> tuple[float, np.ndarray]:
        lost, gradient = loss(point.reshape(start.shape))
        return lost, gradient.ravel()

    limits = {"maxiter": _MOST_STEPS, "gtol": 1e-7, "ftol": 0, "maxcor": 40}
    found = scipy.optimize.minimize(flat, np.ravel(start), jac=True, method="L-BFGS-B", options=limits)
    return found.x.reshape(start.shape), found.fun


def _hessian(loss: _Loss, point: np.ndarray, directions: np.ndarray) -> np.ndarray:
    steps = _STEP * directions.reshape(-1, *point.shape)
    changes = [loss(point + step)[1] - loss(point - step)[1] for step in steps]
    hessian = np.reshape(changes, directions.shape) @ directions.T / (2 * _STEP)
    return (hessian + hessian.T) / 2


def _propagated(hessian: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The errors, and the drifts."""
    strengths, axes = np.linalg.eigh(hessian)
    along, is_curved = slopes.T @ axes, strengths > _FLAT
    errors = np.sqrt(np.sum(along[:, is_curved] ** 2 / strengths[is_curved], axis=1))
    return errors, np.linalg.norm(along[:, ~is_curved], axis=1)


def _estimates(round_at: Preconditioner, point: Array) -> Float[Array, " E"]:
    return joined(each.values for each in quantities(round_at.problem.family.model(round_at.params(point))))


@eqx.filter_jit
def _around(problem: Problem, at_fit: Candidate) -> tuple[Preconditioner, Array]:
    return (round_at := Preconditioner.around(problem, at_fit)), round_at.point(at_fit.params)


@eqx.filter_jit
def _reach(round_at: Preconditioner, point: Array, noise: AnyArray) -> tuple[Array, Array]:
    """The estimates that some coordinate moves, and the coordinates that move some estimate."""

    def near(point: Array) -> tuple[Array, Array]:
        values, push = jax.linearize(partial(_estimates, round_at), point)
        is_free = jnp.abs(push(noise[::-1])) > _ROUNDING * jnp.abs(values)
        blend = is_free * np.random.default_rng(0).normal(size=values.shape)
        return is_free, jax.linear_transpose(push, point)(blend)[0] != 0

    # On both sides, since an estimate at a bound moves on only one.
    is_free, is_used = jax.vmap(near)(jnp.stack([point + noise, point - noise]))
    return is_free.any(0), is_used.any(0).ravel()


@eqx.filter_jit
def _slopes(round_at: Preconditioner, point: Any, directions: AnyArray) -> tuple[Array, Array]:
    values, push = jax.linearize(partial(_estimates, round_at), point)
    return values, jax.lax.map(lambda direction: push(direction.reshape(point.shape)), directions)


@eqx.filter_jit
@jax.value_and_grad
def _log_sum(point: Any, round_at: Preconditioner, is_counted: AnyArray) -> Array:
    return jnp.sum(jnp.log(jnp.where(is_counted, _estimates(round_at, point) + _TINY, 1)))


_with_gradient = eqx.filter_jit(Problem.with_gradient)
_params: Any = eqx.filter_jit(Preconditioner.params)
_pulled = eqx.filter_jit(lambda round_at, point, gradient: jax.vjp(round_at.params, point)[1](gradient)[0])
