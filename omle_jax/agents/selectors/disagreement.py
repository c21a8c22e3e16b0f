"""Reward-free OMLE: the policy under which some model of the set differs most from the fit.

Total variation is the edge of the best guess at which of two models played an episode. So it is the value of
a POMDP that is secretly one of them, with a further action for the guess, and optimism can search for it.
"""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.agents.selectors.optimism import ValueSearch
from omle_jax.agents.selectors.selector import Task
from omle_jax.core.errors import InputError
from omle_jax.core.indexing import rows_at
from omle_jax.core.tracing import static, step_rows, take
from omle_jax.inference.rewards import Rewards
from omle_jax.inference.tables import Tables
from omle_jax.models.mixture import side_by_side
from omle_jax.models.quantising import quantised, regions_for
from omle_jax.planning.point_based import blank_graph
from omle_jax.solvers.confidence.sets import Choice, ConfidenceSet
from omle_jax.solvers.families.family import Params


@static
class Disagreement:
    """The choice of reward-free OMLE (Liu, Netrapalli, Szepesvári and Jin 2022), whatever the policy pays.

    Its value is the total variation. Two models of the set differ by at most twice that from the fit.

    Attributes:
        search: for the model that differs most.
        beliefs: the planner's, at each step.
    """

    search: ValueSearch = ValueSearch()
    beliefs: int = 16

    def __call__(self, confidence: ConfidenceSet, task: Task, key: PRNGKeyArray) -> Choice:
        if not isinstance(fit := confidence.system(), Tables):
            raise InputError("reward-free learning needs a model with hidden states, and a PSR has none")
        regions = regions_for(fit)

        def game_of(params: Params | None) -> Tables:
            return guessing_game(
                task.horizon, quantised(fit, regions), quantised(confidence.system(params), regions)
            )

        graph = blank_graph(game_of(None), task.horizon + 1, 1.0, self.beliefs)
        nothing = jnp.zeros((), fit.dtype)
        fallback = Choice(graph.policy, confidence.fit.params, nothing, confidence.gap(), nothing)
        found = take(self.search.ranked(confidence, game_of, graph, fallback, key), 0)
        policy = found.policy.within(regions)
        before_guess = policy.action_probs[:-1], policy.successors[:-1]
        policy = replace(
            policy, action_probs=before_guess[0], successors=before_guess[1], discount=task.discount
        )
        return found._replace(policy=policy)


def guessing_game(horizon: int, one: Tables, other: Tables) -> Tables:
    """After `horizon` actions, action 0 names the one model and any other the other, for 1 or -1."""
    both = side_by_side([one, other], np.array([0.5, 0.5]))
    transition, emission = (
        rows_at(table, step_rows(table, horizon + 1))
        for table in (both.probs.transition, both.probs.emission)
    )
    paid = np.zeros((horizon + 1, both.actions, both.states), both.dtype)
    paid[-1] = np.outer(np.where(np.arange(both.actions) == 0, 1, -1), np.repeat([1, -1], one.states))
    unpaid = jnp.zeros((horizon + 1, both.observations), both.dtype)
    return replace(
        both,
        probs=both.probs._replace(transition=transition, emission=emission),
        rewards=Rewards.of(unpaid[0], unpaid, jnp.asarray(paid)),
        horizon=horizon + 1,
    )
