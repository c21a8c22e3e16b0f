"""How a model holds the end of an episode. Its labels tell, and are read once, when it is built or loaded.

The state `(end)` is absorbing, pays nothing, and shows the observation `(end)`. An outcome is an observation
that only ever comes last. A state of its own, such as `(end) cured`, shows it and then moves to `(end)`.

A vector cannot tell that it is the last. So each state, such as `ill`, may have a closing state `ill (end)`,
which shows what `ill` does, pays nothing, and moves to `(end)`. A terminated episode's last vector is theirs.
"""

from dataclasses import replace
from types import ModuleType
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.errors import array_module
from omle_jax.core.labels import END, Labels, Names
from omle_jax.core.types import AnyArray

_MOST_OUTCOMES = 16  # each costs a state

CANNOT_END = (
    "episodes terminate early, but init has no absorbing state, so its values would count rewards after the"
    f" end: give it a state and an observation named '{END}', or leave out init or terminated"
)


class Termination(NamedTuple):
    """Positions in a model's tables. By default no episode terminates."""

    end: int | None = None  # the observation `(end)`
    outcomes: tuple[int, ...] = ()  # the other observations with which an episode terminates
    states: tuple[int, ...] = ()  # those in which it is over
    closing: int = 0  # how many closing states there are, which come between their own states and `(end)`

    @classmethod
    def of(cls, names: Names) -> "Termination":
        states, seen = (
            {label: at for at, label in enumerate(x or ())} for x in (names.states, names.observations)
        )
        outcomes = tuple(label for label in seen if f"{END} {label}" in states)
        ended = sorted(states[label] for label in ending_states(outcomes) if label in states)
        count = len(states) // 2
        if count and END in seen and names.states == with_closing(tuple(states)[:count]):
            return cls(seen[END], (), tuple(range(count, len(states))), count)
        return cls(seen.get(END), tuple(seen[label] for label in outcomes), tuple(ended))

    @property
    def has_end(self) -> bool:
        return self.end is not None

    @property
    def final(self) -> tuple[int, ...]:
        """The observations with which an episode terminates."""
        return self.outcomes if self.end is None else (*self.outcomes, self.end)

    def has_ended(self, states: int) -> np.ndarray:
        return np.isin(np.arange(states), self.states)

    def is_closing(self, state: AnyArray) -> AnyArray:
        return (state >= self.closing) & (state < 2 * self.closing)

    def is_final(self, observations: int) -> np.ndarray:
        return np.isin(np.arange(observations), self.final)

    def marked(self, data: Episodes) -> Episodes:
        """`(end)` in place of each terminated episode's last observation, unless that is an outcome."""
        if self.end is None or data.dimensions is not None:
            return data
        xp = array_module(data)
        seen = xp.asarray(data.observations)
        replaced = at_ends(data, xp) & ~xp.isin(seen, np.array(self.final))
        return replace(data, observations=xp.where(replaced, self.end, seen))

    def goes_on_unseen(self, data: Episodes) -> Bool[AnyArray, "N H"]:
        """The steps of `marked` episodes whose observation is missing. An end would have been recorded."""
        xp, steps = array_module(data), np.arange(data.horizon)
        seen = xp.asarray(data.symbols)[:, 1:]
        last = xp.where(xp.isin(seen, np.array(self.final)), steps, data.horizon).min(1, initial=data.horizon)
        return (seen < 0) & (xp.asarray(data.actions) >= 0) & (steps < last[:, None]) & self.has_end


def ending_states(outcomes: Labels) -> Labels:
    return (*(f"{END} {outcome}" for outcome in outcomes), END)


def with_closing(states: Labels) -> Labels:
    return (*states, *(f"{state} {END}" for state in states), END)


def last_vectors_in(data: Episodes) -> int:
    """How many episodes show a vector, or a part of one, as they terminate."""
    return int(np.sum(at_ends(data, np) & (np.asarray(data.symbols) >= 0))) if data.dimensions else 0


def outcomes_in(data: Episodes, labels: Labels) -> Labels:
    """The commonest of the observations that terminate an episode wherever they are seen."""
    seen = np.asarray(data.observations)
    everywhere, last = (
        np.bincount(some[some >= 0], minlength=len(labels))[: len(labels)]
        for some in (seen, seen[at_ends(data, np)])
    )
    commonest = [at for at in np.argsort(-last, kind="stable") if 0 < last[at] == everywhere[at]]
    return tuple(labels[at] for at in sorted(commonest[:_MOST_OUTCOMES]) if labels[at] != END)


def at_ends(data: Episodes, xp: ModuleType) -> Bool[AnyArray, "N H+1"]:
    """[N, H + 1]: true at the last observation of each episode that terminated."""
    lengths = xp.sum(xp.asarray(data.actions) >= 0, axis=1)
    last = xp.where(xp.asarray(data.terminated) & (lengths > 0), lengths, MISSING)
    return xp.arange(data.horizon + 1) == last[:, None]
