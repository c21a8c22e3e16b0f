"""`fit`: the likeliest α-revealing model of a set of episodes."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.core.defaults import AUTO, VARIANCE_FLOOR
from omle_jax.core.episodes import Episodes, check_episodes
from omle_jax.core.errors import InputError, array_module, check_count, check_key, is_traced, refuse_traced
from omle_jax.core.matching import check_digits
from omle_jax.core.origin import Origin
from omle_jax.core.ragged import by_episode, each_group, groups_of, in_pieces, is_ragged
from omle_jax.core.types import ByLabel, Label, Scalar
from omle_jax.inference.likelihood import log_likelihood
from omle_jax.inference.tables import Model, built, system_of
from omle_jax.models.form import Form
from omle_jax.models.gaussian_pomdp import with_origin
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.pomdp import POMDP
from omle_jax.models.revealing import revealing_or_nan
from omle_jax.solvers.families import templates
from omle_jax.solvers.families.assumptions import Assumptions, ByTable, assumed
from omle_jax.solvers.families.terms import Choice, Terms, recentred
from omle_jax.solvers.fitting.growth import MOST_HIDDEN_STATES, Growth
from omle_jax.solvers.fitting.maximum import (
    MOST_ITERATIONS,
    MaximumLikelihood,
    are_shares,
    check_weights,
    posed,
)
from omle_jax.solvers.fitting.notes import disagreements, first_reward_notes
from omle_jax.solvers.fitting.problem import Problem
from omle_jax.solvers.fitting.result import presented
from omle_jax.solvers.fitting.search import not_revealing
from omle_jax.solvers.fitting.sizing import least_bic, remembered

_MOST_RESTARTS = 4096
_RESTARTS_OF_EFFECTS = 4
_GROWN = "States were split and merged for as long as that raised an approximate marginal likelihood."
_REMEMBERED = "The states are histories, whose approximate marginal likelihood beat that of hidden states."


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Fit:
    """What `fit` returns. Under a trace its numbers are arrays, and it has no notes."""

    model: Any = field(repr=False)  # a POMDP, or a model of the class of `init`
    log_likelihood: float  # the weighted total, without any prior
    converged: bool  # whether 40 further steps gained under 0.001 nats
    bic: float
    parameters: int  # free ones
    revealing: float  # the model's σ_S; NaN for a PSR
    iterations: int
    notes: tuple[str, ...] = field(metadata={"static": True})  # what the data could not tell
    assumptions: Assumptions = field(repr=False)
    sizing: str = field(default="", repr=False, metadata={"static": True})  # how "auto" chose the states

    def at(self, values: Mapping[str, Any]) -> "Fit":
        """The fit with `model.at(values)` as its model, for planning and intervals."""
        if not isinstance(self.model, POMDP):
            raise InputError("a model of your own gives its covariates values in its pomdp()")
        return dataclasses.replace(self, model=self.model.at(values))

    def with_rewards(self, reward: Any = None, state_reward: ByLabel | None = None) -> "Fit":
        """The fit with `model.with_rewards(...)` as its model, for planning and intervals."""
        if isinstance(self.model, KrausPSR):
            if state_reward is not None:
                raise InputError("a PSR has no states to reward: give reward, by observation")
            return dataclasses.replace(self, model=self.model.with_rewards(reward))
        if not isinstance(self.model, POMDP):
            raise InputError("a model of your own states its rewards in its pomdp()")
        if self.model.reward_values is not None and self.assumptions.are_by_row:
            raise InputError("this fit modelled the log's rewards: fit again, with the new rewards in init")
        return dataclasses.replace(self, model=self.model.with_rewards(reward, state_reward))


def fit(
    data: Episodes,
    states: int | str | None = None,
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
    actions: int | Sequence[Label] | None = None,
    observations: int | Sequence[Label] | None = None,
    emits_by_action: bool | None = None,
    components: int | None = None,
    covariance: str | None = None,
    normal_rewards: bool = False,
    variance_floor: float = VARIANCE_FLOOR,
    covariates: Choice = None,
) -> Fit:
    """Maximise the likelihood of `data` over the models whose σ_S is at least `alpha`.

    This is step 1 of OMLE (Liu, Chung, Szepesvári and Jin 2022), by Baum-Welch from many starts and L-BFGS.
    It traces in the episodes, `key`, `alpha` and `init`. Traced episodes need `actions` and `observations`
    unless they have labels. A traced fit cannot raise: where it would, its log-likelihood is NaN.

    Args:
        data: the episodes. Their rewards become a table by observation if one explains them all, and
            otherwise a distribution for each state and action, which counts in the likelihood.
        states: the number of hidden states, or "auto" to choose it from the data. Give this or `init`.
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
        variance_floor: the least variance of a normal density, as a share of its column's in the data. Gaps
            between far groups of values do not count in that.
        covariates: which of the episodes' have effects: a list, or lists for "start" and "transition" in a
            dict. By default all do, on both.
    """
    if isinstance(states, str):
        options = {name: given for name, given in locals().items() if name not in ("data", "states")}
        return _sized(check_episodes(data), states, options)
    check_episodes(data)
    if pinned and init is None:
        raise InputError("pinned cells keep their values in init: give a model as init=")
    restarts = check_count("restarts", restarts, int(init is None), _MOST_RESTARTS)
    max_iterations, key = check_count("max_iterations", max_iterations), check_key(key)
    form = Form(
        states, actions, observations, stationary, emits_by_action, components, covariance, normal_rewards
    )
    if stationary is False or (init is not None and system_of(init).horizon is not None):
        data = data.padded()
    data, origin = _centred(data) if init is None else (data, None)
    template = (
        templates.for_data(in_pieces(data), form)
        if init is None
        else templates.like(init, in_pieces(data), form)
    )
    terms = _terms_to_add(template, data, covariates)
    if isinstance(template, POMDP) and not pinned:  # a pin is of the value at the centre of init
        template = recentred(template, data)
    assumptions = assumed(template, alpha, m, pinned, tied, prior, variance_floor)
    solver = MaximumLikelihood(restarts, max_iterations)
    found = _solved(template, data, assumptions, solver, key, init)
    if terms is not None:  # EM explores fast, but has no step for effects, so they are added afterwards
        solver = MaximumLikelihood(min(restarts, _RESTARTS_OF_EFFECTS), max_iterations, solver.exploring[-1:])
        found = _solved(terms.added_to(found.model), data, assumptions, solver, key, init)
    return _moved_back(dataclasses.replace(found, notes=found.notes + (terms.notes if terms else ())), origin)


def _terms_to_add(template: Model, data: Episodes, choice: Choice) -> Terms | None:
    if system_of(template).effects is not None:
        if choice is not None:
            raise InputError("init has its own effects, so leave out covariates=")
        return None
    if (terms := Terms.of(data, choice)) is None or isinstance(template, POMDP):
        return terms
    raise InputError(
        f"the episodes have covariates, and {type(template).__name__} has no effects of them: call"
        " with_effects in its pomdp(), or pass covariates=[]"
    )


def _solved(
    template: Model,
    data: Any,
    assumptions: Assumptions,
    solver: MaximumLikelihood,
    key: PRNGKeyArray,
    init: Model | None,
) -> Fit:
    problem, unit = posed(template, data, assumptions)
    if is_traced(problem, key):
        return _traced(problem, solver, key, data, unit, assumptions)

    found, iterations, converged = solver(problem, key)
    if not np.isfinite(found.log_likelihood):
        impossible = ~np.isfinite(log_likelihood(template, data)) & (np.asarray(data.weights) > 0)
        raise InputError(
            f"episode {np.argmax(impossible)} is impossible in every model with the zeros of init"
        )
    if not found.is_revealing:
        raise not_revealing(assumptions.alpha, assumptions.m)

    model, notes = presented(problem, jax.device_get(found.best), init is not None)
    if init is None or not built(init).has_rewards:
        notes += first_reward_notes(built(model))
    log_probs = np.asarray(found.best.log_probs, float)[: len(problem.data)]
    total = float(unit) * float(np.asarray(problem.data.weights, float) @ log_probs)
    parameters = int(problem.family.free_parameters())
    return Fit(
        model=model,
        log_likelihood=total,
        converged=bool(converged),
        bic=parameters * math.log(_sample_size(data)) - 2 * total,
        parameters=parameters,
        revealing=revealing_or_nan(model, assumptions.m),
        iterations=int(iterations),
        notes=notes + disagreements(model, in_pieces(data)),
        assumptions=assumptions,
    )


def _centred(data: Episodes) -> tuple[Episodes, Origin | None]:
    """The search then knows of no origin, so every offset shares its compiled programs."""
    if (first := groups_of(data)[0]).centred is None:
        return data, None
    check_digits(first, data.names._replace(origin=(origin := first.centred.origin)))

    def moved(group: Episodes) -> Episodes:
        return dataclasses.replace(
            group, observations=jnp.asarray(group.measured_from(origin), float), centred=None
        )

    return each_group(moved, data), origin


def _moved_back(found: Fit, origin: Origin | None) -> Fit:
    return found if origin is None else dataclasses.replace(found, model=with_origin(found.model, origin))


def _sized(data: Episodes, states: str, options: dict[str, Any]) -> Fit:
    if states != AUTO:
        raise InputError(f"states must be a whole number or '{AUTO}', not {states!r}")
    refuse_traced(f"states='{AUTO}'", data, options, advice=", or give a number")
    for name in ("init", "pinned", "tied"):
        if options[name] is not None:
            raise InputError(f"{name} is for a given number of states, so they cannot be '{AUTO}'")
    most, form = MOST_HIDDEN_STATES, Form(None, *(options[name] for name in Form._fields[1:]))
    has_effects, is_uneven = Terms.of(data, options["covariates"]) is not None, is_ragged(data)
    if options["alpha"] and data.dimensions is None:  # more could not be told apart
        seen = in_pieces(data).symbols
        most = min(most, len(np.unique(seen[seen >= 0])) ** options["m"])
    if (
        has_effects
        or is_uneven
        or data.dimensions
        or form.normal_rewards
        or options["alpha"]
        or options["prior"]
        or not data.horizon
    ):
        best, tried = least_bic(lambda count: fit(data, count, **options), most)
        scores = ", ".join(f"{each.bic:,.2f} for {size}" for size, each in sorted(tried.items()))
        return dataclasses.replace(best, sizing=f"It has the least BIC of those that were tried: {scores}.")
    check_weights(data)
    check_count("restarts", options["restarts"], 1, _MOST_RESTARTS)
    # Restarts could trade the states that foretell rewards for likelier ones.
    solver = MaximumLikelihood(0, check_count("max_iterations", options["max_iterations"]))
    grown = (growth := Growth(data, form, check_key(options["key"])))()
    assumptions = assumed(model := growth.model(grown.counts), 0.0, options["m"], None, None, None)
    if (found := remembered(data, model)) is None or found.merit.score < grown.merit.score:
        return dataclasses.replace(
            _solved(model, data, assumptions, solver, options["key"], None), sizing=_GROWN
        )
    notes = ("a memory model won: its states are histories, and it was fitted by counting",)
    unsupported = (f"unsupported by the data, which never visit them: {found.untried} rows of transition",)
    return Fit(
        model=found.model,
        log_likelihood=found.merit.log_likelihood,
        converged=True,
        bic=found.parameters * math.log(_sample_size(data)) - 2 * found.merit.log_likelihood,
        parameters=found.parameters,
        revealing=revealing_or_nan(found.model, assumptions.m),
        iterations=1,
        notes=notes + unsupported * (found.untried > 0) + first_reward_notes(found.model),
        assumptions=assumptions,
        sizing=_REMEMBERED,
    )


def _traced(
    problem: Problem,
    solver: MaximumLikelihood,
    key: PRNGKeyArray,
    data: Episodes,
    unit: Scalar,
    assumptions: Assumptions,
) -> Fit:
    found, iterations, converged = solver(
        eqx.combine(jax.lax.stop_gradient(eqx.filter(problem, eqx.is_array)), problem), key
    )
    family = problem.family
    model, parameters = family.model(family.reported(found.best.params)), family.free_parameters()
    lacks_end = not system_of(model).termination.has_end and in_pieces(data).ends_early
    is_refused = lacks_end | are_shares(jnp.asarray(data.weights))
    is_sound = found.is_revealing & jnp.isfinite(found.log_likelihood) & ~is_refused
    total: Any = jnp.where(is_sound, unit * found.log_likelihood, jnp.nan)
    bic: Any = parameters * jnp.log(_sample_size(data)) - 2 * total
    revealing: Any = problem.revealing(found.best.params)
    return Fit(model, total, converged & is_sound, bic, parameters, revealing, iterations, (), assumptions)  # type: ignore[arg-type]


def _sample_size(data: Episodes) -> Float[Array, ""]:
    """The n of BIC: the episodes, or the observations if there is only one episode."""
    xp = array_module(data)
    weights = xp.asarray(data.weights, float)
    count = xp.count_nonzero(weights)
    observations = xp.sum(
        weights * by_episode(lambda each: xp.count_nonzero(each.symbols >= 0, axis=1), data)
    )
    return xp.where(count == 1, xp.maximum(observations, 1), weights.sum())
