"""Putting episodes and policies in a model's terms: its positions for their labels."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.errors import InputError, LabelError, array_module, is_traced, shown_as
from omle_jax.core.labels import (
    END,
    OTHER,
    Labels,
    Names,
    are_integers,
    column_order,
    or_numbers,
    positions,
    shortened,
    unknown_label,
)
from omle_jax.core.origin import Origin, blurred_column
from omle_jax.core.termination import Termination
from omle_jax.core.variables import measurements

if TYPE_CHECKING:
    from omle_jax.core.policy import Policy


class Axes(Protocol):
    """The sizes and labels of some tables: a `System`'s or a `Spec`'s."""

    @property
    def actions(self) -> int: ...

    @property
    def observations(self) -> int: ...

    @property
    def dimensions(self) -> int | None: ...

    @property
    def names(self) -> Names: ...

    @property
    def termination(self) -> Termination: ...


def matched(data: Episodes, axes: Axes) -> Episodes:
    """The episodes without labels, as positions in these tables, or as vectors from their origin."""
    names, seen = axes.names, data.observations
    if data.dimensions is None:
        seen = _renumbered("observation", data, names.observations, axes.observations)
    else:
        seen = _vectors(data, names)
    taken = _renumbered("action", data, names.actions, axes.actions)
    held = Names(origin=names.origin)  # so that matching them again moves nothing
    fields, covariates = (data.rewards, data.weights, data.terminated), _covariates(data, names)
    return axes.termination.marked(Episodes(seen, taken, *fields, covariates=covariates, names=held))


def _covariates(data: Episodes, names: Names) -> Any:
    """Only those that the model has."""
    if names.covariates is None or data.covariates is None:
        return None
    if (own := data.names.covariates) in (None, names.covariates):
        return data.covariates
    xp = array_module(data)
    values, is_padding = xp.asarray(data.covariates), xp.pad(xp.asarray(data.actions) < 0, ((0, 0), (1, 0)))
    return names.covariates.recoded(xp.where(is_padding[..., None], values[:, :1], values), own)


def _vectors(data: Episodes, names: Names) -> Any:
    order, origin = _column_order(data.names, names), names.origin
    seen = data.measured_from(origin.reordered(np.argsort(order).tolist()) if origin and order else origin)
    if origin or data.centred:
        seen = seen.astype(jax.dtypes.canonicalize_dtype(float))
    seen, own, known = seen[..., order] if order else seen, data.names.variables, names.variables
    if data.names.columns is None or not (own or known):
        return seen
    own = own and own.chosen(order or range(len(own.names)))
    columns = names.columns or data.names.columns
    return (known or measurements(columns)).recoded(seen, own or measurements(columns))


def origin_for(data: Episodes, names: Names) -> Origin | None:
    """The episodes' own origin, in the order of these columns."""
    if data.centred is None:
        return None
    order = _column_order(data.names, names)
    return data.centred.origin.reordered(order) if order else data.centred.origin


def check_digits(data: Episodes, names: Names) -> None:
    """Refuse vectors that float32 would blur if they were measured from the origin in these names."""
    own, columns = origin_for(data, names), names.columns or data.names.columns
    if column := blurred_column(own, own, columns):
        raise InputError(
            f"{column} has groups of values so narrow and so far apart that float32 would blur them: work in"
            " float64, with JAX_ENABLE_X64=1"
        )
    if column := blurred_column(own, names.origin, columns):
        raise InputError(
            f"{column} varies so little beside its offset that this model would blur it in float32: subtract"
            " the offset from the readings and the model, or work in float64, with JAX_ENABLE_X64=1"
        )


def _column_order(own: Names, other: Names) -> list[int] | None:
    """Where the other's columns lie among one's own, if that is not where they are."""
    if own.columns is None or other.columns is None or own.columns == other.columns:
        return None
    return column_order(own.columns, other.columns)


def numbers_as_labels(data: Episodes, names: Names) -> Episodes:
    """For episodes noted from a live policy, which takes and gives whole-number labels as numbers."""
    for kind in ("actions", "observations") if data.dimensions is None else ("actions",):
        if getattr(data.names, kind) is None and are_integers(getattr(names, kind)):
            symbols = np.asarray(getattr(data, kind))
            used = np.unique(symbols[symbols >= 0])
            placed = np.where(symbols < 0, MISSING, np.searchsorted(used, symbols)).astype(np.int32)
            labels: dict[str, Any] = {kind: tuple(map(str, used))}
            changes: dict[str, Any] = {kind: placed, "names": data.names._replace(**labels)}
            data = replace(data, **changes)
    return data


def _renumbered(kind: str, data: Episodes, known: Labels | None, count: int) -> Array:
    symbols, labels = getattr(data, f"{kind}s"), getattr(data.names, f"{kind}s")
    if labels is None and known is not None and not is_traced(symbols):
        _check_plain_numbers(kind, "the episodes", np.asarray(symbols), known)
    if labels is None or labels == known:
        return symbols
    if known is None and not are_integers(labels):
        if data.order_is_arbitrary:
            raise _nameless(kind, "the episodes'", labels)
        return symbols
    known = or_numbers(known, count)
    found = positions(labels, known)
    table = np.append(np.where(found < 0, count, found), MISSING).astype(np.int32)
    if is_traced(symbols):
        return jnp.asarray(table)[symbols]
    for position in np.flatnonzero(found < 0):
        if np.any(used := np.asarray(symbols) == position):
            error = unknown_label(kind, labels[position], "the model", known)
            raise LabelError.at_first(error, used, is_action=kind == "action")
    return table[np.asarray(symbols)]


