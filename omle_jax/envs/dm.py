"""A dm_env environment, such as bsuite's, behind Gymnasium's interface."""

import math
from collections.abc import Mapping
from copy import deepcopy
from types import SimpleNamespace
from typing import Any

import numpy as np
from jaxtyping import PyTree

from omle_jax.core.limits import MAX_HORIZON, MAX_LABELS
from omle_jax.envs.host import Host

# By bsuite's class, the attribute that sets the most steps in an episode, and how many more there are.
_LENGTHS = {
    "Catch": ("_rows", -1),
    "DeepSea": ("_size", 0),
    "DiscountingChain": ("_episode_len", 0),
    "MemoryChain": ("_memory_length", 1),
    "MountainCar": ("_max_steps", 0),
    "UmbrellaChain": ("_chain_length", 0),
}
_TIMED_EPISODES, _TIMED_STEPS = 16, 2000  # at the least, and ten steps for each action


class DmEnv(Host):
    """It takes no seed at a reset, so its own generator decides what it draws."""

    def __init__(self, env: Any) -> None:
        super().__init__(_Translated(env))
        self.horizon = _declared_length(_bare(env)) or self._constant_length()

    def spare(self) -> Host:
        """A copy if one can be made, so that a probe moves neither the generator nor bsuite's records."""
        try:
            return Host(_Translated(deepcopy(_bare(self.env.env))))
        except (TypeError, ValueError, RuntimeError):  # it holds a file, a lock or a native object
            return self

    def _constant_length(self) -> int | None:
        host, rng, lengths = self.spare(), np.random.default_rng(0), set[int]()
        # Where random play dies at once, a few episodes would all be short.
        for count in range(steps := max(_TIMED_STEPS, 10 * self.actions.count)):
            if count >= _TIMED_EPISODES and count * max(lengths) >= steps:
                break
            lengths.add(sum(1 for _ in host.random_episode(rng, MAX_HORIZON + 1)) - 1)
            if len(lengths) > 1 or max(lengths) > MAX_HORIZON:
                return None
        return lengths.pop()


class _Translated:
    def __init__(self, env: Any) -> None:
        self.env = env
        self.action_space = _space(env.action_spec(), math.inf)
        self.observation_space = _space(env.observation_spec(), MAX_LABELS)

    def reset(self, seed: int) -> tuple[PyTree, dict[str, Any]]:
        return self.env.reset().observation, {}

    def step(self, action: PyTree) -> tuple[PyTree, float, bool, bool, dict[str, Any]]:
        step = self.env.step(action)
        is_last = step.last()
        terminated = is_last and not step.discount
        return step.observation, step.reward or 0.0, terminated, is_last and not terminated, {}


class _Array(SimpleNamespace):
    """With the attributes of a Gymnasium space, which need not be installed."""


class Box(_Array):
    """Named so for messages."""


def _space(spec: Any, most: float) -> object:
    """Bounded integers are discrete if they take at most so many values."""
    if isinstance(spec, Mapping):
        return SimpleNamespace(spaces={key: _space(part, most) for key, part in spec.items()})
    if isinstance(spec, list | tuple):
        return SimpleNamespace(spaces=[_space(part, most) for part in spec])
    if spec.dtype.kind in "OSU":
        return _Array(shape=spec.shape, dtype=np.dtype(str))
    if spec.dtype.kind in "iu" and hasattr(spec, "minimum"):
        low, high = (np.broadcast_to(end, spec.shape).astype(int) for end in (spec.minimum, spec.maximum))
        if math.prod(np.ravel(high - low + 1).tolist()) <= most:
            return _Array(shape=spec.shape, dtype=spec.dtype, start=low, nvec=high - low + 1)
    return Box(shape=spec.shape, dtype=spec.dtype, low=getattr(spec, "minimum", -np.inf))


def _bare(env: Any) -> Any:
    """Without bsuite's wrappers that log or change rewards."""
    is_wrapper = type(env).__module__.startswith("bsuite.") and "raw_env" in dir(type(env))
    return _bare(env._env) if is_wrapper else env


def _declared_length(env: Any) -> int | None:
    if not type(env).__module__.startswith("bsuite.") or type(env).__name__ not in _LENGTHS:
        return None
    name, more = _LENGTHS[type(env).__name__]
    return getattr(env, name) + more if hasattr(env, name) else None
