"""A policy run straight from its NumPy tables, without the checks that `Policy` makes at every step."""

from bisect import bisect_left
from functools import partial
from typing import Any

import numpy as np

from omle_jax.core.draws import uniform_at
from omle_jax.core.policy import Policy
from omle_jax.core.running import Memory, action_at, followed


class Walker:
    """It makes the same draws as `start_from`, `act` and `update`, of a policy without labels."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._node_at = partial(type(policy).node_at, policy)  # Equinox's bound methods are slow to call
        self._probs, self._successors = np.asarray(policy.action_probs), np.asarray(policy.successors)
        self._stride, self._sees_vectors = int(not policy.is_endless), policy.regions is not None
        self._is_blind = policy.observations is None
        possible = self._probs > 0
        self._only = np.where(possible.sum(-1) == 1, possible.argmax(-1), -1)
        self._choices: dict[tuple[int, int], tuple[list[int], list[float], Any]] = {}

    def start(self, seen: Any, seed: int) -> None:
        memory = self.policy.start_from(seen, seed)
        self._step, self._node, self._entry, self._seed = map(int, memory)

    def act(self) -> int:
        place = self._step * self._stride, self._node
        if (action := self._only.item(place)) >= 0:
            return action
        if place not in self._choices:
            action_at(self.policy, Memory(self._step, self._node, self._entry, self._seed), None)  # checks
            actions = np.flatnonzero(self._probs[place] > 0)
            cumulative = self._probs[place].cumsum()[actions]
            self._choices[place] = actions.tolist(), cumulative.tolist(), cumulative[-1]
        choices, bounds, total = self._choices[place]
        return choices[bisect_left(bounds, float(uniform_at(self._seed, self._step + 1) * total))]

    def update(self, action: int, seen: Any) -> None:
        place = self._step * self._stride, self._node, action
        if self._sees_vectors:
            edge = followed(self.policy, self._successors[place], seen, self._entry)
        else:
            edge = self._successors.item(*place, -1 if self._is_blind else seen)
        self._step += 1
        self._node = int(self._node_at(edge, self._seed, self._step))
