"""Rules that pick the next policy from the confidence set. A learner is the one loop with one of these."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from omle_jax.base.policy import Policy
from omle_jax.learning.optimism import most_optimistic
from omle_jax.learning.problem import Candidate, Problem
from omle_jax.learning.rows import Rows
from omle_jax.planning.point_based import Graph, plan_graph
from omle_jax.planning.value import graph_value

_WIDTH, _PASSES = 16, 3
_WORTHWHILE_GAIN = 0.01  # optimism must beat the fit's own policy by this share of its value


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
    probs: Rows
    value: Array
    gap: Array  # L* - L of that model
    multiplier: Array


# The third argument is the model chosen in the round before.
Selector = Callable[[ConfidenceSet, Task, Rows, PRNGKeyArray], Choice]


@eqx.filter_jit
def optimistic(plausible: ConfidenceSet, task: Task, previous: Rows, key: PRNGKeyArray) -> Choice:
    """OMLE: the best policy for the most favourable model in the set."""
    problem, fit, beta = plausible
    graph = _plan_for_fit(plausible, task)
    found = most_optimistic(problem, fit, graph, previous, beta, key)
    hoped = Choice(found.policy, found.probs, found.value, found.gap, found.multiplier)
    # The fit's own policy gets the benefit of the hopeful model too: a mere shift of all values is no gain.
    shared = hoped._replace(policy=graph.policy, value=graph_value(problem.tables(found.probs), graph.policy))
    steady = _for_fit(plausible, graph.policy)
    steady = optax.tree.where(shared.value > steady.value, shared, steady)
    return optax.tree.where(
        hoped.value > steady.value + _WORTHWHILE_GAIN * jnp.abs(steady.value), hoped, steady
    )


@eqx.filter_jit
def greedy(plausible: ConfidenceSet, task: Task, previous: Rows, key: PRNGKeyArray) -> Choice:
    """The best policy for the fit."""
    return _for_fit(plausible, _plan_for_fit(plausible, task).policy)


def uniform(plausible: ConfidenceSet, task: Task, previous: Rows, key: PRNGKeyArray) -> Choice:
    """Random actions, whatever the data say."""
    actions = plausible.problem.template.actions
    return _for_fit(plausible, Policy.uniform(actions, task.horizon, discount=task.discount))


SELECTORS: dict[str, Selector] = {"omle": optimistic, "greedy": greedy, "uniform": uniform}


def _plan_for_fit(plausible: ConfidenceSet, task: Task) -> Graph:
    return plan_graph(
        plausible.problem.tables(plausible.fit.probs), task.horizon, task.discount, _WIDTH, _PASSES
    )


@eqx.filter_jit
def _for_fit(plausible: ConfidenceSet, policy: Policy) -> Choice:
    problem, probs = plausible.problem, plausible.fit.probs
    value = graph_value(problem.tables(probs), policy)
    return Choice(policy, probs, value, jnp.zeros_like(value), jnp.zeros_like(value))
