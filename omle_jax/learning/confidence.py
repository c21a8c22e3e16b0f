"""The confidence set, and its radius for an interval."""

from typing import Any, NamedTuple

from scipy.special import chdtri

from omle_jax.base.errors import InputError, check_number
from omle_jax.learning.problem import Candidate, Problem


class ConfidenceSet(NamedTuple):
    """The models of `problem` whose log-likelihood is within `beta` of the fit's."""

    problem: Problem
    fit: Candidate
    beta: Any


def profile_radius(level: float) -> float:
    """The β at which one function's range over the set covers its true value with probability `level`."""
    if not 0 < check_number("level", level, 0, 1) < 1:
        raise InputError(f"level must lie strictly between 0 and 1, not {level}")
    return float(chdtri(1, 1 - level)) / 2
