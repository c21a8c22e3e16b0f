"""A family of POMDPs with effects of covariates. Its parameters are another family's, and then the effects.

They are held for whitened terms, so that the covariates' units and correlations do not slow a climb.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from omle_jax.core.episodes import Episodes
from omle_jax.core.indexing import rows_at
from omle_jax.core.tracing import unflattened
from omle_jax.core.types import AnyArray, Integer, Scalar
from omle_jax.inference.chunks import Hints
from omle_jax.inference.effects import Effects
from omle_jax.inference.tables import EXACT, Tables
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families.family import PRIOR_COUNT, Coordinates, Evaluated, Family, Statistics, joined
from omle_jax.solvers.families.measured import Measured
from omle_jax.solvers.families.tabular import Tabular

Vector = Float[Array, " P"]
_RIDGE = 1e-8
_SPREADS = (0.0, 0.5, 1.0, 0.5)  # of the effects of the starts, in turn


class Covaried(Family):
    """Pairs are of the start and of the transitions, whose rows are [1, S] and [A × S, S]."""

    base: Tabular | Measured  # whose template has effects, but no values given
    given_values: Array | None
    free: tuple[Bool[Array, "rows S"], ...]
    ties: Int[Array, " rows"]  # of the transitions
    roots: tuple[Float[Array, "terms terms"], ...] | None = None  # of the terms' second moments
    whitening: tuple[Float[Array, "terms terms"], ...] | None = None  # their inverses

    @classmethod
    def of(cls, base: Tabular | Measured, given: Array | None) -> "Covaried":
        """A row with a pinned cell has no effects, or the pin would hold only at the centre."""
        tabular, shape = (
            base.tabular,
            (-1, base.template.actions * base.template.states, base.template.states),
        )
        free = np.asarray(tabular.free)
        is_pinned = np.zeros_like(free) if tabular.pinned is None else np.asarray(tabular.pinned) > 0
        cells, pins = tabular.unpack(free & (free.sum(1, keepdims=True) > 1)), tabular.unpack(is_pinned)
        moves = cells.transition.reshape(shape).any(0) & ~pins.transition.reshape(shape).any((0, 2))[:, None]
        ties = np.arange(shape[1]) if tabular.ties is None else np.asarray(tabular.ties)[1 : 1 + shape[1]] - 1
        return cls(base, given, *jax.device_put(((cells.start[None] & ~pins.start.any(), moves), ties)))

    def statistics(
        self, data: Episodes, variance_floor: Scalar, top_reward: Scalar | None = None
    ) -> Statistics:
        found, covariates = (
            self.base.statistics(data, variance_floor, top_reward),
            self.base.template.names.covariates,
        )
        assert covariates is not None
        effects, weights = self._effects, np.asarray(data.weights, float)[:, None]
        away = covariates.expanded(np.asarray(data.covariates, float)) - np.asarray(effects.centre)

        def root(steps: np.ndarray, weights: np.ndarray, terms: tuple[int, ...]) -> np.ndarray:
            rows = steps.reshape(weights.size, steps.shape[-1])[:, list(terms)]
            moments = (rows.T * weights.ravel()) @ rows / max(weights.sum(), 1e-30)
            return np.linalg.cholesky(
                moments + np.diag(np.where(moments.diagonal() > 0, _RIDGE * moments.diagonal(), 1))
            )

        later = root(away[:, 1:], weights * (np.asarray(data.actions) >= 0), effects.transition_terms)
        return found._replace(covariates=(root(away[:, :1], weights, effects.start_terms), later))

    def given(self, statistics: Statistics) -> "Covaried":
        roots, dtype = statistics.covariates or (), self._effects.centre.dtype
        pairs = [
            tuple(jnp.asarray(each, dtype) for each in pair) for pair in (roots, map(np.linalg.inv, roots))
        ]
        return replace(self, base=self.base.given(statistics), roots=pairs[0], whitening=pairs[1])

    @property
    def template(self) -> POMDP:
        return self.base.template

    @property
    def tabular(self) -> Tabular:
        return self.base.tabular

    def rows_in(self, vector: Any) -> Any:
        return self.base.rows_in(self.parts(vector)[0])

    def parts(self, vector: AnyArray) -> list[Array]:
        """The base's parameters, and the two tables of effects."""
        counts = len(self._effects.start), len(self._effects.transition)
        return unflattened(
            vector, [self.base.shape, *((n, *free.shape) for n, free in zip(counts, self.free, strict=True))]
        )

    @eqx.filter_jit
    def guess(self) -> Vector:
        tables = zip(self.roots or (), (self._effects.start, self._effects.transition), strict=True)
        return joined(
            [self.base.guess(), *(jnp.tensordot(root.T, table, 1, precision=EXACT) for root, table in tables)]
        )

    def free_parameters(self) -> Integer:
        first, later = (np.maximum(np.asarray(free).sum(1) - 1, 0) for free in self.free)
        later = later[np.asarray(self.ties) == np.arange(len(later))]
        own = len(self._effects.start) * first.sum() + len(self._effects.transition) * later.sum()
        return self.base.free_parameters() + int(own)

    def member(self, raw: Array) -> Vector:
        return raw

    def loosened(self, params: Vector, counts: Array, count: float) -> Vector:
        (own, *effects), used = self.parts(params), self.parts(counts)[0]
        return joined([self.base.loosened(own, self._as_counts(own, used), count), *effects])

    def reported(self, params: Vector) -> Vector:
        own, *effects = self.parts(params)
        return joined([self.base.reported(own), *effects])

    @eqx.filter_jit
    def model(self, params: Vector | np.ndarray) -> POMDP:
        effects = replace(self._with_effects(params).template.effects, given=self.given_values)  # type: ignore[type-var]
        return replace(self.base.model(self.parts(params)[0]), effects=effects)

    def tables(self, params: Vector) -> Tables:
        return self.model(params).tables()

    def probs(self, params: Vector) -> Vector:
        return params

    def evaluated(self, params: Vector, data: Episodes, hints: Hints) -> Evaluated:
        own, *effects = self.parts(params)
        found = self._with_effects(params).evaluated(own, data, hints)
        pull = jax.vjp(
            lambda params: self._with_effects(params).tables(self.parts(params)[0]).effects, params
        )[1]
        counts, gradient = (
            joined([each, *map(jnp.zeros_like, effects)]) for each in (found.counts, found.gradient)
        )
        return Evaluated(found.log_probs, counts, gradient + pull(found.by_effects)[0])

    def clipped(self, point: Vector) -> Vector:
        own, *effects = self.parts(point)
        return joined([self.base.clipped(own), *effects])

    def coordinates(self, params: Vector, counts: Array) -> "_Scaled":
        own, used = self.parts(params)[0], self.parts(counts)[0]
        cells = self.tabular.unpack(self.tabular.pooled(self.base.rows_in(used)))
        rows = cells.start[None], cells.transition.reshape(-1, *self.free[1].shape).sum(0)
        scales = (
            jnp.sqrt(n * (1 - n / (n.sum(1, keepdims=True) + 1e-6)).clip(0) + PRIOR_COUNT) for n in rows
        )
        return _Scaled(self, self.base.coordinates(own, used), tuple(scales))

    def restarts(self, best: Vector, counts: Array, size: int, key: PRNGKeyArray) -> Array:
        """The guess, drawn off any zero that only the lack of effects explained, with random effects."""
        own, *effects = self.parts(best)
        even = self.base.member(jnp.zeros_like(own))
        spreads = np.resize(_SPREADS, (size, 1)).astype(best.dtype)
        noise = spreads * jax.random.normal(key, (size, sum(each.size for each in effects)), best.dtype)
        start = self.base.member(own + 0.02 * jnp.where(self._are_rows(), even, own))
        return joined([start, *effects]) + jnp.pad(noise, ((0, 0), (own.size, 0)))

    def jittered(self, best: Vector, counts: Array, thin: Float[Array, " size"], key: PRNGKeyArray) -> Array:
        (own, *effects), used = self.parts(best), self.parts(counts)[0]
        varied = self.base.jittered(own, self._as_counts(own, used), thin, key)
        return jax.vmap(lambda each: joined([each, *effects]))(varied)

    @property
    def _effects(self) -> Effects:
        assert self.base.template.effects is not None
        return self.base.template.effects

    def _are_rows(self) -> np.ndarray:
        """Which of the base's parameters are probabilities."""
        return (np.arange(np.prod(self.base.shape)) < self.tabular.free.size).reshape(self.base.shape)

    def _as_counts(self, own: Array, used: Array) -> Array:
        """Counts that give back the probabilities at the centre, which the true ones average over."""
        rows = self.base.rows_in(own) * self.base.rows_in(used).sum(1, keepdims=True)
        return joined([rows, used.ravel()[rows.size :]]).reshape(used.shape)

    def _with_effects(self, params: AnyArray) -> Tabular | Measured:
        _, first, later = self.parts(params)
        later = jnp.moveaxis(rows_at(jnp.moveaxis(later, 1, 0), self.ties), 0, 1)
        start, transition = (
            jnp.tensordot(whitening.T, table * free, 1, precision=EXACT)
            for whitening, table, free in zip(self.whitening or (), (first, later), self.free, strict=True)
        )
        effects = replace(
            self._effects, start=start[:, 0], transition=transition.reshape(self._effects.transition.shape)
        )
        return eqx.tree_at(lambda base: base.tabular.template.effects, self.base, effects)


class _Scaled(NamedTuple):
    family: Covaried
    base: Coordinates
    scales: tuple[Array, ...]

    @property
    def reach(self) -> Array:
        shapes = (part.shape for part in self.family.parts(np.zeros(self.family.guess().shape)))
        return joined(map(jnp.broadcast_to, (self.base.reach, *self.scales), shapes))

    def point(self, params: Vector) -> Vector:
        own, *effects = self.family.parts(params)
        return joined([self.base.point(own), *map(jnp.multiply, effects, self.scales)])

    def params(self, point: Vector) -> Vector:
        own, *effects = self.family.parts(point)
        return joined([self.base.params(own), *map(jnp.divide, effects, self.scales)])
