"""A gymnax-style environment as a world that traces."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.errors import is_traced
from omle_jax.core.labels import Names
from omle_jax.core.matching import policy_in
from omle_jax.core.policy import Policy, as_policy
from omle_jax.core.rollout import Outcome, rollout
from omle_jax.core.spec import Spec
from omle_jax.core.types import Integer
from omle_jax.envs.spaces import Space, mask_in, observed, spec

_LIMIT = "max_steps_in_episode"
_NO_LIMIT = 1000  # gymnax's default where episodes end by themselves, as Catch's do after 9 steps


class _Simulator:
    """An environment and its spaces. Two of the same environment are equal, and so share programs."""

    def __init__(self, env: Any, params: PyTree) -> None:
        self.env = env
        self.actions = Space(env.action_space(params), "action")
        self.observations = seen = observed(env.observation_space(params))
        self.spec = spec(self.actions, seen, _horizon(params))
        sizes = self.actions.count, seen.count, seen.dimensions
        self._identity = id(env), sizes, self.spec.names, self.spec.horizon

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Simulator) and self._identity == other._identity


class Functional(eqx.Module):
    """The environment's `reset(key, params)` and `step(key, state, action, params)` must be pure."""

    params: PyTree
    simulator: _Simulator = eqx.field(static=True)

    def __init__(self, env: Any, params: PyTree = None) -> None:
        self.params = getattr(env, "default_params", None) if params is None else params
        self.simulator = _Simulator(env, self.params)

    @property
    def spec(self) -> Spec:
        return self.simulator.spec

    @property
    def names(self) -> Names:
        return self.spec.names

    @property
    def actions(self) -> int:
        return self.simulator.actions.count

    def play(self, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes:
        policy = as_policy(policy)
        return rollout(self, policy, policy.steps_within(self.spec.horizon), episodes, key)

    def matched(self, policy: Policy) -> Policy:
        return policy_in(policy, self.spec)

    def noise(self, key: PRNGKeyArray, count: int) -> PRNGKeyArray:
        return jax.random.split(key, count)

    def reset(self, noise: PRNGKeyArray) -> tuple[PyTree, Array]:
        shown, state = self.simulator.env.reset(noise, self.params)
        return (state, mask_in(shown)), self.simulator.observations.position(shown, jnp)

    def step(self, state: PyTree, t: Array, action: Array, noise: PRNGKeyArray) -> tuple[PyTree, Outcome]:
        env, actions, seen = self.simulator.env, self.simulator.actions, self.simulator.observations
        state, mask = state
        action = action if mask is None else actions.allowed(action, mask)
        shown, state, reward, *flags, info = env.step(noise, state, actions.value(action), self.params)
        terminated, over = _ending(flags, info, t, self.params)
        # When an episode is over, `shown` already belongs to the next.
        final = MISSING if seen.dimensions is None else jnp.nan
        if "final_observation" in info:
            final = seen.position(info["final_observation"], jnp)
        observation = jnp.where(over, final, seen.position(shown, jnp))
        return (state, mask_in(shown)), Outcome(observation, jnp.asarray(reward, float), terminated, over)


class Imperative:
    """The same environment behind Gymnasium's interface, as its observations get their labels on the host."""

    def __init__(self, env: Any, params: PyTree = None) -> None:
        params = getattr(env, "default_params", None) if params is None else params
        self.action_space, self.observation_space = env.action_space(params), env.observation_space(params)
        self.max_steps = _horizon(params)

        def reset(seed: Array) -> PyTree:
            key, own = jax.random.split(jax.random.key(seed))
            shown, state = env.reset(own, params)
            return (key, state, jnp.int32(0)), shown

        def step(carry: PyTree, action: PyTree) -> PyTree:
            key, state, t = carry
            shown, state, reward, *flags, info = env.step(jax.random.fold_in(key, t), state, action, params)
            outcome = shown, info.get("final_observation"), reward, *_ending(flags, info, t, params)
            return (key, state, t + 1), outcome

        self._reset, self._step = jax.jit(reset), jax.jit(step)

    def reset(self, seed: int) -> tuple[PyTree, dict[str, Any]]:
        self._carry, shown = self._reset(seed)
        return jax.tree.map(np.asarray, shown), {}

    def step(self, action: PyTree) -> tuple[PyTree, float, bool, bool, dict[str, Any]]:
        self._carry, outcome = self._step(self._carry, action)
        shown, final, reward, terminated, over = jax.tree.map(np.asarray, outcome)
        return final if over else shown, reward, terminated, over, {}


def _ending(flags: list[Array], info: dict[str, Any], t: Array, params: PyTree) -> tuple[Array, Array]:
    """Whether the episode terminated, and whether it is over."""
    terminated, over = jnp.asarray(flags[0], bool), jnp.any(jnp.array(flags))
    # Before version 1, gymnax has one flag for both terminated and truncated.
    if len(flags) == 1 and (limit := _time_limit(params)) is not None:
        terminated = info.get("terminated", terminated & (t + 1 < limit))
    return terminated, over


def _time_limit(params: PyTree) -> Integer | None:
    """None if the parameters only inherit the default of gymnax's base class, which no environment chose."""
    limit = getattr(params, _LIMIT, None)
    owner = next((cls for cls in type(params).__mro__ if _LIMIT in vars(cls)), type(params))
    is_inherited = owner is not type(params) and owner.__module__ == "gymnax.environments.environment"
    return None if is_inherited and _is_default(params) else limit


def _horizon(params: PyTree) -> int | None:
    if (limit := _time_limit(params)) is None or is_traced(limit):
        return None
    return None if limit >= _NO_LIMIT and _is_default(params) else int(limit)


def _is_default(params: PyTree) -> bool:
    limit, default = getattr(params, _LIMIT), getattr(type(params), _LIMIT, None)
    return isinstance(default, int | float) and not is_traced(limit) and bool(limit == default)
