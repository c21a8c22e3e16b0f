"""The point-based backup, for a batch of beliefs: the best node for each, made of nodes that exist."""

from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from omle_jax.planning.beliefs import Beliefs
from omle_jax.planning.dynamics import Branches, Step

LEAST_GAIN = 1e-12  # for which a node is added, as a share of the value


class Later(Protocol):
    """The nodes that a new one may lead to."""

    @property
    def values(self) -> Float[np.ndarray, "K S"]: ...

    def best(self, beliefs: Beliefs) -> tuple[Int[np.ndarray, " N"], Float[np.ndarray, " N"]]:
        """The best node at each belief, and its value there."""

    def suited(self, step: Step) -> Int[np.ndarray, "A O"]:
        """For each observation, the best node for the states that could show it."""


class Graph(NamedTuple):
    """Nodes of a policy graph, with their alpha vectors."""

    actions: Int[np.ndarray, " N"]
    successors: Int[np.ndarray, "N O"]
    values: Float[np.ndarray, "N S"]


def best_choices(step: Step, beliefs: Beliefs, branches: Branches, later: Later) -> tuple[np.ndarray, ...]:
    """Each belief's best action, its successors, and the value of that node there."""
    following, worth = later.best(branches.belief)
    by_action = step.action_values(beliefs, branches, worth)
    successors, taken = (
        later.suited(step)[actions := by_action.argmax(1)],
        branches.action == actions[branches.parent],
    )
    successors[branches.parent[taken], branches.observation[taken]] = following[taken]
    return actions, successors, by_action.max(1)


def back_up(
    step: Step, beliefs: Beliefs, branches: Branches, later: Later, to_beat: Float[np.ndarray, " N"]
) -> Graph:
    """The distinct best nodes for those beliefs at which they are worth more than `to_beat`."""
    actions, successors, worth = best_choices(step, beliefs, branches, later)
    is_better = worth > to_beat + LEAST_GAIN * np.abs(to_beat)
    new = {row.tobytes(): row for row in np.column_stack([actions, successors])[is_better]}
    rows = np.array(list(new.values()), int).reshape(-1, 1 + successors.shape[1])
    return Graph(rows[:, 0], rows[:, 1:], node_values(step, rows[:, 0], rows[:, 1:], later.values))


def node_values(
    step: Step, actions: np.ndarray, successors: np.ndarray, later: np.ndarray
) -> Float[np.ndarray, "N S"]:
    values = np.empty((len(actions), later.shape[1]))
    for action in set(actions.tolist()):
        own = actions == action
        values[own] = step.backed_up(
            action, np.einsum("nos,os->ns", later[successors[own]], step.emission[action])
        )
    return values
