"""A simulator that is stepped from Python, with its actions as positions."""

from collections.abc import Hashable, Iterator
from copy import deepcopy
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from jaxtyping import PyTree

from omle_jax.core.errors import InputError
from omle_jax.core.labels import fingerprint
from omle_jax.envs.spaces import Space, mask_in

# Of TimeLimit, POPGym and MiniGrid. `env.spec` is None unless gymnasium.make built the environment.
_LIMITS = "_max_episode_steps", "max_episode_length", "max_steps"
_RETURNS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}
_MOST_MASKS = 4096  # remembered


class Host:
    """Any environment with Gymnasium's interface. An action that a mask forbids gives way to the next."""

    def __init__(self, env: Any) -> None:
        self.env, self.observation_space = env, env.observation_space
        self.actions = Space(env.action_space, "action")
        self.horizon = min(_time_limits(env), default=None)
        self._value, self._masks = cache(self.actions.plain_value), _attribute(env, "action_masks")
        self._stand_ins: dict[Hashable, int] = {}

    def reset(self, seed: int) -> PyTree:
        self._shown, self._info = _returned("reset", self.env.reset(seed=seed))
        return self._shown

    def step(self, action: int) -> tuple[PyTree, float, bool, bool]:
        """The observation, the reward, and whether the episode terminated or was truncated."""
        value = self._value(self._allowed(action))
        result = self.env.step(value if isinstance(value, int) else deepcopy(value))
        self._shown, reward, terminated, truncated, self._info = _returned("step", result)
        return self._shown, float(reward), bool(terminated), bool(truncated)

    def spare(self) -> "Host":
        """One to probe. Here a seed at each reset undoes whatever was played before."""
        return self

    def random_episode(self, rng: np.random.Generator, steps: int) -> Iterator[PyTree]:
        """The observations of at most so many uniform actions."""
        yield self.reset(int(rng.integers(2**31)))
        for action in rng.integers(self.actions.count, size=steps).tolist():
            shown, _, terminated, truncated = self.step(action)
            yield shown
            if terminated or truncated:
                return

    def _allowed(self, action: int) -> int:
        if (mask := self._info.get("action_mask", mask_in(self._shown))) is None:
            if self._masks is None:
                return action
            mask = self._masks()
        if (key := (action, fingerprint(mask))) not in self._stand_ins:
            if len(self._stand_ins) >= _MOST_MASKS:
                self._stand_ins.clear()
            self._stand_ins[key] = int(self.actions.allowed(action, mask))
        return self._stand_ins[key]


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
