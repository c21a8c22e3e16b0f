"""The one constrained optimiser, for optimism, pessimism and intervals: max f(θ) within a confidence set.

It climbs the Lagrangian f + λ (β - gap) - penalty in stages, in coordinates where the likelihood is round. A
`Method` takes the steps. Only iterates that are verified to lie in the set can be returned.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PyTree

from omle_jax.core.types import AnyArray
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.fitting.merging import Merged
from omle_jax.solvers.fitting.preconditioner import Preconditioner

_LEAST_BETA = 1e-30  # to divide by


class Objective(Protocol):
    """A function of the model and of a response to it, such as a policy, which is renewed at each stage."""

    def respond(self, params: Params, response: PyTree) -> PyTree: ...

    def __call__(self, params: Params, response: PyTree, progress: Array) -> Array:
        """`progress` runs from 0 at the first step to 1 at the last."""


class Optimum(NamedTuple):
    params: Params
    response: PyTree
    value: Array
    gap: Array
    multiplier: Array  # λ, in the objective's units per nat


class Searched(NamedTuple):
    best: Optimum
    least_gap: Array  # negative if the fit was beaten
    likeliest: Params  # the model that has it
    has_converged: Array  # before the method's last stage


class Evaluation(NamedTuple):
    """What a method knows of one iterate."""

    point: Array
    gain: Array  # over the fallback's value
    gradient: Array
    beta: Array
    gap: Array  # beyond that of the centre
    gap_gradient: Array
    penalty: Array  # for σ_S below α, times the likelihood's curvature
    penalty_gradient: Array
    progress: Array


class Method(Protocol):
    """How to step. Its state is a pytree with the iterate as `trial`."""

    @property
    def stages(self) -> int: ...

    @property
    def steps(self) -> int:
        """In each stage."""

    def init(
        self,
        preconditioner: Preconditioner,
        point: Array,
        centre: Array,
        beta: Array,
        scale: Callable[[], Array],
    ) -> PyTree:
        """`scale` gives the length of the objective's gradient at the first point."""

    def admitted(self, preconditioner: Preconditioner, state: PyTree) -> tuple[Array, Array]:
        """The point to evaluate, and whether its model is revealing."""

    def step(self, state: PyTree, here: Evaluation) -> tuple[PyTree, Array]:
        """The next state, and the multiplier at this iterate."""

    def end_stage(self, preconditioner: Preconditioner, state: PyTree, has_stalled: Array) -> PyTree:
        """The state that begins the next stage, and whether the search has converged."""


class _Search(NamedTuple):
    state: PyTree
    response: PyTree
    best: Optimum
    least_gap: Array
    likeliest: Params


def maximise(
    method: Method,
    confidence: ConfidenceSet,
    objective: Objective,
    start: Params,
    fallback: Optimum,
    centre: Merged,
    share: Array | float = 1.0,
    tolerance: float = 1e-3,
    repeats: int | AnyArray = 1,
) -> Searched:
    """The best model found from one start.

    Args:
        method: the rule for the steps.
        confidence: the set to stay in.
        objective: what to maximise.
        start: the first iterate, which may lie outside the set.
        fallback: the answer unless a better one is found. Its response is the first.
        centre: the model around which the coordinates are round, with what it adds to the radius.
        share: of the radius to use.
        tolerance: the gain, as a share of the way come, under which a stage counts as stalled.
        repeats: the most stages, as a multiple of the method's. Further ones are like its last.
    """
    preconditioner = Preconditioner.around(confidence.problem, centre.fit)
    beta, unit = share * confidence.beta + _LEAST_BETA, confidence.problem.penalty_unit()
    evaluate = jax.value_and_grad(lambda point, *rest: objective(preconditioner.params(point), *rest))
    schedule = jnp.linspace(0, 1, method.stages * method.steps, dtype=beta.dtype).reshape(method.stages, -1)

    def step(now: _Search, progress: Array) -> tuple[_Search, None]:
        point, is_revealing = method.admitted(preconditioner, now.state)
        gap, gap_gradient = confidence.constraint.gap_and_gradient(confidence, preconditioner, point)
        value, gradient = evaluate(point, now.response, progress)
        (penalty, _), push = preconditioner.penalty(now.state.trial)
        here = Evaluation(
            point,
            value - fallback.value,
            gradient,
            beta,
            gap - centre.loss,
            gap_gradient,
            unit * penalty,
            unit * push,
            progress,
        )
        state, multiplier = method.step(now.state, here)
        is_inside = is_revealing & (here.gap <= beta)
        found = Optimum(preconditioner.params(point), now.response, value, gap, multiplier)
        best = optax.tree.where(is_inside & (value > now.best.value), found, now.best)
        is_likelier = is_inside & (gap < now.least_gap)
        likeliest = optax.tree.where(is_likelier, (gap, found.params), (now.least_gap, now.likeliest))
        return _Search(state, now.response, best, *likeliest), None

    def stage(carry: tuple[_Search, Array, Any]) -> tuple[_Search, Array, Any]:
        before, number, _ = carry
        response = objective.respond(preconditioner.params(before.state.trial), before.response)
        now = jax.lax.scan(
            step, before._replace(response=response), schedule[number.clip(max=method.stages - 1)]
        )[0]
        has_stalled = now.best.value - before.best.value <= tolerance * (now.best.value - fallback.value)
        state, has_converged = method.end_stage(preconditioner, now.state, has_stalled)
        return now._replace(state=state), number + 1, has_converged

    def scale() -> Array:
        gradient = evaluate(point, fallback.response, schedule[0, 0])[1]
        return jnp.linalg.norm(gradient) + 1e-6 * jnp.abs(fallback.value) + 1e-20

    point, home = preconditioner.point(start), preconditioner.point(centre.fit.params)
    state = method.init(preconditioner, point, home, beta, scale)
    first = _Search(state, fallback.response, fallback, jnp.zeros_like(beta), fallback.params)
    last, _, has_converged = jax.lax.while_loop(
        lambda now: (now[1] < repeats * method.stages) & ~now[2],
        stage,
        (first, jnp.int32(0), jnp.bool_(False)),
    )
    return Searched(last.best, last.least_gap, last.likeliest, has_converged)
