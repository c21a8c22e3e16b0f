"""Everything that a fit estimates of a model, as named arrays with a label for each index."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import block_diag

from omle_jax.core.errors import is_traced
from omle_jax.core.labels import Labels, or_numbers
from omle_jax.core.origin import moved
from omle_jax.inference.tables import Model, built
from omle_jax.models.parts import Categorical, Poisson, are_built_in, normal_spans, spans_of
from omle_jax.models.pomdp import POMDP

PROBABILITY, POSITIVE, REAL = "probability", "positive", "real"
Axis = tuple[str, Labels]


class Quantity(NamedTuple):
    table: str  # the model's attribute
    key: str | None  # in that, if it is a dict
    range: str
    values: Any
    axes: tuple[Axis, ...]


def quantities(model: Model) -> list[Quantity]:
    own = built(model)
    states, actions = or_numbers(own.names.states, own.states), or_numbers(own.names.actions, own.actions)
    state, action = ("state", states), ("action", actions)
    seen = (
        "observation" if own.density is None else "component",
        or_numbers(own.names.observations, own.observations),
    )

    def quantity(table: str, kind: str, values: Any, *axes: Axis, key: str | None = None) -> Quantity:
        """A further leading axis is one of steps."""
        steps = [("step", or_numbers(None, size)) for size in values.shape[: max(values.ndim - len(axes), 0)]]
        return Quantity(table, key, kind, values, (*steps, *axes[max(len(axes) - values.ndim, 0) :]))

    moves = action, ("from", states), ("to", states)
    probs, found = own.probs, []
    by_table = (state,), moves, (action, state, seen)[not own.emits_by_action :], (state, seen)
    for table, values, axes in zip(probs._fields, probs[:4], by_table, strict=False):
        found += [] if values is None else [quantity(table, PROBABILITY, values, *axes)]
    if probs.reward is not None:
        levels = ("reward", _levels(own.reward_values, probs.reward.shape[-1]))
        found.append(quantity("reward_probs", PROBABILITY, probs.reward, action, state, levels))
    if probs.reward is not None or own.reward_noise is not None:
        found.append(quantity("state_reward", REAL, own.state_reward, action, state))
    if own.reward_noise is not None:
        found.append(quantity("reward_noise", POSITIVE, own.reward_noise, action, state))
    found += _of_parts(own, state if own.density_is_by_state else seen)
    found += [quantity("start_effects", REAL, x, state, key=term) for term, x in own.start_effects.items()]
    found += [
        quantity("transition_effects", REAL, x, *moves, key=term)
        for term, x in own.transition_effects.items()
    ]
    return found + list(_own_parameters(model))


def _levels(values: Any, count: int) -> Labels:
    return or_numbers(None, count) if is_traced(values) else tuple(f"{x:.7g}" for x in values.tolist())


def _of_parts(model: POMDP, holder: Axis) -> Iterator[Quantity]:
    spans = spans_of(model.density)
    if not spans:
        return
    rows = holder[0], holder[1][: model.observations - model.termination.has_end]
    columns = or_numbers(model.names.columns, model.tables().dimensions or 0)
    for span, part in spans:
        if isinstance(part, Categorical):
            yield Quantity(
                "label_probs", columns[span][0], PROBABILITY, part.probs, (rows, ("label", part.kind))
            )
        elif isinstance(part, Poisson):
            yield Quantity("rates", columns[span][0], POSITIVE, part.rates, (rows,))
    if normals := normal_spans(model.density):
        places = [at for span, _ in normals for at in range(len(columns))[span]]
        column, origin = ("column", tuple(columns[at] for at in places)), model.names.origin
        means = moved(
            jnp.hstack([part.means for _, part in normals]), origin and origin.reordered(places), None
        )
        covariances = jax.vmap(block_diag)(*(part.covariances for _, part in normals))
        yield Quantity("means", None, REAL, means, (rows, column))
        yield Quantity(
            "deviations", None, POSITIVE, jnp.sqrt(jnp.diagonal(covariances, 0, 1, 2)), (rows, column)
        )
        yield Quantity("covariances", None, REAL, covariances, (rows, column, ("with", column[1])))


def _own_parameters(model: Model) -> Iterator[Quantity]:
    """The arrays of a user's class, or of a user's density."""
    own = model if not isinstance(model, POMDP) else None if are_built_in(model.density) else model.density
    for path, leaf in jax.tree.leaves_with_path(eqx.filter(own, eqx.is_inexact_array)):
        axes = tuple(("index", or_numbers(None, size)) for size in leaf.shape)
        yield Quantity("parameters", jax.tree_util.keystr(path, simple=True, separator="."), REAL, leaf, axes)
