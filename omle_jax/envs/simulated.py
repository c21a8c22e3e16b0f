"""A model as a hidden world: it plays episodes, and declares only its form."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.episodes import Episodes
from omle_jax.core.policy import Policy
from omle_jax.core.spec import Spec
from omle_jax.core.termination import hidden_states, outcomes_of
from omle_jax.models.form import form_of
from omle_jax.models.pomdp import POMDP
from omle_jax.models.sampling import simulate


@dataclass(frozen=True)
class Simulated:
    """Rewards on observations are declared. Of rewards on hidden states, only the range is."""

    model: POMDP

    @property
    def spec(self) -> Spec:
        model, form = self.model, form_of(self.model)
        hidden = model.known_state_reward if model.reward_values is None else model.reward_values
        paid = np.zeros(()) if hidden is None else np.asarray(hidden)
        return Spec(
            actions=model.actions,
            observations=model.observations,
            stationary=model.stationary,
            emits_by_action=model.emits_by_action,
            shows_first_observation=not model.emits_by_action or model.logits.first_emission is not None,
            observation_reward=None if model.reward is None else np.asarray(model.reward),
            reward_range=(float(paid.min()), float(paid.max())) if paid.any() else None,
            names=model.names._replace(states=None),
            outcomes=outcomes_of(model.names),
            states=hidden_states(model.names, model.states),
            horizon=model.horizon,
            dimensions=model.tables().dimensions,
            components=form.components,
            covariance=form.covariance or "full",
            normal_rewards=bool(form.normal_rewards),
        )

    def play(self, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes:
        return simulate(self.model, policy, episodes, key)