def check_labels(policy: "Policy", names: Names) -> None:
    """Refuse on the host, or warn of, a policy that only positions could match to a model's labels."""
    if policy.names.actions is None and names.actions is not None and not is_traced(policy):
        _check_plain_numbers("action", "the policy", actions_used(policy), names.actions)
    for kind, own, known in zip(("action", "observation"), policy.names[1:3], names[1:3], strict=True):
        if own is not None and known is None and not are_integers(own):
            if policy.order_is_arbitrary:
                raise _nameless(kind, "the policy's", own)
            warnings.warn(
                f"the model has no {kind} names, so the policy's order is assumed: {', '.join(own[:8])}",
                stacklevel=4,
            )
    own = policy.names.observations
    if policy.order_is_arbitrary and own and OTHER not in own and names.observations:
        ongoing = np.delete(names.observations, list(Termination.of(names).final))
        if ruleless := sorted(set(ongoing.tolist()) - set(own)):
            warnings.warn(
                f"the policy has no rule for {', '.join(map(shortened, ruleless[:8]))},"
                " and acts as if nothing was seen",
                stacklevel=4,
            )


def actions_used(policy: "Policy") -> np.ndarray:
    return np.flatnonzero(np.asarray(policy.action_probs).any((0, 1)))


def policy_in(policy: "Policy", axes: Axes) -> "Policy":
    """The policy with the axes of a world, which may show vectors."""
    names, dimensions = axes.names, axes.dimensions
    observations = axes.observations if dimensions is None else policy.observations
    if policy.observations is not None and policy.dimensions != dimensions:
        own, other = map(shown_as, (policy.dimensions, dimensions))
        advice = ": give it regions with with_regions" if policy.dimensions is None else ""
        raise InputError(f"the policy sees {own}, but the model shows {other}{advice}")
    if dimensions is not None:
        names = names._replace(observations=None)
    return matched_policy(policy, names, axes.actions, observations)


def matched_policy(policy: "Policy", names: Names, actions: int, observations: int | None) -> "Policy":
    """The policy with its axes in another order of labels. A new observation is `OTHER`, or missing."""
    if pair := _to_match(policy.names.actions, names.actions, actions):
        for action in set(pair[0]) - set(pair[1]):
            raise unknown_label("action", action, "the model", pair[1])
        found = positions(*pair[::-1])
        probs = jnp.where(found < 0, 0, policy.action_probs[..., found])
        policy = replace(policy, action_probs=probs, successors=policy.successors[:, :, found])
    if pair := _to_match(policy.names.observations, names.observations, observations or 0):
        own, other = (set(labels) - {END} for labels in pair)
        if own - other and other - own and OTHER not in own:
            raise unknown_label("observation", min(own - other), "the model", pair[1])
        slots = positions(*pair[::-1])
        unknown = pair[0].index(OTHER) if OTHER in own else MISSING
        slots = np.append(np.where(slots < 0, unknown, slots), MISSING)
        policy = replace(policy, successors=policy.successors[..., slots], entries=policy.entries[:, slots])
    if policy.regions is not None:
        order = _column_order(policy.names, names)
        policy = replace(policy, regions=policy.regions.reordered(order, names.variables))
    return _widened(policy, actions, observations).named(names)


def _to_match(own: Labels | None, other: Labels | None, count: int) -> tuple[Labels, Labels] | None:
    """Both sides' labels, or None where positions serve as they are."""
    if own is None or own == other:
        return None
    if other is None and not are_integers(own):
        other = tuple(label for label in own if label != END)
        return (own, other) if len(other) == count < len(own) else None
    return own, or_numbers(other, count)


def _widened(policy: "Policy", actions: int, observations: int | None) -> "Policy":
    if policy.actions > actions or (policy.actions < actions and not policy.may_omit_actions):
        raise InputError(f"the policy has {policy.actions} actions, but the model has {actions}")
    if policy.observations not in (None, observations):
        raise InputError(f"the policy has {policy.observations} observations, but the model {observations}")
    slots, more = (observations or 0) + 1, (0, actions - policy.actions)
    if policy.successors.shape[-2:] == (actions, slots):
        return policy
    # JAX would compile for each width.
    xp = array_module(policy) if isinstance(policy.successors, np.ndarray) else jnp
    successors = xp.pad(policy.successors, ((0, 0), (0, 0), more, (0, 0)), mode="edge")
    return replace(
        policy,
        action_probs=xp.pad(policy.action_probs, ((0, 0), (0, 0), more)),
        successors=xp.broadcast_to(successors, (*successors.shape[:-1], slots)),
        entries=xp.broadcast_to(policy.entries, (len(policy.entries), slots)),
    )


def _check_plain_numbers(kind: str, holder: str, numbers: np.ndarray, known: Labels) -> None:
    """Plain numbers are positions. Refuse those that read just as well as the labels of other positions."""
    as_labels = positions(or_numbers(None, len(known) + 1), known)
    if np.all((as_labels < 0) | (as_labels == np.arange(len(as_labels)))):
        return
    used = np.unique(numbers[numbers >= 0])
    as_labels = positions(tuple(map(str, used)), known)
    if np.all(as_labels >= 0) and np.any(as_labels != used):
        example = used[np.argmax(as_labels != used)]
        raise InputError(
            f"the model's {kind}s are labelled {', '.join(known[:8])}, so {example} in {holder} could be a"
            f" label or a position: write labels as text, such as '{example}'"
        )


def _nameless(kind: str, whose: str, labels: Labels) -> InputError:
    return InputError(
        f"{whose} {kind}s have labels, such as {labels[0]!r}, and the model's have none:"
        f" give the model {kind}_names=[...], so that they can be matched"
    )
