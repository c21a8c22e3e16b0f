"""The constrained likelihood problem that every search climbs."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from omle_jax.core.episodes import Episodes
from omle_jax.core.termination import has_ended
from omle_jax.inference.chunks import Hints
from omle_jax.inference.measured import has_gaps
from omle_jax.inference.seen import are_states_seen
from omle_jax.inference.tables import Model, Tables, system_of
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.revealing import singular_values
from omle_jax.solvers.families.assumptions import Assumptions, has_free_tables
from omle_jax.solvers.families.custom import Custom
from omle_jax.solvers.families.family import Family, Params
from omle_jax.solvers.families.gaussian import Gaussian
from omle_jax.solvers.families.isometries import Isometries
from omle_jax.solvers.families.rows import Rows
from omle_jax.solvers.families.tabular import Tabular

SIGMA_TOLERANCE = 2e-4  # how far below α a model's σ_S may lie


class Candidate(NamedTuple):
    """A member of the family, with what the data say of it."""

    params: Params
    counts: Rows  # expected
    scores: Float[Array, " N"]  # each episode's log-likelihood; a prior counts as one more episode


class Problem(eqx.Module):
    """Episodes, and the members of a family that are α-revealing in m steps."""

    family: Family
    data: Episodes
    weights: Float[Array, " N"]  # of the scores
    prior: Rows | None
    alpha: Float[Array, ""] | None  # None for no constraint
    m: int = eqx.field(static=True, kw_only=True)
    hints: Hints = eqx.field(static=True, kw_only=True)
    stationary: bool = eqx.field(static=True, kw_only=True)

    @property
    def dtype(self) -> np.dtype:
        return self.weights.dtype

    def evaluate(self, params: Params) -> Candidate:
        """One pass over the data."""
        return self.with_gradient(params)[0]

    def with_gradient(self, params: Params) -> tuple[Candidate, Params]:
        scores, counts, gradient = self.family.evaluated(params, self.data, self.hints)
        if self.prior is None:
            return Candidate(params, counts, scores), gradient
        probs = jnp.where(self.prior > 0, params, 1)  # only free tables take a prior
        log_prior = jnp.sum(self.prior * jnp.log(probs))
        return Candidate(
            params, counts + self.prior, jnp.append(scores, log_prior)
        ), gradient + self.prior / probs

    def total(self, scores: Float[Array, "... N"]) -> Float[Array, "..."]:
        """The weighted sum. For a difference of likelihoods, subtract the scores first to keep digits."""
        return jnp.sum(self.weights * scores, axis=-1)

    def shortfalls(self, params: Params) -> Float[Array, "windows S"]:
        """How far each singular value lies below α.

        The penalty is their sum of squares, which stays smooth where singular values coincide.
        """
        if self.alpha is None:
            return jnp.zeros((1, 1), self.dtype)
        return jax.nn.relu(self.alpha - singular_values(self.family.tables(params), self.m))

    def is_revealing(self, params: Params) -> Array:
        return self.shortfalls(params).max() <= SIGMA_TOLERANCE

    def penalty_unit(self) -> Float[Array, ""]:
        """The number of observations behind one emission table, which is the likelihood's curvature there."""
        steps = self.data.lengths + 1 if self.stationary else 1
        return jnp.sum(self.data.weights * steps).astype(self.dtype)


def pose(template: Model, data: Episodes, assumptions: Assumptions, chunk: int) -> Problem:
    """The problem for data in the template's terms, with only the parts that it needs compiled in."""
    system, family, prior = system_of(template), family_of(template, data, assumptions), assumptions.prior
    if prior is not None and isinstance(family, Gaussian):
        prior = np.pad(prior.ravel(), (0, family.guess().size - prior.size))
    numbers = (
        np.append(np.asarray(data.weights), [] if prior is None else 1),
        prior,
        assumptions.alpha or None,
    )
    arrays = jax.device_put((data, *(None if x is None else np.array(x, system.dtype) for x in numbers)))
    hints = _hints(system, data, chunk) if isinstance(system, Tables) else Hints()
    return Problem(family, *arrays, m=assumptions.m, hints=hints, stationary=system.horizon is None)


def family_of(template: Model, data: Episodes, assumptions: Assumptions) -> Family:
    if isinstance(template, KrausPSR):
        return Isometries(template)
    if not has_free_tables(template):
        return Custom.of(template)
    if template.density is None and template.log_reward_noise is None:
        return Tabular.of(template, assumptions.pinned, assumptions.ties)
    return Gaussian.of(template, data, assumptions)


def _hints(tables: Tables, data: Episodes, chunk: int) -> Hints:
    # The end of an episode is seen, so no belief has to come back from it.
    hidden = ~has_ended(tables.names, tables.states)
    has_zeros = not np.asarray(tables.probs.transition)[..., hidden, :].all()
    return Hints(
        chunk,
        is_longest_first=True,
        has_zero_transitions=has_zeros,
        are_states_seen=are_states_seen(tables, data),
        has_gaps=has_gaps(data),
    )
