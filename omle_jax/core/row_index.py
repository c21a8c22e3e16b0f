"""Where episodes lie in the log that they were read from, so that results can be joined back to it."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class RowIndex:
    """Its rows are in order of episode and step. It is blank for episodes that came from no log.

    JAX's transformations blank it too: they may reorder the episodes, and must not compile anew for each log.

    Attributes:
        keywords: those of `read_log` that read `to_frame` back, with the log's own names of columns.
        ids: an Arrow array [N], or None if the log has no such column.
        steps: likewise, for each row.
        counts: each episode's rows.
        times: the t of each row's observation o_t.
        lines: each row's place in the log.
    """

    keywords: dict[str, Any] = field(default_factory=dict)
    ids: Any = None
    steps: Any = None
    counts: Any = None
    times: Any = None
    lines: Any = None

    def __bool__(self) -> bool:
        return self.counts is not None

    def __repr__(self) -> str:
        return f"RowIndex(rows={len(self.times) if self else None})"

    @property
    def id_values(self) -> np.ndarray | None:
        return None if self.ids is None else self.ids.to_numpy(zero_copy_only=False)

    def row_name(self, episode: int, t: int, is_action: bool) -> str:
        """Of the row that holds o_t or action t, by the log's own id and step where it has them."""
        name = f"episode {episode if self.ids is None else self.ids[episode].as_py()!r}"
        if self.steps is not None:
            first = int(self.counts[:episode].sum())
            seen = t + (is_action and self.keywords.get("order") != "observation-first")
            for row in np.flatnonzero(self.times[first : first + self.counts[episode]] == seen):
                return f"{name}, step {self.steps[first + row].as_py()}"
        return f"{name}, {'action' if is_action else 'observation'} {t}"

    def chosen(self, episodes: np.ndarray) -> "RowIndex":
        """In this order, which is then that of the rows too."""
        if not self:
            return self
        counts = self.counts[episodes]
        rows = np.repeat(self.counts.cumsum()[episodes] - counts.cumsum(), counts) + np.arange(counts.sum())
        return replace(
            self,
            ids=None if self.ids is None else self.ids.take(episodes),
            steps=None if self.steps is None else self.steps.take(rows),
            counts=counts,
            times=self.times[rows],
            lines=np.arange(len(rows)),
        )


NO_ROWS = RowIndex()
jax.tree_util.register_pytree_node(RowIndex, lambda _: ((), None), lambda *_: NO_ROWS)
