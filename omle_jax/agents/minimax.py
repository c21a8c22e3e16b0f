"""The policy whose worst regret over the confidence set is least."""

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from omle_jax.agents.optimism import Choice, Handicap, ascents
from omle_jax.planning.point_based import Graph, replan
from omle_jax.planning.value import graph_value
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.fitting.search import take

# The starts take turns to seek the most value, the most regret for the fit's policy, and the least value.
_HANDICAPS = (0.0, 1.0, 2.0)
_SHARES_OF_BETA = (1.0, 1.0, 0.3, 1.0)  # models inside the set give the policies between its extremes
_TIE_BREAK = 0.01  # the weight of the mean regret, for while every policy may miss everything


def least_regretted(
    plausible: ConfidenceSet, graph: Graph, unmoved: Choice, previous: Params, key: PRNGKeyArray
) -> Choice:
    """The fit and the models that a search finds stand for the set, and their best policies for all."""
    found = ascents(plausible, graph, unmoved, previous, key, Handicap(_HANDICAPS, _SHARES_OF_BETA))
    pool = jax.tree.map(lambda one, many: jnp.concatenate([one[None], many]), unmoved, found)
    tables = jax.vmap(plausible.problem.family.tables)(pool.params)
    pool = pool._replace(policy=jax.vmap(replan, (0, None))(tables, graph).policy)
    values = jax.vmap(jax.vmap(graph_value, (0, None)), (None, 0))(tables, pool.policy)
    regrets = values.max(0) - values
    return take(
        pool._replace(value=jnp.diagonal(values)), jnp.argmin(regrets.max(1) + _TIE_BREAK * regrets.mean(1))
    )
