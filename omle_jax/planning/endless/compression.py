"""A plan as a graph of a few nodes, which a person can read."""

import math
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from omle_jax.core.errors import InputError, check_count, refuse_traced
from omle_jax.core.policy import Policy, as_policy
from omle_jax.inference.tables import Model, policy_for, state_system_of
from omle_jax.models.quantising import FINE, quantised
from omle_jax.planning.backup import Graph, node_values
from omle_jax.planning.beliefs import Beliefs, summed
from omle_jax.planning.controller import Controller
from omle_jax.planning.dynamics import Dynamics, Step
from omle_jax.planning.endless.extraction import plan_of
from omle_jax.planning.endless.graphs import (
    entering,
    improved,
    occupancy,
    rewired,
    solved,
    value_of,
)
from omle_jax.planning.endless.wiring import Wiring
from omle_jax.planning.result import Plan

_MOST_NODES, _MOST_CANDIDATES = 1000, 2048
_CHECKED = 16
_SIZES = 4, 2.5, 1.5  # as multiples of the last, through which the graph shrinks
_ROUNDS_ON_THE_WAY, _LAST_ROUNDS = 4, 30


@dataclass(frozen=True)
class Compression:
    """A plan of few nodes, and how much less it is worth than the one that it was made from."""

    plan: Plan
    loss: float

    @property
    def policy(self) -> Policy:
        return self.plan.policy

    @property
    def value(self) -> float:
        return self.plan.value

    @property
    def controller(self) -> Controller:
        """The same graph, node for node."""
        return Controller.from_policy(self.policy)


def compress(model: Model, plan: Plan | Policy, nodes: int = 8) -> Compression:
    """The best graph of at most this many nodes that is found by shrinking a plan without a horizon.

    It keeps the nodes that best stand in for the others, and improves them for the beliefs that reach them.
    """
    refuse_traced("compress", system := state_system_of(model), plan)
    nodes = check_count("nodes", nodes, 1, _MOST_NODES)
    policy = as_policy(plan.policy if isinstance(plan, Plan) else plan)
    if not policy.is_endless or type(policy) is not Policy or np.any(np.max(policy.action_probs, 2) < 1):
        raise InputError("compress needs a deterministic plan without a horizon, such as plan(model)")
    policy, regions = policy_for(policy, system), policy.regions and policy.regions.of_entry(0)
    if (discount := policy.discount_or(system.discount)) == 1:
        raise InputError("compress needs a model or a plan with a discount below 1")
    dynamics = Dynamics.of(quantised(system, regions, FINE), 1, discount)
    step, actions = dynamics.steps[0], np.asarray(policy.action_probs)[0].argmax(1)
    first = step.in_best_form(dynamics.first_outcomes[dynamics.first_outcomes.any(1)])
    wiring = Wiring(actions, np.asarray(policy.successors)[0, np.arange(len(actions)), actions, :-1])
    graph, rng = (
        Graph(*wiring, _values(step, wiring, getattr(plan, "alpha_vectors", None))),
        np.random.default_rng(0),
    )
    entries = np.asarray(policy.entries)[0]
    before = dynamics.first_reward + float(np.sum(graph.values[entries] * dynamics.first_outcomes))
    tolerance = 1e-9 * abs(value_of(graph, first)) + 1e-300
    for size, rounds in (
        *((round(each * nodes), _ROUNDS_ON_THE_WAY) for each in _SIZES),
        (nodes, _LAST_ROUNDS),
    ):
        if len(graph.actions) > size:
            graph = improved(
                step,
                solved(step, _shrunk(step, graph, first, size), tolerance),
                first,
                tolerance,
                rounds,
                rng,
            )
    graph = _in_order(graph, entering(graph, first)[0])
    small = plan_of(dynamics, solved(step, graph, tolerance), math.inf)
    small = replace(small, policy=small.policy.within(regions).named(system.names))
    return Compression(small, before - small.value)


def _values(step: Step, wiring: Wiring, given: np.ndarray | None) -> Float[np.ndarray, "N S"]:
    """The plan's own vectors if they are its nodes' values in this model, as a few of them tell."""
    if given is not None and given.shape == (len(wiring.actions), step.reward.shape[1]):
        some = np.linspace(0, len(given) - 1, _CHECKED).astype(int)
        again = node_values(step, wiring.actions[some], wiring.successors[some], np.asarray(given, float))
        if np.allclose(
            again, given[some], rtol=1e-6, atol=1e-4 * (1 - step.discount) * np.median(np.abs(again))
        ):
            return np.asarray(given, float)
    return wiring.everywhere(step)


def _in_order(graph: Graph, firsts: Int[np.ndarray, " R"]) -> Graph:
    """The nodes that can be reached, numbered as a reader meets them."""
    order = list(dict.fromkeys(firsts.tolist()))
    for node in order:
        order += [each for each in dict.fromkeys(graph.successors[node].tolist()) if each not in order]
    numbers = np.zeros(len(graph.actions), int)
    numbers[order] = np.arange(len(order))
    return Graph(graph.actions[order], numbers[graph.successors[order]], graph.values[order])


def _shrunk(step: Step, graph: Graph, first: Beliefs, size: int) -> Graph:
    nodes, mass = occupancy(step, graph, entering(graph, first))
    heaviest = np.argsort(-mass.sum(1))[:_MOST_CANDIDATES]
    nodes, mass = nodes[heaviest], mass[heaviest]
    worths = mass @ graph.values[nodes].T
    kept = _stand_ins(worths, size)
    used, witnesses = summed(mass, worths[:, kept].argmax(1))
    return rewired(step, Graph(*(part[nodes[kept[used]]] for part in graph)), witnesses)


def _stand_ins(worths: Float[np.ndarray, "N N"], count: int) -> Int[np.ndarray, " K"]:
    """Columns that make the sum of each row's best large, taken greedily."""
    kept, best = [], np.full((len(worths), 1), -np.inf)
    for _ in range(min(count, len(worths))):
        kept.append(np.maximum(worths, best).sum(0).argmax())
        best = np.maximum(best, worths[:, kept[-1:]])
    return np.array(list(dict.fromkeys(kept)))
