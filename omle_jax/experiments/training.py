"""A learner in a world, a few rounds at a time, so that its driver can report and save between them."""

import dataclasses
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from omle_jax.agents.auto import AutoLearner
from omle_jax.agents.lanes import Lanes
from omle_jax.agents.learner import Learner
from omle_jax.agents.records import Run
from omle_jax.agents.settings import may_size_itself
from omle_jax.agents.setup import Setup
from omle_jax.agents.training import Rounds
from omle_jax.core.defaults import AUTO
from omle_jax.core.errors import InputError, check_count, check_key, is_traced
from omle_jax.core.limits import MAX_EPISODES
from omle_jax.core.policy import Policy
from omle_jax.core.spec import Environment
from omle_jax.envs.adapters import environment
from omle_jax.games.envs.hidden import Opponent, Opposed, game_environment, is_game
from omle_jax.games.learning.learner import OF_GAMES_ALONE, GameLearner
from omle_jax.games.learning.records import GameRun
from omle_jax.inference.tables import Model

_MOST_ROWS_AT_FIRST = 2**14  # of a buffer, which doubles when more episodes than this differ
_FIRST_LOOK = 128  # episodes


@dataclass(eq=False)
class Training:
    env: Any
    learner: Any  # a `Learner`, an `AutoLearner` or a `GameLearner`
    episodes: int
    key: PRNGKeyArray  # of the play, where that is on the host
    run: Run | GameRun | None = None  # once it is over

    @classmethod
    def of(
        cls,
        world: object,
        episodes: int,
        key: PRNGKeyArray,
        *,
        env_params: PyTree = None,
        equilibrium: str = "nash",
        player: int = 0,
        opponent: str | Opponent = "best_response",
        **settings: Any,
    ) -> "Training":
        """The world behind its interface, and a learner that knows its spec. The arguments are `learn`'s."""
        if is_traced(world, key, settings):
            raise InputError("learn runs on the host: under jit or vmap, use Agent.of and train")
        episodes = check_count("episodes", episodes, 1, MAX_EPISODES)
        play_key = jax.random.fold_in(check_key(key), 0)
        has_opponent = (player, opponent) != (0, "best_response")
        if is_game(world):
            if settings.get("states") == AUTO:
                raise InputError("states='auto' is for worlds of one agent, and this is a game")
            game = game_environment(world)
            aim = {"equilibrium": equilibrium, "player": player, "env_params": env_params}
            learner = GameLearner.facing(game.spec, jax.random.fold_in(check_key(key), 1), **aim, **settings)
            if learner.settings.player is not None:
                return cls(Opposed(game, learner.settings.player, opponent), learner, episodes, play_key)
            if has_opponent:
                warnings.warn(
                    f"player and opponent have no effect on {learner.settings.learner}", stacklevel=1
                )
            return cls(game, learner, episodes, play_key)
        if settings.get("learner") in OF_GAMES_ALONE or has_opponent or equilibrium != "nash":
            raise InputError(
                f"{', '.join(OF_GAMES_ALONE)}, equilibrium, player and opponent are for games,"
                " and this world has one agent"
            )
        env, settings["states"] = with_states(world, env_params, settings)
        setup = Setup.of(env.spec, **settings)
        if setup.settings.states == AUTO:
            return cls(env, AutoLearner.of(setup, key), episodes, play_key)
        if setup.spec.terminates is None and isinstance(env, eqx.Module):
            # These teach the learner nothing, but spare the compilation of a loop without an end state.
            tried = env.play(
                Policy.uniform(setup.spec.actions, setup.settings.horizon), _FIRST_LOOK, play_key
            )
            setup = setup._replace(spec=dataclasses.replace(setup.spec, terminates=bool(tried.ends_early)))
        capacity = min(episodes, _MOST_ROWS_AT_FIRST)
        return cls(env, Learner.of(setup, key, capacity, setup.spec.has_gaps), episodes, play_key)

    @property
    def is_compiled(self) -> bool:
        """Whether its rounds run on the device."""
        return isinstance(self.env, eqx.Module) and isinstance(self.learner, Learner)

    def go_on(self, pace: "Pace", lanes: Lanes) -> None:
        """Some rounds, with no other training beside it."""
        if self.is_compiled:
            self.run = self.learner.absorb(*pace.advance(lanes, [self]))
        else:
            self.play_round()

    def play_round(self) -> None:
        """On the host, by `ask` and `tell`."""
        learner = self.learner
        if (left := self.episodes - learner.episodes) <= 0:
            self.run = learner.result()
            return
        policy, count = learner.ask()
        learner.tell(self.env.play(policy, min(count, left), jax.random.fold_in(self.key, learner.episodes)))


def with_states(world: object, params: PyTree, asked: dict[str, Any]) -> tuple[Environment, int | str | None]:
    """The world behind its interface, and the states to learn with. A simulator of symbols has them found."""
    is_default = asked.get("states") is None and not isinstance(world, Model) and may_size_itself(**asked)
    env = environment(world, params, may_discover=is_default or asked.get("states") == AUTO)
    return env, AUTO if is_default and env.spec.dimensions is None else asked.get("states")


@dataclass
class Pace:
    """How many rounds to run at once. The numbers do not depend on it."""

    seconds: float = 2.0
    rounds: int = 2

    def advance(self, lanes: Lanes, trainings: Sequence[Training]) -> list[Rounds]:
        """Run compiled trainings of one program. Each learner must then `absorb` its result."""
        began = time.perf_counter()
        results = lanes.advance([(each.learner, each.env, each.episodes) for each in trainings], self.rounds)
        wanted = self.rounds * self.seconds / (time.perf_counter() - began)
        self.rounds = int(np.clip(wanted, 1, min(4 * self.rounds, trainings[0].learner.agent.rounds)))
        return results
