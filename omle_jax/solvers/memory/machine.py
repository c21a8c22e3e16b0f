"""A fitted memory model: two context trees, and the automaton over the registers that they read."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from omle_jax.solvers.families.levels import nearest_level, reward_levels
from omle_jax.solvers.families.scores import unexplained
from omle_jax.solvers.memory.registers import FIRST, LATEST, Registers, hashes
from omle_jax.solvers.memory.trees import Steps, Tree, grown

_MOST_STATES = 512  # that the episodes visit, or twice the observations if that is more
_MOST_CELLS = 2**24  # in the tables of a model that reads the step, and so has one for each
_EPISODES_PER_STATE = 16  # of those that only predict observations, as each has to be explored
_NATS_PER_FOLD = 4.0  # the price of e times as many states
_LEAST_EFFECT = 0.02  # nats a step, by which memory must help to predict an observation


def most_observations(actions: int) -> int:
    """For which a tree's roots and their counts have room."""
    return max(math.isqrt(_MOST_CELLS // 2 // actions) - 2, 0)


class Contexts(NamedTuple):
    """The node of a tree, and the counts behind it. The axis K has a row for each step, or one for all."""

    nodes: Int[np.ndarray, "K S A"]
    counts: Float[np.ndarray, "K S A"]


@dataclass(frozen=True)
class Machine:
    """An observation is one of O symbols, or O for a missing one, or in the tree O + 1 for the end."""

    registers: Registers
    is_kept: Bool[np.ndarray, " F"]
    steps: int  # that the trees tell apart
    firsts: Float[np.ndarray, " O+1"]  # the counts of o_0
    shown: Tree
    paid: Tree
    levels: Float[np.ndarray, " R"]
    shares: Float[np.ndarray, "nodes R"]  # the counts of `paid`, with each reward shared between two levels
    visited: Int[np.ndarray, "V F"]
    unexplained: float  # the share of the rewards' variance

    @classmethod
    def of(
        cls,
        data: Any,
        actions: int,
        observations: int,
        horizon: int,
        has_clock: bool,
        forced: int | None = None,
    ) -> "Machine":
        """From `Episodes` on the host.

        `forced` is a register that both trees read even if it has not yet seemed to matter.
        """
        registers, seen = (
            Registers(actions, observations),
            np.where(data.observations < 0, observations, data.observations),
        )
        rows = [registers.started(seen[:, 0])]
        for step in range(data.horizon - 1):
            rows.append(registers.updated(rows[-1], data.actions[:, step], seen[:, step + 1]))
        episode, t = played = np.nonzero((data.actions >= 0) & (data.weights[:, None] > 0))
        held, weights = np.array(rows)[t, episode], np.asarray(data.weights, float)[episode]
        steps = _steps(held, data.actions[played], t * has_clock, actions)
        is_end = data.terminated[episode] & (t + 1 == np.sum(data.actions >= 0, 1)[episode])
        rewards = np.zeros(len(t), np.float32) if data.rewards is None else np.asarray(data.rewards)[played]
        levels = np.unique(reward_levels(rewards, weights).values)

        roots, budget = (observations + 1) * actions, _Budget(registers, held, horizon)
        # The rewards choose first: likelihood alone would spend the states on what no value depends on.
        level = np.asarray(nearest_level(levels, rewards))
        paid = grown(steps, level, weights, (roots, len(levels)), budget.price, 0, forced)
        budget.keep(paid)
        budget.most = min(budget.most, max(int(data.weights.sum()) // _EPISODES_PER_STATE, 4 * observations))
        after = np.where(is_end, observations + 1, seen[episode, t + 1])
        shown = grown(steps, after, weights, (roots, observations + 2), budget.price, _LEAST_EFFECT, forced)
        budget.keep(shown)

        shares = _shares(paid, leaves := paid.leaves(steps)[0], rewards, weights, levels)
        forecasts = (shares @ levels / np.maximum(shares.sum(1), 1e-300))[leaves]
        firsts = np.bincount(seen[:, 0], data.weights, observations + 1)
        visited = _distinct(held * budget.is_kept)
        return cls(
            registers,
            budget.is_kept,
            horizon if budget.reads_clock else 1,
            firsts,
            shown,
            paid,
            levels.astype(float),
            shares,
            visited,
            unexplained(rewards, forecasts, weights),
        )

    @property
    def has_end(self) -> bool:
        return bool(self.shown.counts[:, -1].any())

    @property
    def is_complete(self) -> bool:
        """Whether its memory explains every reward, or nothing at all is left to chance."""
        return self.paid.is_sure and (self.shown.is_sure or bool(self.paid.splits))

    @property
    def may_hide_states(self) -> bool:
        """Of any use. Nor does it before a reward, or if the observation alone has proved to be the state."""
        is_markov = self.is_kept.sum() == 1 and self.firsts[:-1].any()
        return bool(self.levels.any()) and not (self.is_complete or is_markov)

    @property
    def cues(self) -> tuple[int | None, ...]:
        """The observations whose having been seen, or for None the first, is all that the rewards recall."""
        read, flags = sorted({split.column for split in self.paid.splits}), self.registers.flags
        if not all(each == FIRST or flags.start <= each < flags.stop for each in read):
            return ()
        return tuple(None if each == FIRST else each - flags.start for each in read)

    @property
    def worth_a_try(self) -> list[int]:
        """Registers that could matter before the data point to them, the likelier ones twice."""
        registers, shown = self.registers, self.shown.counts[self.shown.is_leaf, :-2].sum(0)
        rarest = [registers.flags.start + int(np.argmin(np.where(shown > 0, shown, np.inf)))]
        likelier = [registers.lags.start, *rarest * (registers.size > registers.flags.start)]
        first = [FIRST] * int(np.count_nonzero(self.firsts) > 1)
        return [*likelier, *first, registers.taken.start, *likelier, registers.lags.start + 1]

    @cached_property
    def states(self) -> Int[np.ndarray, "S F"]:
        """Those that were visited, and then as many as there is room for of those that they can lead to."""
        found = latest = self.visited
        most = min(
            len(found) + _MOST_STATES, math.isqrt(_MOST_CELLS // (self.steps * self.registers.actions))
        )
        while len(latest) and (room := most - len(found)) > 0:
            is_possible = np.zeros(
                (len(latest), self.registers.actions, self.registers.observations + 1), bool
            )
            for nodes in np.unique(self.contexts(self.shown, latest).nodes, axis=0):
                is_possible |= self.shown.counts[nodes, :-1] > 0
            state, action, seen = np.nonzero(is_possible)
            latest = _distinct(self.registers.updated(latest[state], action, seen) * self.is_kept)
            latest = latest[~np.isin(hashes(latest), hashes(found))][:room]
            found = np.concatenate([found, latest])
        return found

    @cached_property
    def successors(self) -> tuple[Int[np.ndarray, "U A O+1"], Int[np.ndarray, " S"]]:
        """The distinct tables of next states, and each state's. States differ only by what they pass on."""
        (actions, observations), states = self.registers, self.states
        passed_on = self.registers.updated(states, 0, np.full(len(states), observations)) * self.is_kept
        _, firsts, table = np.unique(hashes(passed_on), return_index=True, return_inverse=True)
        state, action, seen = np.indices((len(firsts), actions, observations + 1)).reshape(3, -1)
        after = self.registers.updated(states[firsts[state]], action, seen)
        return self._nearest(after).reshape(len(firsts), actions, -1), table

    @cached_property
    def entries(self) -> Int[np.ndarray, " O+1"]:
        return self._nearest(self.registers.started(np.arange(self.registers.observations + 1)))

    def contexts(self, tree: Tree, states: np.ndarray | None = None) -> Contexts:
        states = self.states if states is None else states
        steps = self.steps if any(split.column == self.registers.size for split in tree.splits) else 1
        t, state, action = np.indices(shape := (steps, len(states), self.registers.actions)).reshape(3, -1)
        nodes, counts = tree.leaves(_steps(states[state], action, t, self.registers.actions))
        return Contexts(nodes.reshape(shape), counts.reshape(shape))

    def _nearest(self, rows: Int[np.ndarray, "n F"]) -> Int[np.ndarray, " n"]:
        """Each row's state, or one that shares its lasting registers, or its observation, or else -1."""
        found = np.full(len(rows), -1)
        for columns in (np.flatnonzero(mask & self.is_kept) for mask in self.registers.coarser()):
            known, firsts = np.unique(hashes(self.states[:, columns]), return_index=True)
            places = np.searchsorted(known, own := hashes(rows[:, columns])).clip(max=len(known) - 1)
            found = np.where((found < 0) & (known[places] == own), firsts[places], found)
        return found


class _Budget:
    """The registers in use, and what it would cost in states to read another."""

    def __init__(self, registers: Registers, held: Int[np.ndarray, "n F"], horizon: int) -> None:
        self.horizon, self.reads_clock = horizon, False
        self.most = max(_MOST_STATES, 2 * registers.observations)
        self.registers, self.held, self.is_kept = registers, held, registers.behind(LATEST)
        self.sizes: dict[bytes, int] = {}

    def keep(self, tree: Tree) -> None:
        self.is_kept = self._with(columns := [split.column for split in tree.splits])
        self.reads_clock |= self.registers.size in columns

    def price(self, column: int, used: list[int]) -> float:
        before, after = (self._states(self._with(columns)) for columns in (used, [*used, column]))
        is_too_many = after > max(before, self.most)
        if self.reads_clock or self.registers.size in (column, *used):
            is_too_many |= self.horizon * self.registers.actions * after**2 > _MOST_CELLS
        return np.inf if is_too_many else _NATS_PER_FOLD * np.log(after / before)

    def _with(self, columns: list[int]) -> Bool[np.ndarray, " F"]:
        return np.any(
            [self.is_kept, *(self.registers.behind(each) for each in columns if each < self.registers.size)],
            axis=0,
        )

    def _states(self, is_kept: Bool[np.ndarray, " F"]) -> int:
        if (key := is_kept.tobytes()) not in self.sizes:
            self.sizes[key] = len(np.unique(hashes(self.held[:, is_kept])))
        return self.sizes[key]


def _shares(
    tree: Tree, leaves: np.ndarray, rewards: np.ndarray, weights: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Each leaf keeps the mean of its own rewards."""
    places = np.interp(rewards, levels, np.arange(len(levels)))
    places = np.where(np.abs(places - places.round()) < 1e-5, places.round(), places)
    shares, lower = tree.counts * ~tree.is_leaf[:, None], places.astype(int)
    for level, share in ((lower, 1 - places % 1), (np.minimum(lower + 1, len(levels) - 1), places % 1)):
        shares += np.bincount(leaves * len(levels) + level, weights * share, shares.size).reshape(
            shares.shape
        )
    return shares


def _steps(held: np.ndarray, action: np.ndarray, t: np.ndarray, actions: int) -> Steps:
    return Steps(
        held[:, LATEST].astype(int) * actions + action, np.column_stack([held, t.astype(held.dtype)])
    )


def _distinct(rows: Int[np.ndarray, "n F"]) -> Int[np.ndarray, "V F"]:
    """The commonest first."""
    _, firsts, counts = np.unique(hashes(rows), return_index=True, return_counts=True)
    return rows[firsts[np.argsort(-counts, kind="stable")]]
