"""What a user should know before trusting a fitted model."""

import numpy as np

from omle_jax.base.episodes import Episodes
from omle_jax.base.labels import END, or_numbers
from omle_jax.base.tables import Distributions, Model, tables_of
from omle_jax.learning.assumptions import TABLE_NAMES
from omle_jax.models.pomdp import POMDP

_LEAST_SUPPORT = 0.5  # expected visits
_ROWS_NAMED = 8


def unsupported_rows(model: POMDP, counts: Distributions, free: Distributions) -> tuple[str, ...]:
    states, actions = (
        or_numbers(model.names.states, model.states),
        or_numbers(model.names.actions, model.actions),
    )

    def named(table: str, row: list[int]) -> str:
        by_action = table in ("transition", "reward_probs") or (table == "emission" and model.emits_by_action)
        labels = ([actions[row[-2]]] if by_action else []) + [states[state] for state in row[-1:]]
        return f"{table}[{', '.join([*map(str, row[: len(row) - len(labels)]), *labels])}]"

    notes = []
    for table, count, cells in zip(TABLE_NAMES, counts, free, strict=True):
        if count is None:
            continue
        rows = np.argwhere((np.count_nonzero(cells, axis=-1) > 1) & (count.sum(-1) < _LEAST_SUPPORT)).tolist()
        if rows:
            listed = ", ".join(named(table, row) for row in rows[:_ROWS_NAMED])
            more = f" and {len(rows) - _ROWS_NAMED} more" if len(rows) > _ROWS_NAMED else ""
            notes.append(f"unsupported by the data, which never visit them: {listed}{more}")
    return tuple(notes)


def termination_notes(model: Model, data: Episodes) -> tuple[str, ...]:
    if np.any(np.asarray(data.terminated)) and END not in (tables_of(model).names.observations or ()):
        return (f"terminated episodes were fitted as if cut off: the model has no observation '{END}'",)
    return ()
