"""Hidden states that split and merge while that raises the score, after Stolcke and Omohundro (1992).

The states in use lie in tables whose size doubles, so that EM is compiled only a few times.
"""

import dataclasses
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.core.batching import capacity_for, pad, rounded_up
from omle_jax.core.buffer import merge_identical
from omle_jax.core.draws import generator
from omle_jax.core.episodes import Episodes
from omle_jax.inference.chunks import Hints
from omle_jax.inference.measured import evidence_in
from omle_jax.inference.scaled import beliefs, plain_forward
from omle_jax.inference.tables import Distributions, system_of
from omle_jax.models.form import Form
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families import clones, templates
from omle_jax.solvers.families.penalties import floor_beside
from omle_jax.solvers.families.rewards import placed
from omle_jax.solvers.families.rows import pack
from omle_jax.solvers.families.scores import Merit, occam, unexplained
from omle_jax.solvers.families.tabular import LEAST_PROBABILITY, Tabular
from omle_jax.solvers.fitting.climb import expectation_maximisation
from omle_jax.solvers.fitting.histories import Histories, Marks
from omle_jax.solvers.fitting.problem import Candidate, Problem

MOST_HIDDEN_STATES = 64
_LEAST_CAPACITY = 8
_SEARCHED_STEPS = 2**16  # of the episodes; the states that are found are then fitted to all
_CHUNK = 128  # episodes
_HINTS = Hints(_CHUNK, True, False)
_TRIAL, _CLIMB, _AFTER_A_MERGE = 20, 8, 4  # EM steps; and the most trials' worth in a climb
_PATIENCE, _MOST_ROUNDS, _FAILED_MERGES = 2, 12, 4
_LEAST_GAIN, _CUE_GAIN = 1.0, 6.0  # nats, of the score and of its part for the rewards
_LOOSENING = 0.01  # counts in each cell of a start, as EM cannot leave a zero
_TRACE = 100 * LEAST_PROBABILITY


class Grown(NamedTuple):
    counts: Distributions  # expected, of the states in use and then those of the end
    merit: Merit
    states: Marks  # the likeliest at each step, given the history


