"""The policy that a learner recommends, given its final fit."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from omle_jax.agents.selectors.selector import PBVI, Task
from omle_jax.core.policy import Policy
from omle_jax.core.tracing import static, take
from omle_jax.inference.tables import System
from omle_jax.planning.units import stake, standardised
from omle_jax.planning.value import graph_value


class Tried(NamedTuple):
    """The policies of the largest rounds so far, on a leading axis, the largest and latest first."""

    policies: Policy
    episodes: Int[Array, " K"]

    def add(self, policy: Policy, episodes: Array) -> "Tried":
        more = jax.tree.map(lambda new, old: jnp.concatenate([new[None], old]), Tried(policy, episodes), self)
        return take(more, jnp.argsort(-more.episodes, stable=True)[:-1])


@static
class Recommender:
    """The best policy for the fit. Of those that tie for that, the one played in the largest round.

    Rows that the data leave open can make a policy that was never tried look as good as a proven one.

    Attributes:
        planner: for the fit.
        rounds: how many of the largest are remembered.
        tie: as a share of the value's `stake`.
    """

    planner: PBVI = PBVI(beliefs=64, passes=4)
    rounds: int = 8
    tie: float = 1e-3

    def __call__(self, system: System, task: Task, tried: Tried) -> Policy:
        system = standardised(system)
        planned = self.planner(system, task).policy.named(system.names)
        rivals = jax.vmap(lambda policy: widened(policy, planned.action_probs.shape[1]))(tried.policies)
        planned = widened(planned, rivals.action_probs.shape[2])
        if rivals.dimensions != planned.dimensions or rivals.entries.shape[1:] != planned.entries.shape:
            return planned  # a selector's own kind of policy, such as a mixture
        pool = jax.tree.map(lambda many, one: jnp.concatenate([many, one[None]]), rivals, planned)
        values = jax.vmap(graph_value, (None, 0))(system, pool)
        is_pure = jnp.all(pool.action_probs.max(-1) == 1, axis=(1, 2))
        is_tied = is_pure & (values >= values[-1] - self.tie * stake(values[-1]))
        return take(pool, jnp.argmax(is_tied.at[:-1].min(tried.episodes > 0).at[-1].set(True)))


def widened(policy: Policy, least: int) -> Policy:
    """With further nodes, which nothing leads to, if it has fewer."""
    own = policy.action_probs.shape[1]
    nodes = np.arange(max(own, least)) % own
    return dataclasses.replace(
        policy, action_probs=policy.action_probs[:, nodes], successors=policy.successors[:, nodes]
    )
