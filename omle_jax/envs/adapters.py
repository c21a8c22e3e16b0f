"""Between other people's simulators and our worlds."""

import inspect
import re
from functools import partial
from typing import Any

from jaxtyping import PyTree

from omle_jax.core.errors import InputError, check_choice, imported
from omle_jax.core.spec import Environment
from omle_jax.envs.discovery import discovered
from omle_jax.envs.dm import DmEnv
from omle_jax.envs.functional import Functional, Imperative
from omle_jax.envs.host import Host
from omle_jax.envs.simulated import Simulated
from omle_jax.envs.stepped import Stepped
from omle_jax.inference.tables import Model, ModelClass, Tabulated, dense_system_of, tables_of

# How environments refuse an option, or say that a library of theirs is missing.
_REFUSALS = TypeError, ValueError, KeyError, AssertionError, ImportError
# The packages that register Gymnasium ids when they are imported, by how those ids begin.
_REGISTRARS = {"popgym-": "popgym", "MiniGrid-": "minigrid", "BabyAI-": "minigrid"}


def environment(env: object, params: PyTree = None, may_discover: bool = False) -> Environment:
    """A model, or an environment in the style of Gymnasium, dm_env or gymnax, behind the one interface.

    With `may_discover`, observations that recur are symbols whatever their space, and the spec `is_open`.
    """
    if isinstance(env, type):
        raise InputError(f"env is the class {env.__name__}: make one first, as {env.__name__}(...)")
    if callable(getattr(env, "observation_space", None)):
        if may_discover and (labels := discovered(host := Host(Imperative(env, params)))):
            return Stepped(host, labels)
        return Functional(env, params)
    if params is not None:
        raise InputError("env_params is for gymnax-style environments")
    if hasattr(env, "single_observation_space"):
        raise InputError("env must be a single environment, not a vector of them")
    if hasattr(env, "observation_space"):
        return _stepped(Host(env), may_discover)
    if hasattr(env, "observation_spec"):
        return _stepped(DmEnv(env), may_discover)
    if isinstance(env, Tabulated):
        dense_system_of(env)
    if not isinstance(env, ModelClass):
        raise InputError(
            f"env must be a POMDP or a Gymnasium, dm_env or gymnax environment, not {type(env).__name__}"
        )
    tables_of(env)
    return Simulated(env.pomdp())


def _stepped(host: Host, may_discover: bool) -> Stepped:
    return Stepped(host, discovered(host) if may_discover else None)


def to_gymnasium(model: Model, horizon: int | None = None) -> Any:
    """A model as a `gymnasium.Env`, whose actions and observations are positions.

    Args:
        model: one with hidden states.
        horizon: the number of actions after which an episode is truncated; by default the model's.
    """
    return imported("omle_jax.envs.exposed", "gymnasium").ModelEnv(model, horizon)


def make(name: str, options: dict[str, Any]) -> Any:
    """The Gymnasium environment registered under this name."""
    gymnasium = imported("gymnasium", "gymnasium")
    for prefix, package in _REGISTRARS.items():
        if name.startswith(prefix):
            imported(package, package)
    try:
        return gymnasium.make(name, **options)
    except (gymnasium.error.Error, *_REFUSALS) as error:
        raise InputError(f"Gymnasium cannot make '{name}': {error}") from None


def entry_modules(name: str) -> list[str]:
    """Where Gymnasium's registry has the code of any version of this environment."""
    specs, stem = imported("gymnasium", "gymnasium").registry.items(), partial(re.sub, r"-v\d+$", "")
    entries = (spec.entry_point for key, spec in specs if stem(key) == stem(name) and spec.entry_point)
    return [
        each.partition(":")[0] if isinstance(each, str) else getattr(each, "func", each).__module__
        for each in entries
    ]


def make_bsuite(name: str, seed: int) -> Any:
    """bsuite's environment with this id, such as `memory_len/9`, and with this seed if it takes one."""
    loaders = imported("bsuite.bsuite", "bsuite").EXPERIMENT_NAME_TO_ENVIRONMENT
    settings = imported("bsuite.sweep", "bsuite").SETTINGS
    options = dict(settings[check_choice("bsuite id", name, settings)])
    load = loaders[name.partition("/")[0]]
    return load(**options | ({"seed": seed} if "seed" in inspect.signature(load).parameters else {}))


def make_parallel(name: str, options: dict[str, Any]) -> Any:
    """The same for PettingZoo's parallel environments."""
    pettingzoo = imported("pettingzoo", "pettingzoo")
    try:
        return pettingzoo.make("parallel", name, **options)
    except (pettingzoo.env_registry.exceptions.PettingZooRegistryError, *_REFUSALS) as error:
        raise InputError(f"PettingZoo cannot make '{name}': {error}") from None
