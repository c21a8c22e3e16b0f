"""A model given by variables and their tables, and the flat one that it stands for."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from omle_jax.core.errors import ROW_SUM_TOLERANCE, InputError
from omle_jax.core.limits import MAX_LABELS, MAX_SPARSE_ENTRIES, check_size
from omle_jax.models.pomdp import POMDP
from omle_jax.models.sparse import SparsePOMDP, dense_if_small

_MOST_NAMED_STATES = 2**16


class Variable(NamedTuple):
    role: str  # action, previous or current (of the state), observation, or reward
    size: int
    values: dict[str, int]  # empty if they are only counted
    prefix: str  # of a counted value's label
    is_observed: bool

    def label(self, position: int) -> str:
        return list(self.values)[position] if self.values else f"{self.prefix}{position}"


class Factor(NamedTuple):
    """The distribution of the variables `names`, or a reward if there are none."""

    place: str  # in the file, for messages
    parents: tuple[str, ...]
    names: tuple[str, ...]
    table: np.ndarray  # an axis for each parent, and then for each name


class _Cases(NamedTuple):
    """Each way in which some variables can turn out, from each of some origins."""

    origin: np.ndarray
    probability: np.ndarray
    values: dict[str, np.ndarray]


@dataclass
class FactoredModel:
    """Each list has a factor after those of its parents. The rewards add up."""

    variables: dict[str, Variable]
    start: list[Factor]
    transition: list[Factor]
    emission: list[Factor]
    reward: list[Factor]
    discount: float

    def flattened(self) -> POMDP | SparsePOMDP:
        """Variables are digits, the first the most significant. The fully observed lead, as in SARSOP."""
        acts, before, after, senses = map(self._named, ("action", "previous", "current", "observation"))
        actions, states = self._count(acts), self._count(before)
        self._check_labels("actions", acts)
        self._check_labels("observations", senses)
        check_size("even a sparse transition", actions, states, limit=MAX_SPARSE_ENTRIES)
        check_size("the emission table", actions, states, self._count(senses))
        opening = self._extended(_Cases(np.zeros(1, int), np.ones(1), {}), self.start)
        start = np.bincount(self._flat(opening, before), opening.probability, states)
        matrices, rewards = zip(*map(self._step, range(actions)), strict=True)

        pairs = [pair for pair in zip(before, after, strict=True) if self.variables[pair[0]].is_observed]
        uncertain = [now for then, now in pairs if np.ptp(opening.values[then])]
        shown = [now for _, now in pairs if now in uncertain or not self._is_determined(now, matrices)]
        observations = self._check_labels("observations", seen := shown + senses)
        check_size("the emission table", actions, states, observations)
        emission, first = np.zeros((actions, states, observations)), None
        for action in range(actions):
            cases = self._extended(self._every_state(action, after), self.emission)
            emission[action, cases.origin, self._flat(cases, seen)] = cases.probability
        if uncertain:  # no sensor is read before the first action, so each has its first value
            first = np.zeros((states, observations))
            first[np.arange(states), self._flat(self._every_state(0, after), shown) * self._count(senses)] = 1
        return dense_if_small(
            start,
            matrices,
            emission,
            first_emission=first,
            state_reward=np.array(rewards),
            discount=self.discount,
            state_names=self._labels(after) if states <= _MOST_NAMED_STATES else None,
            action_names=self._labels(acts),
            observation_names=self._labels(seen),
        )

    def _step(self, action: int) -> tuple[csr_array, np.ndarray]:
        """An action's transition, and its expected reward in each state."""
        before, after, senses = map(self._named, ("previous", "current", "observation"))
        states, here = self._count(before), self._every_state(action, before)
        moved = self._extended(here, self.transition)
        paid = np.zeros(states)
        for factor in self.reward:  # over no more cases than it reads, which keeps a plain reward exact
            cases = moved if set(factor.parents) & set(after) else here
            cases = self._extended(moved, self.emission) if set(factor.parents) & set(senses) else cases
            amounts = factor.table.ravel()[self._flat(cases, factor.parents)]
            paid += np.bincount(cases.origin, cases.probability * amounts, states)
        return csr_array(
            (moved.probability, (moved.origin, self._flat(moved, after))), (states, states)
        ), paid

    def _is_determined(self, name: str, matrices: Sequence[csr_array]) -> bool:
        """Whether the action and the fully observed variables' last values fix this one's next."""
        after = self._named("current")
        hidden = self._count([each for each in after if not self.variables[each].is_observed])
        value = self._digits(np.arange(self._count(after)), after)[name]
        for matrix in matrices:
            reached, blocks = value[matrix.indices], matrix.indptr[:-1:hidden]
            if np.any(np.minimum.reduceat(reached, blocks) != np.maximum.reduceat(reached, blocks)):
                return False
        return True

    def _every_state(self, action: int, names: list[str]) -> _Cases:
        states = np.arange(self._count(names))
        values = self._digits(states, names) | self._digits(
            np.full_like(states, action), self._named("action")
        )
        return _Cases(states, np.ones(len(states)), values)

    def _extended(self, cases: _Cases, factors: list[Factor]) -> _Cases:
        """Split the cases by each factor's outcomes. Rows that no case reaches need not sum to 1."""
        for factor in factors:
            table = factor.table.reshape(-1, self._count(factor.names))
            needed, row = np.unique(self._flat(cases, factor.parents), return_inverse=True)
            rows = csr_array(table[needed])
            for at in np.flatnonzero(np.abs((sums := rows.sum(1)) - 1) > ROW_SUM_TOLERANCE):
                given = self._digits(needed[at], factor.parents).items()
                where = ", ".join(f"{name} = {self.variables[name].label(value)}" for name, value in given)
                what = f"the probabilities given {where}" if where else "the probabilities"
                raise InputError(f"{factor.place}: {what} sum to {sums[at]:.6g}, not 1")
            counts = np.diff(rows.indptr)[row]
            # Each action has its share of the limit, so that the first one is refused and not the last.
            what = f"{factor.place}: with up to {counts.max():,} outcomes in a row, the flat table"
            check_size(what, self._count(self._named("action")), int(counts.sum()), limit=MAX_SPARSE_ENTRIES)
            outcomes = rows[row]
            source: Any = np.repeat(np.arange(len(row)), counts) if counts.max() > 1 else slice(None)
            cases = _Cases(
                cases.origin[source],
                (cases.probability / sums[row])[source] * outcomes.data,
                {name: value[source] for name, value in cases.values.items()}
                | self._digits(outcomes.indices, factor.names),
            )
        return cases

    def _named(self, role: str) -> list[str]:
        names = (name for name, each in self.variables.items() if each.role == role)
        return sorted(names, key=lambda name: not self.variables[name].is_observed)

    def _count(self, names: Sequence[str]) -> int:
        return math.prod(self.variables[name].size for name in names)

    def _check_labels(self, kind: str, names: list[str]) -> int:
        if (count := self._count(names)) > MAX_LABELS:
            raise InputError(f"{' × '.join(names)} make {count:,} {kind}; the limit is {MAX_LABELS:,}")
        return count

    def _flat(self, cases: _Cases, names: Sequence[str]) -> np.ndarray:
        flat = np.zeros(len(cases.origin), int)
        for name in names:
            flat = flat * self.variables[name].size + cases.values[name]
        return flat

    def _digits(self, flat: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
        digits = {}
        for name in reversed(names):
            flat, digit = np.divmod(flat, size := self.variables[name].size)
            digits[name] = digit.astype(np.min_scalar_type(size))
        return dict(reversed(digits.items()))

    def _labels(self, names: list[str]) -> list[str] | None:
        variables = [self.variables[name] for name in names]
        if len(variables) < 2 and not any(each.values for each in variables):
            return None
        parts = (list(each.values) or map(each.label, range(each.size)) for each in variables)
        return list(map(" ".join, itertools.product(*parts)))
