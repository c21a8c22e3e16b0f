"""Several policies as one graph, with the entries of them all."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxtyping import ArrayLike

from omle_jax.core.errors import (
    InputError,
    checked_shares,
)
from omle_jax.core.labels import (
    Labels,
    Names,
)
from omle_jax.core.matching import check_labels, matched_policy
from omle_jax.core.regions import Regions

if TYPE_CHECKING:
    from omle_jax.core.policy import Policy


def mixed(policies: Sequence["Policy"], weights: ArrayLike | Sequence[float] | None) -> "Policy":
    discounts = {policy.discount for policy in policies} - {None}
    if len({policy.horizon for policy in policies}) != 1 or len(discounts) > 1:
        raise InputError("a mixture needs at least one policy, and the same horizon and discount in all")
    shares = checked_shares(weights, len(policies))
    if len({(p.dimensions, p.regions and p.observations) for p in policies if p.observations}) > 1:
        raise InputError(
            "the policies of a mixture must all see symbols, or all as many regions of one space"
        )
    names = _shared_names(policies)
    actions = max(len(names.actions or ()), *(policy.actions for policy in policies))
    observations = max(len(names.observations or ()), *(p.observations or 0 for p in policies)) or None
    parts = jax.device_get([matched_policy(policy, names, actions, observations) for policy in policies])
    offsets = np.cumsum([0] + [part.action_probs.shape[1] for part in parts[:-1]], dtype=np.int32)
    placed = list(zip(parts, offsets, shares, strict=True))
    union = (
        np.concatenate([part.action_probs for part in parts], axis=1),
        np.concatenate([part.successors + offset for part, offset, _ in placed], axis=1),
        np.concatenate([part.entries + offset for part, offset, _ in placed]),
        np.concatenate([part.entry_probs * share for part, _, share in placed]),
    )
    regions = jax.device_put(_regions_by_entry(parts))
    arrays = dict(
        zip(("action_probs", "successors", "entries", "entry_probs"), jax.device_put(union), strict=True)
    )
    whole = dataclasses.replace(parts[0], **arrays, regions=regions, discount=next(iter(discounts), None))
    return dataclasses.replace(
        whole.named(names), order_is_arbitrary=any(p.order_is_arbitrary for p in policies)
    )


def _shared_names(policies: Sequence["Policy"]) -> Names:
    """The labels of all the policies, in a model's order where one has it, for those that have none."""
    ordered = sorted(policies, key=lambda policy: policy.order_is_arbitrary)
    names = Names(*map(_union, zip(*(policy.names[:4] for policy in ordered), strict=True)))  # type: ignore[arg-type]
    for kind in ("actions", "observations"):
        labelled = [policy for policy in ordered if getattr(policy.names, kind)]
        numbered = any(getattr(policy, kind) and not getattr(policy.names, kind) for policy in ordered)
        if labelled and numbered and labelled[0].order_is_arbitrary:
            raise InputError(
                f"some policies of the mixture give their {kind} as labels and some as positions, which"
                " only a model could match: write them all in one way"
            )
    for policy in ordered:
        if policy.names.actions is None:
            check_labels(policy, names)
    return names


def _regions_by_entry(parts: Sequence["Policy"]) -> Regions | None:
    """A policy that ignores observations borrows another's regions."""
    if (spare := next((part.regions for part in parts if part.regions is not None), None)) is None:
        return None
    each = [part.regions or spare.of_entry([0] * len(part.entries)) for part in parts]
    each = [regions.measured_from(spare.origin) for regions in each]
    return jax.tree.map(lambda *fields: np.concatenate(fields), *each)


def _union(choices: Sequence[Labels | None]) -> Labels | None:
    return tuple(dict.fromkeys(label for labels in choices for label in labels or ())) or None
