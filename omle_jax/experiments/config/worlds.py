"""The world that each `env.name` stands for, and its keys."""

import dataclasses
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.draws import generator
from omle_jax.core.errors import InputError
from omle_jax.core.limits import MAX_LABELS
from omle_jax.core.regions import Regions
from omle_jax.envs import adapters, builtin, robots, structured
from omle_jax.experiments.config.fields import Count, Horizon, Seed, Share
from omle_jax.experiments.config.imports import (
    imported_module,
    imported_world,
    is_import_path,
    world_defaults,
)
from omle_jax.games.envs.builtin import dectiger, random_game
from omle_jax.games.forms.game import Game
from omle_jax.games.forms.pomg import POMG
from omle_jax.games.forms.tree import GameTree
from omle_jax.inference.tables import Model, as_one_agent, built, tables_of
from omle_jax.io.formats import read_world
from omle_jax.io.openspiel import from_openspiel
from omle_jax.models.pomdp import POMDP
from omle_jax.models.quantising import quantised

_BINNED_DEVIATIONS = 2.5  # beyond the means; the outermost bins take the rest


class World(NamedTuple):
    """A world to learn, and what it declares beyond its sizes."""

    env: Any  # a simulator, or a POMDP or a game whose tables only the scoring may read
    horizon: int | None
    alpha: float = 0.0
    discount: float = 1.0
    init: Model | None = None  # the model class, where the learner is told more than its sizes
    reward_range: tuple[float, float] | None = None
    is_repeatable: bool = True  # whether its key is known to give the same world in float64


class _Env(msgspec.Struct, tag_field="name", frozen=True, forbid_unknown_fields=True):
    def filled_in(self) -> Self:
        """With any defaults that its fields do not hold."""
        return self

    def as_written(self) -> dict[str, Any]:
        """Its section of a config."""
        return msgspec.to_builtins(self)

    def modules(self) -> list[str]:
        """Those that register and define a simulator, if its id names any."""
        return []


class Lock(_Env, tag="lock", frozen=True):
    length: Horizon = 7
    actions: Count = 3
    alpha: Share = 0.3

    def world(self, key: PRNGKeyArray) -> World:
        return World(builtin.lock(self.length, self.actions, self.alpha, key), self.length, self.alpha)


class MultistepLock(_Env, tag="multistep_lock", frozen=True):
    length: Horizon = 9
    actions: Count = 3
    every: Count = 3

    def world(self, key: PRNGKeyArray) -> World:
        return World(builtin.multistep_lock(self.length, self.actions, self.every, key), self.length)


class GaussianLock(_Env, tag="gaussian_lock", frozen=True):
    length: Horizon = 6
    actions: Count = 3
    noise: Annotated[float, msgspec.Meta(ge=1e-6, le=1e6)] = 0.7
    bins: Annotated[int, msgspec.Meta(ge=2, le=MAX_LABELS)] | None = None  # shown in place of the numbers

    def world(self, key: PRNGKeyArray) -> World:
        truth: POMDP = builtin.gaussian_lock(self.length, self.actions, self.noise, key)
        if self.bins is not None:
            centres = (1 + _BINNED_DEVIATIONS * self.noise) * np.linspace(-1, 1, 2 * self.bins + 1)[
                1::2, None
            ]
            seen = quantised(truth.tables(), Regions(jnp.asarray(centres), jnp.eye(1))).probs.first_emission
            emission = np.tile(seen, (self.length + 1, 1, 1))
            truth = POMDP.from_probs(
                truth.start, truth.transition, emission, state_reward=truth.state_reward, stationary=False
            )
        return World(truth, self.length)


class RiverSwim(_Env, tag="riverswim", frozen=True):
    horizon: Horizon = builtin.RIVERSWIM_HORIZON

    def world(self, key: PRNGKeyArray) -> World:
        return World(builtin.riverswim(), self.horizon)


