"""Minimax regret, where a mistake costs only for as long as it would go unnoticed."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.agents.selectors.minimax import MinimaxRegret
from omle_jax.agents.selectors.selector import Task
from omle_jax.core.policy import Policy
from omle_jax.core.tracing import static
from omle_jax.inference.likelihood import log_likelihood
from omle_jax.models.sampling import simulate
from omle_jax.solvers.confidence.sets import Choice, ConfidenceSet
from omle_jax.solvers.families.family import Params


@static
class InformationDirected:
    """Regret is weighed against information, as by Russo and Van Roy (2014), in the set's worst model.

    A policy is kept until its episodes tell the true model from the one that it was planned for, or at most
    for as many episodes again as there are. So a bold policy is cheap if it is soon refuted, and a safe one
    is dear if it would never show that it is wrong.

    Attributes:
        minimax: finds the models and their plans.
        evidence: what it takes to tell two models apart, in multiples of β.
        episodes: simulated for each policy and model, to measure how fast that comes.
    """

    minimax: MinimaxRegret = MinimaxRegret()
    evidence: float = 4.0
    episodes: int = 48

    def __call__(self, confidence: ConfidenceSet, task: Task, key: PRNGKeyArray) -> Choice:
        search_key, play_key = jax.random.split(key)
        pool, regrets = self.minimax.regrets(confidence, task, search_key)
        rates = jax.lax.map(
            lambda own: self._information(confidence, own.policy, own.params, pool.params, play_key), pool
        )
        needed = self.evidence * jnp.maximum(confidence.beta, 1)
        lasting = 1 / (1 + confidence.problem.weights.sum() * rates / needed)
        return self.minimax.least(confidence, pool, regrets * lasting)

    def _information(
        self, confidence: ConfidenceSet, policy: Policy, own: Params, models: Params, key: PRNGKeyArray
    ) -> Float[Array, " models"]:
        """Le Cam's divergence of each model's episodes from those of `own`: KL's when small, and bounded."""

        def half(pair: Params) -> Array:
            played = simulate(confidence.model(pair[0]), policy, self.episodes, key)
            first, second = jax.vmap(lambda params: log_likelihood(confidence.model(params), played))(pair)
            return jnp.mean(jnp.nan_to_num(jnp.tanh((first - second) / 2)) ** 2)

        pairs = jnp.stack([jnp.broadcast_to(own, models.shape), models], 1)
        return jax.vmap(jax.vmap(half))(jnp.stack([pairs, pairs[:, ::-1]])).sum(0)
