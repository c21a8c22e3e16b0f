"""Giving a template the terms of its episodes' covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, check_choice, refuse_traced, suggest
from omle_jax.core.labels import Labels
from omle_jax.core.limits import MAX_TERMS
from omle_jax.core.ragged import step_after_step
from omle_jax.core.variables import Variables
from omle_jax.inference.effects import Effects
from omle_jax.models.pomdp import POMDP

Choice = Sequence[str] | Mapping[str, Sequence[str]] | None
TABLES = "start", "transition"
_DETERMINED = 1e-5  # of a term's deviation, that the terms before it leave


class Terms(NamedTuple):
    """Of a column of labels, each but the first is a term."""

    covariates: Variables
    centre: Float[np.ndarray, " F"]
    start: tuple[int, ...]
    transition: tuple[int, ...]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, data: Episodes, choice: Choice) -> "Terms | None":
        if (wanted := _by_table(choice, own := data.names.covariates)) is None or own is None:
            return None
        covariates = own.chosen(
            [at for at, name in enumerate(own.names) if any(name in each for each in wanted)]
        )
        if len(covariates.features) > MAX_TERMS:
            raise InputError(
                f"the covariates have {len(covariates.features):,} numbers and labels in all;"
                f" the limit is {MAX_TERMS}"
            )
        features, weights, is_first = _features(data, covariates)
        kept, notes = [], []
        for table, names, rows in zip(TABLES, wanted, (is_first, ~is_first), strict=True):
            terms, idle = _independent(features[rows], covariates, names)
            kept.append(terms)
            if idle and rows.any():
                notes.append(
                    f"the {table} has no effect of {', '.join(idle)}, which never varies there, or follows"
                    " from other covariates"
                )
        return cls(covariates, np.average(features, 0, weights), kept[0], kept[1], tuple(notes))

    def added_to(self, model: POMDP) -> POMDP:
        """With no effect yet."""
        dtype, moves = model.logits.start.dtype, model.logits.transition.shape[-3:]
        tables = (
            jnp.zeros((len(self.start), model.states), dtype),
            jnp.zeros((len(self.transition), *moves), dtype),
        )
        effects = Effects(*tables, jnp.asarray(self.centre, dtype), None, self.start, self.transition)
        return replace(model, effects=effects, names=model.names._replace(covariates=self.covariates))


def recentred(model: POMDP, data: Episodes) -> POMDP:
    """The same model, with its own tables at the mean of these episodes' covariates."""
    if model.effects is None or model.names.covariates is None or data.names.covariates is None:
        return model
    features, weights, _ = _features(data, model.names.covariates)
    centre = jnp.asarray(np.average(features, 0, weights), model.effects.centre.dtype)
    return replace(
        model,
        logits=model.effects.shifted(model.logits, centre),
        effects=replace(model.effects, centre=centre),
    )


def _by_table(choice: Choice, own: Variables | None) -> list[Labels] | None:
    """The covariates of the start and of the transitions, unless there are none."""
    known = {name.casefold(): name for name in (own.names if own else ())}

    def listed(names: Sequence[str] | None) -> Labels:
        names = [names] if isinstance(names, str) else list(known.values()) if names is None else names
        for name in (name for name in map(str, names) if name.casefold() not in known):
            advice = suggest(name, known.values()) if known else "read the log with covariates="
            raise InputError(f"the episodes have no covariate {name!r}; {advice}")
        return tuple(known[str(name).casefold()] for name in names)

    if isinstance(choice, Mapping):
        for table in choice:
            check_choice("table for covariates", table, TABLES)
    wanted = [listed(choice.get(table, ()) if isinstance(choice, Mapping) else choice) for table in TABLES]
    return wanted if any(wanted) else None


def _features(data: Episodes, covariates: Variables) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each o_t of the episodes that count: the features, the weight, and whether t is 0."""
    refuse_traced("a fit with covariates", data)
    assert data.names.covariates is not None
    values = step_after_step(lambda group: group.covariates, data)
    sizes = np.asarray(data.lengths) + 1
    weights, is_first = np.repeat(np.asarray(data.weights, float), sizes), np.zeros(sizes.sum(), bool)
    is_first[sizes.cumsum() - sizes] = True
    points = covariates.recoded(np.asarray(values, float), data.names.covariates)
    return np.asarray(covariates.expanded(points))[weights > 0], weights[weights > 0], is_first[weights > 0]


def _independent(rows: np.ndarray, covariates: Variables, names: Labels) -> tuple[tuple[int, ...], list[str]]:
    """The terms that a constant and those before them do not determine, and the names of the others."""
    owners, kept, idle = covariates.owners, [], []
    if not len(rows):
        return (), []
    centred = rows - rows.mean(0)
    left = whole = centred.T @ centred * (np.ptp(rows, axis=0) > 0)
    for at, owner in enumerate(owners):
        is_label = not isinstance(covariates.kinds[owner], str)
        is_reference = is_label and len(covariates.kinds[owner]) > 1 and owners.index(owner) == at
        if covariates.names[owner] not in names or is_reference:
            continue
        if left[at, at] > _DETERMINED**2 * whole[at, at] > 0:
            kept.append(at)
            left = left - np.outer(left[at], left[at]) / left[at, at]
        else:
            idle.append(covariates.features[at])
    return tuple(kept), idle