class Growth:
    """The search on some episodes. `room` is the number of episodes for which its programs are compiled."""

    def __init__(self, data: Episodes, form: Form, key: PRNGKeyArray, room: int = 0) -> None:
        self.rng = generator(key)
        self.template = cache(lambda states: templates.for_data(data, form._replace(states=states)))
        self.family = cache(self._family)
        system = system_of(self.template(_LEAST_CAPACITY))
        self.termination, self.ends = system.termination, len(system.termination.states)
        self.all = searched = merge_identical(jax.device_get(placed(system, data)))
        most = max(_SEARCHED_STEPS // max(int(np.mean(np.sum(self.all.actions >= 0, 1))), 1), 1)
        self.is_sample = len(self.all) > most
        if self.is_sample:
            weights = np.asarray(self.all.weights, float)
            if np.ptp(weights) == 0:
                copies: Any = self.rng.permutation(len(weights)) < most
            else:
                copies = self.rng.multinomial(most, weights / weights.sum())
            searched = dataclasses.replace(self.all, weights=copies.astype(self.all.weights.dtype))
        self._use(searched, min(room, most))

    def __call__(self, cues: tuple[int | None, ...] = ()) -> Grown:
        """The states also carry these `cues`, which a few episodes prove long before they pay for it."""
        best = now = self._climbed(
            self.histories.counted(self.histories.product(), self.template(_LEAST_CAPACITY)), 1
        )
        failures = 0
        for _ in range(_MOST_ROUNDS):
            trials = [self._climbed(self._loosened(start), _TRIAL) for start in self._starts(now)]
            if not trials:
                break
            # Merges will take back much of what the new states cost.
            now = max(trials, key=lambda each: each.merit.score + each.merit.occam / 3)
            now = self._converged(self._merged(self._converged(now)))
            failures = 0 if now.merit.score > best.merit.score + _LEAST_GAIN else failures + 1
            best = max(best, now, key=lambda each: each.merit.score)
            if failures == _PATIENCE:
                break
        if self.is_sample:
            self._use(self.all, 0)
            best = self._climbed(self._loosened(best.counts), _TRIAL)
        return self._carrying(best, cues) if cues else best

    def refitted(self, counts: Distributions) -> Grown | None:
        """The states of these counts on all episodes, or None if those need tables of other shapes."""
        if (size := len(counts.start) - self.ends) < 1:
            return None
        if jax.tree.map(np.shape, counts) != jax.tree.map(np.shape, self.template(size).support):
            return None
        if self.is_sample:
            self._use(self.all, 0)
        return self._converged(self._climbed(self._loosened(counts), _TRIAL))

    @property
    def levels(self) -> Float[np.ndarray, " R"] | None:
        """Of the rewards, unless the observations tell those."""
        values = self.template(_LEAST_CAPACITY).reward_values
        return None if values is None else np.asarray(values, float)

    def model(self, counts: Distributions) -> POMDP:
        template = self.template(len(counts.start) - self.ends)
        floor = floor_beside(template.reward, template.reward_values)

        def shares(table: np.ndarray, support: Array) -> np.ndarray:
            table = table / np.maximum(table.sum(-1, keepdims=True), 1e-30)
            if floor < LEAST_PROBABILITY:  # EM's own floor has left traces in the counts
                table = np.where(table < _TRACE, 0, table)
            table = (table + floor) * np.asarray(support)
            return (table / table.sum(-1, keepdims=True)).astype(template.logits.start.dtype)

        return template.with_probs(jax.tree.map(shares, counts, template.support))

    def in_capacity(self, counts: Distributions) -> Distributions:
        return clones.padded(counts, self.ends, _capacity(len(counts.start) - self.ends))

    def _family(self, size: int) -> Tabular:
        """Nothing may lead to a spare state, or EM would fill them all with one and the same."""
        support = jax.device_get((template := self.template(_capacity(size))).support)
        is_used = ~np.isin(np.arange(template.states), range(size, _capacity(size)))
        free = support._replace(start=support.start & is_used, transition=support.transition & is_used)
        return Tabular(template, jax.device_put(pack(free)), None, None)

    def _use(self, data: Episodes, room: int) -> None:
        data = merge_identical(data)
        data = rounded_up(pad(data, -(-len(data) // _CHUNK) * _CHUNK), room)
        self.data, self.histories = jax.device_put(data), Histories(data, self.termination)

    def _starts(self, now: Grown) -> Iterator[Distributions]:
        """Clones of the states, and their products with the first, latest and previous observation."""
        size, histories = self._size(now), self.histories
        capacity = min(_capacity(size + size // 2 + 1), MOST_HIDDEN_STATES)
        for _ in range(2 * (size < capacity)):
            counts = clones.cloned(now.counts, self.ends, min(size, capacity - size), self.rng)
            while (held := len(counts.start) - self.ends) < 4:  # two states may be too few to gain anything
                counts = clones.cloned(counts, self.ends, held, self.rng)
            yield counts
        wider = min(2 * capacity, MOST_HIDDEN_STATES)
        widest = MOST_HIDDEN_STATES if size == 1 else capacity
        for part, most in (
            (histories.first, wider),
            (histories.lagged(0), widest),
            (histories.lagged(1), capacity),
        ):
            if size + 1 < (states := histories.product(now.states, part)).max() + 1 <= most:
                yield histories.counted(states, self.template(_LEAST_CAPACITY))

    def _carrying(self, now: Grown, cues: tuple[int | None, ...]) -> Grown:
        states = self.histories.product(now.states, *map(self.histories.cue, cues))
        if states.max() >= MOST_HIDDEN_STATES:
            return now
        found = self._climbed(self.histories.counted(states, self.template(_LEAST_CAPACITY)), _TRIAL)
        if found.merit.unexplained >= now.merit.unexplained * (1 - 2 * _CUE_GAIN / now.merit.episodes):
            return now
        return found._replace(merit=found.merit._replace(occam=now.merit.occam))  # the copies move alike

    def _merged(self, now: Grown) -> Grown:
        """The likest pairs are tried briefly, and the best of those that fail once more at length."""
        while (size := self._size(now)) > 1:
            pairs = np.argsort(clones.merge_costs(now.counts, self.ends), axis=None)
            tried = []
            for pair in pairs[: min(_FAILED_MERGES, size * (size - 1) // 2)]:
                tried.append(self._climbed(clones.merged(now.counts, *divmod(pair, size)), _AFTER_A_MERGE))
                if (fewer := tried[-1]).merit.score > now.merit.score:
                    break
            else:
                fewer = self._converged(max(tried, key=lambda each: each.merit.score))
            if fewer.merit.score <= now.merit.score:
                break
            now = fewer
        return now

    def _converged(self, now: Grown) -> Grown:
        for _ in range(_CLIMB):
            before, now = now, self._climbed(now.counts, _TRIAL)
            if now.merit.log_likelihood < before.merit.log_likelihood + _LEAST_GAIN:
                break
        return now

    def _climbed(self, counts: Distributions, steps: int) -> Grown:
        family, histories = self.family(len(counts.start) - self.ends), self.histories
        counts, data = self.in_capacity(counts), histories.data
        problem = Problem(
            family,
            self.data,
            self.data.weights,
            None,
            None,
            m=1,
            hints=_HINTS,
            stationary=family.template.stationary,
        )
        start = np.asarray(pack(counts), problem.dtype)
        found, states, forecasts = jax.device_get(_em(problem, start, np.int32(steps)))
        counts = family.unpack(found.counts.astype(float))
        counts, weights = (
            clones.only(counts, clones.in_use(counts, self.ends)),
            np.asarray(data.weights, float),
        )
        played = np.nonzero(histories.is_step[:, 1:])
        share = 1.0
        if data.rewards is not None and len(played[0]):
            share = unexplained(np.asarray(data.rewards)[played], forecasts[played], weights[played[0]])
        merit = Merit(float(weights @ found.log_probs), occam(jax.tree.leaves(counts)), share, weights.sum())
        return Grown(counts, merit, states)

    def _size(self, now: Grown) -> int:
        return len(now.counts.start) - self.ends

    @staticmethod
    def _loosened(counts: Distributions) -> Distributions:
        return jax.tree.map(lambda table: table + _LOOSENING, counts)


def _capacity(states: int) -> int:
    return max(capacity_for(states), _LEAST_CAPACITY)


@eqx.filter_jit
def _em(problem: Problem, start: Any, steps: Any) -> tuple[Candidate, Array, Float[Array, "N H"]]:
    """Also each step's likeliest state and expected reward, by what a policy would have seen before it."""
    found = expectation_maximisation(problem, start, steps)
    tables, data = problem.family.tables(found.params), dataclasses.replace(problem.data, rewards=None)
    by_state, size = tables.step_reward(), _CHUNK

    def add_chunk(number: Array, done: tuple[Array, Array]) -> tuple[Array, Array]:
        chunk = jax.tree.map(lambda field: field.reshape(-1, size, *field.shape[1:])[number], data)
        probs, symbols, _ = evidence_in(tables, chunk)
        filtered = beliefs(probs, symbols, plain_forward(probs, symbols), False)  # [H + 1, S, N]
        paid = by_state[jnp.arange(data.horizon) % len(by_state), chunk.actions.clip(0)]
        forecasts = jnp.sum(jnp.moveaxis(filtered[:-1], -1, 0) * paid, -1)
        return done[0].at[number].set(filtered.argmax(1).T), done[1].at[number].set(forecasts)

    shape, used = (len(data) // size, size), -(-jnp.count_nonzero(data.weights) // size)
    blank = jnp.zeros((*shape, data.horizon + 1), int), jnp.zeros((*shape, data.horizon), tables.dtype)
    states, forecasts = jax.lax.fori_loop(0, used, add_chunk, blank)
    return found, states.reshape(len(data), -1), forecasts.reshape(len(data), -1)
