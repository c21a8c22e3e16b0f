"""Models as worlds, and playing a policy in one."""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from omle_jax.core.draws import pick
from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.errors import InputError, array_module, check_count
from omle_jax.core.labels import Names
from omle_jax.core.limits import check_size
from omle_jax.core.policy import HasGraph, Policy, check_policy
from omle_jax.core.rollout import Actor, Outcome, rollout
from omle_jax.core.tracing import at_step
from omle_jax.core.types import AnyArray, Integer, Scalar
from omle_jax.inference.density import Density
from omle_jax.inference.operators import Operators
from omle_jax.inference.tables import (
    EXACT,
    AnySystem,
    Model,
    StateSystem,
    policy_for,
    state_system_of,
    system_of,
)


def simulate(
    model: Model,
    policy: Actor,
    episodes: int,
    key: PRNGKeyArray,
    keep_states: bool = False,
    horizon: int | None = None,
) -> Episodes:
    """Episodes of one agent. `omle_jax.simulate` describes the arguments."""
    count, system = check_count("episodes", episodes), (state_system_of if keep_states else system_of)(model)
    if isinstance(policy, Policy | HasGraph) or not isinstance(policy, Actor):
        policy = check_policy(policy, system.names)
    own = getattr(policy, "horizon", None)
    if (horizon := next((each for each in (horizon, own, system.horizon) if each is not None), None)) is None:
        raise InputError(
            "neither the policy nor the model has a horizon: give horizon=, the number of actions"
        )
    horizon = check_count("horizon", horizon, 1, (isinstance(policy, Policy) and own) or np.inf)
    system.check_horizon("the policy", horizon)
    system.check_given("a simulation")
    check_size("the episodes", count, horizon + 1, system.dimensions or 1)
    world = (StateWorld if isinstance(system, StateSystem) else PredictiveWorld).of(system)
    return rollout(world, policy, horizon, count, key, bool(keep_states))


class Noise(NamedTuple):
    """The randomness of one step of a model. Only real-valued evidence needs the last two."""

    uniform: Float[AnyArray, "3 ..."]  # for the state, the observation and the reward
    normal: Scalar | None = None
    key: PRNGKeyArray | None = None


@dataclass(frozen=True)  # Equinox's methods would take most of the time of a step on the host
class _ModelWorld(Generic[AnySystem]):
    system: AnySystem
    is_final: Bool[np.ndarray, " O"]

    @classmethod
    def of(cls, system: Any) -> Self:
        return cls(system, system.termination.is_final(system.observations))

    @property
    def names(self) -> Names:
        names = self.system.names._replace(states=None, covariates=None)
        return names if self.system.dimensions is None else names._replace(observations=None)

    @property
    def actions(self) -> int:
        return self.system.actions

    def matched(self, policy: Policy) -> Policy:
        return policy_for(policy, self.system)

    def noise(self, key: PRNGKeyArray, count: int) -> Noise:
        dtype = self.system.dtype
        if not self.system.is_measured:
            return Noise(jax.random.uniform(key, (count, 3), dtype))
        keys = jax.random.split(key, count + 2)
        return Noise(
            jax.random.uniform(keys[0], (count, 3), dtype),
            jax.random.normal(keys[1], (count,), dtype),
            keys[2:],
        )


@jax.tree_util.register_dataclass
class StateWorld(_ModelWorld[StateSystem]):
    """A POMDP. With NumPy tables and noise it steps on the host, and for symbols a batch at a time too."""

    def reset(self, noise: Noise) -> tuple[Array, Array]:
        probs = self.system.probs
        state = pick(probs.start, noise.uniform[0])
        if probs.first_emission is None:
            return state, self._shown(array_module(state).full_like(state, MISSING), noise)
        return state, self._shown(pick(probs.first_emission[state], noise.uniform[1]), noise)

    def step(self, state: Array, t: Integer, action: Any, noise: Noise) -> tuple[Array, Outcome]:
        tables, probs = self.system, self.system.probs
        after = tables.next_state(t, action, state, noise.uniform[0])
        emitted = pick(at_step(probs.emission, t)[action * tables.emits_by_action, after], noise.uniform[1])
        paid = tables.rewards.sample(t, action, state, probs.reward, noise.uniform[2], noise.normal)
        paid += at_step(tables.rewards.by_observation, t)[emitted]
        terminated = self.is_final[emitted] | tables.termination.is_closing(after)
        return after, Outcome(self._shown(emitted, noise), paid, terminated)

    def _shown(self, emitted: Array, noise: Noise) -> Array:
        density = self.system.density
        return emitted if density is None else _vector(density, emitted, noise.key).astype(self.system.dtype)


@jax.jit
def _vector(density: Density, component: Array, key: PRNGKeyArray) -> Array:
    drawn = density.sample(key, 1)[0]
    return drawn.at[component].get(mode="fill", fill_value=jnp.nan, wrap_negative_indices=False)


@jax.tree_util.register_dataclass
class PredictiveWorld(_ModelWorld[Operators]):
    """A PSR. With no hidden state to pay for, an unmodelled reward is its expectation given the history."""

    def reset(self, noise: Noise) -> tuple[Array, Array]:
        self.system.step_reward()  # refuses rewards that have no such expectation
        state, first = self._drawn(0, self.system.opening, noise)
        return state, jnp.where(self.system.shows_first_observation, first, MISSING)

    def step(self, state: Array, t: Array, action: Array, noise: Noise) -> tuple[Array, Outcome]:
        system = self.system
        outcomes = jnp.matmul(state, at_step(system.matrices, t)[action], precision=EXACT)
        after, at = self._drawn(t + 1, outcomes.reshape(-1, system.states), noise)
        level, seen = jnp.divmod(at, system.observations)
        expected = jnp.sum(at_step(system.rewards.by_state, t)[action] * state)
        paid = system.rewards.paid_at(level, expected) + at_step(system.rewards.by_observation, t)[seen]
        return after, Outcome(seen, paid, self.is_final[seen])

    def _drawn(self, t: Array | int, mass: Array, noise: Noise) -> tuple[Array, Array]:
        probabilities = self.system.probabilities(t, mass.T)
        at = pick(jnp.where(probabilities > jnp.finfo(mass.dtype).eps, probabilities, 0), noise.uniform[1])
        return mass[at] / probabilities[at], at
