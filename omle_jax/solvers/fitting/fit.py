"""`fit`: the likeliest α-revealing model of a set of episodes."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.defaults import VARIANCE_FLOOR
from omle_jax.core.episodes import Episodes, check_episodes
from omle_jax.core.errors import InputError, check_count, check_key, is_traced
from omle_jax.inference.likelihood import log_likelihood
from omle_jax.inference.tables import Model, built
from omle_jax.models.form import Form, has_rewards
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.pomdp import POMDP
from omle_jax.models.revealing import revealing_or_nan
from omle_jax.solvers.families import templates
from omle_jax.solvers.families.assumptions import Assumptions, ByTable, assumed
from omle_jax.solvers.fitting.maximum import MOST_ITERATIONS, maximised, posed
from omle_jax.solvers.fitting.notes import disagreements, first_reward_notes
from omle_jax.solvers.fitting.result import presented
from omle_jax.solvers.fitting.search import check_found

_MOST_RESTARTS = 4096


@dataclass(frozen=True)
class Fit:
    """What `fit` returns."""

    model: Any = field(repr=False)  # a POMDP, or a model of the class of `init`
    log_likelihood: float  # the weighted total, without any prior
    converged: bool  # whether 40 further steps gained under 0.001 nats
    bic: float
    parameters: int  # free ones
    revealing: float  # the model's σ_S; NaN for a PSR
    iterations: int
    notes: tuple[str, ...]  # what the data could not tell
    assumptions: Assumptions = field(repr=False)

    def with_rewards(self, reward: Any = None, state_reward: Any = None) -> "Fit":
        """The fit with `model.with_rewards(...)` as its model, for planning and intervals."""
        if isinstance(self.model, KrausPSR):
            if state_reward is not None:
                raise InputError("a PSR has no states to reward: give reward, by observation")
            return dataclasses.replace(self, model=self.model.with_rewards(reward))
        if not isinstance(self.model, POMDP):
            raise InputError("a model of your own states its rewards in its pomdp()")
        if self.model.reward_values is not None and self.assumptions.are_by_row:
            raise InputError("this fit scored the log's rewards: fit again, with the new rewards in init")
        return dataclasses.replace(self, model=self.model.with_rewards(reward, state_reward))


def fit(
    data: Episodes,
    states: int | None = None,
    *,
    key: PRNGKeyArray,
    init: Model | None = None,
    alpha: float = 0.0,
    m: int = 1,
    pinned: ByTable | None = None,
    tied: ByTable | None = None,
    prior: float | ByTable | None = None,
    restarts: int = 12,
    max_iterations: int = MOST_ITERATIONS,
    stationary: bool | None = None,
    actions: int | Sequence[Any] | None = None,
    observations: int | Sequence[Any] | None = None,
    emits_by_action: bool | None = None,
    components: int | None = None,
    covariance: str | None = None,
    normal_rewards: bool = False,
    variance_floor: float = VARIANCE_FLOOR,
) -> Fit:
    """Maximise the likelihood of `data` over the models whose σ_S is at least `alpha`.

    Args:
        data: the episodes. Their rewards become a table by observation if one explains them all, and
            otherwise a distribution for each state and action, which counts in the likelihood.
        states: the number of hidden states. Give this or `init`.
        key: the source of the restarts.
        init: a first guess, whose shapes, zeros, rewards, names and order of states the result keeps; a
            `KrausPSR`; or a module of your own, whose `pomdp()` builds a POMDP from its parameters.
        alpha: the least σ_S, at every step.
        m: the number of observations within which σ_S is measured.
        pinned: by table, True or a mask of the cells that keep their values in `init`.
        tied: by table, a group number for each row. The rows of a group stay equal; -1 is in no group.
        prior: pseudo-counts for every cell, or by table: a Dirichlet prior of concentration 1 + `prior`.
        restarts: new starts in each of three generations. With `init`, 0 climbs from it alone.
        max_iterations: the most passes over the data behind any one model.
        stationary: False fits separate tables for each step.
        actions: their number or their labels, if there are more than the data use.
        observations: likewise.
        emits_by_action: by default, true where the episodes have several actions or rewards, and no o_0.
        components: for vector observations, how many normal densities the states share and mix. By default
            each state has one of its own.
        covariance: of those densities: "full", the default, or "diagonal".
        normal_rewards: True learns each reward as a mean for its action and state, plus normal noise.
        variance_floor: the least variance of a normal density, as a share of its column's in the data.
    """
    if is_traced(check_episodes(data), init, key):
        raise InputError("fit runs its own compiled loops: call it outside jit, grad and vmap")
    if pinned and init is None:
        raise InputError("pinned cells keep their values in init: give a model as init=")
    restarts = check_count("restarts", restarts, int(init is None), _MOST_RESTARTS)
    max_iterations, key = check_count("max_iterations", max_iterations), check_key(key)
    form = Form(
        states, actions, observations, stationary, emits_by_action, components, covariance, normal_rewards
    )
    template = templates.for_data(data, form) if init is None else templates.like(init, data, form)
    assumptions = assumed(template, alpha, m, pinned, tied, prior, variance_floor)
    problem, unit = posed(template, data, assumptions)

    found, iterations, converged = maximised(problem, restarts, max_iterations, key)
    if not np.isfinite(found.log_likelihood):
        impossible = ~np.isfinite(log_likelihood(template, data)) & (np.asarray(data.weights) > 0)
        raise InputError(
            f"episode {np.argmax(impossible)} is impossible in every model with the zeros of init"
        )
    check_found(found, assumptions.alpha, assumptions.m)

    model, notes = presented(problem, jax.device_get(found.best), init is not None)
    if init is None or not has_rewards(built(init)):
        notes += first_reward_notes(built(model))
    scores = np.asarray(found.best.scores, float)[: len(problem.data)]
    total, parameters = (
        unit * float(np.asarray(problem.data.weights, float) @ scores),
        problem.family.free_parameters(),
    )
    return Fit(
        model=model,
        log_likelihood=total,
        converged=converged,
        bic=parameters * math.log(_sample_size(data)) - 2 * total,
        parameters=parameters,
        revealing=revealing_or_nan(model, assumptions.m),
        iterations=iterations,
        notes=notes + disagreements(model, data),
        assumptions=assumptions,
    )


def _sample_size(data: Episodes) -> float:
    """The n of BIC: the episodes, or the observations if there is only one episode."""
    weights = np.asarray(data.weights, float)
    if np.count_nonzero(weights) == 1:
        return max(1.0, float(weights @ np.count_nonzero(data.symbols >= 0, axis=1)))
    return max(float(weights.sum()), float(np.count_nonzero(weights)))
