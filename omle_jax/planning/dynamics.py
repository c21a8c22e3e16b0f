"""A model on the host in float64, for the planner whose sets of beliefs change size at every step."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from omle_jax.core.errors import InputError
from omle_jax.core.tracing import at_step, in_float64
from omle_jax.inference.tables import Tables


class Branches(NamedTuple):
    """Every (belief, action, observation) of positive probability, and the belief that it leads to."""

    parent: Int[np.ndarray, " C"]
    action: Int[np.ndarray, " C"]
    observation: Int[np.ndarray, " C"]
    probability: Float[np.ndarray, " C"]
    belief: Float[np.ndarray, "C S"]


class Step(NamedTuple):
    """One action step of a model."""

    transition: Float[np.ndarray, "A S S"]
    emission: Float[np.ndarray, "A O S"]
    reward: Float[np.ndarray, "A S"]
    discount: float

    def branches(self, beliefs: Float[np.ndarray, "N S"]) -> Branches:
        predicted = beliefs @ self.transition
        probabilities = predicted @ np.swapaxes(self.emission, 1, 2)
        action, parent, observation = possible = np.nonzero(probabilities > np.finfo(float).tiny)
        mass = predicted[action, parent] * self.emission[action, observation]
        return Branches(
            parent, action, observation, probabilities[possible], mass / probabilities[possible][:, None]
        )

    def action_values(
        self, beliefs: Float[np.ndarray, "N S"], branches: Branches, later: Float[np.ndarray, " C"]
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
    def of(cls, tables: Tables, horizon: int, discount: float) -> "Dynamics":
        host = in_float64(tables)
        if not all(np.isfinite(table).all() for table in jax.tree.leaves(host)):
            raise InputError("the model has a probability or a reward that is not finite")
        start, transition, emission, shown, _ = host.probs.on_host()
        on_arrival = np.einsum("kbso,ko->kbs", emission, host.rewards.by_observation)[..., None]
        reward = host.rewards.by_state + (transition @ on_arrival)[..., 0]
        by_action = (len(emission), tables.actions, tables.observations, tables.states)
        emission = np.broadcast_to(np.ascontiguousarray(np.swapaxes(emission, 2, 3)), by_action)
        steps = [
            Step(at_step(transition, t), at_step(emission, t), at_step(reward, t), discount)
            for t in range(horizon)
        ]
        first = np.zeros((tables.observations + 1, tables.states))
        if shown is None:
            first[-1] = 1
        else:
            first[:-1] = shown.T
        return cls(steps, first * start, first, float(host.rewards.first @ first[:-1] @ start))
