"""The lower bound at one step: nodes of a policy graph, each with its exact value in every state."""

import numpy as np
from jaxtyping import Float, Int

from omle_jax.planning.dynamics import Branches, Step

LEAST_GAIN = 1e-12  # for which a node is added, as a share of the value
_PRODUCTS_AT_ONCE = 2**18


class Nodes:
    """Nodes are only ever added, so the successors that earlier steps hold stay valid."""

    def __init__(self, values: Float[np.ndarray, "N S"], observations: int) -> None:
        """Node a takes action a, and goes on to node a whatever it sees."""
        self.values = values
        self.actions = np.arange(len(values))
        self.successors = np.repeat(self.actions[:, None], observations, axis=1)

    @classmethod
    def blind(cls, steps: list[Step]) -> list["Nodes"]:
        """For each step and the end, the policies that repeat one action."""
        observations = steps[0].emission.shape[1]
        layers = [cls(np.zeros_like(steps[0].reward), observations)]
        for step in reversed(steps):
            later = (step.transition @ layers[-1].values[..., None])[..., 0]
            layers.append(cls(step.reward + step.discount * later, observations))
        return layers[::-1]

    def best(
        self, beliefs: Float[np.ndarray, "N S"]
    ) -> tuple[Int[np.ndarray, " N"], Float[np.ndarray, " N"]]:
        """The best node at each belief, and its value there."""
        blocks = np.array_split(beliefs, 1 + len(beliefs) * len(self.values) // _PRODUCTS_AT_ONCE)
        nodes = np.concatenate([np.argmax(block @ self.values.T, axis=1) for block in blocks])
        return nodes, np.sum(beliefs * self.values[nodes], axis=1)

    def back_up(self, step: Step, beliefs: np.ndarray, branches: Branches, later: "Nodes") -> None:
        """Add the best node for each belief, where it beats those that exist."""
        following, worth = later.best(branches.belief)
        by_action, known = step.action_values(beliefs, branches, worth), self.best(beliefs)[1]
        actions, improved = by_action.argmax(1), by_action.max(1) > known + LEAST_GAIN * np.abs(known)

        # An observation that is impossible at the belief gets the node for the states that could show it.
        suited = later.best(step.emission.reshape(-1, beliefs.shape[1]))[0].reshape(len(step.reward), -1)
        successors, taken = suited[actions], branches.action == actions[branches.parent]
        successors[branches.parent[taken], branches.observation[taken]] = following[taken]
        new = np.unique(np.column_stack([actions, successors])[improved], axis=0)

        actions, successors, values = new[:, 0], new[:, 1:], step.reward[new[:, 0]]
        for action in np.unique(actions):
            on_arrival = np.sum(later.values[successors[actions == action]] * step.emission[action], axis=1)
            values[actions == action] += step.discount * on_arrival @ step.transition[action].T
        self.values = np.concatenate([self.values, values])
        self.actions = np.concatenate([self.actions, actions])
        self.successors = np.concatenate([self.successors, successors])
