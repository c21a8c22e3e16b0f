"""The optimistic search: the model of the confidence set, and the policy, with the largest value.

From several starts at once, Adam climbs V + λ (L - L* + β) - penalty while λ follows by dual ascent and
the planner answers the moving model. Only iterates that are verified to lie in the set can be returned.

The dual variable is the pull |∇V| / λ, in the likelihood's own units. So one setting suits rewards of any
scale, and values that start a thousand times too small, as in a long lock.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from omle_jax.core.policy import Policy
from omle_jax.inference.tables import Tables
from omle_jax.planning.point_based import Graph, replan
from omle_jax.planning.value import graph_value
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.fitting.merging import Merged
from omle_jax.solvers.fitting.preconditioner import Preconditioner
from omle_jax.solvers.fitting.search import take

_PLANS, _STEPS_PER_PLAN = 10, 5
_FIRST_RATE, _LAST_RATE = 0.8, 0.05
_FIRST_PULL = 2.5  # times the radius of the set, √(2β)
_DUAL_RATE, _AIM = 0.15, 0.9  # the gap is steered to this share of β, so that most late iterates are inside
_LATE, _LENIENCE = 0.7, 4.0  # from here on, an iterate too far outside the set is drawn back to its centre
_PENALTY_WEIGHT = 3.0
_REPAIR_STEPS = 4
_LEAST_BETA = 1e-30  # to divide by
# One start each: rows with fewer counts than this are redrawn, so that a thin wrong belief can be left.
# The first six are around the fit, but for one at the previous optimist. The others are around the lean fit.
_THIN_ROWS = ((0, 0, 0, 3, 16, 80), (0, 0, 2, 5, 8, 40))
# Probabilities of a random action: a pure policy gives no gradient to the others.
_FIRST_SMOOTHING = (0.6, 0.3, 0.1)


class Choice(NamedTuple):
    """A policy, and the model of the confidence set that it was chosen for."""

    policy: Policy
    params: Params
    value: Array
    gap: Array  # L* - L
    multiplier: Array


class Handicap(NamedTuple):
    """The starts take turns at these. Each seeks its policy's value less a multiple of the fit's policy's."""

    multiples: tuple[float, ...]
    shares_of_beta: tuple[float, ...]


Arena = Callable[[Tables], Tables]  # the POMDP in which a model's policies are valued


def _itself(tables: Tables) -> Tables:
    return tables


class _Ascent(NamedTuple):
    point: Array
    adam: optax.OptState
    pull: Array
    graph: Graph
    best: Choice


def most_optimistic(
    plausible: ConfidenceSet,
    graph: Graph,
    unmoved: Choice,
    previous: Params,
    key: PRNGKeyArray,
    arena: Arena = _itself,
) -> Choice:
    """Search the set. At worst the answer is `unmoved`, which is the fit with the policy of its `graph`."""
    found = ascents(plausible, graph, unmoved, previous, key, arena=arena)
    family = plausible.problem.family
    values = jax.vmap(lambda best: graph_value(arena(family.tables(best.params)), best.policy))(found)
    return take(found._replace(value=values), jnp.argmax(jnp.where(found.value > -jnp.inf, values, -jnp.inf)))


def ascents(
    plausible: ConfidenceSet,
    graph: Graph,
    unmoved: Choice,
    previous: Params,
    key: PRNGKeyArray,
    handicap: Handicap | None = None,
    arena: Arena = _itself,
) -> Choice:
    """The best that each start finds. Its `value` is what it sought."""
    problem, fit = plausible.problem, plausible.fit
    pair = jax.tree.map(
        lambda *both: jnp.stack(both), Merged(fit, jnp.zeros((), problem.dtype)), plausible.lean
    )
    thin, keys = jnp.array(_THIN_ROWS, problem.dtype), jax.random.split(key)
    drawn = jax.vmap(problem.family.jittered)(pair.fit.params, pair.fit.counts, thin, keys)
    population = drawn.at[0, 0].set(problem.family.member(previous)).reshape(-1, *previous.shape)
    centres = jax.tree.map(lambda leaf: jnp.repeat(leaf, thin.shape[1], axis=0), pair)
    turns = (
        np.resize(np.array(each, problem.dtype), len(population))
        for each in (_FIRST_SMOOTHING, *(handicap or ()))
    )
    return jax.vmap(lambda *start: _ascend(plausible, arena, graph, unmoved, *start))(
        centres, population, *turns
    )


def _ascend(
    plausible: ConfidenceSet,
    arena: Arena,
    graph: Graph,
    unmoved: Choice,
    centre: Merged,
    params: Params,
    smoothing: Array,
    multiple: Array | None = None,
    share: Array | float = 1.0,
) -> Choice:
    problem, beta = plausible.problem, share * plausible.beta + _LEAST_BETA
    preconditioner, adam = (
        Preconditioner.around(problem, centre.fit),
        optax.scale_by_adam(b1=0.7, b2=0.9, eps=0.01),
    )
    weight, home = _PENALTY_WEIGHT * problem.penalty_unit(), preconditioner.point(centre.fit.params)

    def sought(point: Array, policy: Policy) -> Array:
        tables = arena(preconditioner.tables(point))
        return graph_value(tables, policy) - (
            0 if multiple is None else multiple * graph_value(tables, graph.policy)
        )

    def step(now: _Ascent, progress: Array) -> tuple[_Ascent, None]:
        point, revealing = preconditioner.repaired(now.point, _REPAIR_STEPS)
        gap, inward = plausible.gap(preconditioner, point)
        share_used = (gap - centre.loss) / beta
        smoothed = now.graph.policy.smoothed(smoothing * jax.nn.relu(1 - 2 * progress))
        value, uphill = jax.value_and_grad(sought)(point, smoothed)
        multiplier = (jnp.linalg.norm(uphill) + 1e-20) / now.pull

        # The smoothed policy's value stands in for the pure one's, which it reaches half way.
        better = revealing & (share_used <= 1) & (value > now.best.value)
        best = optax.tree.where(
            better, Choice(now.graph.policy, preconditioner.params(point), value, gap, multiplier), now.best
        )

        restraint = inward - weight * preconditioner.penalty(now.point)[1]
        direction, moments = adam.update(uphill / multiplier + restraint, now.adam)
        rate = _FIRST_RATE * (_LAST_RATE / _FIRST_RATE) ** progress
        pull = now.pull * jnp.exp(_DUAL_RATE * jnp.clip(1 - share_used / _AIM, -1, 1))
        # Where the likelihood flattens, as behind a sigmoid, the way back is too long for the last steps.
        is_lost = (progress > _LATE) & (share_used > 1 + jax.nn.relu(0.9 - progress) * _LENIENCE)
        point = jnp.where(
            is_lost, home + (point - home) * jnp.sqrt(_AIM / share_used), point + rate * direction
        )
        return _Ascent(point, moments, pull, now.graph, best), None

    def stage(now: _Ascent, progress: Array) -> tuple[_Ascent, None]:
        now = now._replace(graph=replan(arena(preconditioner.tables(now.point)), now.graph))
        return jax.lax.scan(step, now, progress)

    point = preconditioner.point(params)
    if multiple is not None:
        unmoved = unmoved._replace(value=(1 - multiple) * unmoved.value)
    first = _Ascent(point, adam.init(point), _FIRST_PULL * jnp.sqrt(2 * beta), graph, unmoved)
    progress = jnp.linspace(0, 1, _PLANS * _STEPS_PER_PLAN, dtype=beta.dtype).reshape(_PLANS, -1)
    return jax.lax.scan(stage, first, progress)[0].best
