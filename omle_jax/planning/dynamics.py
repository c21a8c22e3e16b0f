"""A model on the host in float64, for the planners whose sets of beliefs change size at every step."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from omle_jax.core.errors import InputError
from omle_jax.core.tracing import in_float64
from omle_jax.inference.tables import StateSystem
from omle_jax.planning.beliefs import Beliefs, normalised, weighted

_LEAST_SPARSE_STATES, _MOST_FILLED = 128, 1 / 16  # for a sparse matrix to be the faster
_PROBED_STEPS = 16


class Branches(NamedTuple):
    """Every (belief, action, observation) of positive probability, and the belief that it leads to."""

    parent: Int[np.ndarray, " C"]
    action: Int[np.ndarray, " C"]
    observation: Int[np.ndarray, " C"]
    probability: Float[np.ndarray, " C"]
    belief: Beliefs


@dataclass(frozen=True)
class Step:
    """One action step of a model."""

    transition: list[Any]  # [S, S] for each action, dense or sparse
    emission: Float[np.ndarray, "A O S"]
    reward: Float[np.ndarray, "A S"]
    discount: float

    def predicted(self, beliefs: Float[np.ndarray, "N S"]) -> Float[np.ndarray, "A N S"]:
        return np.stack([beliefs @ moves for moves in self.transition])

    def backed_up(self, action: int, arriving: Float[np.ndarray, "... S"]) -> Float[np.ndarray, "... S"]:
        """The value of an action in each state, given that of arriving in each."""
        return self.reward[action] + self.discount * (self.transition[action] @ arriving.T).T

    @cached_property
    def joint(self) -> sparse.csr_array:
        """[S, A · O · S]: the probability of each observation and next state."""
        parts = [
            sparse.csr_array(moves) @ sparse.hstack([sparse.diags_array(each) for each in shown], "csr")
            for moves, shown in zip(self.transition, self.emission, strict=True)
        ]
        return sparse.hstack(parts, "csr")

    @cached_property
    def shown(self) -> list[sparse.csr_array]:
        """The emission, as [S, O] for each action."""
        return [sparse.csr_array(each.T) for each in self.emission]

    @cached_property
    def showing(self) -> Beliefs:
        """[A · O, S]: the emission's rows."""
        return _lightest(self.emission.reshape(-1, self.emission.shape[2]))

    def in_best_form(self, beliefs: Float[np.ndarray, "N S"]) -> Beliefs:
        """As a sparse matrix, if the beliefs that follow these hold few of many states."""
        if not all(map(sparse.issparse, self.transition)):
            return beliefs
        later, rng, filled = beliefs.mean(0), np.random.default_rng(0), []
        for action in rng.integers(len(self.transition), size=_PROBED_STEPS):
            masses = self.emission[action] * (later @ self.transition[action])
            later = masses[rng.choice(len(masses), p=masses.sum(1) / masses.sum())]
            filled.append(np.mean(later > 0))
        return sparse.csr_array(beliefs) if np.mean(filled[_PROBED_STEPS // 2 :]) <= _MOST_FILLED else beliefs

    def branches(self, beliefs: Beliefs, actions: Int[np.ndarray, " N"] | None = None) -> Branches:
        """Those of every action, or of one for each belief."""
        if sparse.issparse(beliefs):
            return self._sparse_branches(beliefs, actions)
        if actions is not None:
            return self._own_branches(beliefs, actions)
        predicted = self.predicted(beliefs)
        probabilities = predicted @ np.swapaxes(self.emission, 1, 2)
        action, parent, observation = possible = np.nonzero(probabilities > np.finfo(float).tiny)
        mass = predicted[action, parent]
        mass *= self.emission[action, observation]
        mass /= probabilities[possible][:, None]
        return Branches(parent, action, observation, probabilities[possible], mass)

    def _own_branches(self, beliefs: Float[np.ndarray, "N S"], actions: Int[np.ndarray, " N"]) -> Branches:
        predicted, probabilities = np.empty_like(beliefs), np.empty((len(beliefs), self.emission.shape[1]))
        for action in set(actions.tolist()):
            own = actions == action
            predicted[own] = after = beliefs[own] @ self.transition[action]
            probabilities[own] = after @ self.emission[action].T
        parent, observation = possible = np.nonzero(probabilities > np.finfo(float).tiny)
        mass = weighted(
            predicted[parent] * self.emission[actions[parent], observation], 1 / probabilities[possible]
        )
        return Branches(parent, actions[parent], observation, probabilities[possible], mass)

    def _sparse_branches(self, beliefs: Beliefs, actions: np.ndarray | None) -> Branches:
        (count, observations, states), found = self.emission.shape, beliefs @ self.joint
        found.sort_indices()
        parents = np.repeat(np.arange(found.shape[0]), np.diff(found.indptr))
        outcomes, arrivals = np.divmod(found.indices, states)
        is_kept = found.data > np.finfo(float).tiny
        if actions is not None:
            is_kept &= outcomes // observations == actions[parents]
        cells, mass = (parents * count * observations + outcomes)[is_kept], found.data[is_kept]
        firsts = np.flatnonzero(np.diff(cells, prepend=-1))
        rows = sparse.csr_array(
            (mass, arrivals[is_kept], np.append(firsts, len(mass))), (len(firsts), states)
        )
        probability, places = (
            rows.sum(1),
            np.unravel_index(cells[firsts], (found.shape[0], count, observations)),
        )
        return Branches(*places, probability, weighted(rows, 1 / probability))  # type: ignore[call-arg]

    def action_values(
        self, beliefs: Beliefs, branches: Branches, later: Float[np.ndarray, " C"]
    ) -> Float[np.ndarray, "N A"]:
        """Each action's value at each belief, given the value that follows each branch."""
        now = beliefs @ self.reward.T
        cell = branches.parent * len(self.reward) + branches.action
        return now + self.discount * np.bincount(cell, branches.probability * later, now.size).reshape(
            now.shape
        )


class Dynamics(NamedTuple):
    steps: list[Step]
    first_outcomes: Float[np.ndarray, "O+1 S"]  # P(o_0, s_0), with a last row for a missing o_0
    first_emission: Float[np.ndarray, "O+1 S"]  # P(o_0 | s_0)
    first_reward: float

    @classmethod
    def of(cls, tables: StateSystem, horizon: int, discount: float) -> "Dynamics":
        host = in_float64(tables)
        if not all(np.isfinite(table).all() for table in jax.tree.leaves(host)):
            raise InputError("the model has a probability or a reward that is not finite")
        start, transition, emission, shown, _ = host.probs.on_host()
        by_step = [host.transitions()] if tables.horizon is None else transition

        def step(t: int) -> Step:
            moves = [_lightest(normalised(each)) for each in by_step[t]]
            seen = np.broadcast_to(emission[t], (tables.actions, *emission.shape[2:]))
            on_arrival = [
                matrix @ each
                for matrix, each in zip(moves, seen @ host.rewards.by_observation[t], strict=True)
            ]
            reward = host.rewards.by_state[t] + on_arrival
            return Step(moves, np.ascontiguousarray(np.swapaxes(seen, 1, 2)), reward, discount)

        own = [step(t) for t in range(min(horizon, len(by_step)))]
        first = np.zeros((tables.observations + 1, tables.states))
        if shown is None:
            first[-1] = 1
        else:
            first[:-1] = shown.T
        steps = own * horizon if tables.horizon is None else own
        return cls(steps, first * start, first, float(host.rewards.first @ first[:-1] @ start))

    def roots(self) -> tuple[Float[np.ndarray, "R S"], Float[np.ndarray, " R"]]:
        """The beliefs before the first action, and their probabilities."""
        first = self.first_outcomes[self.first_outcomes.any(1)]
        return first / first.sum(1, keepdims=True), first.sum(1)


def _lightest(matrix: Any) -> Any:
    is_sparse = matrix.shape[1] >= _LEAST_SPARSE_STATES and (matrix != 0).sum() <= _MOST_FILLED * math.prod(
        matrix.shape
    )
    return sparse.csr_array(matrix) if is_sparse else matrix.toarray() if sparse.issparse(matrix) else matrix
