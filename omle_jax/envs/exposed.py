"""A model as a Gymnasium environment."""

from typing import Any

import gymnasium
import jax
import numpy as np

from omle_jax.core.errors import InputError, check_count, refuse_traced
from omle_jax.core.origin import moved
from omle_jax.core.types import AnyArray, Integer
from omle_jax.inference.tables import Model, state_system_of
from omle_jax.models.sampling import Noise, StateWorld


class ModelEnv(gymnasium.Env):
    """Observations and actions are positions. If the model has no o_0, one more observation stands in.

    A model with a density shows a `Box`, and zeros where it has nothing to show.
    """

    metadata: dict[str, Any] = {"render_modes": []}  # noqa: RUF012

    _state: jax.Array

    def __init__(self, model: Model, horizon: int | None = None) -> None:
        refuse_traced("to_gymnasium", tables := state_system_of(model))
        tables.check_given("an environment")
        self._world = StateWorld.of(jax.device_get(tables))
        if horizon is None and tables.horizon is None:
            raise InputError("this model has tied tables: give horizon=, the number of actions in an episode")
        self.horizon = check_count("horizon", tables.horizon if horizon is None else horizon)
        tables.check_horizon("an episode", self.horizon)
        self._max_episode_steps = self.horizon  # where Gymnasium's TimeLimit keeps it, and `learn` looks
        self.action_space = gymnasium.spaces.Discrete(tables.actions)
        self.observation_space = gymnasium.spaces.Discrete(
            tables.observations + (tables.probs.first_emission is None)
        )
        if tables.dimensions is not None:
            dtype = np.float64 if tables.names.origin else tables.dtype.type
            self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (tables.dimensions,), dtype)
        self._step = self.horizon

    def reset(
        self, *, seed: int | None = None, options: object = None
    ) -> tuple[int | np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        (self._state, first), self._step = self._world.reset(self._noise()), 0
        return self._shown(first), {}

    def step(self, action: int) -> tuple[int | np.ndarray, float, bool, bool, dict[str, Any]]:
        if (t := self._step) == self.horizon:
            raise gymnasium.error.ResetNeeded("the episode is over: call reset")
        action = check_count("action", action, 0, self._world.actions - 1)
        self._state, (seen, paid, terminated, _) = self._world.step(self._state, t, action, self._noise())
        self._step = self.horizon if terminated else t + 1
        return self._shown(seen), float(paid), bool(terminated), t + 1 == self.horizon, {}

    def _noise(self) -> Noise:
        rng = self.np_random
        key = None if self._world.system.density is None else jax.random.key(rng.integers(2**31))
        return Noise(rng.random(3), rng.normal(), key)

    def _shown(self, seen: Integer | AnyArray) -> int | np.ndarray:
        if self._world.system.density is not None:
            return np.nan_to_num(moved(np.array(seen), self._world.names.origin, None))
        return self._world.system.observations if seen < 0 else int(seen)
