"""The schedule of generations that takes a set of episodes to its largest likelihood."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.batching import capacity_for, merge_identical, rounded_up
from omle_jax.core.episodes import Episodes, check_episodes
from omle_jax.core.errors import InputError, is_traced
from omle_jax.core.matching import matched
from omle_jax.inference.symbols import check_kind, check_symbols
from omle_jax.inference.tables import Model, system_of
from omle_jax.models.revealing import check_attainable
from omle_jax.solvers.families.assumptions import Assumptions, with_rewards_pinned
from omle_jax.solvers.families.rows import pack
from omle_jax.solvers.families.tabular import Tabular
from omle_jax.solvers.fitting.problem import Candidate, Problem, pose
from omle_jax.solvers.fitting.sample import sampled
from omle_jax.solvers.fitting.search import Effort, Generation, generation
from omle_jax.solvers.fitting.spectral import spectral_start

MOST_ITERATIONS = 2000
_EXPLORING = (Effort(60, 20, 1), Effort(60, 20, 10), Effort(60, 20, 100))
_SETTLING = Effort(2, 40, 1000)  # EM first, as its steps are long where a sample showed little
_FINISHING = Effort(0, 40, 1000)
_TOLERANCE = 1e-3  # nats
_CHUNK = 128  # for many models under vmap
_FREE_PADDING = 4096  # episodes; empty chunks are skipped, so up to here merging need not change a shape
_SAMPLE_STEPS = 2**17  # the restarts see about this many


class Maximum(NamedTuple):
    found: Generation
    iterations: int
    converged: bool


def posed(template: Model, data: Episodes, assumptions: Assumptions) -> tuple[Problem, float]:
    """The problem of fitting a user's episodes, and what a weight of 1 in it stands for."""
    if is_traced(check_episodes(data), template):
        raise InputError("fitting runs its own compiled loops: call it outside jit, grad and vmap")
    weights, tables = np.asarray(data.weights), system_of(template)
    if not np.any(weights > 0):
        raise InputError("there is nothing to fit: no episode has a positive weight")
    check_kind(tables, data)
    data = matched(data, tables.names, tables.actions, tables.observations)
    check_symbols(tables, data)
    check_attainable(tables, assumptions.alpha, assumptions.m)
    if data.rewards is None:
        assumptions = with_rewards_pinned(assumptions, template)
    # The search's scales assume that a weight of 1 is an episode, so shares of a total are scaled up.
    unit = min(1.0, float(weights[weights > 0].mean()))
    if assumptions.prior is not None:
        assumptions = assumptions._replace(prior=assumptions.prior / unit)
    merged = merge_identical(dataclasses.replace(data, weights=weights / unit))
    padded = rounded_up(merged, at_least=capacity_for(min(len(data), _FREE_PADDING)))
    return pose(template, padded, assumptions, _CHUNK), unit


def maximised(problem: Problem, restarts: int, most: int, key: PRNGKeyArray) -> Maximum:
    """Search from the family's guess, the spectral estimate and new starts. In a large log, on a sample."""
    guess, finishing = problem.family.guess(), itertools.repeat(_FINISHING)
    leaders = np.array([guess] * max(1, restarts // 3))
    if len(leaders) > 1 and isinstance(family := problem.family, Tabular):
        start = spectral_start(family.template, jax.device_get(problem.data))
        leaders[-1] = guess if start is None else family.member(pack(start))
    if np.count_nonzero(np.asarray(problem.data.actions) >= 0) <= 2 * _SAMPLE_STEPS:
        return _generations(problem, leaders, restarts, itertools.chain(_EXPLORING, finishing), most, key)
    rough = _generations(
        sampled(problem, _SAMPLE_STEPS, key), leaders, restarts, _EXPLORING, most // 2 + 1, key
    )
    final = _generations(
        dataclasses.replace(problem, hints=problem.hints._replace(chunk=None)),
        np.asarray(_loosened(problem, rough.found.best))[None],
        0,
        itertools.chain([_SETTLING], finishing),
        most - rough.iterations,
        key,
    )
    return final._replace(iterations=rough.iterations + final.iterations)


def finished(problem: Problem) -> Generation:
    """The maximum nearest to the family's guess."""
    efforts = itertools.chain([_FINISHING, _SETTLING], itertools.repeat(_FINISHING))
    found = _generations(
        problem, np.asarray(problem.family.guess())[None], 0, efforts, MOST_ITERATIONS, jax.random.key(0)
    )
    if not np.isfinite(found.found.log_likelihood):
        raise InputError("some of these episodes are impossible in every model with the zeros of the fit")
    return found.found


def _generations(
    problem: Problem,
    leaders: np.ndarray,
    restarts: int,
    efforts: Iterable[Effort],
    most: int,
    key: PRNGKeyArray,
) -> Maximum:
    counts, left = np.asarray(_probs(problem, leaders[0])), most
    for wanted in efforts:
        em_steps = min(wanted.em_steps, left)
        effort = Effort(em_steps, min(wanted.polish_steps, left - em_steps), wanted.penalty_weight)
        key, generation_key = jax.random.split(key)
        found = generation(problem, leaders, counts, restarts, effort, generation_key)
        leaders, counts = np.asarray(found.leaders), np.asarray(found.best.counts)
        left -= effort.em_steps + effort.polish_steps
        rounding = np.finfo(problem.dtype).eps * abs(float(found.log_likelihood))
        converged = effort == _FINISHING and abs(float(found.gain)) <= _TOLERANCE + rounding
        if converged or left == 0 or not np.isfinite(found.log_likelihood):
            break
    return Maximum(found, most - left, bool(converged))


@eqx.filter_jit
def _loosened(problem: Problem, best: Candidate) -> jax.Array:
    """A sample's fit with a count added to every cell: no climb leaves a zero that is only the sample's."""
    return problem.family.loosened(best.params, best.counts, 1)


@eqx.filter_jit
def _probs(problem: Problem, params: np.ndarray) -> jax.Array:
    return problem.family.probs(jax.numpy.asarray(params))
