"""The family of all POMDPs with a template's form, whose parameters are their probabilities."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import array_module
from omle_jax.core.indexing import rows_at, sum_by_index
from omle_jax.core.types import Integer, Scalar
from omle_jax.inference.chunks import Hints, expected_counts
from omle_jax.inference.gradient import per_unit
from omle_jax.inference.tables import EXACT, Distributions, Tables
from omle_jax.models.pomdp import POMDP
from omle_jax.planning.units import RewardUnits
from omle_jax.solvers.families import starts
from omle_jax.solvers.families.family import PRIOR_COUNT, Evaluated, Family, Statistics, joined
from omle_jax.solvers.families.levels import nearest_level
from omle_jax.solvers.families.rewards import levels_of, with_reward_levels
from omle_jax.solvers.families.rows import Rows, pack, unpack

LEAST_PROBABILITY = 1e-10  # keeps every episode possible, and every state within reach of the next EM step
WIDE_REWARDS, WIDEST_REWARDS = 1e4, 1e12  # units; past the latter a probability would not fit a float32


class Tabular(Family):
    template: POMDP
    free: Bool[Array, "rows width"]
    pinned: Rows | None  # the probabilities of the cells that are neither free nor zero
    ties: Int[Array, " rows"] | None  # the first of the rows that each row must equal

    has_em: ClassVar[bool] = True

    @classmethod
    def of(
        cls, template: POMDP, pinned: np.ndarray | None = None, ties: np.ndarray | None = None
    ) -> "Tabular":
        free, held = pack(template.support), None
        if template.termination.closing and not template.density_is_by_state:
            owners = _owners_of_rows(template)
            ties = owners if ties is None else owners[np.asarray(ties)[owners]]
            pinned = None if pinned is None else pinned[owners]
        if pinned is not None:
            free, held = free & ~pinned, pinned * pack(template.probs)
        return cls(template, *jax.device_put((free, held, ties)))

    @property
    def tabular(self) -> "Tabular":
        """The part that is rows of probabilities, which here is the whole."""
        return self

    @property
    def plain(self) -> "Tabular":
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the parameters."""
        return self.free.shape

    def rows_in(self, params: Any) -> Any:
        return params

    def statistics(
        self, data: Episodes, variance_floor: Scalar, top_reward: Scalar | None = None
    ) -> Statistics:
        if top_reward is None or (values := self.template.reward_values) is None:
            return Statistics()
        return Statistics(
            levels_of(self.template, data, len(values) - 1 - self.template.termination.has_end, top_reward)
        )

    def given(self, statistics: Statistics) -> "Tabular":
        if statistics.levels is None:
            return self
        return Tabular.of(with_reward_levels(self.template, statistics.levels))

    def carried(self, mass: Array, before: Statistics, after: Statistics) -> Array:
        """Each reward level's share moves to the nearest new level."""
        if before.levels is None or after.levels is None:
            return mass
        nearest = nearest_level(after.levels.values, before.levels.values)
        moves = jax.nn.one_hot(nearest, len(after.levels.values), dtype=mass.dtype)
        tables = self.unpack(mass)
        return pack(tables._replace(reward=jnp.matmul(tables.reward, moves, precision=EXACT)))

    def guess(self) -> Rows:
        return pack(self.template.probs)

    def free_parameters(self) -> Integer:
        xp = array_module(self.free, self.ties)
        counts = xp.maximum(xp.asarray(self.free).sum(1) - 1, 0)
        return xp.sum(counts, where=self.ties is None or xp.asarray(self.ties) == xp.arange(len(counts)))

    @property
    def has_fixed_rewards(self) -> bool:
        return True

    def member(self, raw: Array) -> Rows:
        """Free cells in proportion to `raw`. An empty row becomes uniform."""
        mass = jnp.where(self.free, self.pooled(raw) + LEAST_PROBABILITY**1.5, 0)
        shares = mass / jnp.where(self.free, mass.sum(-1, keepdims=True), 1) + LEAST_PROBABILITY
        if self.pinned is None:
            return jnp.where(self.free, shares, 0)
        return jnp.where(self.free, shares * jax.nn.relu(1 - self.pinned.sum(-1, keepdims=True)), self.pinned)

    def loosened(self, params: Rows, counts: Rows, count: float) -> Rows:
        return self.member(counts + count)

    @eqx.filter_jit
    def reported(self, params: Rows) -> Rows:
        """The least probability falls as far as it must for no huge penalty to count through it."""
        system = self.tables(params)
        in_units, as_given = (
            jnp.abs(joined([each.by_observation, each.by_state if each.values is None else each.values]))
            for each in (RewardUnits.of(system).applied(system).rewards, system.rewards)
        )
        # Of only two rewards, the units take neither for a penalty.
        widest = jnp.maximum(
            in_units.max(), as_given.max() / jnp.min(as_given, where=as_given > 0, initial=np.inf)
        )
        factor = jnp.where(widest > WIDE_REWARDS, 1 / jnp.minimum(widest, WIDEST_REWARDS) ** 2, 1)
        return jnp.where(self.free & (params < 100 * LEAST_PROBABILITY), params * factor, params)

    def pooled(self, mass: Array) -> Array:
        """Each row's sum with the rows that it is tied to."""
        if self.ties is None:
            return mass
        sums = sum_by_index(jnp.moveaxis(mass, -2, 0), self.ties, mass.shape[-2])
        return jnp.moveaxis(rows_at(sums, self.ties), 0, -2)

    def unpack(self, rows: Rows | np.ndarray) -> Distributions:
        return unpack(rows, self.template.support)

    def model(self, params: Rows | np.ndarray) -> POMDP:
        return self.template.with_probs(self.unpack(params))

    def tables(self, params: Rows) -> Tables:
        return self.template.tables_with(self.unpack(params))

    def probs(self, params: Rows) -> Rows:
        return params

    def evaluated(self, params: Rows, data: Episodes, hints: Hints) -> Evaluated:
        log_probs, counts, gradient = expected_counts(self.tables(params), data, data.weights, hints)
        return Evaluated(log_probs, rows := self.gathered(counts), per_unit(rows, params), gradient[1])

    def gathered(self, counts: Distributions) -> Rows:
        """Counts in the layout of `Tables`, as rows."""
        like = jax.ShapeDtypeStruct(self.free.shape, counts.start.dtype)
        return jax.linear_transpose(lambda rows: self.template.lay_out(self.unpack(rows)), like)(counts)[0]

    def coordinates(self, params: Rows, counts: Rows) -> "Spheres":
        return Spheres(self, 2 * jnp.sqrt(counts.sum(-1, keepdims=True) + PRIOR_COUNT))

    def clipped(self, point: Rows) -> Rows:
        """Softly, so that rows which reach the bound keep their order."""
        return (point + jnp.hypot(point, 1)) / 2

    def restarts(self, best: Rows, counts: Rows, size: int, key: PRNGKeyArray) -> Array:
        return starts.restarts(self.template, self.member, counts, size, key)

    def jittered(self, best: Rows, counts: Rows, thin: Float[Array, " size"], key: PRNGKeyArray) -> Array:
        """Each row also gains one random observation, which lifts its near-zero entries."""
        noise = self.member(jax.random.exponential(key, (len(thin), *counts.shape), counts.dtype))
        is_thin = self.pooled(counts).sum(-1, keepdims=True) < thin[:, None, None]
        return self.member(jnp.where(is_thin, 0, counts) + noise)


def _owners_of_rows(template: POMDP) -> Int[np.ndarray, " rows"]:
    """Each row's number, but a closing state's weights are those of the state that it closes."""
    shifts = -template.termination.closing * template.termination.is_closing(np.arange(template.states))
    rows = jax.tree.map(lambda table: np.zeros((*table.shape[:-1], 1), int), template.support)
    emission, first = jax.tree.map(
        lambda zeros: zeros + shifts[:, None], (rows.emission, rows.first_emission)
    )
    moves = np.asarray(pack(rows._replace(emission=emission, first_emission=first)))[:, 0]
    return (np.arange(len(moves)) + moves).astype(np.int32)


class Spheres(NamedTuple):
    """A row's probabilities are the normalised squares of its coordinates, scaled by its count.

    In logits the gradient vanishes at the near-zero entries of a fit, which is where both the penalty and
    optimism have to go.
    """

    family: Tabular
    reach: Float[Array, "rows 1"]

    def point(self, params: Rows) -> Rows:
        return self.reach * jnp.sqrt(params)

    def params(self, point: Rows) -> Rows:
        return self.family.member(point**2)
