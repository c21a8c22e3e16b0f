"""A model with vector observations as the finite POMDP that a policy sees, which knows only their regions."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from omle_jax.core.batching import capacity_for
from omle_jax.core.indexing import sum_by_index
from omle_jax.core.regions import Regions
from omle_jax.core.termination import Termination
from omle_jax.inference import linalg
from omle_jax.inference.density import Density
from omle_jax.inference.tables import EXACT, System, Tables
from omle_jax.models.gaussians import Gaussians

COARSE, FINE = 2**8, 2**13  # draws from each component: in a search, and for a value that is reported
_FEWEST_REGIONS, _MOST_REGIONS = 16, 64
_REGROUPINGS = 12
_IDLE_WEIGHT = 0.01  # of a direction in which the components' means do not differ


@eqx.filter_jit
def regions_for(tables: System, count: int | None = None) -> Regions | None:
    """k-means on draws from every component, by a distance that stresses what tells them apart."""
    if not isinstance(tables, Tables) or tables.density is None:
        return None
    density = tables.density
    count = count or min(max(capacity_for(4 * density.count), _FEWEST_REGIONS), _MOST_REGIONS)
    drawn = density.probes(max(COARSE, capacity_for(4 * count)))
    variables = tables.names.variables
    drawn = drawn if variables is None else jnp.asarray(variables.expanded(drawn))
    points, axes = drawn.reshape(-1, drawn.shape[2]), _telling_axes(drawn)

    def regroup(_: Array, centres: Array) -> Array:
        members = jax.nn.one_hot(Regions(centres, axes).nearest(points), count, dtype=points.dtype, axis=0)
        sizes = members.sum(1, keepdims=True)
        return jnp.where(sizes > 0, jnp.dot(members / sizes.clip(1), points, precision=EXACT), centres)

    # Each first centre is a draw of its own, from the components in turn.
    first = drawn[np.arange(count), np.arange(count) * max(1, density.count // count) % density.count]
    centres = jax.lax.fori_loop(0, _REGROUPINGS, regroup, first)
    if variables is not None:  # a centre that no draw is nearest to would only catch what rounding sends it
        sizes = jax.nn.one_hot(Regions(centres, axes).nearest(points), count, dtype=jnp.int32).sum(0)
        centres = jnp.where(sizes[:, None] > 0, centres, centres[sizes.argmax()])
    return Regions(centres[jnp.argsort(centres[:, 0])], axes, tables.names.origin, variables)


def _telling_axes(drawn: Float[Array, "n K D"]) -> Float[Array, "D D"]:
    """Whiten the spread within components, and then shrink the directions that have none between them."""
    means = drawn.mean(0)
    deviations = jnp.sqrt(jnp.mean((drawn - means) ** 2, axis=(0, 1)))
    units = jnp.where(deviations > 0, deviations, 1)
    within = ((drawn - means) / units).reshape(-1, len(units))
    with jax.default_matmul_precision("highest"):
        whitening = linalg.lower_inverse(linalg.cholesky(within.T @ within / len(within), 1e-5)).T
        between = (means - means.mean(0)) / units @ whitening
        spreads, rotation = linalg.eigh(between.T @ between / len(means))
        weights = 1 - 1 / (1 + spreads.clip(0)) + _IDLE_WEIGHT
        return whitening @ rotation * jnp.sqrt(weights) / units[:, None]


def quantised(
    tables: System, regions: Regions | None, draws: int = COARSE, anchor: Density | None = None
) -> Any:
    """The tables with regions for observations. Without regions, the components themselves are seen.

    Sampled probabilities are smooth in the model if the draws come from one `anchor`, which must be near it.
    """
    if not isinstance(tables, Tables) or tables.density is None:
        return tables
    density, tables = tables.density, _ending_unseen(tables) if tables.termination.closing else tables
    finite = dataclasses.replace(tables, density=None)
    if regions is None:
        return finite
    regions = jax.tree.map(jnp.asarray, regions.measured_from(tables.names.origin))
    probabilities = _region_probs(
        density.without_gaps(), regions, draws, anchor and anchor.without_gaps()
    ).astype(tables.dtype)
    # Nothing matters after the end of an episode, so any region can stand for it.
    ends = jnp.eye(
        tables.observations - len(probabilities), probabilities.shape[1], dtype=probabilities.dtype
    )
    emission, first = jax.tree.map(
        lambda weights: jnp.dot(weights, jnp.concatenate([probabilities, ends]), precision=EXACT),
        (tables.probs.emission, tables.probs.first_emission),
    )
    unpaid = jnp.zeros((len(emission), probabilities.shape[1]), probabilities.dtype)
    return dataclasses.replace(
        finite,
        probs=tables.probs._replace(emission=emission, first_emission=first),
        rewards=dataclasses.replace(tables.rewards, first=unpaid[0], by_observation=unpaid),
        termination=Termination(states=tables.termination.states),
        names=tables.names._replace(observations=None),
    )


def _ending_unseen(tables: Tables) -> Tables:
    """No action follows the last vector, so closing states show `(end)`, and no plan branches on them."""
    termination, probs = tables.termination, tables.probs
    ended, end = termination.has_ended(tables.states)[:, None], termination.is_final(tables.observations)
    emission, first = jax.tree.map(lambda p: jnp.where(ended, end, p), (probs.emission, probs.first_emission))
    return dataclasses.replace(
        tables,
        probs=probs._replace(emission=emission, first_emission=first),
        termination=termination._replace(closing=0),
    )


def _region_probs(
    density: Density, regions: Regions, draws: int, anchor: Density | None
) -> Float[Array, "K C"]:
    if isinstance(normal := density.components, Gaussians) and density.dimensions == 1:
        order = jnp.argsort(centres := regions.centres[:, 0])
        edges = (centres[order[1:]] + centres[order[:-1]]) / 2
        below = jax.scipy.special.ndtr((edges - normal.means) * jnp.exp(-normal.log_scales))
        shares = jax.nn.relu(jnp.diff(below, prepend=0, append=1))
        return shares.at[:, jnp.argsort(order)].get(unique_indices=True)

    def of_component(own: tuple[Array, Array]) -> Array:
        at, points = own
        logs = density.log_density(points)[:, at]
        base = jax.lax.stop_gradient(logs if anchor is None else anchor.log_density(points)[:, at])
        return sum_by_index(jax.nn.softmax(logs - base), regions.nearest(points), len(regions.centres))

    drawn = jnp.swapaxes((density if anchor is None else anchor).probes(draws), 0, 1)
    return jax.lax.map(of_component, (jnp.arange(density.count), drawn))
