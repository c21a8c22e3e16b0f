"""Rules that pick the next policy from the confidence set."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from omle_jax.agents.disagreement import most_telling
from omle_jax.agents.minimax import least_regretted
from omle_jax.agents.optimism import Choice, most_optimistic
from omle_jax.agents.posterior import posterior_draw
from omle_jax.agents.settings import Task
from omle_jax.core.policy import Policy
from omle_jax.inference.unbatched import anywhere
from omle_jax.planning.point_based import Graph, plan_graph
from omle_jax.planning.value import graph_value
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.family import Params

_WIDTH, _PASSES = 16, 3
_WORTHWHILE_GAIN = 0.01  # optimism must beat the fit's own policy by this share of its value


# The third argument is the model chosen in the round before.
Selector = Callable[[ConfidenceSet, Task, Params, PRNGKeyArray], Choice]


@eqx.filter_jit
def optimistic(plausible: ConfidenceSet, task: Task, previous: Params, key: PRNGKeyArray) -> Choice:
    """OMLE: the best policy for the most favourable model in the set."""
    family, graph = plausible.problem.family, _plan_for_fit(plausible, task)
    steady = _for_fit(plausible, graph.policy)
    # The fit may break OOM-UCB's constraints. It is then chosen only if no model is found that meets them.
    is_outside = steady.gap > plausible.beta
    rival = steady._replace(value=jnp.where(is_outside, -jnp.inf, steady.value))

    def searched() -> Choice:
        optimistic = most_optimistic(plausible, graph, rival, previous, key)
        # The fit's own policy is valued in the optimistic model too: a mere shift of all values is no gain.
        shared = optimistic._replace(
            policy=graph.policy, value=graph_value(family.tables(optimistic.params), graph.policy)
        )
        kept = optax.tree.where(shared.value > rival.value, shared, steady)
        return optax.tree.where(optimistic.value > _worth_leaving(kept), optimistic, kept)

    may_gain = is_outside | (family.highest_value(*task) > _worth_leaving(steady))
    found = jax.lax.cond(anywhere(may_gain), searched, lambda: steady)
    return optax.tree.where(may_gain, found, steady)


@eqx.filter_jit
def greedy(plausible: ConfidenceSet, task: Task, previous: Params, key: PRNGKeyArray) -> Choice:
    """The best policy for the fit."""
    return _for_fit(plausible, _plan_for_fit(plausible, task).policy)


@eqx.filter_jit
def uniform(plausible: ConfidenceSet, task: Task, previous: Params, key: PRNGKeyArray) -> Choice:
    """Random actions, whatever the data say."""
    actions = plausible.problem.family.tables(plausible.fit.params).actions
    return _for_fit(plausible, Policy.uniform(actions, task.horizon, discount=task.discount))


@eqx.filter_jit
def sampling(plausible: ConfidenceSet, task: Task, previous: Params, key: PRNGKeyArray) -> Choice:
    """The best policy for a model drawn from the posterior, which may lie outside the set."""
    problem, fit = plausible.problem, plausible.fit
    drawn = problem.evaluate(posterior_draw(problem, plausible.lean.fit, key))
    tables = problem.family.tables(drawn.params)
    policy, gap = plan_graph(tables, *task, _WIDTH, _PASSES).policy, problem.total(fit.scores - drawn.scores)
    return Choice(policy, drawn.params, graph_value(tables, policy), gap, jnp.zeros_like(gap))


@eqx.filter_jit
def minimax(plausible: ConfidenceSet, task: Task, previous: Params, key: PRNGKeyArray) -> Choice:
    """The policy whose worst regret over the set is least."""
    graph = _plan_for_fit(plausible, task)
    return least_regretted(plausible, graph, _for_fit(plausible, graph.policy), previous, key)


@eqx.filter_jit
def curious(plausible: ConfidenceSet, task: Task, previous: Params, key: PRNGKeyArray) -> Choice:
    """The policy that best tells some model of the set from the fit, whatever it pays."""
    return most_telling(plausible, task, previous, key, _WIDTH)


def _plan_for_fit(plausible: ConfidenceSet, task: Task) -> Graph:
    return plan_graph(plausible.problem.family.tables(plausible.fit.params), *task, _WIDTH, _PASSES)


def _for_fit(plausible: ConfidenceSet, policy: Policy) -> Choice:
    family, params = plausible.problem.family, plausible.fit.params
    value = graph_value(family.tables(params), policy)
    return Choice(policy, params, value, plausible.gap_of_fit(), jnp.zeros_like(value))


def _worth_leaving(choice: Choice) -> Array:
    return choice.value + _WORTHWHILE_GAIN * jnp.abs(choice.value)
