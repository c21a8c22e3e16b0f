"""A model's effects of covariates, as a user gives them and reads them."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from omle_jax.core.errors import InputError, as_numbers, is_traced, refuse_any
from omle_jax.core.labels import Names
from omle_jax.core.types import Numbers
from omle_jax.core.variables import Variables, measurements
from omle_jax.inference.effects import Effects
from omle_jax.inference.tables import Distributions


def checked_effects(
    logits: Distributions,
    start: Mapping[str, Numbers],
    transition: Mapping[str, Numbers],
    centre: Mapping[str, float],
) -> tuple[Effects, Variables]:
    if not (names := tuple(dict.fromkeys([*start, *transition]))):
        raise InputError("give the effects of some covariate, such as start={'age': [0, 0.1]}")
    for name in set(centre) - set(names):
        raise InputError(f"centre has {name!r}, which has no effect")

    def stacked(what: str, given: Mapping[str, Numbers], shape: tuple[int, ...]) -> Array:
        tables = [jnp.zeros((0, *shape), logits.start.dtype)]
        for name, values in given.items():
            table = as_numbers(place := f"{what}[{name!r}]", values)
            if table.shape not in (shape, shape[-2:]):
                raise InputError(f"{place} must have shape {list(shape)}, not {list(table.shape)}")
            if not is_traced(table):
                refuse_any(place, table, ~np.isfinite(table), "is {}: use finite numbers")
            tables.append(jnp.broadcast_to(jnp.asarray(table, logits.start.dtype), (1, *shape)))
        return jnp.concatenate(tables)

    effects = Effects(
        stacked("start", start, logits.start.shape),
        stacked("transition", transition, logits.transition.shape[-3:]),
        stacked("centre", {name: centre.get(name, 0.0) for name in names}, ()),
        None,
        tuple(map(names.index, start)),
        tuple(map(names.index, transition)),
    )
    return effects, measurements(names)


def log_odds(effects: Effects | None, support: Distributions, names: Names) -> list[dict[str, Array]]:
    """By term, for the start and the transitions, against each row's reference. 0 for what cannot happen."""
    if effects is None or names.covariates is None:
        return [{}, {}]
    moves = support.transition.reshape(-1, *effects.transition.shape[1:]).any(0)
    stays = np.eye(len(support.start))

    def by_term(table: Array, terms: tuple[int, ...], possible: Array, rank: Array) -> dict[str, Array]:
        is_reference = jnp.arange(rank.shape[-1]) == rank.argmax(-1)[..., None]
        found = jnp.where(possible, table - jnp.sum(table * is_reference, axis=-1, keepdims=True), 0)
        return {features[term]: found[at] for at, term in enumerate(terms)}

    features = names.covariates.features
    return [
        by_term(effects.start, effects.start_terms, support.start, support.start),
        by_term(effects.transition, effects.transition_terms, moves, moves * (1 + stays)),
    ]
