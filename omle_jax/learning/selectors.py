"""Rules that pick the next policy from the confidence set. A learner is the one loop with one of these."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from omle_jax.base.policy import Policy
from omle_jax.base.tables import Distributions
from omle_jax.learning.optimism import most_optimistic, _e
from omle_jax.learning.problem import Candidate, Problem
from omle_jax.planning.point_based import Graph, plan_graph
from omle_jax.planning.value import graph_value

_WIDTH, _PASSES = _e("WIDTH", 16), 3
_WORTHWHILE_GAIN = _e("GAIN", 0.01)  # optimism must beat the fit's own policy by this share of its value


class ConfidenceSet(NamedTuple):
    """The models of `problem` whose log-likelihood is within `beta` of the fit's."""

    problem: Problem
    fit: Candidate
    beta: Any


class Task(NamedTuple):
    horizon: int
    discount: float


class Choice(NamedTuple):
    """A policy, and the model that it was chosen for."""

    policy: Policy
    probs: Distributions
    value: Array
    gap: Array  # L* - L of that model
    revealing: Array
    multiplier: Array


# The third argument is the model chosen in the round before.
Selector = Callable[[ConfidenceSet, Task, Distributions, PRNGKeyArray], Choice]


@eqx.filter_jit
def optimistic(plausible: ConfidenceSet, task: Task, previous: Distributions, key: PRNGKeyArray) -> Choice:
    """OMLE: the best policy for the most favourable model in the set."""
    problem, fit, beta = plausible
    graph = _plan_for_fit(plausible, task)
    found = most_optimistic(problem, fit, graph, previous, beta, key)
    # The fit's own policy is judged in the same hopeful model, so a mere shift of all values changes nothing.
    steady = graph_value(problem.tables(found.probs), graph.policy)
    worthwhile = found.value > steady + _WORTHWHILE_GAIN * jnp.abs(steady)
    policy, value = optax.tree.where(worthwhile, (found.graph.policy, found.value), (graph.policy, steady))
    return Choice(policy, found.probs, value, found.gap, problem.revealing(found.probs), found.multiplier)


@eqx.filter_jit
def greedy(plausible: ConfidenceSet, task: Task, previous: Distributions, key: PRNGKeyArray) -> Choice:
    """The best policy for the fit."""
    return _for_fit(plausible, _plan_for_fit(plausible, task).policy)


def uniform(plausible: ConfidenceSet, task: Task, previous: Distributions, key: PRNGKeyArray) -> Choice:
    """Random actions, whatever the data say."""
    actions = plausible.problem.template.actions
    return _for_fit(plausible, Policy.uniform(actions, task.horizon, discount=task.discount))


SELECTORS: dict[str, Selector] = {"omle": optimistic, "greedy": greedy, "uniform": uniform}


def _plan_for_fit(plausible: ConfidenceSet, task: Task) -> Graph:
    return plan_graph(plausible.problem.tables(plausible.fit.probs), task.horizon, task.discount, _WIDTH, _PASSES)


@eqx.filter_jit
def _for_fit(plausible: ConfidenceSet, policy: Policy) -> Choice:
    problem, probs = plausible.problem, plausible.fit.probs
    value = graph_value(problem.tables(probs), policy)
    return Choice(policy, probs, value, jnp.zeros_like(value), problem.revealing(probs), jnp.zeros_like(value))
