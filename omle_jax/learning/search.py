"""The search for the largest likelihood: many starts under `vmap`, of which the best few are finished."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from omle_jax.base.errors import InputError
from omle_jax.base.tables import Distributions
from omle_jax.learning import starts
from omle_jax.learning.climb import expectation_maximisation, polish
from omle_jax.learning.problem import Candidate, Problem


class Effort(NamedTuple):
    """The work of one generation, as arrays, which can change without a new compilation."""

    em_steps: np.ndarray
    polish_steps: np.ndarray
    stiffness: np.ndarray  # the penalty's weight, in units of the likelihood's curvature

    @classmethod
    def of(cls, em_steps: int, polish_steps: int, stiffness: float) -> "Effort":
        return cls(np.array(em_steps, np.int32), np.array(polish_steps, np.int32), np.array(stiffness, np.float32))


class Generation(NamedTuple):
    """The best models so far, revealing ones first and then by likelihood, and the facts of the first."""

    leaders: Distributions
    best: Candidate
    log_likelihood: Float[Array, ""]
    gain: Float[Array, ""]  # over the first of the previous leaders
    is_revealing: Bool[Array, ""]


def take(population: Any, index: Any) -> Any:
    """Members of a tree whose leaves are stacked on a leading axis."""
    return jax.tree.map(lambda leaf: leaf[index], population)


def stacked(*populations: Any) -> Any:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *populations)


@eqx.filter_jit
def generation(
    problem: Problem, known: Distributions, counts: Distributions, size: int, effort: Effort, key: PRNGKeyArray
) -> Generation:
    """Climb from `size` starts: the known models, split-and-merge moves of `counts`, and fresh models.

    The finished ones are ranked with the known ones, so that nothing gets worse, and as many are kept.
    """
    keep, known = len(known.start), problem.normalised(known)
    population = stacked(known, starts.newcomers(problem, counts, size - keep, key))
    climbed = jax.vmap(lambda probs: expectation_maximisation(problem, probs, effort.em_steps))(population)
    promising = take(climbed, jnp.argsort(-problem.total(climbed.scores))[:keep])
    finished = jax.vmap(lambda start: polish(problem, start, effort.polish_steps, effort.stiffness))(promising)

    rivals = jax.vmap(problem.evaluate)(stacked(known, finished))
    revealing = jax.vmap(problem.is_revealing)(rivals.probs)
    gains = problem.total(rivals.scores - rivals.scores[0])
    order = jnp.lexsort((-gains, ~revealing))
    best, gain, is_revealing = take((rivals, gains, revealing), order[0])
    return Generation(take(rivals.probs, order[:keep]), best, problem.total(best.scores), gain, is_revealing)


def check_found(found: Generation, alpha: float, m: int) -> None:
    """Refuse to go on without a revealing model."""
    if not found.is_revealing:
        raise InputError(
            f"no model of this form was found with σ_S ≥ {alpha:g} at m={m}."
            " Use a smaller alpha, fewer states or a larger m."
        )
