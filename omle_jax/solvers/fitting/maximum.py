"""The schedule of generations that takes a set of episodes to its largest likelihood."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from omle_jax.core.batching import capacity_for, first_steps, rounded_up
from omle_jax.core.buffer import merge_identical
from omle_jax.core.draws import generator
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, array_module, is_traced
from omle_jax.core.ragged import group_numbers, groups_of, joined_groups, of_groups
from omle_jax.core.tracing import repeat_while, static, take
from omle_jax.core.types import AnyArray, Scalar
from omle_jax.inference.tables import Model, Tables, system_of
from omle_jax.models.revealing import check_attainable
from omle_jax.solvers.families.assumptions import Assumptions, with_rewards_pinned
from omle_jax.solvers.families.rewards import placed
from omle_jax.solvers.fitting.histories import history_starts
from omle_jax.solvers.fitting.problem import Candidate, Problem, pose
from omle_jax.solvers.fitting.sample import sampled
from omle_jax.solvers.fitting.search import Effort, Generation, generation
from omle_jax.solvers.fitting.spectral import spectral_start

MOST_ITERATIONS = 2000
_CHUNK = 128  # for many models under vmap
_FREE_PADDING = 4096  # episodes; empty chunks are skipped, so up to here merging need not change a shape
_FREE_STEPS = 2**16  # of padding, which cost about as much as compiling for a further group


class Maximum(NamedTuple):
    found: Generation
    iterations: Any
    converged: Any


def are_shares(weights: Float[AnyArray, " N"]) -> Bool[Array, ""]:
    """Whether they are fractions of about one episode in all, which no counts are."""
    return (weights.sum() < 2) & (weights % 1 != 0).any()


def check_weights(data: Episodes) -> None:
    weights = np.asarray(data.weights)
    if not np.any(weights > 0):
        raise InputError("there is nothing to fit: no episode has a positive weight")
    if are_shares(weights):
        raise InputError(
            f"the weights sum to {weights.sum():.3g}, but a weight is a count of episodes, on which BIC and"
            " intervals depend: multiply shares by the number of episodes that they stand for"
        )


def posed(template: Model, data: Episodes, assumptions: Assumptions) -> tuple[Problem, Scalar]:
    """The problem of fitting a user's episodes, and what a weight of 1 in it stands for."""
    xp, system = array_module(groups_of(data)), system_of(template)
    weights = xp.asarray(data.weights)
    if xp is np:
        check_weights(data)
    if system.effects is not None and groups_of(data)[0].covariates is None:
        raise InputError(
            "the model has effects of covariates, and the episodes have none: read them with covariates="
        )
    has_states = isinstance(system, Tables)  # only their recursions take groups
    groups = of_groups(partial(placed, system), data if has_states else data.padded())
    check_attainable(system, 0 if is_traced(assumptions.alpha) else assumptions.alpha, assumptions.m)
    if groups[0].rewards is None:
        assumptions = with_rewards_pinned(assumptions, template)

    # The search's scales assume that a weight of 1 is an episode, so smaller weights are scaled up.
    unit = xp.minimum(1, xp.mean(weights, where=weights > 0))
    if assumptions.prior is not None:
        assumptions = assumptions._replace(prior=assumptions.prior / unit)
    groups = [
        merge_identical(dataclasses.replace(each, weights=xp.asarray(each.weights) / unit)) for each in groups
    ]
    if xp is np:
        groups = [
            part for each in groups if len(each) for part in (_by_length(each) if has_states else [each])
        ]
        room = capacity_for(min(len(data), _FREE_PADDING)) if len(groups) == 1 else 1
        groups = [rounded_up(each, at_least=room) for each in groups]
    return pose(template, joined_groups(groups), assumptions, _CHUNK), unit


def _by_length(data: Episodes) -> list[Episodes]:
    """A chunk takes as long as its longest episode, so a few long ones are better off by themselves."""
    lengths = np.count_nonzero(data.actions >= 0, axis=1)
    if min(len(data), _CHUNK) * lengths.max() <= 2 * lengths.sum() + _FREE_STEPS:
        return [data]
    numbers = group_numbers(lengths, _FREE_STEPS)
    masks = [numbers == number for number in range(numbers.max() + 1)]
    return [first_steps(take(data, mask), int(lengths[mask].max())) for mask in masks]


