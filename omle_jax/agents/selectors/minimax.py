"""The policy whose worst regret over the confidence set is least."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.agents.selectors.optimism import ValueSearch, best_for_fit
from omle_jax.agents.selectors.selector import PBVI, Task
from omle_jax.core.tracing import static, take
from omle_jax.planning.point_based import replan
from omle_jax.planning.value import graph_value
from omle_jax.solvers.confidence.sets import Choice, ConfidenceSet


@static
class MinimaxRegret:
    """Savage's rule. The fit and the models that a search finds stand for the set, and their plans for all.

    Attributes:
        search: for those models.
        planner: for the fit.
        multiples: of the value of the fit's policy, which the starts subtract in turn. These seek the most
            value, the most regret for that policy, and the least value.
        shares_of_beta: likewise in turn. Models inside the set give the policies between its extremes.
        tie_break: the weight of the mean regret, for while every policy may miss everything.
    """

    search: ValueSearch = ValueSearch()
    planner: PBVI = PBVI()
    multiples: tuple[float, ...] = (0.0, 1.0, 2.0)
    shares_of_beta: tuple[float, ...] = (1.0, 1.0, 0.3, 1.0)
    tie_break: float = 0.01

    def __call__(self, confidence: ConfidenceSet, task: Task, key: PRNGKeyArray) -> Choice:
        return self.least(confidence, *self.regrets(confidence, task, key))

    def regrets(
        self, confidence: ConfidenceSet, task: Task, key: PRNGKeyArray
    ) -> tuple[Choice, Float[Array, "policies models"]]:
        """The models with their plans, the fit first, and what each plan loses in each model."""
        system_of = confidence.standardised()
        graph, greedy = best_for_fit(confidence, system_of, self.planner, task)
        found = self.search(confidence, system_of, graph, greedy, key, self.multiples, self.shares_of_beta)
        pool = jax.tree.map(lambda one, many: jnp.concatenate([one[None], many]), greedy, found)
        systems = jax.vmap(system_of)(pool.params)
        pool = pool._replace(policy=jax.vmap(replan, (0, None))(systems, graph).policy)
        values = jax.vmap(jax.vmap(graph_value, (0, None)), (None, 0))(systems, pool.policy)
        return pool, values.max(0) - values

    def least(
        self, confidence: ConfidenceSet, pool: Choice, regrets: Float[Array, "policies models"]
    ) -> Choice:
        return confidence.revalued(take(pool, jnp.argmin(regrets.max(1) + self.tie_break * regrets.mean(1))))
