"""The search for the largest likelihood: many starts under `vmap`, of which the best few are finished."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from omle_jax.core.errors import InputError
from omle_jax.core.tracing import take
from omle_jax.core.types import Integer, Scalar
from omle_jax.solvers.fitting.climb import expectation_maximisation, polish
from omle_jax.solvers.fitting.problem import Candidate, Problem

Population = Float[Array, "size *shape"]


class Effort(NamedTuple):
    """The steps of one generation. As arrays, none of them is compiled in."""

    em_steps: Integer
    lbfgs_steps: Integer
    penalty_weight: Scalar  # in units of the likelihood's curvature


class Generation(NamedTuple):
    """The best models so far, revealing ones first and then by likelihood, and the facts of the first."""

    leaders: Population
    best: Candidate
    log_likelihood: Float[Array, ""]
    gain: Float[Array, ""]  # over the first of the previous leaders
    is_revealing: Bool[Array, ""]


@eqx.filter_jit
def generation(
    problem: Problem, known: Population, counts: Array, restarts: int, effort: Effort, key: PRNGKeyArray
) -> Generation:
    """Climb from the known models, and from `restarts` new ones of which some vary the fit with `counts`.

    The finished ones are ranked with the known ones, so that nothing gets worse, and as many are kept.
    """
    family, keep = problem.family, len(known)
    # Without EM nothing has climbed before L-BFGS, so as many are finished as there is room for.
    count = keep if family.has_em else max(keep, restarts)
    steps = effort.lbfgs_steps + (0 if family.has_em else effort.em_steps)

    def finished(risen: Candidate) -> Population:
        ranked = take(risen, jnp.argsort(-problem.total(risen.log_probs)))
        polished = jax.vmap(lambda start: polish(problem, start, steps, effort.penalty_weight))(
            take(ranked, slice(count))
        )
        return jnp.concatenate([known, polished, ranked.params[keep + count :]])

    # The second turn only scores. As a loop, both share one compiled pass over the data.
    def turn(number: Array, risen: Candidate) -> Candidate:
        starts = jax.lax.cond(number == 0, lambda risen: risen.params, finished, risen)
        em_steps = jnp.where(number == 0, effort.em_steps, 0)
        return jax.vmap(lambda start: expectation_maximisation(problem, start, em_steps))(starts)

    starts = jnp.concatenate([known, family.restarts(known[0], counts, restarts, key)])
    starts = starts[jnp.arange(max(len(starts), keep + count)) % len(starts)]
    blank = (jnp.zeros((len(starts), *each.shape), problem.dtype) for each in (counts, problem.weights))
    rivals = jax.lax.fori_loop(0, 2, turn, Candidate(starts, *blank))

    revealing = jax.vmap(problem.is_revealing)(rivals.params)
    gains = problem.total(rivals.log_probs - rivals.log_probs[0])
    order = jnp.lexsort((-gains, ~revealing))
    best, gain, is_revealing = take((rivals, gains, revealing), order[0])
    return Generation(rivals.params[order[:keep]], best, problem.total(best.log_probs), gain, is_revealing)


def not_revealing(alpha: float, m: int) -> InputError:
    return InputError(
        f"no model of this form was found with σ_S ≥ {alpha:g} at m={m}."
        " Use a smaller alpha, fewer states or a larger m."
    )
