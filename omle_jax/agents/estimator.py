"""The fit inside the loop, kept up to date as episodes arrive. Each search starts from the last."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.core.buffer import Buffer
from omle_jax.core.defaults import VARIANCE_FLOOR
from omle_jax.core.episodes import Episodes
from omle_jax.core.tracing import static
from omle_jax.core.types import AnyArray
from omle_jax.inference.chunks import Hints
from omle_jax.inference.tables import System, system_of
from omle_jax.inference.unbatched import largest
from omle_jax.solvers.families.family import Family, Params, Statistics
from omle_jax.solvers.fitting.merging import Merged, StateMerging
from omle_jax.solvers.fitting.preconditioner import Preconditioner
from omle_jax.solvers.fitting.problem import Candidate, Problem
from omle_jax.solvers.fitting.search import Effort, Population, generation


@static
class Refit:
    """One generation of the search for the likeliest model, and the merging of its states.

    Attributes:
        leaders: the models that are kept from round to round. The one chosen last takes the last place.
        restarts: new starts in each round.
        each_round: the effort of a round.
        at_length: that of the final fit.
        merging: how like states are merged.
        price: the nats that each cell in use must earn. Akaike asks 1 for a parameter.
        high_price: the same for a model with many states set free, which the restarts then vary,
        high_price_every: after this many fits.
    """

    leaders: int = 3
    restarts: int = 9
    each_round: Effort = Effort(em_steps=25, lbfgs_steps=12, penalty_weight=30)
    at_length: Effort = Effort(em_steps=100, lbfgs_steps=50, penalty_weight=300)
    merging: StateMerging = StateMerging()
    price: float = 1.2
    high_price: float = 4.0
    high_price_every: int = 3


class Estimate(NamedTuple):
    """The episodes so far, and the likeliest models found for them."""

    buffer: Buffer
    fits: Array  # how many were made
    statistics: Statistics
    leaders: Population
    fit: Candidate
    is_revealing: Array
    merged: Merged
    counts: Array  # of the model that the next restarts vary
    chosen: Params  # the model that the latest episodes were played for
    forecast: Array | None  # the episodes' log-likelihood, each by the smoothed fit before it


class Estimator(eqx.Module):
    """A model class, and how it is fitted."""

    family: Family  # before it is given any statistics
    alpha: AnyArray | None
    reward_range: Float[Any, " 2"] | None  # of those that must be learned; None if the template has them all
    m: int = eqx.field(static=True)
    hints: Hints = eqx.field(static=True)
    stationary: bool = eqx.field(static=True)
    has_guess: bool = eqx.field(static=True)  # whether the template is the user's
    trusts_rewards: bool = eqx.field(static=True)  # whether it takes the world's word for all of them
    forecasts: bool = eqx.field(static=True)
    solver: Refit = Refit()

    def init(self, buffer: Buffer) -> Estimate:
        statistics = self.statistics(buffer.episodes)
        problem = self._problem(buffer.episodes, statistics)
        guess, zero = jnp.asarray(problem.family.guess()), jnp.zeros((), problem.dtype)
        fit = Candidate(guess, jnp.zeros_like(problem.family.probs(guess)), jnp.zeros_like(problem.weights))
        if self.has_guess:  # a selector may act on it before any fit
            preconditioner = Preconditioner.around(problem, fit)
            repaired = preconditioner.params(preconditioner.repaired(preconditioner.point(guess))[0])
            fit = fit._replace(params=jnp.where(problem.is_revealing(guess), guess, repaired))
        leaders, forecast = jnp.stack([guess] * self.solver.leaders), zero if self.forecasts else None
        return Estimate(
            buffer,
            jnp.int32(0),
            statistics,
            leaders,
            fit,
            jnp.bool_(True),
            Merged(fit, zero),
            fit.counts,
            guess,
            forecast,
        )

    def problem(self, estimate: Estimate) -> Problem:
        return self._problem(estimate.buffer.episodes, estimate.statistics)

    def system(self, estimate: Estimate) -> System:
        return self.family.given(estimate.statistics).tables(estimate.fit.params)

    def refit(self, before: Estimate, key: PRNGKeyArray, is_final: Array) -> Estimate:
        """Fit to all that the buffer holds. The final fit searches for longer."""
        solver, statistics = self.solver, self.statistics(before.buffer.episodes)
        problem, is_first = self._problem(before.buffer.episodes, statistics), before.fits == 0
        family = problem.family
        guess = jnp.asarray(family.guess())
        if not self.has_guess:  # which puts any densities where the data are
            guess = family.loosened(guess, jnp.zeros_like(before.counts), 1)

        def carried(mass: Array, first: Array) -> Array:
            return jnp.where(is_first, first, family.carried(mass, before.statistics, statistics))

        last = jnp.where(is_final, before.leaders[-1], before.chosen)
        known = jax.vmap(carried, (0, None))(before.leaders.at[-1].set(last), guess)
        counts = carried(jnp.where(is_final, before.fit.counts, before.counts), family.probs(guess))
        effort = Effort(
            *(jnp.where(is_final, *pair) for pair in zip(solver.at_length, solver.each_round, strict=True))
        )
        found = generation(problem, known, counts, solver.restarts, effort, key)

        is_due = (before.fits + 1) % solver.high_price_every == 0
        prices = jnp.array([solver.price, solver.high_price])

        def merge(turn: Array, carry: tuple[Merged, Candidate]) -> tuple[Merged, Candidate]:
            merged = solver.merging(problem, carry[1], prices[turn])
            return optax.tree.where(turn == 0, merged, carry[0]), merged.fit

        first = Merged(found.best, before.merged.loss), found.best
        merged, emptied = jax.lax.fori_loop(0, largest(1 + is_due), merge, first)
        forecast = before.forecast
        if forecast is not None:
            earlier = carried(before.fit.params, guess), carried(before.fit.counts, family.probs(guess))
            forecast += _forecast(problem, before.buffer.recent, *earlier)
        return Estimate(
            buffer=before.buffer.settled(),
            fits=before.fits + 1,
            statistics=statistics,
            leaders=found.leaders,
            fit=found.best,
            is_revealing=found.is_revealing,
            merged=merged,
            counts=jnp.where(is_due, emptied.counts, found.best.counts),
            chosen=known[-1],
            forecast=forecast,
        )

    def statistics(self, data: Episodes) -> Statistics:
        # With few observations, a narrow density would gain more from any one of them than it costs.
        floor = jnp.maximum(VARIANCE_FLOOR, 1 / (1 + jnp.sum(data.symbols >= 0)))
        return self.family.statistics(data, floor, self._top_reward(data))

    def _top_reward(self, data: Episodes) -> Array | None:
        """A range that every reward tops was meant for another zero, so it moves up to them."""
        if self.reward_range is None:
            return None
        (low, top), paid = self.reward_range, system_of(self.family.template).rewards.hidden(data).T
        lowest = jnp.min(paid, where=(data.actions >= 0) & (data.weights[:, None] > 0), initial=jnp.inf)
        is_above = (top <= lowest) & (lowest < jnp.inf) & ~data.ends_early
        return jnp.where(is_above, lowest + (top - low), top).astype(paid.dtype)

    def _problem(self, data: Episodes, statistics: Statistics) -> Problem:
        alpha = None if self.alpha is None else jnp.asarray(self.alpha, data.weights.dtype)
        family = self.family.given(statistics)
        return Problem(
            family, data, data.weights, None, alpha, m=self.m, hints=self.hints, stationary=self.stationary
        )


def _forecast(problem: Problem, recent: Array, params: Params, counts: Array) -> Float[Array, ""]:
    """The log-likelihood of the recent episodes by the earlier fit, smoothed so that none can cost much."""
    family, earlier = problem.family, jnp.sum(problem.weights - recent)
    if family.has_em:
        log_probs = problem.evaluate(family.loosened(params, counts, 0.5)).log_probs
    else:  # without cells to add a count to, the first guess keeps the weight of one episode
        by_fit, by_guess = jax.vmap(problem.evaluate)(jnp.stack([params, family.guess()])).log_probs
        log_probs = jnp.logaddexp(by_fit + jnp.log1p(earlier), by_guess) - jnp.log(earlier + 2)
    return jnp.sum(recent * log_probs, where=recent > 0)
