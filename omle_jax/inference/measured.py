"""Vector observations and noisy rewards, as a factor on each state at each step.

Each step's factors are divided by their largest, so that no outlier underflows.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from omle_jax.core.episodes import Episodes
from omle_jax.core.indexing import rows_at
from omle_jax.core.ragged import groups_of
from omle_jax.core.termination import at_ends
from omle_jax.core.tracing import step_rows
from omle_jax.inference.logarithms import LOG_ZERO, finite_log
from omle_jax.inference.symbols import Symbols, encode, own_counts
from omle_jax.inference.tables import AnySystem, Distributions, StateSystem, Tables

Measures: TypeAlias = PyTree  # the `measures` of some tables, or a gradient by them
Completion: TypeAlias = Callable[[Distributions, Array | None], tuple[Distributions, Measures]]


def measures(tables: Tables) -> Measures:
    """The numbers, other than probabilities, that the likelihood depends on."""
    arrays = None if tables.density is None else eqx.filter(tables.density.arrays, eqx.is_inexact_array)
    return arrays, tables.effects, *tables.rewards.measures


def with_measures(tables: Tables, numbers: Measures) -> Tables:
    (arrays, effects, *of_rewards), density = numbers, tables.density
    if density is not None:
        density = dataclasses.replace(density, arrays=eqx.combine(arrays, density.arrays))
    rewards = tables.rewards.with_measures(*of_rewards)
    return dataclasses.replace(tables, density=density, effects=effects, rewards=rewards)


def with_gaps(data: Episodes) -> np.ndarray:
    """[N, H + 1]: true where a vector is missing in part."""
    return np.isnan(np.atleast_3d(data.observations)).any(-1) & (data.symbols >= 0)


def has_gaps(data: Episodes) -> bool:
    return data.dimensions is not None and any(with_gaps(group).any() for group in groups_of(data))


def without_gaps(tables: AnySystem) -> AnySystem:
    if not isinstance(tables, Tables) or tables.density is None:
        return tables
    return dataclasses.replace(tables, density=tables.density.without_gaps())


def evidence_in(tables: StateSystem, data: Episodes) -> tuple[Distributions, Symbols, Array | float]:
    """`encode` with all the evidence, and the log-likelihood that scaling took out of it."""
    probs, symbols = encode(tables, data)
    return probs, *_scaled(symbols, *_log_factors(tables, data))


def evidence_with_vjp(
    tables: Tables, data: Episodes
) -> tuple[Distributions, Symbols, Array | float, Completion]:
    """Also a function from the recursion's counts and posteriors to all counts, and the gradient."""
    probs = tables.probs

    def log_factors(weights: PyTree, numbers: Measures) -> tuple[Array | None, Array | None]:
        changed = probs._replace(emission=weights[0], first_emission=weights[1])
        return _log_factors(with_measures(dataclasses.replace(tables, probs=changed), numbers), data)

    (shown, paid), pull = jax.vjp(log_factors, (probs.emission, probs.first_emission), measures(tables))

    def completed(counts: Distributions, posteriors: Any) -> tuple[Distributions, Measures]:
        by_weights, gradient = pull(
            (None if shown is None else posteriors, None if paid is None else posteriors[:-1])
        )
        if shown is None:
            return own_counts(tables, counts), gradient
        emission, first = jax.tree.map(jnp.multiply, by_weights, (probs.emission, probs.first_emission))
        return counts._replace(emission=emission, first_emission=first), gradient

    selected, symbols = encode(tables, data)
    return selected, *_scaled(symbols, shown, paid), completed


def _scaled(symbols: Symbols, shown: Array | None, paid: Array | None) -> tuple[Symbols, Array | float]:
    tops = jax.tree.map(
        lambda logs: jax.lax.stop_gradient(jnp.nan_to_num(logs.max(1), neginf=0)), (shown, paid)
    )
    shown, paid = jax.tree.map(
        lambda logs, top: jnp.maximum(logs - top[:, None], LOG_ZERO), (shown, paid), tops
    )
    if shown is not None:
        symbols = symbols._replace(log_first=shown[0], log_emission=shown[1:])
    return symbols._replace(log_reward=paid), sum(top.sum(0) for top in jax.tree.leaves(tops))


def _log_factors(tables: StateSystem, data: Episodes) -> tuple[Array | None, Array | None]:
    return None if tables.density is None else _shown(tables, data), tables.rewards.log_densities(data)


def _shown(tables: StateSystem, data: Episodes) -> Float[Array, "H+1 S n"]:
    assert tables.density is not None
    points = jnp.swapaxes(data.observations, 0, 1).astype(tables.dtype).reshape(-1, tables.density.dimensions)
    seen = data.symbols.T >= 0
    # A point that is in the densities' domain stands in for the missing ones, which keeps gradients finite.
    stand_in = jnp.nan_to_num(points[seen.argmax()], nan=1)
    logs = tables.density.log_density(jnp.where(seen.reshape(-1, 1), points, stand_in))
    logs = jnp.swapaxes(logs.T.reshape(-1, *seen.shape), 0, 1).astype(tables.dtype)
    termination, ended = tables.termination, at_ends(data, jnp).T[:, None]
    if termination.closing:
        logs = jnp.pad(logs, ((0, 0), (0, 1), (0, 0)), constant_values=-jnp.inf)  # `(end)` shows no vector
    elif termination.has_end:
        logs = jnp.concatenate([jnp.where(ended, -jnp.inf, logs), jnp.where(ended, 0, -jnp.inf)], axis=1)
        seen |= ended[:, 0]
    logs = jnp.where(seen[:, None], _mixed(tables, logs, data.actions.T), 0)
    if not (termination.has_end and termination.states):
        return logs
    # Whether a step terminated is seen even where its vector is not.
    happened = jnp.pad(data.actions.T >= 0, ((1, 0), (0, 0)), constant_values=True)
    disagrees = termination.has_ended(tables.states)[:, None] != ended
    return jnp.where(happened[:, None] & disagrees, -jnp.inf, logs)


def _mixed(tables: StateSystem, logs: Float[Array, "H+1 O n"], actions: Array) -> Float[Array, "H+1 S n"]:
    """Each state's log-density, from its weights on the components."""
    assert tables.density is not None
    emission, first = tables.probs.emission, tables.probs.first_emission
    later = rows_at(emission, step_rows(emission, len(actions)))
    opening = jnp.zeros_like(emission[0]) + (0 if first is None else first)
    weights = jnp.concatenate([opening[None], later])
    if tables.density.is_by_state and (count := tables.termination.closing):
        return jnp.concatenate([logs[:, :count], logs], axis=1) + jnp.log(weights[:, 0].sum(-1))[..., None]
    if tables.density.is_by_state:
        return logs + jnp.log(jnp.diagonal(weights[:, 0], axis1=1, axis2=2))[..., None]
    log_weights = jnp.moveaxis(finite_log(weights), 1, -1)
    if tables.emits_by_action:
        taken = jnp.pad(actions.clip(0), ((1, 0), (0, 0)))
        log_weights = jnp.moveaxis(jax.vmap(rows_at)(finite_log(weights), taken), 1, -1)
    mixed = jax.nn.logsumexp(log_weights + jnp.maximum(logs, LOG_ZERO)[:, None], axis=2)
    return jnp.where(mixed > LOG_ZERO / 2, mixed, -jnp.inf)
