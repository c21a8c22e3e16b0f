"""A model as a hidden world: it plays episodes, and tells only its spec."""

import equinox as eqx
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import is_traced
from omle_jax.core.policy import Policy
from omle_jax.core.spec import Spec
from omle_jax.inference.tables import system_of
from omle_jax.models.form import form_of
from omle_jax.models.pomdp import POMDP
from omle_jax.models.sampling import simulate


class Simulated(eqx.Module):
    """Rewards on observations are in the spec. Of the others, only the range and the number of values are."""

    model: POMDP

    @property
    def spec(self) -> Spec:
        model, form = self.model, form_of(self.model)
        hidden = model.known_state_reward if model.reward_values is None else model.reward_values
        if hidden is None or not (is_traced(hidden) or np.asarray(hidden).any()):
            ends, levels = None, None
        elif is_traced(hidden):
            ends, levels = (hidden.min(), hidden.max()), hidden.size
        else:
            values = np.unique(hidden).tolist()
            ends, levels = (values[0], values[-1]), len(values)
        labels = model.names.observations or ()
        return Spec(
            actions=model.actions,
            observations=model.observations,
            stationary=model.stationary,
            emits_by_action=model.emits_by_action,
            shows_first_observation=not model.emits_by_action or model.logits.first_emission is not None,
            observation_reward=model.reward
            if model.reward is None or is_traced(model.reward)
            else np.asarray(model.reward),
            reward_range=ends,
            names=model.names._replace(states=None, covariates=None),
            outcomes=tuple(labels[at] for at in model.termination.outcomes),
            states=model.states - len(model.termination.states),
            horizon=model.horizon,
            discount=model.discount,
            dimensions=system_of(model).dimensions,
            components=form.components,
            covariance=form.covariance or "full",
            normal_rewards=bool(form.normal_rewards),
            reward_levels=None if form.normal_rewards else levels,
            terminates=model.termination.has_end,
            has_gaps=False,
        )

    def play(self, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes:
        return simulate(self.model, policy, episodes, key)
