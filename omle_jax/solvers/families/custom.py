"""The family of a user's own module, whose parameters are the floating-point arrays that its tables use."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, is_traced
from omle_jax.inference import linalg
from omle_jax.inference.chunks import Hints, expected_counts
from omle_jax.inference.gradient import per_unit
from omle_jax.inference.measured import measures
from omle_jax.inference.tables import EXACT, Distributions, Model, Tables, tables_of
from omle_jax.solvers.families.family import PRIOR_COUNT, Evaluated, Family
from omle_jax.solvers.families.rows import Rows, draws_of, pack, unpack

Vector = Float[Array, " P"]

_MOST_DIRECTIONS = 48  # that get a scale of their own; the flatter rest share one
_DRAWS = 32  # from each component of a density, to measure what it tells
_SPREADS = (1.0, 0.3, 2.0, 0.1)  # of the noise on the starts, in turn


class Custom(Family):
    template: Model
    free: Int[Array, " P"]  # which of its numbers are parameters: those that some probability depends on

    @classmethod
    def of(cls, template: Model) -> "Custom":
        with jax.ensure_compile_time_eval():
            probe = jax.tree.map(_stand_in, template)
            free = np.flatnonzero(_moves_a_probability(probe) if _flat(probe).size else ())
        if not len(free):
            raise InputError(
                f"no probability of {type(template).__name__} depends on a parameter."
                " Parameters are floating-point arrays, such as jnp.zeros(()); Python numbers are constants."
            )
        return cls(template, jnp.asarray(free))

    def guess(self) -> Vector:
        return _flat(self.template)[self.free]

    def log_prior(self, params: Vector) -> Array:
        """A standard logistic around each parameter's first value, so that a sigmoid of 0 is uniform."""
        return jax.scipy.stats.logistic.logpdf(params - self.guess()).sum()

    def free_parameters(self) -> int:
        return len(self.free)

    def member(self, raw: Array) -> Vector:
        return raw

    def model(self, params: Vector | np.ndarray) -> Model:
        return _with_flat(self.template, _flat(self.template).at[self.free].set(params, unique_indices=True))

    def tables(self, params: Vector) -> Tables:
        return tables_of(self.model(params))

    def probs(self, params: Vector) -> Rows:
        return pack(self.tables(params).probs)

    def evaluated(self, params: Vector, data: Episodes, hints: Hints) -> Evaluated:
        (probs, _), pull = jax.vjp(lambda params: (self.probs(params), measures(self.tables(params))), params)
        log_probs, counts, gradient = expected_counts(self.tables(params), data, data.weights, hints)
        return Evaluated(log_probs, rows := pack(counts), pull((per_unit(rows, probs), gradient))[0])

    def coordinates(self, params: Vector, counts: Rows) -> "Whitened":
        """Scale the best-determined directions by the information that seen states would give about them."""
        centre = self.tables(params)
        _, push = jax.linearize(
            lambda params: _embedded(self.tables(params), centre, unpack(counts, centre.probs)), params
        )
        pull = jax.linear_transpose(push, params)
        information = jax.vmap(lambda direction: pull(push(direction))[0], 1, 1)
        basis = jnp.eye(len(params), min(len(params), _MOST_DIRECTIONS), dtype=params.dtype)
        if len(params) > _MOST_DIRECTIONS:
            probes = jnp.asarray(np.random.default_rng(0).normal(size=basis.shape), params.dtype)
            basis = linalg.column_basis(information(probes))
        strengths, rotation = linalg.eigh(jnp.dot(basis.T, information(basis), precision=EXACT))
        scales = jnp.sqrt(jax.nn.relu(jnp.nan_to_num(strengths)) + PRIOR_COUNT)
        axes = jnp.nan_to_num(jnp.dot(basis, rotation, precision=EXACT))
        return Whitened(params, axes, scales, 2 * jnp.sqrt(counts.sum(-1).max()) + 1)

    def restarts(self, best: Vector, counts: Rows, size: int, key: PRNGKeyArray) -> Array:
        centres = jnp.where(jnp.arange(size)[:, None] % 3 == 2, best, self.guess())
        return centres + self._noise(size, key)

    def jittered(self, best: Vector, counts: Rows, thin: Float[Array, " size"], key: PRNGKeyArray) -> Array:
        whitened, noise = self.coordinates(best, counts), self._noise(len(thin), key)
        # Whitened twice, a fresh draw moves only what the data leave open.
        redrawn = jax.vmap(whitened.scaled, (0, None))(self.guess() + noise - best, -1)
        return jax.vmap(whitened.params)(noise + jnp.sqrt(thin[:, None]).clip(0, 1) * redrawn)

    def _noise(self, size: int, key: PRNGKeyArray) -> Float[Array, "size P"]:
        dtype = _flat(self.template).dtype
        spreads = jnp.asarray(np.resize(_SPREADS, (size, 1)), dtype)
        return spreads * jax.random.normal(key, (size, len(self.free)), dtype)


