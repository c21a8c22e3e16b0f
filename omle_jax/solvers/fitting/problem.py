"""The constrained likelihood problem that every search climbs."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import array_module, is_traced
from omle_jax.core.ragged import groups_of, in_pieces
from omle_jax.core.tracing import as_leaf
from omle_jax.core.types import AnyArray, Scalar
from omle_jax.inference.chunks import Hints
from omle_jax.inference.measured import has_gaps
from omle_jax.inference.seen import are_states_seen
from omle_jax.inference.tables import Model, Tables, system_of
from omle_jax.inference.unbatched import anywhere
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.revealing import singular_values
from omle_jax.solvers.families.assumptions import Assumptions, has_free_tables
from omle_jax.solvers.families.covaried import Covaried
from omle_jax.solvers.families.custom import Custom
from omle_jax.solvers.families.family import Evaluated, Family, Params
from omle_jax.solvers.families.isometries import Isometries
from omle_jax.solvers.families.measured import Measured
from omle_jax.solvers.families.rows import Rows
from omle_jax.solvers.families.tabular import Tabular

SIGMA_TOLERANCE = 2e-4  # how far below α a model's σ_S may lie


class Candidate(NamedTuple):
    """A member of the family, with what the data say of it."""

    params: Params
    counts: Rows  # expected
    log_probs: Float[Array, " N"]  # each episode's log-likelihood; a prior counts as one more episode


class Problem(eqx.Module):
    """Episodes, and the members of a family that are α-revealing in m steps."""

    family: Family
    data: Any  # `Episodes`; those of a fit may be ragged
    weights: Float[Array, " N"]  # of a candidate's log_probs
    prior: Rows | None
    alpha: Float[Array, ""] | None  # None for no constraint
    m: int = eqx.field(static=True, kw_only=True)
    hints: Hints = eqx.field(static=True, kw_only=True)
    stationary: bool = eqx.field(static=True, kw_only=True)

    @property
    def dtype(self) -> np.dtype:
        return self.weights.dtype

    @property
    def largest_group(self) -> Episodes:
        """The episodes, or if they are ragged those that count the most steps. On the host."""
        return max(
            jax.device_get(groups_of(self.data)),
            key=lambda group: group.weights @ (group.actions >= 0).sum(1),
        )

    def evaluate(self, params: Params) -> Candidate:
        """One pass over the data."""
        return self.with_gradient(params)[0]

    def with_gradient(self, params: Params) -> tuple[Candidate, Params]:
        log_probs, counts, gradient, _ = self._evaluated(params)
        if self.prior is None:
            return Candidate(params, counts, log_probs), gradient
        probs = jnp.where(self.prior > 0, params, 1)  # only free tables take a prior
        log_prior = jnp.sum(self.prior * jnp.log(probs))
        candidate = Candidate(params, counts + self.prior, jnp.append(log_probs, log_prior))
        return candidate, gradient + self.prior / probs

    def _evaluated(self, params: Params) -> Evaluated:
        data, hints = self.data, self.hints
        if not (hints.are_states_seen and hints.has_gaps):
            return self.family.evaluated(params, data, hints)
        is_hidden = jnp.sum(data.observations >= 0, axis=1) < data.lengths + (data.weights > 0)
        by_recursion, by_counting = (
            partial(self.family.evaluated, params, data, hints._replace(are_states_seen=seen))
            for seen in (False, True)
        )
        return jax.lax.cond(anywhere(is_hidden), by_recursion, by_counting)

    def total(self, log_probs: Float[Array, "... N"]) -> Float[Array, "..."]:
        """The weighted sum. For a difference of likelihoods, subtract each episode's first to keep digits."""
        return jnp.sum(self.weights * log_probs, axis=-1)

    def shortfalls(self, params: Params) -> Float[Array, "windows S"]:
        """How far each singular value lies below α.

        The penalty is their sum of squares, which stays smooth where singular values coincide.
        """
        if self.alpha is None:
            return jnp.zeros((1, 1), self.dtype)
        return jax.nn.relu(self.alpha - singular_values(self.family.tables(params), self.m))

    def revealing(self, params: Params) -> Float[Array, ""]:
        """σ_S, or NaN for a model without hidden states."""
        system = self.family.tables(params)
        if isinstance(system, Tables):
            return singular_values(system, self.m).min()
        return jnp.array(jnp.nan, self.dtype)

    def is_revealing(self, params: Params) -> Array:
        return self.shortfalls(params).max() <= SIGMA_TOLERANCE

    def penalty_unit(self) -> Float[Array, ""]:
        """The number of observations behind one emission table, which is the likelihood's curvature there."""
        steps = self.data.lengths + 1 if self.stationary else 1
        return jnp.sum(self.data.weights * steps).astype(self.dtype)


def pose(template: Model, data: Episodes, assumptions: Assumptions, chunk: int) -> Problem:
    """The problem for data in the template's terms, with only the parts that it needs compiled in."""
    family, prior, system = family_of(template, assumptions), assumptions.prior, system_of(template)
    family, xp = (
        family.given(family.statistics(in_pieces(data), assumptions.variance_floor)),
        array_module(data, prior),
    )
    if prior is not None and family.plain is None:  # the moments of densities follow the rows
        prior = xp.pad(prior.ravel(), (0, family.guess().size - prior.size))
    numbers = (
        xp.append(xp.asarray(data.weights), xp.ones(int(prior is not None))),
        prior,
        least_sigma(assumptions.alpha),
    )
    arrays = jax.device_put((data, *(x if x is None else x.astype(system.dtype) for x in numbers)))
    hints = hints_for(template, chunk)
    if not is_traced(data) and isinstance(system, Tables):
        hints = hints._replace(
            are_states_seen=all(are_states_seen(system, each) for each in groups_of(data)),
            has_gaps=has_gaps(data),
        )
    return Problem(family, *arrays, m=assumptions.m, hints=hints, stationary=system.horizon is None)


def least_sigma(alpha: Scalar) -> AnyArray | None:
    """α as a `Problem` holds it: a plain 0 compiles no constraint."""
    return as_leaf(alpha) if is_traced(alpha) or alpha > 0 else None


def family_of(template: Model, assumptions: Assumptions) -> Family:
    """Before it is `given` the statistics of any episodes."""
    if isinstance(template, KrausPSR):
        return Isometries(template)
    if not has_free_tables(template):
        return Custom.of(template)
    effects = template.effects
    at_centre = template if effects is None else replace(template, effects=replace(effects, given=None))
    tabular = Tabular.of(at_centre, assumptions.pinned, assumptions.ties)
    base = tabular if template.density is None and template.log_reward_noise is None else Measured(tabular)
    return base if effects is None else Covaried.of(base, effects.given)


def hints_for(template: Model, chunk: int, is_from_spec: bool = False) -> Hints:
    """Those that hold for any episodes. A template that was made from a spec has no zeros of its own."""
    if not isinstance(tables := system_of(template), Tables):
        return Hints()
    # The end of an episode is seen, so no belief has to come back from it.
    hidden = ~tables.termination.has_ended(tables.states)
    arrivals = slice(-1 if tables.termination.closing else None)  # only closing states then lead to `(end)`
    is_dense = is_from_spec or (
        not is_traced(tables) and np.asarray(tables.probs.transition)[..., hidden, arrivals].all()
    )
    return Hints(chunk, True, not is_dense, are_states_seen=tables.shows_state and not tables.is_measured)
