"""Rules that pick the next policy from the confidence set. A learner is the one loop with one of these."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from omle_jax.base.policy import Policy
from omle_jax.base.tables import Distributions
from omle_jax.learning.optimism import most_optimistic, _e
from omle_jax.learning.problem import Candidate, Problem
from omle_jax.planning.point_based import plan_graph
from omle_jax.planning.value import graph_value

_WIDTH, _PASSES = _e("WIDTH", 16), 3
_WORTHWHILE_GAIN = _e("GAIN", 0.01)  # optimism must beat the fit's own policy by this share of its value


class ConfidenceSet(NamedTuple):
    """The models of `problem` whose log-likelihood is within `beta` of the fit's."""

    problem: Problem
    fit: Candidate
    beta: Array


class Choice(NamedTuple):
    """A policy, and the model that it was chosen for."""

    policy: Policy
    probs: Distributions
    value: Array
    gap: Array  # L* - L of that model
    multiplier: Array


class Task(NamedTuple):
    horizon: int
    discount: float


Selector = Callable[[ConfidenceSet, Task, Distributions, PRNGKeyArray], Choice]


def optimistic(plausible: ConfidenceSet, task: Task, previous: Distributions, key: PRNGKeyArray) -> Choice:
    """OMLE: the best policy for the most favourable model in the set."""
    problem, fit, beta = plausible
    graph = _plan(problem, fit.probs, task)
    found = most_optimistic(problem, fit, graph, previous, beta, key)
    hoped = Choice(found.graph.policy, found.probs, found.value, found.gap, found.multiplier)
    # The fit's own policy is judged in the same hopeful model, so a mere shift of all values changes nothing.
    steady = _in_model(problem, hoped, graph.policy)
    if _e("SAME", 1) == 0: 
        steady = _for_fit(plausible, graph.policy)
    return hoped if hoped.value > steady.value + _WORTHWHILE_GAIN * abs(steady.value) else steady


def greedy(plausible: ConfidenceSet, task: Task, previous: Distributions, key: PRNGKeyArray) -> Choice:
    """The best policy for the fit."""
    return _for_fit(plausible, _plan(plausible.problem, plausible.fit.probs, task).policy)


def uniform(plausible: ConfidenceSet, task: Task, previous: Distributions, key: PRNGKeyArray) -> Choice:
    """Random actions, whatever the data say."""
    actions = plausible.problem.template.actions
    return _for_fit(plausible, Policy.uniform(actions, task.horizon, discount=task.discount))


SELECTORS: dict[str, Selector] = {"omle": optimistic, "greedy": greedy, "uniform": uniform}


def _plan(problem: Problem, probs: Distributions, task: Task):
    return _plan_graph(problem.template, probs, task)


@eqx.filter_jit
def _plan_graph(template, probs, task):
    return plan_graph(template.tables_with(probs), task.horizon, task.discount, _WIDTH, _PASSES)


@eqx.filter_jit
def _value(template, probs, policy):
    return graph_value(template.tables_with(probs), policy)


def _for_fit(plausible: ConfidenceSet, policy: Policy) -> Choice:
    zero = jnp.zeros_like(plausible.beta)
    return _in_model(plausible.problem, Choice(policy, plausible.fit.probs, zero, zero, zero), policy)


def _in_model(problem: Problem, choice: Choice, policy: Policy) -> Choice:
    return choice._replace(policy=policy, value=_value(problem.template, choice.probs, policy))
