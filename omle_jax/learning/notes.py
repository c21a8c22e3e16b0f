"""What a user should know before trusting a fitted model."""

import numpy as np

from omle_jax.base.episodes import Episodes
from omle_jax.base.tables import Distributions
from omle_jax.models.pomdp import POMDP

_LEAST_SUPPORT = 0.01  # expected visits
_ROWS_NAMED = 8


def notes_on(model: POMDP, counts: Distributions, data: Episodes) -> tuple[str, ...]:
    notes = []
    for field, count, support in zip(Distributions._fields, counts, model.support, strict=True):
        if count is None:
            continue
        table = "reward_probs" if field == "reward" else field
        is_free = np.count_nonzero(np.asarray(support), axis=-1) > 1
        rows = [f"{table}{row.tolist()}" for row in np.argwhere(is_free & (count.sum(-1) < _LEAST_SUPPORT))]
        if rows:
            more = f" and {len(rows) - _ROWS_NAMED} more" if len(rows) > _ROWS_NAMED else ""
            notes.append(
                f"unsupported by the data, which never visit them: {', '.join(rows[:_ROWS_NAMED])}{more}"
            )
    if np.any(np.asarray(data.terminated)):
        notes.append(
            "terminated episodes were fitted as if cut off: the model does not predict when one ends"
        )
    return tuple(notes)
