"""The optimistic search: the model of the confidence set, and the policy, with the largest value.

From several starts at once, Adam climbs V + λ (L - L* + β) - penalty while λ follows by dual ascent and
the planner answers the moving model. Only iterates that are verified to lie in the set can be returned.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from omle_jax.base.policy import Policy
from omle_jax.base.tables import Tables
from omle_jax.learning import starts
from omle_jax.learning.chart import Chart
from omle_jax.learning.problem import Candidate, Problem
from omle_jax.learning.rows import Rows
from omle_jax.learning.search import take
from omle_jax.planning.point_based import Graph, replan
from omle_jax.planning.value import graph_value

import os
def _e(n, d): return eval(os.environ.get(n, repr(d)))
T = dict(PLANS=6, SPP=8, R0=.5, R1=.05, EPS=.3, LAM=.02, DUAL=.3, STIFF=3., AIM=.9, UP=1., NORM=0, AE=1e-12, B1=.7, B2=.9, THIN=(0, 0, 0, 2, 6, 25, 100), K=1., SM=1.5)
T.update(_e("T", {}))
_REPAIR_STEPS = 4


class Optimist(NamedTuple):
    """A model in the confidence set, and a policy for it."""

    probs: Rows
    policy: Policy
    value: Array
    gap: Array  # L* - L
    multiplier: Array


class _Ascent(NamedTuple):
    point: Rows
    adam: optax.OptState
    multiplier: Array
    graph: Graph
    best: Optimist


def most_optimistic(
    problem: Problem, fit: Candidate, graph: Graph, previous: Rows, beta: Array, key: PRNGKeyArray, T=T
) -> Optimist:
    """Search the models within `beta` nats of the fit. At worst the answer is the fit with its own `graph`."""
    drawn = starts.jittered(problem, fit.counts, jnp.array(T["THIN"], problem.dtype), key)
    population = problem.normalised(jnp.concatenate([drawn, previous[None]]))
    found = jax.vmap(lambda probs: _ascend(problem, fit, graph, probs, beta, T))(population)
    return take(found, jnp.argmax(found.value))


def _ascend(problem: Problem, fit: Candidate, graph: Graph, probs: Rows, beta: Array, T) -> Optimist:
    chart, adam = Chart.around(problem, fit.counts), optax.scale_by_adam(b1=T["B1"], b2=T["B2"], eps=T["AE"])
    fitted = problem.tables(fit.probs)
    span, weight = reward_span(fitted), T["STIFF"] * problem.penalty_unit()

    def step(now: _Ascent, progress: Array) -> tuple[_Ascent, None]:
        point, revealing = chart.repaired(now.point, _REPAIR_STEPS)
        here = problem.evaluate(chart.probs(point))
        gap = problem.total(fit.scores - here.scores)
        value = graph_value(problem.tables(here.probs), now.graph.policy)
        better = revealing & (gap <= beta) & (value > now.best.value)
        best = optax.tree.where(better, Optimist(here.probs, now.graph.policy, value, gap, now.multiplier), now.best)

        policy = _smoothed(now.graph.policy, T["EPS"] * jax.nn.relu(1 - T["SM"] * progress))
        gain = jax.grad(lambda point: graph_value(problem.tables(chart.probs(point)), policy))(point)
        cost = chart.likelihood_gradient(point, here) - weight * chart.penalty(now.point)[1]
        gain = jnp.where(T["NORM"], T["K"] * T["LAM"] * span * gain / (jnp.linalg.norm(gain) + 1e-20), gain)
        # Dividing by λ keeps the likelihood's share of the gradient, and so Adam's memory, at one scale.
        direction, moments = adam.update(cost + gain / now.multiplier, now.adam)
        rate = T["R0"] * (T["R1"] / T["R0"]) ** progress
        multiplier = now.multiplier * jnp.exp(T["DUAL"] * jnp.clip(gap / (T["AIM"] * beta) - 1, -1, T["UP"]))
        return _Ascent(point + rate * direction, moments, multiplier, now.graph, best), None

    def stage(now: _Ascent, progress: Array) -> tuple[_Ascent, None]:
        now = now._replace(graph=replan(problem.tables(chart.probs(now.point)), now.graph))
        return jax.lax.scan(step, now, progress)

    point, zero = chart.point(probs), jnp.zeros_like(beta)
    unmoved = Optimist(fit.probs, graph.policy, graph_value(fitted, graph.policy), zero, zero)
    first = _Ascent(point, adam.init(point), T["LAM"] * span, graph, unmoved)
    progress = jnp.linspace(0, 1, T["PLANS"] * T["SPP"], dtype=beta.dtype).reshape(T["PLANS"], -1)
    return jax.lax.scan(stage, first, progress)[0].best


def reward_span(tables: Tables) -> Array:
    """The largest difference between two rewards, or 1 if there is none: the unit of values."""
    hidden = tables.state_reward if tables.reward_values is None else tables.reward_values
    span = jnp.ptp(hidden) + jnp.ptp(tables.observation_reward)
    return jnp.where(span > 0, span, 1)


def _smoothed(policy: Policy, chance: Array) -> Policy:
    return dataclasses.replace(policy, action_probs=(1 - chance) * policy.action_probs + chance / policy.actions)
