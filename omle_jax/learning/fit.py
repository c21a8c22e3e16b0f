"""`fit`: the likeliest α-revealing model of a set of episodes."""

import dataclasses
import itertools
from dataclasses import dataclass, field

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.base.batching import capacity_for, merge_identical, rounded_up
from omle_jax.base.episodes import Episodes, check_episodes
from omle_jax.base.errors import InputError, check_count, check_key, check_number, is_traced
from omle_jax.base.tables import tables_of
from omle_jax.inference.likelihood import log_likelihood
from omle_jax.inference.symbols import check_symbols
from omle_jax.learning import family
from omle_jax.learning.notes import notes_on
from omle_jax.learning.problem import Problem, pose
from omle_jax.learning.rows import pack
from omle_jax.learning.search import Effort, Generation, check_found, generation
from omle_jax.models.alignment import matching_order, reordered
from omle_jax.models.pomdp import POMDP
from omle_jax.models.revealing import check_attainable, revealing

_EXPLORING = (Effort(60, 20, 1), Effort(60, 20, 10), Effort(60, 20, 100))
_FINISHING = Effort(0, 40, 1000)
_TOLERANCE = 1e-3  # nats
_MOST_RESTARTS = 4096
_CHUNK = 128
_FREE_PADDING = 4096  # episodes; empty chunks are skipped, so up to here merging need not change a shape


@dataclass(frozen=True)
class Fit:
    """What `fit` returns."""

    model: POMDP = field(repr=False)
    log_likelihood: float  # the weighted total
    converged: bool  # whether 40 further steps gained under 0.001 nats
    revealing: float  # the model's σ_S
    iterations: int
    notes: tuple[str, ...]  # what the data could not tell


def fit(
    data: Episodes,
    states: int | None = None,
    *,
    key: PRNGKeyArray,
    init: POMDP | None = None,
    alpha: float = 0.0,
    m: int = 1,
    restarts: int = 12,
    max_iterations: int = 2000,
    stationary: bool | None = None,
    actions: int | None = None,
    observations: int | None = None,
    emits_by_action: bool | None = None,
) -> Fit:
    """Maximise the likelihood of `data` over the models whose σ_S is at least `alpha`.

    Args:
        data: the episodes. Their rewards become a table by observation if one explains them all, and
            otherwise a distribution for each state and action, which counts in the likelihood.
        states: the number of hidden states. Give this or `init`.
        key: the source of the restarts.
        init: a first guess, whose shapes, zeros, rewards, names and order of states the result keeps.
        alpha: the least σ_S, at every step.
        m: the number of observations within which σ_S is measured.
        restarts: new starts in each of three generations. With `init`, 0 climbs from it alone.
        max_iterations: the most passes over the data behind any one model.
        stationary: False fits separate tables for each step.
        actions: how many there are, if more than the data use.
        observations: likewise.
        emits_by_action: by default, true where the episodes have several actions and no o_0.
    """
    alpha, m = check_number("alpha", alpha), check_count("m", m)
    restarts = check_count("restarts", restarts, int(init is None), _MOST_RESTARTS)
    max_iterations, key = check_count("max_iterations", max_iterations), check_key(key)
    if is_traced(check_episodes(data), init, key):
        raise InputError("fit runs its own compiled loops: call it outside jit, grad and vmap")
    if not np.any(np.asarray(data.weights) > 0):
        raise InputError("there is nothing to fit: no episode has a positive weight")
    form = family.Form(states, actions, observations, stationary, emits_by_action)
    template = family.template_for(data, form) if init is None else family.template_like(init, data, form)
    check_symbols(tables_of(template), data)
    check_attainable(tables_of(template), alpha, m)

    # The search's scales assume that a weight of 1 is an episode, so shares of a total are scaled up.
    weights = np.asarray(data.weights)
    unit = min(1.0, float(weights[weights > 0].mean()))
    merged = merge_identical(dataclasses.replace(data, weights=weights / unit))
    padded = rounded_up(merged, at_least=capacity_for(min(len(data), _FREE_PADDING)))
    problem = pose(template, padded, alpha, m, _CHUNK)
    found, iterations, converged = _search(problem, restarts, max_iterations, key)
    if not np.isfinite(found.log_likelihood):
        impossible = np.isinf(log_likelihood(template, data)) & (weights > 0)
        raise InputError(
            f"episode {np.argmax(impossible)} is impossible in every model with the zeros of init"
        )
    check_found(found, alpha, m)

    probs, counts = (problem.unpack(np.asarray(rows)) for rows in (found.best.probs, found.best.counts))
    if init is not None:
        order, support = (
            matching_order(template.with_probs(probs), template),
            jax.device_get(template.support),
        )
        if np.array_equal(pack(reordered(support, order)), pack(support)):
            probs, counts = reordered(probs, order), reordered(counts, order)
    model = template.with_probs(probs)
    total = unit * float(np.asarray(padded.weights, float) @ np.asarray(found.best.scores, float))
    return Fit(model, total, converged, float(revealing(model, m)), iterations, notes_on(model, counts, data))


def _search(problem: Problem, restarts: int, most: int, key: PRNGKeyArray) -> tuple[Generation, int, bool]:
    """The last generation, the iterations spent, and whether it had stopped gaining."""
    guess = np.asarray(pack(jax.device_get(problem.template.probs)))
    leaders, counts, left = np.array([guess] * max(1, restarts // 3)), guess, most
    for wanted in itertools.chain(_EXPLORING, itertools.repeat(_FINISHING)):
        em_steps = min(wanted.em_steps, left)
        effort = Effort(em_steps, min(wanted.polish_steps, left - em_steps), wanted.stiffness)
        key, generation_key = jax.random.split(key)
        found = generation(problem, leaders, counts, restarts, effort, generation_key)
        leaders, counts = np.asarray(found.leaders), np.asarray(found.best.counts)
        left -= effort.em_steps + effort.polish_steps
        rounding = np.finfo(problem.dtype).eps * abs(float(found.log_likelihood))
        converged = effort == _FINISHING and abs(float(found.gain)) <= _TOLERANCE + rounding
        if converged or left == 0 or not np.isfinite(found.log_likelihood):
            break
    return found, most - left, bool(converged)
