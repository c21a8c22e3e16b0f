"""The optimistic search: the model of the confidence set, and the policy, with the largest value.

From several starts at once, Adam climbs V + λ (L - L* + β) - penalty while λ follows by dual ascent and
the planner answers the moving model. Only iterates that are verified to lie in the set can be returned.
"""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from omle_jax.base.policy import Policy
from omle_jax.base.tables import Distributions, Tables
from omle_jax.learning import starts
from omle_jax.learning.chart import Chart, Point
from omle_jax.learning.problem import Candidate, Problem
from omle_jax.learning.search import take
from omle_jax.planning.point_based import Graph, replan
from omle_jax.planning.value import graph_value

import os
def _e(n, d): return eval(os.environ.get(n, repr(d)))
_PLANS, _STEPS_PER_PLAN = _e("PLANS", 6), _e("SPP", 8)
_FIRST_RATE, _LAST_RATE = _e("R0", 0.5), _e("R1", 0.05)
_FIRST_SMOOTHING = _e("EPS", 0.3)  # the chance of a random action: a pure policy gives no gradient to the others
_FIRST_MULTIPLIER = _e("LAM", 0.02)  # per nat, as a share of the largest difference between rewards
_DUAL_RATE = _e("DUAL", 0.3)
_STIFFNESS = _e("STIFF", 3.0)
_REPAIR_STEPS = 4
# One start each: rows with fewer counts than this are redrawn, so that a thin wrong belief can be left.
_THIN_ROWS = _e("THIN", (0, 0, 0, 2, 6, 25, 100))


class Optimist(NamedTuple):
    """A model in the confidence set, and a policy for it."""

    probs: Distributions
    graph: Graph
    value: Array
    gap: Array  # L* - L
    multiplier: Array


class _Ascent(NamedTuple):
    point: Point
    adam: optax.OptState
    multiplier: Array
    graph: Graph
    best: Optimist


@eqx.filter_jit
def most_optimistic(
    problem: Problem, fit: Candidate, graph: Graph, previous: Distributions, beta: Array, key: PRNGKeyArray
) -> Optimist:
    """Search the models within `beta` nats of the fit. At worst the answer is the fit with its own `graph`."""
    thin = jnp.array(_THIN_ROWS, beta.dtype)
    draw = jax.vmap(lambda thin, key: starts.jittered(problem, fit.counts, thin, jnp.ones_like(beta), key))
    drawn = draw(thin, jax.random.split(key, len(thin)))
    population = jax.tree.map(lambda many, one: jnp.concatenate([many, one[None]]), drawn, previous)
    found = jax.vmap(lambda probs: _ascend(problem, fit, graph, probs, beta))(population)
    return take(found, jnp.argmax(found.value))


def _ascend(problem: Problem, fit: Candidate, graph: Graph, probs: Distributions, beta: Array) -> Optimist:
    chart, adam = Chart.around(problem, fit.counts), optax.scale_by_adam(b1=0.7, b2=0.9, eps=1e-12)
    fitted = problem.tables(fit.probs)
    span, weight = reward_span(fitted), _STIFFNESS * problem.penalty_unit()

    def step(now: _Ascent, progress: Array) -> tuple[_Ascent, None]:
        point, revealing = chart.repaired(now.point, _REPAIR_STEPS)
        here = problem.evaluate(chart.probs(point))
        gap = problem.total(fit.scores - here.scores)
        value = graph_value(problem.tables(here.probs), now.graph.policy)
        better = revealing & (gap <= beta) & (value > now.best.value)
        best = optax.tree.where(better, Optimist(here.probs, now.graph, value, gap, now.multiplier), now.best)

        policy = _smoothed(now.graph.policy, _FIRST_SMOOTHING * jax.nn.relu(1 - 1.5 * progress))
        gain = jax.grad(lambda point: graph_value(problem.tables(chart.probs(point)), policy))(point)
        cost = optax.tree.add_scale(chart.likelihood_gradient(point, here), -weight, chart.penalty(now.point)[1])
        # Dividing by λ keeps the likelihood's share of the gradient, and so Adam's memory, at one scale.
        direction, moments = adam.update(optax.tree.add_scale(cost, 1 / now.multiplier, gain), now.adam)
        rate = _FIRST_RATE * (_LAST_RATE / _FIRST_RATE) ** progress
        multiplier = now.multiplier * jnp.exp(_DUAL_RATE * jnp.clip(gap / (_e("AIM", 0.9) * beta) - 1, -1, _e("UP", 1.0)))
        return _Ascent(optax.tree.add_scale(point, rate, direction), moments, multiplier, now.graph, best), None

    def stage(now: _Ascent, progress: Array) -> tuple[_Ascent, None]:
        now = now._replace(graph=replan(problem.tables(chart.probs(now.point)), now.graph))
        return jax.lax.scan(step, now, progress)

    point, zero = chart.point(probs), jnp.zeros_like(beta)
    unmoved = Optimist(fit.probs, graph, graph_value(fitted, graph.policy), zero, zero)
    first = _Ascent(point, adam.init(point), _FIRST_MULTIPLIER * span, graph, unmoved)
    progress = jnp.linspace(0, 1, _PLANS * _STEPS_PER_PLAN, dtype=beta.dtype).reshape(_PLANS, -1)
    return jax.lax.scan(stage, first, progress)[0].best


def reward_span(tables: Tables) -> Array:
    """The largest difference between two rewards, or 1 if there is none: the unit of values."""
    hidden = tables.state_reward if tables.reward_values is None else tables.reward_values
    span = jnp.ptp(hidden) + jnp.ptp(tables.observation_reward)
    return jnp.where(span > 0, span, 1)


def _smoothed(policy: Policy, chance: Array) -> Policy:
    return dataclasses.replace(policy, action_probs=(1 - chance) * policy.action_probs + chance / policy.actions)
