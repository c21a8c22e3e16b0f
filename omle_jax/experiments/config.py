"""What a config may say, and the world that each `env.name` stands for."""

from pathlib import Path
from typing import Annotated, NamedTuple

import jax
import msgspec
from jaxtyping import PRNGKeyArray

from omle_jax.base.errors import InputError
from omle_jax.base.limits import MAX_EPISODES, MAX_HORIZON
from omle_jax.envs import builtin
from omle_jax.io.saved import read_model
from omle_jax.learning.settings import DEFAULT_GROWTH
from omle_jax.models.pomdp import POMDP

MAX_SEEDS = 100_000

Count = Annotated[int, msgspec.Meta(ge=1)]
Horizon = Annotated[int, msgspec.Meta(ge=1, le=MAX_HORIZON)]
Seed = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class World(NamedTuple):
    """The truth, which only the scoring may read, and what it declares beyond its sizes."""

    truth: POMDP
    horizon: int
    alpha: float = 0.0


class _Env(msgspec.Struct, tag_field="name", frozen=True, forbid_unknown_fields=True):
    pass


class Lock(_Env, tag="lock", frozen=True):
    length: Horizon = 7
    actions: Count = 3
    alpha: Share = 0.3

    def world(self, key: PRNGKeyArray) -> World:
        return World(builtin.lock(self.length, self.actions, self.alpha, key), self.length, self.alpha)


class RiverSwim(_Env, tag="riverswim", frozen=True):
    horizon: Horizon = builtin.RIVERSWIM_HORIZON

    def world(self, key: PRNGKeyArray) -> World:
        return World(builtin.riverswim(), self.horizon)


class Random(_Env, tag="random", frozen=True):
    states: Count = 3
    actions: Count = 2
    observations: Count = 4
    alpha: Share = 0.3
    horizon: Horizon = 5
    seed: Seed = 0  # of the tables, which all runs share so that they have one optimal value

    def world(self, key: PRNGKeyArray) -> World:
        truth = builtin.random(
            self.states, self.actions, self.observations, self.alpha, jax.random.key(self.seed)
        )
        return World(truth, self.horizon, self.alpha)


class File(_Env, tag="file", frozen=True):
    path: str
    horizon: Horizon | None = None

    def world(self, key: PRNGKeyArray) -> World:
        truth = read_model(self.path)
        horizon = self.horizon or truth.horizon
        if horizon is None:
            raise InputError(
                f"{self.path} does not say how long an episode is: add horizon=H, its number of actions"
            )
        return World(truth, horizon)


Env = Lock | RiverSwim | Random | File


class Learner(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where `states`, `alpha` or `stationary` is None, the world's own declaration counts."""

    name: str = "omle"
    states: Count | None = None
    alpha: Amount | None = None
    stationary: bool | None = None
    m: Count = 1
    beta: Amount | None = None
    growth: Amount = DEFAULT_GROWTH


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    env: Env
    learner: Learner = Learner()
    episodes: Annotated[int, msgspec.Meta(ge=1, le=MAX_EPISODES)] = 1000
    seeds: (
        Annotated[int, msgspec.Meta(ge=1, le=MAX_SEEDS)] | Annotated[list[Seed], msgspec.Meta(min_length=1)]
    ) = 1
    discount: Share = 1.0

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.seeds)) if isinstance(self.seeds, int) else list(dict.fromkeys(self.seeds))

    @property
    def title(self) -> str:
        world = Path(self.env.path).name if isinstance(self.env, File) else self.env.__struct_config__.tag
        return f"{self.learner.name} on {world}"

    def resolved(self) -> "Config":
        """The config with all that the world declares written out."""
        world, asked = self.env.world(jax.random.key(0)), self.learner
        learner = msgspec.structs.replace(
            asked,
            states=asked.states or world.truth.states,
            alpha=world.alpha if asked.alpha is None else asked.alpha,
            stationary=world.truth.stationary if asked.stationary is None else asked.stationary,
        )
        return msgspec.structs.replace(self, learner=learner, seeds=self.seed_list)
