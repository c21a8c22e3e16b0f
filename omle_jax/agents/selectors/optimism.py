"""Optimism: the model of the confidence set, and the policy, with the largest value."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from omle_jax.agents.selectors.selector import PBVI, Task
from omle_jax.core.tracing import static, take
from omle_jax.core.types import Scalar
from omle_jax.inference.tables import System
from omle_jax.inference.unbatched import anywhere
from omle_jax.planning.point_based import Graph, replan
from omle_jax.planning.units import stake
from omle_jax.planning.value import graph_value
from omle_jax.solvers.confidence.constrained import Optimum, maximise
from omle_jax.solvers.confidence.methods import DualAscent
from omle_jax.solvers.confidence.sets import Choice, ConfidenceSet
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.fitting.merging import Merged

SystemOf = Callable[[Params], System]  # the process in which a model's policies are valued


class _PlannedValue(NamedTuple):
    """The value of the policy that the planner answers with, less a multiple of that of a baseline."""

    system_of: SystemOf
    smoothing: Array
    baseline: Graph
    multiple: Array | None

    def respond(self, params: Params, response: Graph) -> Graph:
        return replan(self.system_of(params), response)

    def __call__(self, params: Params, response: Graph, progress: Array) -> Array:
        # The smoothed policy's value stands in for the pure one's, which it reaches half way.
        system = self.system_of(params)
        policy = response.policy.smoothed(self.smoothing * jax.nn.relu(1 - 2 * progress))
        value = graph_value(system, policy)
        if self.multiple is None:
            return value
        return value - self.multiple * graph_value(system, self.baseline.policy)


@static
class ValueSearch:
    """From several starts at once, climb V + λ (L - L* + β) while the planner answers the moving model.

    Attributes:
        method: the steps of the constrained optimiser.
        thin_rows: one start each, around the fit and around the merged fit. Rows with fewer counts than this
            are redrawn, so that a thin wrong belief can be left. The first start is the previous choice.
        smoothing: the first probability of a random action, which the starts take in turn. A pure policy
            gives no gradient to the actions that it does not take.
    """

    method: DualAscent = DualAscent()
    thin_rows: tuple[tuple[float, ...], tuple[float, ...]] = ((0, 0, 0, 3, 16, 80), (0, 0, 2, 5, 8, 40))
    smoothing: tuple[float, ...] = (0.6, 0.3, 0.1)

    def __call__(
        self,
        confidence: ConfidenceSet,
        system_of: SystemOf,
        graph: Graph,
        fallback: Choice,
        key: PRNGKeyArray,
        *in_turn: tuple[float, ...],
    ) -> Choice:
        """The best that each start finds, which is at worst `fallback`: the fit, with the policy of `graph`.

        `in_turn` may give multiples of that policy's value to subtract, and then shares of β to use.
        """
        family, dtype = confidence.problem.family, confidence.problem.dtype
        fit, thin = Merged(confidence.fit, jnp.zeros((), dtype)), jnp.array(self.thin_rows, dtype)
        centres = jax.tree.map(lambda *both: jnp.stack(both), fit, confidence.merged)
        drawn = jax.vmap(family.jittered)(centres.fit.params, centres.fit.counts, thin, jax.random.split(key))
        starts = drawn.at[0, 0].set(family.member(confidence.previous)).reshape(-1, *fit.fit.params.shape)

        def climb(
            centre: Merged,
            start: Params,
            smoothing: Array,
            multiple: Array | None = None,
            share: Scalar = 1.0,
        ) -> Choice:
            objective = _PlannedValue(system_of, smoothing, graph, multiple)
            value = fallback.value if multiple is None else (1 - multiple) * fallback.value
            unmoved = Optimum(fallback.params, graph, value, fallback.gap, fallback.multiplier)
            params, planned, *rest = maximise(
                self.method, confidence, objective, start, unmoved, centre, share
            ).best
            return Choice(planned.policy, params, *rest)

        turns: Any = (np.resize(np.array(each, dtype), len(starts)) for each in (self.smoothing, *in_turn))
        return jax.vmap(climb)(take(centres, np.arange(len(starts)) // thin.shape[1]), starts, *turns)

    def ranked(
        self,
        confidence: ConfidenceSet,
        system_of: SystemOf,
        graph: Graph,
        fallback: Choice,
        key: PRNGKeyArray,
    ) -> Choice:
        """The same by their policies' exact values, the largest first."""
        found = self(confidence, system_of, graph, fallback, key)
        values = jax.vmap(lambda each: graph_value(system_of(each.params), each.policy))(found)
        return take(
            found._replace(value=values), jnp.argsort(-jnp.where(found.value > -jnp.inf, values, -jnp.inf))
        )


@static
class Optimism:
    """OMLE (Liu et al. 2022, arXiv:2204.08967): the best policy for the set's most favourable model.

    Attributes:
        search: for that model.
        planner: for the fit, whose policy is the one to beat.
        least_gain: what another policy must stand to gain, as a share of what it loses by the fit.
    """

    search: ValueSearch = ValueSearch()
    planner: PBVI = PBVI()
    least_gain: float = 0.01

    def __call__(self, confidence: ConfidenceSet, task: Task, key: PRNGKeyArray) -> Choice:
        system_of = confidence.standardised()
        fit = system_of(confidence.fit.params)
        graph, greedy = best_for_fit(confidence, system_of, self.planner, task)
        # The fit may break OOM-UCB's constraints. It is then chosen only if no model found meets them.
        is_outside = greedy.gap > confidence.beta
        fallback = greedy._replace(value=jnp.where(is_outside, -jnp.inf, greedy.value))

        def searched() -> Choice:
            found = take(self.search.ranked(confidence, system_of, graph, fallback, key), 0)
            # The fit's own policy is valued in the optimistic model too: a shift of all values is no gain.
            shared = found._replace(
                policy=graph.policy, value=graph_value(system_of(found.params), graph.policy)
            )
            kept = optax.tree.where(shared.value > fallback.value, shared, greedy)
            loss = jax.nn.relu(greedy.value - graph_value(fit, found.policy))
            return optax.tree.where(found.value > kept.value + self.least_gain * loss, found, kept)

        has_room = fit.highest_value(*task) > greedy.value + self.least_gain * stake(greedy.value)
        may_gain = is_outside | has_room | (not confidence.problem.family.has_fixed_rewards)
        found = jax.lax.cond(anywhere(may_gain), searched, lambda: greedy)
        return confidence.revalued(optax.tree.where(may_gain, found, greedy))


def best_for_fit(
    confidence: ConfidenceSet, system_of: SystemOf, planner: PBVI, task: Task
) -> tuple[Graph, Choice]:
    graph = planner(fit := system_of(confidence.fit.params), task)
    value = graph_value(fit, graph.policy)
    return graph, Choice(graph.policy, confidence.fit.params, value, confidence.gap(), jnp.zeros_like(value))
