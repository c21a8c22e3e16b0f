"""Planning on predictive states, which have no corners for the bounds of a belief."""

import jax
import numpy as np

from omle_jax.core.batching import capacity_for
from omle_jax.core.policy import Policy
from omle_jax.core.tracing import at_step, in_float64
from omle_jax.inference.operators import Operators
from omle_jax.planning.point_based import plan_graph

_MOST_BRANCH_ENTRIES = 2**23  # states × A × O × S of one step
_NARROWEST, _WIDEST, _PASSES = 16, 256, 4


def policy_and_upper_bound(system: Operators, horizon: int, discount: float) -> tuple[Policy, float]:
    """The point-based planner's policy, and a value that no policy can exceed."""
    upper_bound, widest = _by_enumeration(system, horizon, discount)
    width = min(capacity_for(max(widest, _NARROWEST)), _WIDEST)
    return _planned(system, horizon, discount, width), upper_bound


@jax.jit(static_argnums=(1, 2, 3))
def _planned(system: Operators, horizon: int, discount: float, width: int) -> Policy:
    return plan_graph(system, horizon, discount, width, _PASSES).policy


def _by_enumeration(system: Operators, horizon: int, discount: float) -> tuple[float, int]:
    """The optimum, and the most states at any step. Once those are too many, later steps pay their most."""
    host, reward = in_float64((system, system.step_reward()))
    matrices, rounding = host.matrices.sum(2), np.finfo(system.dtype).eps

    def distinct(t: int, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The different states among these, and the probability and the state of each."""
        probabilities = mass @ at_step(host.totals, t)
        probabilities[probabilities < rounding] = 0
        states = mass / np.where(probabilities > 0, probabilities, np.inf)[..., None]
        flat = states.reshape(-1, system.states)
        _, first, which = np.unique(np.round(flat / (16 * rounding)), True, True, axis=0)
        return flat[first], probabilities, which.reshape(probabilities.shape)

    layers = [distinct(0, host.opening)]
    while (
        len(layers) < horizon
        and len(layers[-1][0]) * matrices[0].size // system.states <= _MOST_BRANCH_ENTRIES
    ):
        layers.append(distinct(len(layers), layers[-1][0] @ at_step(matrices, len(layers) - 1)))
    beyond = sum(
        discount ** (t - len(layers)) * at_step(host.highest_reward, t) for t in range(len(layers), horizon)
    )
    onward = np.full((system.actions, 1), beyond)
    for t, (states, probabilities, which) in reversed(list(enumerate(layers))):
        best = np.max(at_step(reward, t) @ states.T + discount * onward, axis=0)
        onward = np.sum(probabilities * best[which], axis=1 if t else 0)
    return float(onward + system.start_reward()), max(len(states) for states, _, _ in layers)
