"""A .pomdp file's transition where [A, S, S] would be past the limit."""

from array import array
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from omle_jax.core.labels import Labels
from omle_jax.core.limits import MAX_SPARSE_ENTRIES, check_arrivals, check_size
from omle_jax.io.pomdp_rewards import Index


class SparseRows:
    """It is assigned to as the array would be. A row is the last whole row given, and any entries since.

    Rows share what a wildcard gives them, so `T: * uniform` costs nothing if it is overwritten later.
    """

    def __init__(self, actions: int, states: int) -> None:
        self.states = states
        self.numbers = np.arange(actions * states).reshape(actions, states)
        self.whole = np.zeros(actions * states, int)  # a row's position among the whole rows
        self.since = np.zeros(actions * states, int)  # how many entries came before that was given
        self.ends, self.whole_columns, self.whole_values = array("q", [0, 0]), array("q"), array("d")
        self.rows, self.columns, self.values = array("q"), array("q"), array("d")

    def __setitem__(self, where: tuple[Index, ...], values: Any) -> None:
        match where:
            case int(action), int(state), int(column):  # as most statements are, so it is kept quick
                self.rows.append(action * self.states + state)
                self.columns.append(column)
                return self.values.append(values)
        rows = self.numbers[where[:2]]
        if len(where) == 3 and not isinstance(where[2], slice):
            check_size("the statements of T", len(self.rows) + rows.size, limit=MAX_SPARSE_ENTRIES)
            self.rows.frombytes(rows.tobytes())
            self.columns.extend([where[2]] * rows.size)
            self.values.extend([float(values)] * rows.size)
            return
        if issparse(values) or np.ndim(values) == 2:
            matrix = csr_array(values)
            ends, columns, values = matrix.indptr[1:], matrix.indices, matrix.data
        else:
            row = np.broadcast_to(values, self.states) if np.any(values) else np.zeros(0)
            columns = np.flatnonzero(row)
            ends, values = np.array([len(columns)]), row[columns]
        check_size("the statements of T", len(self.whole_values) + len(values), limit=MAX_SPARSE_ENTRIES)
        self.whole[rows] = len(self.ends) - 1 + (np.arange(len(ends)) if len(ends) > 1 else 0)
        self.since[rows] = len(self.rows)
        self.ends.frombytes((ends.astype(np.int64) + self.ends[-1]).tobytes())
        self.whole_columns.frombytes(columns.astype(np.int64).tobytes())
        self.whole_values.frombytes(values.tobytes())

    def matrices(self, actions: Labels | None, states: Labels | None) -> list[csr_array]:
        """One for each action. The labels are for the message about a row that is too long."""
        check_arrivals(np.diff(self.ends)[self.whole].reshape(self.numbers.shape), actions, states)
        given = tuple(map(np.asarray, (self.whole_values, self.whole_columns, self.ends)))
        whole = csr_array(given, (len(self.ends) - 1, self.states))[self.whole].tocoo()
        is_kept = np.arange(len(self.rows)) >= self.since[np.asarray(self.rows)]
        rows, columns, values = (
            np.concatenate([first, np.asarray(later)[is_kept]])[::-1]
            for first, later in ((whole.row, self.rows), (whole.col, self.columns), (whole.data, self.values))
        )
        last = np.unique(rows * self.states + columns, return_index=True)[1]
        table = csr_array((values[last], (rows[last], columns[last])), (self.numbers.size, self.states))
        table.eliminate_zeros()
        return [table[first : first + self.states] for first in self.numbers[:, 0]]
