"""Episodes as column numbers of a model's tables, a chunk at a time, with episodes on the last axis."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.errors import EntryError, InputError, refuse_any, shown_as
from omle_jax.core.labels import column_order
from omle_jax.core.types import Integer
from omle_jax.inference.rewards import Neighbours
from omle_jax.inference.tables import Distributions, StateSystem, System


class Symbols(NamedTuple):
    """What n episodes select from each table. -1 selects nothing: a missing value, or a step past the end."""

    first: Int[Array, " n"]  # o_0
    action: Int[Array, "H n"]
    emission: Int[Array, "H n"]  # o, or a · O + o where emissions depend on the action
    reward: Int[Array, "H n"] | None  # a · R + the level of the reward, with a reward distribution
    # Evidence in real numbers is a factor on each state, in place of a column.
    log_first: Float[Array, "S n"] | None = None
    log_emission: Float[Array, "H S n"] | None = None
    log_reward: Float[Array, "H S n"] | None = None
    neighbours: Neighbours | None = None

    def over_levels(self, term: Callable[[Any, Any], Array]) -> Array:
        """The sum of `term(symbols, shares)` over the levels that the rewards count for."""
        if self.neighbours is None:
            return term(self.reward, None)
        return term(self.reward, 1 - self.neighbours.shares) + term(*self.neighbours)

    def of_step(self, t: Integer) -> "Symbols":
        """Without o_0 and the axis of steps."""
        later = self._replace(first=None, log_first=None)  # type: ignore[arg-type]
        return jax.tree.map(lambda rows: row_at(rows, t), later)

    @property
    def is_measured(self) -> bool:
        return self.log_emission is not None or self.log_reward is not None


def encode(tables: StateSystem, data: Episodes) -> tuple[Distributions, Symbols]:
    """The symbols of `data`, and the tables that they select from.

    One that is out of range selects a column past the table's end. Where episodes can end, a missing
    observation has a last column of its own, since it tells that the episode went on.
    """
    probs, action, seen = tables.probs, data.actions.T, jnp.asarray(data.symbols).T[1:]
    if tables.termination.has_end and tables.density is None:
        column = chance_of_going_on(tables, probs.emission)[..., None]
        probs = probs._replace(emission=jnp.concatenate([probs.emission, column], axis=-1))
        seen = jnp.where(
            tables.termination.goes_on_unseen(data).T,
            tables.observations,
            seen + (seen >= tables.observations),
        )
    if tables.emits_by_action:
        columns = probs.emission.shape[-1]
        row = jnp.where(seen < columns, action, tables.actions)
        seen = jnp.where(seen < 0, MISSING, row * columns + seen)
    paid, neighbours = tables.rewards.symbols(data), tables.rewards.neighbours(data)
    return probs, Symbols(data.symbols[:, 0], action, seen, paid, neighbours=neighbours)


def chance_of_going_on(tables: StateSystem, emission: Float[Array, "... O"]) -> Float[Array, "..."]:
    """That a state shows no final observation. Where it has none, a constant, which EM need not fit."""
    final = tables.termination.is_final(tables.observations)
    return jnp.where(jnp.any(emission > 0, -1, where=final), jnp.sum(emission, -1, where=~final), 1)


def own_counts(tables: StateSystem, counts: Distributions) -> Distributions:
    """Without the column that `encode` may add. Its counts go to the observations that it sums."""
    if counts.emission.shape == (emission := tables.probs.emission).shape:
        return counts
    final = tables.termination.is_final(tables.observations)
    summed = emission * ~final * jnp.any(emission > 0, -1, where=final, keepdims=True)
    shares = summed / jnp.maximum(summed.sum(-1, keepdims=True), jnp.finfo(tables.dtype).tiny)
    return counts._replace(emission=counts.emission[..., :-1] + counts.emission[..., -1:] * shares)


def row_at(rows: Array, t: Integer) -> Array:
    return jax.lax.dynamic_index_in_dim(rows, t, keepdims=False, allow_negative_indices=False)


def times(vectors: Array, factor: Array | None) -> Array:
    return vectors if factor is None else vectors * factor


def check_kind(tables: System, data: Episodes) -> None:
    """Refuse vectors for a model of symbols, and the like. Shapes tell, so this works on traced data too."""
    if data.dimensions != tables.dimensions:
        if data.names.columns and tables.names.columns:
            column_order(data.names.columns, tables.names.columns)
        own, other = map(shown_as, (data.dimensions, tables.dimensions))
        advice = ": give observations the shape [episodes, horizon + 1, D]" if data.dimensions is None else ""
        raise InputError(f"the episodes' observations are {own}, but the model shows {other}{advice}")
    if data.covariates is None:
        tables.check_given("a log that was not read with covariates=[...]")


def check_symbols(tables: Any, data: Episodes) -> None:
    """Refuse episodes that the model has no table entry for."""
    check_kind(tables, data)
    seen, taken = data.symbols, np.asarray(data.actions)
    if tables.dimensions is not None and not getattr(tables.density.components, "takes_gaps", False):
        gaps = np.isnan(points := np.asarray(data.observations)) & (seen >= 0)[..., None]
        refuse_any(
            "observations", points, gaps, "is {}, but this density needs all of a vector or none of it"
        )
    if tables.dimensions is not None and hasattr(tables.density.components, "refuse_other_kinds"):
        tables.density.components.refuse_other_kinds(np.asarray(data.observations), tables.names.columns)
    for name, symbols, count in (
        ("observations", seen, tables.observations),
        ("actions", taken, tables.actions),
    ):
        refuse_any(name, symbols, symbols >= count, f"is {{}}, but the model has {name} 0 to {count - 1}")
    if not tables.shows_first_observation and np.any(seen[:, 0] >= 0):
        raise EntryError(
            f"episode {np.argmax(seen[:, 0] >= 0)} has a first observation, but the model shows nothing"
            " before the first action, as one from a .pomdp file never does: leave o_0 empty, or use a model"
            " with a first_emission, such as the fit saved as .safetensors"
        )
    tables.check_horizon("the longest episode", int(np.any(taken >= 0, axis=0).sum()))
