"""The zero-sum game of a matrix."""

import numpy as np
import scipy


def saddle_point(payoffs: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The safest mixture of rows, and the mixture of columns that holds it lowest. None if HiGHS fails.

    The payoffs must not be negative.
    """
    rows, columns = payoffs.shape
    solved = scipy.optimize.linprog(
        np.append(np.zeros(rows), -1),
        A_ub=np.column_stack([-payoffs.T, np.ones(columns)]),
        b_ub=np.zeros(columns),
        A_eq=[np.append(np.ones(rows), 0)],
        b_eq=[1],
    )
    return (solved.x[:-1], -solved.ineqlin.marginals) if solved.success else None