class Tiger(_Env, tag="tiger", frozen=True):
    theta: Annotated[float, msgspec.Meta(ge=0.1, le=0.5)] = 0.3
    horizon: Horizon = builtin.TIGER_HORIZON

    def world(self, key: PRNGKeyArray) -> World:
        return World(
            builtin.tiger(self.theta), self.horizon, discount=builtin.TIGER_DISCOUNT, init=builtin.Tiger()
        )


class TMaze(_Env, tag="tmaze", frozen=True):
    length: Horizon = 10

    def world(self, key: PRNGKeyArray) -> World:
        return World(builtin.tmaze(self.length), self.length + 1)


class RockSample(_Env, tag="rocksample", frozen=True):
    size: Count = 2
    rocks: Count = 1
    horizon: Horizon = 8
    seed: Seed = 0  # as for `random`

    def world(self, key: PRNGKeyArray) -> World:
        truth = robots.rocksample(self.size, self.rocks, jax.random.key(self.seed))
        if not isinstance(truth, POMDP):
            raise InputError(
                f"this rocksample has {truth.states:,} states, too many to learn: lower size or rocks"
            )
        return World(truth, self.horizon, discount=truth.discount)


class Tag(_Env, tag="tag", frozen=True):
    horizon: Horizon = 20

    def world(self, key: PRNGKeyArray) -> World:
        return World(robots.tag(), self.horizon, discount=robots.DISCOUNT)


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


class _Structured(_Env, frozen=True, kw_only=True):
    seed: Seed = 0  # as for `random`
    flat: bool = False  # whether the learner is denied the structure, and learns every entry

    def _hiding(self, truth: Any, horizon: int) -> World:
        even = dataclasses.replace(truth, logits=jax.tree.map(jnp.zeros_like, truth.logits))
        return World(truth.pomdp(), horizon, init=even.pomdp() if self.flat else even)


class FactoredMDP(_Structured, tag="factored_mdp", frozen=True):
    factors: Count = 6
    actions: Count = 3
    horizon: Horizon = 5

    def world(self, key: PRNGKeyArray) -> World:
        return self._hiding(
            structured.factored_mdp(self.factors, self.actions, jax.random.key(self.seed)), self.horizon
        )


class LinearMDP(_Structured, tag="linear_mdp", frozen=True):
    states: Count = 20
    actions: Count = 4
    features: Count = 4
    horizon: Horizon = 5

    def world(self, key: PRNGKeyArray) -> World:
        truth = structured.linear_mdp(self.states, self.actions, self.features, jax.random.key(self.seed))
        return self._hiding(truth, self.horizon)


class SparseBandit(_Structured, tag="sparse_bandit", frozen=True):
    actions: Count = 50
    features: Count = 30
    sparsity: Count = 3

    def world(self, key: PRNGKeyArray) -> World:
        return self._hiding(
            structured.sparse_bandit(self.actions, self.features, self.sparsity, jax.random.key(self.seed)), 1
        )


class File(_Env, tag="file", frozen=True):
    path: str
    horizon: Horizon | None = None

    def world(self, key: PRNGKeyArray) -> World:
        if isinstance(truth := read_world(self.path), GameTree):
            return World(truth, self.horizon)
        horizon = self.horizon or tables_of(as_one_agent(truth)).horizon
        truth = truth if isinstance(truth, Game) else built(truth)
        if horizon is None and isinstance(truth, Game):
            raise InputError(
                f"{self.path} does not say how long an episode is: add horizon=H, its number of actions"
            )
        return World(truth, horizon, discount=truth.discount)


