"""The family of POMDPs with a template's form whose observations are vectors, or whose rewards are normal.

Its parameters are one vector: the rows of probabilities, and then the rows of moments.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import array_module
from omle_jax.core.tracing import unflattened
from omle_jax.core.types import AnyArray, Integer, Scalar
from omle_jax.inference.chunks import Hints, expected_counts
from omle_jax.inference.gradient import per_unit
from omle_jax.inference.measured import measures
from omle_jax.inference.tables import Tables
from omle_jax.models.gaussians import Gaussians
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families.blocks import Product, block_for
from omle_jax.solvers.families.family import Coordinates, Evaluated, Family, Statistics, joined
from omle_jax.solvers.families.normals import Moments, Normals
from omle_jax.solvers.families.rewards import unexplained_rewards
from omle_jax.solvers.families.rows import Rows, draws_of
from omle_jax.solvers.families.tabular import Tabular

Vector = Float[Array, " P"]


class Measured(Family):
    tabular: Tabular
    shown: Normals | Product | None = None  # the observations' components
    paid: Normals | None = None  # a density for the reward of each action in each state

    has_em: ClassVar[bool] = True

    def statistics(
        self, data: Episodes, variance_floor: Scalar, top_reward: Scalar | None = None
    ) -> Statistics:
        template, xp = self.template, array_module(data, self.template, top_reward)
        found = self.tabular.statistics(data, variance_floor, top_reward)
        if template.density is not None:
            points = xp.asarray(data.observations).reshape(-1, data.dimensions)
            found = found._replace(observations=block_for(template.density, points, variance_floor))
        if template.log_reward_noise is None or data.rewards is None:
            return found
        rewards, weights = unexplained_rewards(data, template.reward)
        means = xp.asarray(template.state_reward)
        highest = xp.maximum(means.max(), -np.inf if top_reward is None else top_reward)
        bounds = (
            xp.minimum(xp.min(rewards, where=weights > 0, initial=np.inf), means.min()),
            xp.maximum(xp.max(rewards, where=weights > 0, initial=-np.inf), highest),
        )
        points = xp.where(weights > 0, rewards, np.nan)[:, None]
        is_pooled = template.log_reward_noise.ndim == 0
        return found._replace(
            rewards=Normals.of(_rewards_of(template), points, variance_floor, is_pooled, bounds)
        )

    def given(self, statistics: Statistics) -> "Measured":
        return Measured(self.tabular.given(statistics), statistics.observations, statistics.rewards)

    def carried(self, mass: Array, before: Statistics, after: Statistics) -> Array:
        rows, *moments = self.parts(mass)
        return joined([self.tabular.carried(rows, before, after), *moments])

    @property
    def template(self) -> POMDP:
        return self.tabular.template

    @property
    def blocks(self) -> list[Any]:
        return [block for block in (self.shown, self.paid) if block is not None]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the parameters."""
        return (self.tabular.free.size + sum(math.prod(block.shape) for block in self.blocks),)

    def parts(self, vector: AnyArray) -> list[Array]:
        """The rows of probabilities, and those of each block."""
        return unflattened(vector, [self.tabular.free.shape, *(block.shape for block in self.blocks)])

    def rows_in(self, vector: Any) -> Any:
        return self.parts(vector)[0]

    def _with_blocks(self, *vectors: AnyArray) -> tuple[list[Rows], list[tuple[Any, ...]]]:
        """The vectors' rows of probabilities, and each block with its part of them."""
        parts = list(map(self.parts, vectors))
        return [each[0] for each in parts], list(zip(self.blocks, *(each[1:] for each in parts), strict=True))

    @eqx.filter_jit
    def guess(self) -> Vector:
        densities = zip(self.blocks, self._densities_of(self.template), strict=True)
        return joined([self.tabular.guess(), *(block.rows_of(own) for block, own in densities)])

    def free_parameters(self) -> Integer:
        count = self.tabular.free_parameters() + sum(block.free_parameters() for block in self.blocks)
        if self.paid is None:
            return count
        unpaid = self.paid.count // self.template.states * len(self.template.termination.states)
        return count - unpaid * (1 if self.paid.is_pooled else 2)

    @property
    def has_fixed_rewards(self) -> bool:
        return self.paid is None

    def member(self, raw: Array) -> Vector:
        if raw.ndim > 1:
            return jax.vmap(self.member)(raw)
        (rows,), blocks = self._with_blocks(raw)
        return joined([self.tabular.member(rows), *(block.member(mass) for block, mass in blocks)])

    def loosened(self, params: Vector, counts: Array, count: float) -> Vector:
        (_, rows), blocks = self._with_blocks(params, counts)
        broad = (mass + count * block.member(0 * mass) for block, _, mass in blocks)
        return self.member(joined([rows + count, *broad]))

    def reported(self, params: Vector) -> Vector:
        rows, *moments = self.parts(params)
        return joined([self.tabular.reported(rows), *moments])

    @eqx.filter_jit
    def model(self, params: Vector | np.ndarray) -> POMDP:
        (rows,), blocks = self._with_blocks(params)
        model = self._with_densities(self.tabular.model(rows), [block.density(own) for block, own in blocks])
        if self.paid is None or not self.paid.is_pooled:
            return model
        return eqx.tree_at(
            lambda model: model.log_reward_noise, model, replace_fn=lambda noise: noise.ravel()[0]
        )

    def tables(self, params: Vector) -> Tables:
        return self.model(params).tables_with(self.tabular.unpack(self.rows_in(params)))

    def probs(self, params: Vector) -> Vector:
        return params

    def evaluated(self, params: Vector, data: Episodes, hints: Hints) -> Evaluated:
        (rows,), blocks = self._with_blocks(params)
        now, by_moments = jax.vjp(
            lambda *all_rows: [block.density(own) for block, own in zip(self.blocks, all_rows, strict=True)],
            *(own for _, own in blocks),
        )
        by_densities = jax.vjp(
            lambda densities: measures(self._with_densities(self.template, densities).tables()), now
        )[1]
        log_probs, counts, gradient = expected_counts(self.tables(params), data, data.weights, hints)
        (gradients,), used = by_densities(gradient), self.tabular.gathered(counts)
        each = zip(self.blocks, now, gradients, self._visits(used), strict=True)
        moments = (block.expected(*own) for block, *own in each)
        return Evaluated(
            log_probs,
            joined([used, *moments]),
            joined([per_unit(used, rows), *by_moments(gradients)]),
            gradient[1],
        )

    def coordinates(self, params: Vector, counts: Array) -> "_Joint":
        (rows, used), blocks = self._with_blocks(params, counts)
        own = (block.coordinates(moments, mass) for block, moments, mass in blocks)
        return _Joint(self, (self.tabular.coordinates(rows, used), *own))

    def clipped(self, point: Vector) -> Vector:
        rows, *moments = self.parts(point)
        return joined([self.tabular.clipped(rows), *moments])

    def restarts(self, best: Vector, counts: Array, size: int, key: PRNGKeyArray) -> Array:
        """In the half that varies the fit, every other start moves a density and keeps the tables."""
        (rows, used), blocks = self._with_blocks(best, counts)
        tables, number = self.tabular.restarts(rows, used, size, key), jnp.arange(size)[:, None, None]
        keys, is_varied, splits = jax.random.split(key, size), number < size // 2, number % 2 == 0

        def starts(block: Normals | Product, _: Moments, mass: Moments) -> Array:
            varied = jnp.where(splits, jax.vmap(block.split, (None, 0))(mass, keys), block.member(mass))
            return jnp.where(is_varied, varied, jax.vmap(block.fresh)(keys))

        tables = jnp.where(is_varied & splits, rows + 1 / self.template.states, tables)
        return jax.vmap(joined)([tables, *(starts(*block) for block in blocks)])

    def jittered(self, best: Vector, counts: Array, thin: Float[Array, " size"], key: PRNGKeyArray) -> Array:
        """A reward that rests on few counts is drawn anew between its bounds."""
        (rows, used), blocks = self._with_blocks(best, counts)
        moments = [jnp.tile(own, (len(thin), 1, 1)) for _, own, _ in blocks]
        if self.paid is not None:
            drawn = jax.random.uniform(key, moments[-1].shape[:2], best.dtype, *self.paid.bounds)
            is_thin = blocks[-1][2][:, 0] < thin[:, None]
            moments[-1] = moments[-1].at[..., 1].set(jnp.where(is_thin, drawn, moments[-1][..., 1]))
        return jax.vmap(joined)([self.tabular.jittered(rows, used, thin, key), *moments])

    def _densities_of(self, model: POMDP) -> list[Any]:
        shown = [] if self.shown is None else [model.density]
        return shown if self.paid is None else [*shown, _rewards_of(model)]

    def _with_densities(self, model: POMDP, densities: Sequence[Any]) -> POMDP:
        if self.shown is not None:
            model = dataclasses.replace(model, density=densities[0])
        if self.paid is None:
            return model
        means, noise = (
            each.reshape(model.logits.transition.shape[:-1])
            for each in (densities[-1].means, densities[-1].log_scales)
        )
        return dataclasses.replace(
            model,
            known_state_reward=jnp.where(model.termination.has_ended(model.states), 0, means),
            # Each density takes the gradient of its own copy of a shared deviation, which its EM step needs.
            log_reward_noise=noise,
        )

    def _visits(self, used: Array) -> list[Array]:
        """How often each density of each block was drawn from."""
        counts = self.tabular.unpack(used)
        shown = [] if self.shown is None else [draws_of(counts)[: self.shown.shape[0]]]
        return shown + [counts.transition.sum(-1).ravel()] * (self.paid is not None)


class _Joint(NamedTuple):
    family: Measured
    each: tuple[Coordinates, ...]

    @property
    def reach(self) -> Array:
        pairs = zip(self.each, (self.family.tabular, *self.family.blocks), strict=True)
        return joined(jnp.broadcast_to(own.reach, part.shape) for own, part in pairs)

    def point(self, params: Vector) -> Vector:
        return joined(
            [own.point(part) for own, part in zip(self.each, self.family.parts(params), strict=True)]
        )

    def params(self, point: Vector) -> Vector:
        return joined(
            [own.params(part) for own, part in zip(self.each, self.family.parts(point), strict=True)]
        )


def _rewards_of(model: Any) -> Gaussians:
    means, log_scales = jnp.broadcast_arrays(model.known_state_reward, model.log_reward_noise)
    return Gaussians(means.reshape(-1, 1), log_scales.reshape(-1, 1), None)
