"""From the nodes that a search has made to a compact policy with a successor for everything."""

import jax
import numpy as np
from jaxtyping import Float, Int

from omle_jax.core.policy import Policy
from omle_jax.planning.backup import LEAST_GAIN
from omle_jax.planning.dynamics import Dynamics, Step
from omle_jax.planning.lower import Nodes

_HUBS = 48  # the nodes of a step that are open to an episode which has left the plan
_OFF_PLAN_WEIGHT = 1e-3
_SURPRISE = 1e-12  # the weight of each state that the model rules out


def extract_policy(dynamics: Dynamics, layers: list[Nodes]) -> Policy:
    """The graph of the best first nodes.

    What they can reach is kept exactly, so the policy's value is the lower bound. Another action, or a
    missing or impossible observation, leads to the hub that best suits the belief that reaches the node.
    """
    start = dynamics.first_outcomes.sum(0)
    arrivals = _informative(dynamics.first_emission) * (start + _SURPRISE)
    arrivals *= np.where(dynamics.first_outcomes.any(1, keepdims=True), 1, _OFF_PLAN_WEIGHT)
    wary, (best, worth) = layers[0].best(arrivals)[0], layers[0].best(dynamics.first_outcomes)
    # A surprise may only break ties, however large the penalty in a state that is ruled out.
    is_tied = np.sum(dynamics.first_outcomes * layers[0].values[wary], axis=1) >= worth - LEAST_GAIN * abs(
        worth
    )
    kept, entries = np.unique(np.where(is_tied, wary, best), return_inverse=True)
    mass, possible = np.zeros((len(kept), len(start))), np.zeros((len(kept), len(start)), bool)
    np.add.at(mass, entries, arrivals)
    np.logical_or.at(possible, entries, dynamics.first_outcomes > 0)

    choices, successors = [], []
    for step, nodes, later in zip(dynamics.steps, layers[:-1], layers[1:], strict=True):
        actions = nodes.actions[kept]
        following = _best_hubs(step, mass, actions, later)
        reached = step.predicted(possible * 1.0)[actions, np.arange(len(kept))] > 0
        outcomes = reached[:, None] & (step.emission > 0)[actions]
        node, seen = np.nonzero(outcomes.any(2))
        following[node, actions[node], seen] = nodes.successors[kept[node], seen]
        kept, following = np.unique(following, return_inverse=True)
        possible = np.zeros((len(kept), len(start)), bool)
        np.logical_or.at(possible, following[node, actions[node], seen], outcomes[node, seen])
        mass = _arriving(step, mass, actions, following, len(kept))
        choices.append(np.eye(len(step.reward))[actions])
        successors.append(following.astype(np.int32))
    successors[-1][:] = 0

    width = max(map(len, choices))
    action_probs, linked = (
        np.stack([np.resize(layer, (width, *layer.shape[1:])) for layer in each])
        for each in (choices, successors)
    )
    arrays = jax.device_put((action_probs, linked, entries[None].astype(np.int32), np.ones(1)))
    return Policy(*arrays, discount=dynamics.steps[0].discount)


def _factors(step: Step) -> Float[np.ndarray, "A O+1 S"]:
    return _informative(np.pad(step.emission, ((0, 0), (0, 1), (0, 0))))


def _informative(emission: Float[np.ndarray, "... S"]) -> Float[np.ndarray, "... S"]:
    """What each observation says of the state. One that no state shows is taken as missing."""
    return np.where(emission.any(-1, keepdims=True), emission, 1)


def _predicted(step: Step, mass: np.ndarray, actions: np.ndarray) -> Float[np.ndarray, "A N S"]:
    on_plan = np.arange(len(step.reward))[:, None] == actions
    predicted = step.predicted(mass) * np.where(on_plan, 1, _OFF_PLAN_WEIGHT)[..., None]
    return predicted + _SURPRISE * predicted.sum(2, keepdims=True)


def _best_hubs(step: Step, mass: np.ndarray, actions: np.ndarray, later: Nodes) -> Int[np.ndarray, "N A O+1"]:
    predicted, factors = _predicted(step, mass, actions), _factors(step)
    busiest = np.argsort(-mass.sum(1))[:_HUBS]
    outcomes = (predicted[:, busiest, None] * factors[:, None]).reshape(-1, mass.shape[1])
    demand = np.bincount(later.best(outcomes)[0], outcomes.sum(1))
    hubs = np.argsort(-demand)[: min(_HUBS, max(1, np.count_nonzero(demand)))]
    worths = (
        np.tensordot(each, factor[:, None] * later.values[hubs], (1, 2))
        for each, factor in zip(predicted, factors, strict=True)
    )
    return np.stack([hubs[worth.argmax(2)] for worth in worths], axis=1)


def _arriving(
    step: Step, mass: np.ndarray, actions: np.ndarray, following: np.ndarray, count: int
) -> np.ndarray:
    """The mass over states at each of the next nodes, kept from underflow: only its direction matters."""
    predicted, factors = _predicted(step, mass, actions), _factors(step)
    factors[:, -1] *= _OFF_PLAN_WEIGHT
    arriving = np.zeros((count, mass.shape[1]))
    for action, factor in enumerate(factors):
        np.add.at(arriving, following[:, action], predicted[action, :, None] * factor)
    total = np.maximum(arriving.sum(1, keepdims=True), np.finfo(float).tiny)
    return arriving / total * np.maximum(total / total.sum(), 1e-100)
