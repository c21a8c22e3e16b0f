"""A config: a world, a learner, and how long and how often they meet."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import jax
import msgspec
from jaxtyping import PRNGKeyArray

from omle_jax.agents.settings import Settings
from omle_jax.core.batching import capacity_for
from omle_jax.core.defaults import AUTO, LEARNER
from omle_jax.core.errors import InputError
from omle_jax.core.limits import MAX_EPISODES
from omle_jax.core.spec import Spec
from omle_jax.envs import adapters
from omle_jax.experiments.config.fields import Amount, Count, Seed, Share
from omle_jax.experiments.config.imports import checked_world, imported_learner
from omle_jax.experiments.config.paths import portable, with_paths
from omle_jax.experiments.config.worlds import Bsuite, Env, Imported, World
from omle_jax.experiments.training import with_states
from omle_jax.games.envs.hidden import game_environment, is_game
from omle_jax.games.learning.learner import for_games
from omle_jax.games.learning.spec import MarkovSpec
from omle_jax.io.yaml_text import as_yaml
from omle_jax.models.form import form_of
from omle_jax.models.kraus import KrausPSR

MAX_SEEDS = 100_000
MAX_CELLS = 10_000


class LearnerConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where a part of the model class is None, the world's own spec counts."""

    name: str = LEARNER
    model: Literal["pomdp", "psr"] = "pomdp"
    states: Count | Literal["auto"] | None = None
    alpha: Amount | None = None
    stationary: bool | None = None
    emits_by_action: bool | None = None
    components: Count | None = None
    covariance: Literal["full", "diagonal"] | None = None
    normal_rewards: bool | None = None
    core_actions: list[list[int | str | None]] | None = None
    m: Count = 1
    beta: Amount | str | None = None
    delta: Annotated[float, msgspec.Meta(gt=0, lt=1)] = float(Settings.delta)
    operator_radius: Amount = float(Settings.operator_radius)
    epsilon: Share = float(Settings.epsilon)
    growth: Amount = float(Settings.growth)
    equilibrium: Literal["nash", "ce", "cce"] = "nash"
    player: Annotated[int, msgspec.Meta(ge=0)] = 0
    opponent: Literal["best_response", "worst_case", "uniform"] = "best_response"

    def filled_in(self, world: World, declared: Spec, discount: float) -> "LearnerConfig":
        settings = Settings.of(
            declared,
            world.init,
            states=self.states,
            horizon=world.horizon,
            stationary=self.stationary,
            discount=discount,
        )
        by_action = (declared if world.init is None else form_of(world.init)).emits_by_action
        return msgspec.structs.replace(
            self,
            states=settings.states,
            alpha=world.alpha * (settings.states != AUTO) if self.alpha is None else self.alpha,
            stationary=self.stationary if settings.states == AUTO else settings.stationary,
            emits_by_action=by_action if self.emits_by_action is None else self.emits_by_action,
        )


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    env: Env
    learner: LearnerConfig = LearnerConfig()
    episodes: Annotated[int, msgspec.Meta(ge=1, le=MAX_EPISODES)] = 1000
    seeds: (
        Annotated[int, msgspec.Meta(ge=1, le=MAX_SEEDS)] | Annotated[list[Seed], msgspec.Meta(min_length=1)]
    ) = 1
    discount: Share | None = None

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.seeds)) if isinstance(self.seeds, int) else list(dict.fromkeys(self.seeds))

    @property
    def total_episodes(self) -> int:
        return self.episodes * len(self.seed_list)

    @property
    def shape(self) -> str:
        """The same for configs that differ only in what is not compiled in: seeds, and most real numbers."""
        parts = (self.env.as_written() | {"seed": 0}, msgspec.structs.asdict(self.learner))
        rest = [(key, each) for part in parts for key, each in part.items() if not isinstance(each, float)]
        return repr((self.discount, capacity_for(self.episodes), bool(self.learner.alpha), rest))

    def as_written(self) -> dict[str, Any]:
        """As the mapping of a config file."""
        return msgspec.to_builtins(self) | {"env": self.env.as_written()}

    @property
    def title(self) -> str:
        named = getattr(self.env, "path", "") or getattr(self.env, "id", "")
        world = (
            named if isinstance(self.env, Bsuite) else Path(named).name
        ) or self.env.__struct_config__.tag
        return f"{self.learner.name} on {world}"

    def world(self, key: PRNGKeyArray) -> World:
        """The world, with the model class that the learner asks for."""
        world, asked = self.env.world(key), self.learner
        if asked.model == "pomdp":
            return world
        if is_game(world.env):
            raise InputError("learner.model: psr is for worlds of one agent, and this is a game")
        declared = adapters.environment(world.env).spec
        if (world.horizon or declared.horizon) is None:
            raise InputError("learner.model: psr needs horizon=H, the number of actions in an episode")
        form = Settings.of(
            declared, None, states=asked.states, horizon=world.horizon, stationary=asked.stationary
        )
        if isinstance(form.states, str):
            raise InputError("learner.model: psr needs learner.states to be a number")
        declared = declared.with_tables(form.stationary, form.horizon)
        if declared.dimensions is not None or declared.reward_range is not None:
            raise InputError("learner.model: psr needs a world of symbols, whose rewards come with them")
        init = KrausPSR.of(
            form.states,
            declared.names.actions or declared.actions,
            declared.names.observations or declared.observations,
            horizon=None if form.stationary else form.horizon,
            first_observation=declared.shows_first_observation,
        )
        return world._replace(init=init, alpha=0.0)

    def check_imports(self) -> None:
        """That the user's own world and learner are there, and that the world takes these keys."""
        imported_learner(self.learner.name)
        if isinstance(self.env, Imported):
            checked_world(self.env.id, self.env.options)

    def resolved(self) -> "Config":
        """The config with all that the world declares written out."""
        config = msgspec.structs.replace(self, env=self.env.filled_in())
        world, asked = config.world(jax.random.key(0)), self.learner
        discount = world.discount if self.discount is None else self.discount
        if is_game(world.env):
            learner = msgspec.structs.replace(asked, name=for_games(asked.name))
            form = game_environment(world.env).spec
            learner = (
                learner.filled_in(world, form.joint, discount) if isinstance(form, MarkovSpec) else learner
            )
        else:
            imported_learner(asked.name)  # so that a wrong path takes no folder
            given = msgspec.structs.asdict(asked) | {"learner": asked.name, "init": world.init}
            env, states = with_states(world.env, None, given)
            learner = msgspec.structs.replace(asked, states=states).filled_in(world, env.spec, discount)
        return msgspec.structs.replace(config, learner=learner, seeds=self.seed_list, discount=discount)


class Grid(NamedTuple):
    """The configs of a sweep, each with its values of the swept keys."""

    points: list[tuple[dict[str, Any], Config]]
    fixed: dict[str, Any]  # the other keys that were given
    swept: dict[str, list[Any]]

    @property
    def text(self) -> str:
        """As a config that reads back the same."""
        return as_yaml(self.fixed | {"sweep": self.swept})

    def kept_in(self, folder: Path) -> "Grid":
        """With the paths in its settings as that folder holds them."""
        kept = partial(with_paths, change=partial(portable, folder))
        points = [(kept(settings), config) for settings, config in self.points]
        return Grid(points, kept(self.fixed), kept(self.swept, key="sweep"))
