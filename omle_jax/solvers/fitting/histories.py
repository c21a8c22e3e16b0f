"""Starts that are built from the data: each step gets a state by what came before it, and those are counted.

EM from random tables seldom finds a cue that is carried far, since no part of the path gains anything alone.
"""

from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Int

from omle_jax.core.episodes import Episodes
from omle_jax.core.termination import Termination
from omle_jax.inference.tables import Distributions
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families.clones import twinned
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.families.moves import visits_and_distances
from omle_jax.solvers.families.rows import pack
from omle_jax.solvers.families.tabular import Tabular
from omle_jax.solvers.fitting.problem import Problem

Marks = Int[np.ndarray, "N H+1"]  # a number for each step of each episode

_MOST_LAGS = 8
_MOST_STEPS = 2**17  # that are read
_SMOOTHING = 1e-3  # counts in each cell


class Histories:
    """Episodes in a template's terms, on the host."""

    def __init__(self, data: Episodes, termination: Termination) -> None:
        self.data, self.final = jax.device_get(data), termination.final
        self.seen, self.actions = np.asarray(self.data.observations), np.asarray(self.data.actions)
        self.is_step = np.column_stack([np.ones(len(data), bool), self.actions >= 0])
        self.is_step &= np.asarray(self.data.weights)[:, None] > 0
        self.is_live = self.is_step & ~np.isin(self.seen, self.final)

    @property
    def first(self) -> Marks:
        """The first observation, and whether it has passed. Until it comes there is none."""
        at, steps = np.argmax(self.seen >= 0, axis=1)[:, None], np.arange(self.seen.shape[1])
        return np.where(steps < at, -1, 2 * np.take_along_axis(self.seen, at, 1) + (steps > at))

    def cue(self, symbol: int | None) -> Marks:
        """Whether this observation has been seen, or for None which came first."""
        return (
            self.first // 2 if symbol is None else np.maximum.accumulate(self.seen == symbol, 1).astype(int)
        )

    def lagged(self, lag: int) -> Marks:
        return np.pad(self.seen, ((0, 0), (lag, 0)), constant_values=-1)[:, : self.seen.shape[1]]

    def product(self, *parts: Marks) -> Marks:
        """A state for each combination that occurs, numbered from 0."""
        states = np.zeros(self.seen.shape, np.int64)
        for part in (part[self.is_live] - part.min() for part in parts):
            pairs = states[self.is_live] * (int(part.max(initial=0)) + 1) + part
            states[self.is_live] = np.unique(pairs, return_inverse=True)[1]
        return states

    def contexts(self, most: int) -> Iterator[Marks]:
        """By the first observation, and by as many of the latest as `most` states can hold."""
        if 2 < (cued := self.product(self.first)).max() + 1 <= most:
            yield cued
        latest = None
        for lag in range(_MOST_LAGS):
            longer = self.product(self.lagged(lag), *([] if latest is None else [latest]))
            if longer.max() >= most:
                break
            latest = longer
        if latest is not None:
            yield latest

    def counted(self, states: Marks, template: POMDP) -> Distributions:
        """Counts for these states and the end's, in the template's form. The rewards' are left even."""
        size, like = int(states.max()) + 1, template.logits
        for place, symbol in enumerate(self.final):
            states = np.where(self.seen == symbol, size + place, states)
        size += len(self.final)
        episode, t = np.nonzero(self.is_step)
        now, before, seen = states[episode, t], states[episode, t - 1], self.seen[episode, t]
        action = np.pad(self.actions, ((0, 0), (1, 0)))[episode, t]
        weights = np.asarray(self.data.weights, float)[episode]

        def table(shape: tuple[int, ...], where: np.ndarray, *cells: np.ndarray) -> np.ndarray:
            index = np.ravel_multi_index([cell[where] for cell in cells[len(cells) - len(shape) :]], shape)
            return np.bincount(index, weights[where], np.prod(shape)).reshape(shape) + _SMOOTHING

        def shown(logits: np.ndarray, where: np.ndarray, *leading: np.ndarray) -> np.ndarray:
            shape = (*logits.shape[:-2], size, logits.shape[-1])
            return table(shape, where & (seen >= 0), *leading, now, seen)

        by_action, first = template.emits_by_action, like.first_emission
        return Distributions(
            table((size,), t == 0, now),
            table((*like.transition.shape[:-2], size, size), t > 0, t - 1, action, before, now),
            shown(like.emission, t > 0, t - 1, action) if by_action else shown(like.emission, t >= 0, t),
            None if first is None else shown(first, t == 0),
            None if like.reward is None else np.ones((*like.reward.shape[:-2], size, like.reward.shape[-1])),
        )


def history_starts(problem: Problem, rng: np.random.Generator) -> Iterator[Params]:
    """For free tables of symbols. States that are left over become clones."""
    data = problem.largest_group
    if (family := problem.family.plain) is None or family.template.shows_state or not data.horizon:
        return
    template, count = family.template, max(1, _MOST_STEPS // data.horizon)
    ends = len(template.termination.states)
    if template.termination.states != tuple(range(room := template.states - ends, template.states)):
        return
    data = jax.tree.map(lambda field: np.asarray(field)[:count], data)
    histories = Histories(data, template.termination)
    for states in histories.contexts(room):
        counts = histories.counted(states, template)
        while (size := len(counts.start) - ends) < room:
            visits = visits_and_distances(counts)[0][:size]
            busiest = np.argsort(-visits)[: min(room - size, np.sum(visits > visits.max() / 2))]
            counts = twinned(counts, ends, busiest, rng)
        yield _member(family, np.asarray(pack(counts), problem.dtype))


_member: Any = eqx.filter_jit(Tabular.member)
