"""A model as a Gymnasium environment."""

from typing import Any

import gymnasium
import jax
import numpy as np

from omle_jax.core.draws import pick
from omle_jax.core.errors import InputError, check_count
from omle_jax.core.termination import is_final
from omle_jax.inference.density import Density
from omle_jax.inference.tables import Model, at_step, tables_of


class ModelEnv(gymnasium.Env):
    """Observations and actions are positions. If the model has no o_0, one more observation stands in.

    A model with a density shows a `Box`, and zeros where it has nothing to show.
    """

    metadata: dict[str, Any] = {"render_modes": []}  # noqa: RUF012

    def __init__(self, model: Model, horizon: int | None = None) -> None:
        self._tables = tables = jax.device_get(tables_of(model))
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
            self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (tables.dimensions,), tables.dtype)
        self._is_final = is_final(tables.names, tables.observations)
        self._state, self._step = 0, self.horizon

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        probs = self._tables.probs
        self._state, self._step = self._draw(probs.start), 0
        shown = probs.first_emission
        return self._shown(self._tables.observations if shown is None else self._draw(shown[self._state])), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        tables, t, state = self._tables, self._step, self._state
        if t == self.horizon:
            raise gymnasium.error.ResetNeeded("the episode is over: call reset")
        action = check_count("action", action, 0, tables.actions - 1)
        paid = at_step(tables.state_reward, t)[action, state]
        if tables.reward_values is not None:
            paid = tables.reward_values[self._draw(at_step(tables.probs.reward, t)[action, state])]
        if tables.reward_noise is not None:
            paid += self.np_random.normal(0, at_step(tables.reward_noise, t)[action, state])
        self._state = self._draw(at_step(tables.probs.transition, t)[action, state])
        seen = self._draw(at_step(tables.probs.emission, t)[action * tables.emits_by_action, self._state])
        terminated = bool(self._is_final[seen])
        self._step = self.horizon if terminated else t + 1
        return (
            self._shown(seen),
            float(paid + at_step(tables.observation_reward, t)[seen]),
            terminated,
            t + 1 == self.horizon,
            {},
        )

    def _shown(self, emitted: int) -> Any:
        if (density := self._tables.density) is None:
            return emitted
        drawn = np.array(_one_of_each(density, self.np_random.integers(2**31)), self._tables.dtype)
        return drawn[emitted] if emitted < len(drawn) else np.zeros_like(drawn[0])

    def _draw(self, probs: np.ndarray) -> int:
        return int(pick(probs, self.np_random.random()))


@jax.jit
def _one_of_each(density: Density, seed: int) -> jax.Array:
    return density.sample(jax.random.key(seed), 1)[0]
