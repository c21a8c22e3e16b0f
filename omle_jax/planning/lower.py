"""The lower bound at one step: nodes of a policy graph, each with its exact value in every state."""

import numpy as np
from jaxtyping import Float, Int

from omle_jax.planning.backup import back_up
from omle_jax.planning.dynamics import Branches, Step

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
            values = [step.backed_up(action, later) for action, later in enumerate(layers[-1].values)]
            layers.append(cls(np.array(values), observations))
        return layers[::-1]

    def best(
        self, beliefs: Float[np.ndarray, "N S"]
    ) -> tuple[Int[np.ndarray, " N"], Float[np.ndarray, " N"]]:
        """The best node at each belief, and its value there."""
        blocks = np.array_split(beliefs, 1 + len(beliefs) * len(self.values) // _PRODUCTS_AT_ONCE)
        nodes = np.concatenate([np.argmax(block @ self.values.T, axis=1) for block in blocks])
        return nodes, np.sum(beliefs * self.values[nodes], axis=1)

    def suited(self, step: Step) -> Int[np.ndarray, "A O"]:
        return np.argmax(step.showing @ self.values.T, axis=1).reshape(len(step.reward), -1)

    def back_up(self, step: Step, beliefs: np.ndarray, branches: Branches, later: "Nodes") -> None:
        """Add the best node for each belief, where it beats those that exist."""
        new = back_up(step, beliefs, branches, later, self.best(beliefs)[1])
        self.values = np.concatenate([self.values, new.values])
        self.actions = np.concatenate([self.actions, new.actions])
        self.successors = np.concatenate([self.successors, new.successors])