class Imported(_Env, tag="module:NAME", frozen=True):
    """A user's own. A config gives `id` as its name, and `options` among its other keys."""

    id: str
    horizon: Horizon | None = None
    reward_range: tuple[float, float] | None = None
    options: dict[str, Any] = {}

    @classmethod
    def fields_of(cls, section: dict[str, Any]) -> dict[str, Any]:
        options = dict(section)
        own = {key: options.pop(key) for key in ("horizon", "reward_range") if key in options}
        return own | {"name": cls.__struct_config__.tag, "id": options.pop("name"), "options": options}

    def as_written(self) -> dict[str, Any]:
        fields = msgspec.to_builtins(self)
        options = dict(sorted(fields.pop("options").items()))
        fields["name"] = fields.pop("id")
        return fields | options

    def filled_in(self) -> Self:
        given = {
            key: each for key, each in self.as_written().items() if each is not None or key in self.options
        }
        try:
            return msgspec.convert(self.fields_of(world_defaults(self.id) | given), type(self))
        except msgspec.ValidationError as error:
            raise InputError(f"the world '{self.id}' has a default that cannot be used: {error}") from None

    def world(self, key: PRNGKeyArray) -> World:
        offered = {"key": key} | ({} if self.horizon is None else {"horizon": self.horizon})
        made = imported_world(self.id, self.options, offered)
        world = World(made, self.horizon, reward_range=self.reward_range, is_repeatable=False)
        if not isinstance(made, Model | POMG):
            return world
        truth = made if isinstance(made, POMG) else built(made)
        horizon = self.horizon or tables_of(as_one_agent(truth)).horizon
        return world._replace(env=truth, horizon=horizon, discount=truth.discount)


class Gymnasium(_Env, tag="gymnasium", frozen=True):
    id: str
    horizon: Horizon | None = None
    options: dict[str, Any] = {}  # for the library's make
    reward_range: tuple[float, float] = (0.0, 1.0)

    def world(self, key: PRNGKeyArray) -> World:
        if is_import_path(self.id):  # Gymnasium would not look in the current folder
            imported_module("environment", self.id)
        return World(adapters.make(self.id, self.options), self.horizon, reward_range=self.reward_range)

    def modules(self) -> list[str]:
        if not is_import_path(self.id):
            return []
        return [
            imported_module("environment", self.id).__name__,
            *adapters.entry_modules(self.id.partition(":")[2]),
        ]


class Bsuite(_Env, tag="bsuite", frozen=True):
    id: str
    horizon: Horizon | None = None
    reward_range: tuple[float, float] = (0.0, 1.0)

    def world(self, key: PRNGKeyArray) -> World:
        env = adapters.make_bsuite(self.id, int(generator(key).integers(2**31)))
        return World(env, self.horizon, reward_range=self.reward_range)


class RandomGame(_Env, tag="random_game", frozen=True):
    players: Count = 2
    states: Count = 2
    actions: Count = 2  # of each player, as are the observations
    observations: Count = 2
    alpha: Share = 0.3
    horizon: Horizon = 3
    seed: Seed = 0  # as for `random`

    def world(self, key: PRNGKeyArray) -> World:
        sizes = self.players, self.states, self.actions, self.observations
        return World(random_game(*sizes, self.alpha, jax.random.key(self.seed)), self.horizon, self.alpha)


class DecTiger(_Env, tag="dectiger", frozen=True):
    horizon: Horizon = 3

    def world(self, key: PRNGKeyArray) -> World:
        return World(dectiger(), self.horizon)


class OpenSpiel(_Env, tag="openspiel", frozen=True):
    id: str

    def world(self, key: PRNGKeyArray) -> World:
        return World(_openspiel_tree(self.id), None)


_openspiel_tree = lru_cache(maxsize=1)(from_openspiel)  # a large tree takes seconds, and each seed asks


class PettingZoo(Gymnasium, tag="pettingzoo", frozen=True):
    def world(self, key: PRNGKeyArray) -> World:
        return World(
            adapters.make_parallel(self.id, self.options), self.horizon, reward_range=self.reward_range
        )


Env = (
    Lock
    | MultistepLock
    | GaussianLock
    | RiverSwim
    | Tiger
    | TMaze
    | RockSample
    | Tag
    | Random
    | FactoredMDP
    | LinearMDP
    | SparseBandit
    | File
    | Imported
    | Gymnasium
    | Bsuite
    | RandomGame
    | DecTiger
    | OpenSpiel
    | PettingZoo
)
