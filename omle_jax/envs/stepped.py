"""A Gymnasium environment as a world, played one step at a time on the host."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from omle_jax.core.draws import generator
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, refuse_traced
from omle_jax.core.matching import policy_in
from omle_jax.core.policy import Policy, as_policy
from omle_jax.core.types import Integer
from omle_jax.envs.spaces import Space, mask_in, observed, spec

# Of TimeLimit, POPGym and MiniGrid. `env.spec` is None unless gymnasium.make built the environment.
_LIMITS = "_max_episode_steps", "max_episode_length", "max_steps"
_RETURNS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


class Stepped:
    """The episodes record the action chosen, even where a mask made another stand in for it.

    The learner then finds out that the two act alike, and does not stay optimistic about one never tried.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        self.actions = Space(env.action_space, "action")
        self.observations = observed(env.observation_space)
        self.spec = spec(self.actions, self.observations, min(_time_limits(env), default=None))

    def play(self, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes:
        refuse_traced("a Gymnasium environment", policy, key)
        policy = jax.device_get(policy_in(as_policy(policy), self.spec).by_position())
        rng = generator(key)
        seen, taken, paid, ended = zip(*(self._episode(policy, rng) for _ in range(episodes)), strict=True)
        data = Episodes.from_lists(seen, taken, rewards=paid, terminated=np.array(ended))
        return replace(data, names=self.spec.names)

    def _episode(
        self, policy: Policy, rng: np.random.Generator
    ) -> tuple[list[int | list[float]], list[Integer], list[float], bool]:
        observation, info = _returned("reset", self.env.reset(seed=int(rng.integers(2**31))))
        seen, taken, paid, terminated = [self._position(observation)], [], [], False
        memory = policy.start_from(seen[0], int(rng.integers(2**31)))
        for _ in range(policy.steps_within(self.spec.horizon)):
            taken.append(policy.act(memory))
            result = self.env.step(self.actions.plain_value(self._allowed(taken[-1], observation, info)))
            observation, reward, terminated, truncated, info = _returned("step", result)
            seen.append(self._position(observation))
            paid.append(float(reward))
            if terminated or truncated:
                break
            memory = policy.update(memory, seen[-1])
        return seen, taken, paid, bool(terminated)

    def _allowed(self, action: Integer, observation: PyTree, info: dict[str, Any]) -> Integer:
        if (mask := info.get("action_mask", mask_in(observation))) is None:
            if (method := _attribute(self.env, "action_masks")) is None:
                return action
            mask = method()
        return self.actions.allowed(action, mask)

    def _position(self, observation: PyTree) -> int | list[float]:
        position, length = self.observations.position(observation), self.observations.dimensions
        if position == self.observations.count if length is None else len(position) != length:
            raise InputError(
                f"the environment showed {observation}, which is not in {self.env.observation_space}"
            )
        return position.tolist()


def _returned(method: str, result: object) -> tuple[Any, ...]:
    parts = _RETURNS[method]
    if not (isinstance(result, tuple) and len(result) == len(parts) and isinstance(result[-1], dict)):
        raise InputError(f"the environment's {method} must return ({', '.join(parts)}), as in Gymnasium")
    return result


def _time_limits(env: object) -> Iterator[int]:
    """Those of every layer, any of which ends an episode."""
    limits = (getattr(env, name, None) for name in _LIMITS)
    yield from (int(limit) for limit in limits if isinstance(limit, Integral) and int(limit) > 0)
    if hasattr(env, "env") and getattr(env, "unwrapped", env) is not env:
        yield from _time_limits(env.env)


def _attribute(env: Any, name: str) -> Any:
    """Gymnasium's wrappers do not pass attributes on, so each layer is asked in turn."""
    is_wrapped = hasattr(env, "has_wrapper_attr") and env.has_wrapper_attr(name)
    return env.get_wrapper_attr(name) if is_wrapped else getattr(env, name, None)