class Whitened(NamedTuple):
    centre: Vector
    axes: Float[Array, "P K"]
    scales: Float[Array, " K"]
    reach: Array

    def scaled(self, step: Vector, power: int) -> Vector:
        rest = self.scales.min() ** power
        along = (self.scales**power - rest) * jnp.dot(step, self.axes, precision=EXACT)
        return rest * step + jnp.dot(self.axes, along, precision=EXACT)

    def point(self, params: Vector) -> Vector:
        return self.scaled(params - self.centre, 1)

    def params(self, point: Vector) -> Vector:
        return self.centre + self.scaled(point, -1)


def _stand_in(leaf: PyTree) -> PyTree:
    """For a traced array, any numbers of its shape show which of them the probabilities depend on."""
    if not is_traced(leaf):
        return leaf
    return np.random.default_rng(0).uniform(0.1, 0.9, leaf.shape).astype(leaf.dtype)


def _flat(model: Model) -> Vector:
    return ravel_pytree(eqx.filter(model, eqx.is_inexact_array))[0]


def _with_flat(model: Model, params: Vector) -> Model:
    arrays, rest = eqx.partition(model, eqx.is_inexact_array)
    return eqx.combine(ravel_pytree(arrays)[1](params), rest)


def _embedded(tables: Tables, centre: Tables, counts: Distributions) -> Array:
    """A vector whose squared steps, near `centre`, are the information in so many seen draws."""
    parts = [2 * jnp.sqrt(pack(counts).sum(-1, keepdims=True)) * _root(pack(tables.probs))]
    if tables.density is not None and centre.density is not None:
        logs = jnp.diagonal(
            jax.vmap(tables.density.log_density)(centre.density.probes(_DRAWS)), axis1=1, axis2=2
        )
        parts.append(jnp.sqrt(draws_of(counts)[: logs.shape[1]] / _DRAWS) * logs)
    if tables.rewards.is_measured:
        means, deviations = tables.rewards.measures
        moments = jnp.stack([means, 2**0.5 * deviations]) / centre.rewards.measures[1]
        parts.append(jnp.sqrt(counts.transition.sum(-1)) * moments)
    if tables.effects is not None:
        parts += [
            jnp.sqrt(counts.start) * tables.effects.start,
            jnp.sqrt(counts.transition.sum(0)) * tables.effects.transition,
        ]
    return jnp.concatenate([part.ravel() for part in parts])


def _root(probs: Rows) -> Rows:
    return jnp.where(probs > 0, jnp.sqrt(jnp.where(probs > 0, probs, 1)), 0)


@eqx.filter_jit
def _moves_a_probability(model: Model) -> Bool[Array, " P"]:
    rng, guess = np.random.default_rng(0), _flat(model)

    def blend(params: Vector) -> Array:
        tables = tables_of(_with_flat(model, params))
        spot = _embedded(tables, jax.lax.stop_gradient(tables), jax.tree.map(jnp.ones_like, tables.probs))
        return jnp.sum(spot * jnp.asarray(rng.normal(size=spot.shape), spot.dtype))

    # Away from the guess too, where a layer of zeros no longer hides the layers before it.
    nudges = np.array([0, 0.1, 0.5, 1])[:, None] * rng.normal(size=(4, len(guess)))
    gradients = jax.vmap(jax.grad(blend))(guess + jnp.asarray(nudges, guess.dtype))
    return jnp.any(jnp.abs(gradients) > 0, axis=0)
