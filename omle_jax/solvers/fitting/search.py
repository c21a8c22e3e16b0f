"""The search for the largest likelihood: many starts under `vmap`, of which the best few are finished."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from omle_jax.core.errors import InputError
from omle_jax.solvers.fitting.climb import expectation_maximisation, polish
from omle_jax.solvers.fitting.problem import Candidate, Problem

Population = Float[Array | np.ndarray, "size *shape"]


class Effort(NamedTuple):
    """The work of one generation. None of these is compiled in."""

    em_steps: int
    polish_steps: int
    penalty_weight: float  # the penalty's weight, in units of the likelihood's curvature


class Generation(NamedTuple):
    """The best models so far, revealing ones first and then by likelihood, and the facts of the first."""

    leaders: Population
    best: Candidate
    log_likelihood: Float[Array, ""]
    gain: Float[Array, ""]  # over the first of the previous leaders
    is_revealing: Bool[Array, ""]


def take(population: Any, index: Any) -> Any:
    """Members of a tree whose leaves are stacked on a leading axis."""
    return jax.tree.map(lambda leaf: leaf[index], population)


def generation(
    problem: Problem, known: Population, counts: ArrayLike, restarts: int, effort: Effort, key: PRNGKeyArray
) -> Generation:
    """Climb from the known models, and from `restarts` new ones of which some vary the fit with `counts`.

    The finished ones are ranked with the known ones, so that nothing gets worse, and as many are kept.
    """
    population = _population(problem, known, counts, restarts, key)
    risen = climbed(problem, population, np.array(effort.em_steps))
    penalty_weight = np.array(effort.penalty_weight, problem.dtype)
    steps = effort.polish_steps + (0 if problem.family.has_em else effort.em_steps)
    rivals = _polish_best(problem, known, risen, np.array(steps), penalty_weight)
    return _rank(problem, climbed(problem, rivals, np.array(0)), len(known))


def check_found(found: Generation, alpha: float, m: int) -> None:
    """Refuse to go on without a revealing model."""
    if not found.is_revealing:
        raise InputError(
            f"no model of this form was found with σ_S ≥ {alpha:g} at m={m}."
            " Use a smaller alpha, fewer states or a larger m."
        )


@eqx.filter_jit
def _population(problem: Problem, known: Population, counts: Any, restarts: int, key: PRNGKeyArray) -> Array:
    return jnp.concatenate([known, problem.family.restarts(jnp.asarray(known[0]), counts, restarts, key)])


@eqx.filter_jit
def climbed(problem: Problem, population: Population, steps: np.ndarray) -> Candidate:
    """Each start after this many EM steps."""
    return jax.vmap(lambda mass: expectation_maximisation(problem, mass, steps))(population)


@eqx.filter_jit
def _polish_best(
    problem: Problem, known: Population, risen: Candidate, steps: np.ndarray, penalty_weight: np.ndarray
) -> Population:
    """The known models and the finished ones, filled up so that the compiled climb can score them."""
    ranked = take(risen, jnp.argsort(-problem.total(risen.scores)))
    # Without EM, nothing has climbed yet, so as many are finished as there is room for.
    count = len(known) if problem.family.has_em else max(len(known), len(ranked.params) - len(known))
    promising = take(ranked, slice(count))
    finished = jax.vmap(lambda start: polish(problem, start, steps, penalty_weight))(promising)
    return jnp.concatenate([known, finished, ranked.params[len(known) + count :]])


@eqx.filter_jit
def _rank(problem: Problem, rivals: Candidate, keep: int) -> Generation:
    revealing = jax.vmap(problem.is_revealing)(rivals.params)
    gains = problem.total(rivals.scores - rivals.scores[0])
    order = jnp.lexsort((-gains, ~revealing))
    best, gain, is_revealing = take((rivals, gains, revealing), order[0])
    return Generation(rivals.params[order[:keep]], best, problem.total(best.scores), gain, is_revealing)
