"""Putting episodes in a model's terms: its positions for their labels, and its end for their termination."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from omle_jax.base.episodes import MISSING, Episodes
from omle_jax.base.errors import InputError, is_traced
from omle_jax.base.labels import END, Labels, Names, are_integers, or_numbers, positions, unknown_label


def matched(data: Episodes, names: Names, actions: int, observations: int) -> Episodes:
    """The episodes without labels, as positions in tables with these names and sizes."""
    seen = _renumbered("observation", data, names.observations, observations)
    taken = _renumbered("action", data, names.actions, actions)
    if names.observations is not None and END in names.observations:
        xp: Any = jnp if is_traced(data) else np
        lengths = xp.sum(xp.asarray(taken) >= 0, axis=1)
        last = xp.where(xp.asarray(data.terminated) & (lengths > 0), lengths, MISSING)
        seen = xp.where(xp.arange(data.horizon + 1) == last[:, None], names.observations.index(END), seen)
    return Episodes(seen, taken, data.rewards, data.weights, data.terminated)


def _renumbered(kind: str, data: Episodes, known: Labels | None, count: int) -> Any:
    symbols, labels = getattr(data, f"{kind}s"), getattr(data.names, f"{kind}s")
    if labels is None or labels == known:
        return symbols
    if known is None and not are_integers(labels):
        if data.order_is_arbitrary:
            raise InputError(
                f"the episodes' {kind}s have labels, such as {labels[0]!r}, and the model's have none:"
                f" give the model {kind}_names=[...], so that they can be matched"
            )
        return symbols
    known = or_numbers(known, count)
    found = positions(labels, known)
    table = np.append(np.where(found < 0, count, found), MISSING).astype(np.int32)
    if is_traced(symbols):
        return jnp.asarray(table)[symbols]
    for position in np.flatnonzero(found < 0):
        if np.any(np.asarray(symbols) == position):
            raise unknown_label(kind, labels[position], "the model", known)
    return table[np.asarray(symbols)]
