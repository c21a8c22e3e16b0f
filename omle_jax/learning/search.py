"""The search for the largest likelihood: many starts under `vmap`, of which the best few are finished."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from omle_jax.base.tables import Distributions
from omle_jax.learning import starts
from omle_jax.learning.climb import expectation_maximisation, polish
from omle_jax.learning.problem import Candidate, Problem


class Effort(NamedTuple):
    """The size of one generation. None of these compiles anything anew if given as an array."""

    em_steps: ArrayLike
    polish_steps: ArrayLike
    stiffness: ArrayLike  # the penalty's weight, in units of the likelihood's curvature


def take(population: Any, index: Any) -> Any:
    """Members of a tree whose leaves are stacked on a leading axis."""
    return jax.tree.map(lambda leaf: leaf[index], population)


def stacked(*populations: Any) -> Any:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *populations)


@eqx.filter_jit
def fresh_starts(problem: Problem, count: int, key: PRNGKeyArray) -> Distributions:
    return jax.vmap(lambda key: starts.fresh(problem, key))(jax.random.split(key, count))


@eqx.filter_jit
def next_starts(problem: Problem, best: Candidate, known: Distributions, count: int, key: PRNGKeyArray) -> Distributions:
    """`count` starts: the known models, split-and-merge moves of the best fit, and fresh models."""
    move_key, fresh_key = jax.random.split(key)
    spare = count - len(known.start)
    moves = jax.random.split(move_key, (spare + 1) // 2)
    moved = jax.vmap(lambda key: starts.split_and_merged(problem, best.counts, key))(moves)
    return stacked(known, moved, fresh_starts(problem, spare // 2, fresh_key))


@eqx.filter_jit
def climb_all(problem: Problem, population: Distributions, steps: ArrayLike) -> Candidate:
    return jax.vmap(lambda probs: expectation_maximisation(problem, probs, steps))(population)


@eqx.filter_jit
def polish_best(problem: Problem, climbed: Candidate, keep: int, effort: Effort) -> Distributions:
    leaders = take(climbed, jnp.argsort(-problem.total(climbed.scores))[:keep])
    return jax.vmap(lambda start: polish(problem, start, effort.polish_steps, effort.stiffness))(leaders)


@eqx.filter_jit
def ranked(problem: Problem, population: Distributions, keep: int) -> tuple[Candidate, Array]:
    """The likeliest `keep` models, revealing ones first, and whether each is revealing."""
    candidates = jax.vmap(problem.evaluate)(population)
    revealing = jax.vmap(problem.is_revealing)(population)
    order = jnp.lexsort((-problem.total(candidates.scores), ~revealing))[:keep]
    return take((candidates, revealing), order)


def generation(
    problem: Problem, population: Distributions, incumbents: Distributions, effort: Effort
) -> tuple[Candidate, Array]:
    """Climb from every start, and rank the finished ones with the incumbents, so that nothing gets worse."""
    keep = len(incumbents.start)
    finished = polish_best(problem, climb_all(problem, population, effort.em_steps), keep, effort)
    return ranked(problem, stacked(incumbents, finished), keep)