@static
class MaximumLikelihood:
    """Baum-Welch from many starts, finished by L-BFGS under a penalty whose weight rises.

    Attributes:
        restarts: new starts in each generation.
        max_iterations: the most passes over the data behind any one model.
        exploring: the first generations.
        settling: the generation that takes a sample's fit to all the data. EM's steps are long there.
        finishing: the generation that repeats until it gains under `tolerance` nats.
        sample_steps: in a log with over twice this many steps, the restarts see about this many.
    """

    restarts: int = 12
    max_iterations: int = MOST_ITERATIONS
    exploring: tuple[Effort, ...] = (Effort(60, 20, 1), Effort(60, 20, 10), Effort(60, 20, 100))
    settling: Effort = Effort(2, 40, 1000)
    finishing: Effort = Effort(0, 40, 1000)
    tolerance: float = 1e-3
    sample_steps: int = 2**17

    def __call__(self, problem: Problem, key: PRNGKeyArray) -> Maximum:
        """Search from the family's guess and new starts; on the host, also from some made of the data."""
        is_on_host = not is_traced(problem, key, guess := problem.family.guess())
        leaders = [guess] * max(1, self.restarts // 3)
        if is_on_host and len(leaders) > 1:
            made = (*history_starts(problem, generator(key)), spectral_start(problem))
            starts = [start for start in made if start is not None][1 - len(leaders) :]
            leaders[len(leaders) - len(starts) :] = starts
        known = array_module(leaders).array(leaders)
        if (
            not is_on_host
            or sum(np.count_nonzero(np.asarray(each.actions) >= 0) for each in groups_of(problem.data))
            <= 2 * self.sample_steps
        ):
            return self._generations(problem, known, self.exploring, key)
        brief = dataclasses.replace(self, max_iterations=self.max_iterations // 2 + 1)
        rough = brief._generations(
            sampled(problem, self.sample_steps, key), known, self.exploring, key, False
        )
        rest = dataclasses.replace(self, restarts=0, max_iterations=self.max_iterations - rough.iterations)
        whole = dataclasses.replace(problem, hints=problem.hints._replace(chunk=None))
        final = rest._generations(whole, _loosened(problem, rough.found.best), (self.settling,), key)
        return final._replace(iterations=rough.iterations + final.iterations)

    def nearest(self, problem: Problem, start: AnyArray) -> Generation:
        """The maximum nearest to these parameters."""
        known, efforts = np.asarray(start)[None], (self.finishing, self.settling)
        found = (
            dataclasses.replace(self, restarts=0)
            ._generations(problem, known, efforts, jax.random.key(0))
            .found
        )
        if not np.isfinite(found.log_likelihood):
            raise InputError("some of these episodes are impossible in every model with the zeros of the fit")
        return found

    def _generations(
        self,
        problem: Problem,
        known: Any,
        efforts: tuple[Effort, ...],
        key: PRNGKeyArray,
        finishes: bool = True,
    ) -> Maximum:
        plan, dtype = np.array([*efforts, self.finishing], np.int32), problem.dtype

        def unfinished(state: tuple[Maximum, Any]) -> Any:
            (found, iterations, converged), number = state
            is_possible = abs(found.log_likelihood) < np.inf
            return (
                ~converged
                & is_possible
                & (iterations < self.max_iterations)
                & (finishes | (number < len(efforts)))
            )

        def step(state: tuple[Maximum, Any]) -> tuple[Maximum, Any]:
            (found, iterations, _), number = state
            xp, left = array_module(state), self.max_iterations - iterations
            em_steps, lbfgs_steps, weight = xp.asarray(plan)[xp.minimum(number, len(efforts))]
            em_steps = xp.minimum(em_steps, left)
            lbfgs_steps = xp.minimum(lbfgs_steps, left - em_steps)
            effort = Effort(*map(xp.asarray, (em_steps, lbfgs_steps, weight.astype(dtype))))
            found = generation(
                problem,
                found.leaders,
                found.best.counts,
                self.restarts,
                effort,
                jax.random.fold_in(key, number),
            )
            found = found if is_traced(found) else jax.device_get(found)
            is_finishing = (em_steps == self.finishing.em_steps) & (lbfgs_steps == self.finishing.lbfgs_steps)
            is_flat = abs(found.gain) <= self.tolerance + np.finfo(dtype).eps * abs(found.log_likelihood)
            return Maximum(found, iterations + em_steps + lbfgs_steps, is_finishing & is_flat), number + 1

        zeros: Any = np.zeros(len(problem.weights), dtype)
        blank = Candidate(known[0], _probs(problem, known[0]), zeros)
        first = Generation(known, blank, zeros[0], zeros[0], zeros[0] > 0)
        state = Maximum(first, np.int32(0), np.False_), np.int32(0)
        return repeat_while(unfinished, step, state, problem, key)[0]


@eqx.filter_jit
def _loosened(problem: Problem, best: Candidate) -> jax.Array:
    """A sample's fit with a count added to every cell: no climb leaves a zero that is only the sample's."""
    return problem.family.loosened(best.params, best.counts, 1)[None]


@eqx.filter_jit
def _probs(problem: Problem, params: jax.Array) -> jax.Array:
    return problem.family.probs(params)
