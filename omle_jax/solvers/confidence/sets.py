"""What a confidence set is, and the set of likely models."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from omle_jax.solvers.fitting.merging import Merged
from omle_jax.solvers.fitting.preconditioner import Preconditioner
from omle_jax.solvers.fitting.problem import Candidate, Problem


class ConfidenceSet(Protocol):
    """The models of `problem` whose gap is at most `beta`."""

    @property
    def problem(self) -> Problem: ...

    @property
    def fit(self) -> Candidate: ...

    @property
    def beta(self) -> Any: ...

    @property
    def lean(self) -> Merged:
        """A second place to search from, where the gap may pass `beta` by its `loss`."""

    def gap_of_fit(self) -> Array: ...

    def gap(self, preconditioner: Preconditioner, point: Array) -> tuple[Array, Array]:
        """The gap of the model at `point`, and the direction that lessens it."""


class LikelySet(NamedTuple):
    """The gap is the fit's log-likelihood minus the model's."""

    problem: Problem
    fit: Candidate
    beta: Any
    lean: Merged

    @classmethod
    def around(cls, problem: Problem, fit: Candidate, beta: float) -> "LikelySet":
        return cls(problem, fit, np.array(beta, problem.dtype), Merged(fit, np.zeros((), problem.dtype)))

    def gap_of_fit(self) -> Array:
        return jnp.zeros((), self.problem.dtype)

    def gap(self, preconditioner: Preconditioner, point: Array) -> tuple[Array, Array]:
        here, inward = preconditioner.evaluate(point)
        return self.problem.total(self.fit.scores - here.scores), inward
