"""A memory model as a POMDP, whose every state shows the observation that it holds."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from omle_jax.core.labels import END, Names, or_numbers
from omle_jax.core.limits import check_size
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families.penalties import floor_beside
from omle_jax.solvers.families.scores import Merit, occam
from omle_jax.solvers.memory.machine import Machine
from omle_jax.solvers.memory.registers import LATEST


class Counted(NamedTuple):
    model: POMDP
    merit: Merit
    parameters: int
    untried: int  # pairs of a state and an action


def as_pomdp(machine: Machine, names: Names, reward: np.ndarray | None = None) -> Counted:
    """`reward` [O] is a table by observation that explains every reward, if there is one."""
    (actions, symbols), size = machine.registers, len(machine.states)
    has_end, latest = machine.has_end, machine.states[:, LATEST]
    labels = or_numbers(names.observations, symbols) if has_end else names.observations
    labels = (*labels, END) if labels and has_end and END not in labels else labels
    check_size("the transition table", machine.steps, actions, size + has_end, size + has_end)
    floor = floor_beside(machine.levels, reward)

    emission = np.zeros((size + has_end, len(labels or ()) or symbols))
    emission[:size, :symbols] = np.where(
        latest[:, None] < symbols, latest[:, None] == np.arange(symbols), 1 / symbols
    )
    emission[:size] += floor * (np.array(labels or range(symbols), object) != END)
    if labels and has_end:
        emission[size, labels.index(END)] = 1
    start = np.bincount(machine.entries.clip(0), machine.firsts, size + has_end)
    shows_first, is_by_step = bool(machine.firsts[:-1].any()), machine.steps > 1
    emitters = ((machine.steps + shows_first,) if is_by_step else ()) + (() if shows_first else (actions,))

    def tied_or_not(table: np.ndarray) -> np.ndarray:
        return np.broadcast_to(table, (machine.steps, *table.shape[1:])) if is_by_step else table[0]

    paid: dict[str, Any] = {}
    if reward is not None:
        paid = {"reward": np.broadcast_to(reward, (machine.steps + 1, symbols)) if is_by_step else reward}
    elif machine.levels.any():
        levels, probs = _rewards(machine, has_end, floor)
        paid = {"reward_values": levels, "reward_probs": tied_or_not(probs)}
    model = POMDP.from_probs(
        _floored(start / start.sum(), size, floor),
        tied_or_not(_transition(machine, has_end, floor)),
        np.broadcast_to(emission, (*emitters, *emission.shape)),
        stationary=not is_by_step,
        state_names=(*or_numbers(None, size), END) if has_end else None,
        action_names=names.actions,
        observation_names=labels,
        **paid,
    )
    model = dataclasses.replace(model, interpolates_rewards="reward_values" in paid)
    parameters = sum(each.size - len(each) for each in _rows(machine, reward is None))
    untried = int(np.sum(machine.contexts(machine.shown).counts.sum(0) == 0))
    return Counted(model, merit_of(machine, reward is None), parameters, untried)


def merit_of(machine: Machine, scores_rewards: bool) -> Merit:
    rows = _rows(machine, scores_rewards)
    total = sum(scipy.special.xlogy(each, each / each.sum(1, keepdims=True)).sum() for each in rows)
    return Merit(float(total), occam(rows), machine.unexplained, machine.firsts.sum())


def _rows(machine: Machine, scores_rewards: bool) -> list[Float[np.ndarray, "rows outcomes"]]:
    counts = [machine.firsts[None], machine.shown.counts[machine.shown.is_leaf]]
    counts += [machine.shares[machine.paid.is_leaf]] * scores_rewards
    return [each[each.any(1)][:, each.any(0)] for each in counts]


def _transition(machine: Machine, has_end: bool, floor: float) -> Float[np.ndarray, "K A S S"]:
    """An action that was never tried stays put, or ends the episode if that is worth less."""
    (tables, table), nodes = machine.successors, machine.contexts(machine.shown).nodes
    size, following = len(table), np.pad(tables.clip(0), ((0, 0), (0, 0), (0, 1)), constant_values=len(table))
    moves = np.zeros((len(nodes), nodes.shape[2], size + has_end, size + has_end), np.float32)
    for t, own in enumerate(nodes):
        state, action, seen = np.nonzero(probs := machine.shown.probs[own])
        np.add.at(
            moves[t], (action, state, following[table[state], action, seen]), probs[state, action, seen]
        )
    is_stop = has_end and machine.levels[0] > 0
    untried = np.eye(size + has_end, dtype=np.float32)[[size] * (size + 1) if is_stop else slice(None)]
    moves += untried * ~moves.any(3, keepdims=True)
    moves[:, :, :size] = _floored(moves[:, :, :size], size + has_end, floor)
    return moves


def _rewards(
    machine: Machine, has_end: bool, floor: float
) -> tuple[Float[np.ndarray, " R"], Float[np.ndarray, "K A S R"]]:
    """An action that was never tried pays the least that was seen."""
    levels = np.union1d(machine.levels, [0.0] * has_end)
    shares = np.zeros((len(machine.shares), len(levels)))
    shares[:, np.searchsorted(levels, machine.levels)] = machine.shares
    shares[~shares.any(1), np.searchsorted(levels, machine.levels[0])] = 1
    probs = _floored(shares / shares.sum(1, keepdims=True), len(levels), floor)[
        machine.contexts(machine.paid).nodes.swapaxes(1, 2)
    ]
    ended = np.broadcast_to(levels == 0, (*probs.shape[:2], int(has_end), len(levels)))
    return levels, np.concatenate([probs, ended], axis=2)


def _floored(probs: np.ndarray, count: int, floor: float) -> np.ndarray:
    return probs + np.float32(floor) * (np.arange(probs.shape[-1]) < count)
