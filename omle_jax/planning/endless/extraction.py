"""From a policy graph's own edges to a policy with a successor for everything."""

import jax
import numpy as np
from jaxtyping import Int

from omle_jax.core.policy import Policy
from omle_jax.planning.backup import Graph
from omle_jax.planning.beliefs import summed
from omle_jax.planning.dynamics import Dynamics, Step
from omle_jax.planning.endless.envelope import Envelope
from omle_jax.planning.endless.graphs import Mass, heaviest, occupancy
from omle_jax.planning.result import Plan

_HUBS = 256  # the busiest nodes, which are open to an episode that has left the plan
_MOST_ENTRIES = 2**23


def plan_of(dynamics: Dynamics, graph: Graph, upper_bound: float) -> Plan:
    worths = dynamics.first_outcomes[dynamics.first_outcomes.any(1)] @ graph.values.T
    policy, value = (
        policy_of(dynamics, graph, worths.argmax(1)),
        dynamics.first_reward + float(worths.max(1).sum()),
    )
    return Plan(policy, value, max(value, upper_bound), graph.values, graph.actions)


def policy_of(dynamics: Dynamics, graph: Graph, firsts: Int[np.ndarray, " R"]) -> Policy:
    """`firsts` are the nodes at the roots. Another action, or a gap, leads to the best hub."""
    step, is_possible = dynamics.steps[0], dynamics.first_outcomes.any(1)
    first = step.in_best_form(dynamics.first_outcomes[is_possible])
    busiest = heaviest(occupancy(step, graph, summed(first, firsts)), _HUBS, _MOST_ENTRIES)
    hubs, branching = Envelope(graph.values[busiest[0]], busiest[0]), step.emission[..., 0].size
    successors = _off_plan(
        step, hubs, heaviest(busiest, _HUBS, _MOST_ENTRIES // branching), len(graph.actions)
    )
    successors[np.arange(len(successors)), graph.actions, :-1] = graph.successors

    start = dynamics.first_outcomes.sum(0)
    entries = hubs.best(
        np.where(dynamics.first_emission.any(1, keepdims=True), dynamics.first_emission, 1) * (start + 1e-12)
    )
    entries[is_possible] = firsts
    arrays = (
        np.eye(len(step.reward))[graph.actions][None],
        successors[None],
        entries[None].astype(np.int32),
        np.ones(1),
    )
    return Policy(*jax.device_put(arrays), discount=step.discount, is_endless=True)


def _off_plan(step: Step, hubs: Envelope, mass: Mass, count: int) -> Int[np.ndarray, "N A O+1"]:
    """By the belief that reaches a node if it is a hub, and else by the observation alone."""
    (nodes, rows), unseen = mass, hubs.nodes[0]
    successors = np.tile(
        np.pad(hubs.suited(step), ((0, 0), (0, 1)), constant_values=unseen).astype(np.int32), (count, 1, 1)
    )
    branches = step.branches(rows)
    successors[nodes[branches.parent], branches.action, branches.observation] = hubs.best(branches.belief)
    for action, moves in enumerate(step.transition):
        successors[nodes, action, -1] = hubs.best(rows @ moves)
    return successors
