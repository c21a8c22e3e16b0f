"""How a model holds the end of an episode, which the labels of its states and observations tell.

The state `(end)` is absorbing, pays nothing, and shows the observation `(end)`. An outcome is an observation
that only ever comes last. A state of its own, such as `(end) cured`, shows it and then moves to `(end)`.
"""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.errors import is_traced
from omle_jax.core.labels import END, Labels, Names, or_numbers

_MOST_OUTCOMES = 16  # each costs a state


def has_end(names: Names) -> bool:
    return END in (names.observations or ())


def ending_states(outcomes: Labels) -> Labels:
    return (*(f"{END} {outcome}" for outcome in outcomes), END)


def outcomes_of(names: Names) -> Labels:
    return tuple(label for label in names.observations or () if f"{END} {label}" in (names.states or ()))


def has_ended(names: Names, states: int) -> np.ndarray:
    """For each state, whether the episode is over there."""
    return np.isin(or_numbers(names.states, states), ending_states(outcomes_of(names)))


def hidden_states(names: Names, states: int) -> int:
    """How many of the states are not ones of the end."""
    return int(np.sum(~has_ended(names, states)))


def is_final(names: Names, observations: int) -> np.ndarray:
    """For each observation, whether the episode terminates with it."""
    return np.isin(or_numbers(names.observations, observations), (*outcomes_of(names), END))


def pays_at_end(observation_reward: np.ndarray, names: Names) -> bool:
    return has_end(names) and bool(observation_reward[..., (names.observations or ()).index(END)].any())


def outcomes_in(data: Episodes, labels: Labels) -> Labels:
    """The commonest of the observations that terminate an episode wherever they are seen."""
    seen = np.asarray(data.observations)
    everywhere, last = (
        np.bincount(some[some >= 0], minlength=len(labels))[: len(labels)]
        for some in (seen, seen[at_ends(data, np)])
    )
    commonest = [at for at in np.argsort(-last, kind="stable") if 0 < last[at] == everywhere[at]]
    return tuple(labels[at] for at in sorted(commonest[:_MOST_OUTCOMES]) if labels[at] != END)


def with_ends(data: Episodes, names: Names) -> Episodes:
    """`(end)` in place of each terminated episode's last observation, unless that is an outcome."""
    if names.observations is None or not has_end(names) or data.dimensions is not None:
        return data
    xp: Any = jnp if is_traced(data) else np
    seen = xp.asarray(data.observations)
    replaced = at_ends(data, xp) & ~xp.isin(seen, np.flatnonzero(is_final(names, len(names.observations))))
    return replace(data, observations=xp.where(replaced, names.observations.index(END), seen))


def at_ends(data: Episodes, xp: Any) -> Any:
    """[N, H + 1]: true at the last observation of each episode that terminated."""
    lengths = xp.sum(xp.asarray(data.actions) >= 0, axis=1)
    last = xp.where(xp.asarray(data.terminated) & (lengths > 0), lengths, MISSING)
    return xp.arange(data.horizon + 1) == last[:, None]
