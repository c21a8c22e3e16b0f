"""Importing this registers the built-in worlds with Gymnasium, as `omle_jax/Lock-v0` and so on."""

from typing import Any

import gymnasium
import jax
import msgspec

from omle_jax.envs.exposed import ModelEnv
from omle_jax.experiments.config import worlds

_WORLDS: dict[str, Any] = {
    name: getattr(worlds, name)
    for name in ("Lock", "MultistepLock", "GaussianLock", "RiverSwim", "Tiger", "TMaze", "Random")
}


def _made(name: str, render_mode: str | None = None, seed: int = 0, **keys: Any) -> ModelEnv:
    """`keys` are those of a config's `env`, and `seed` draws a lock's code or a random world's tables."""
    if render_mode is not None:  # training scripts pass None to every environment that they make
        raise TypeError(f"this world cannot be drawn, so render_mode must be None, not {render_mode!r}")
    drawn = {"seed": seed} if "seed" in _WORLDS[name].__struct_fields__ else {}
    world = msgspec.convert(keys | drawn, _WORLDS[name]).world(jax.random.key(seed))
    return ModelEnv(world.env, world.horizon)


for _name in _WORLDS:
    gymnasium.register(f"omle_jax/{_name}-v0", f"{__name__}:_made", kwargs={"name": _name})
