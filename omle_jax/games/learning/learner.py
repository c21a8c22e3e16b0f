"""The loop's steps for a game: solve the game of the optimistic values, and play the solution."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.agents.records import Pending, Request
from omle_jax.agents.schedule import Schedule
from omle_jax.agents.settings import Settings
from omle_jax.agents.setup import Setup
from omle_jax.core.defaults import LEARNER
from omle_jax.core.errors import InputError, check_count, check_number, suggest
from omle_jax.core.limits import MAX_SETTING
from omle_jax.core.spec import check_range
from omle_jax.games.forms.play import Paths, Plays, mean_returns
from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.forms.pomg import POMG
from omle_jax.games.learning.counts import LeafCounts
from omle_jax.games.learning.joint_estimate import JointEstimate
from omle_jax.games.learning.knowledge import Knowledge
from omle_jax.games.learning.records import GameRound, GameRun, GameSettings, Recommendation
from omle_jax.games.learning.spec import GameSpec, MarkovSpec, TreeSpec
from omle_jax.games.solving.effort import AT_LENGTH, EACH_ROUND, Effort
from omle_jax.games.solving.equilibrium import equilibrium, safest, strategic_game
from omle_jax.games.solving.strategic import (
    StrategicGame,
    as_policies,
    as_strategies,
    check_notion,
    uniform_play,
    values,
)

OF_GAMES_ALONE = ("omle_eq", "omle_adversary")
LEARNERS = (*OF_GAMES_ALONE, "greedy", "uniform")
_OF_A_POMG = ("states", "horizon", "stationary", "alpha", "m", "discount", "delta", "emits_by_action", "init")
_SPACING = 1.5  # a recommendation is kept whenever the episodes have grown by this factor


@dataclass(eq=False, repr=False)
class GameLearner:
    """It has the `ask`, `tell` and `result` of a `Learner`. Its linear programs run on the host."""

    settings: GameSettings
    knowledge: Knowledge
    key_data: Any
    episodes: int = 0  # told so far
    history: tuple[GameRound, ...] = ()
    policies: tuple[JointPolicy, ...] = ()
    pending: Pending[JointPolicy, GameRound] | None = None
    recommended: tuple[Recommendation, ...] = ()

    @classmethod
    def facing(
        cls,
        world: GameSpec,
        key: PRNGKeyArray,
        *,
        learner: str,
        equilibrium: str,
        player: int,
        growth: float,
        reward_range: tuple[float, float] | None,
        **settings: Any,
    ) -> "GameLearner":
        """Of the `settings`, those that are None or a default count as not given."""
        name = for_games(learner)
        seat = check_count("player", player, 0, world.players - 1) if name == "omle_adversary" else None
        if seat is not None and equilibrium != "nash":
            warnings.warn("equilibrium has no effect on omle_adversary", stacklevel=1)
        own = GameSettings(
            name, check_notion(equilibrium), seat, check_number("growth", growth, 0, MAX_SETTING)
        )
        given = {
            setting: value
            for setting, value in settings.items()
            if value is not None and value != getattr(Settings, setting, None)
        }
        for setting in sorted(given.keys() - {"beta", *_OF_A_POMG}):
            raise InputError(f"{setting} is for worlds of one agent, and this is a game")
        ends: Any = None if reward_range is None else check_range(reward_range)
        if isinstance(world, MarkovSpec):  # even a discount of 1 overrules the game's
            given["discount"] = settings.get("discount")
        knowledge = (
            _of_tree(world, ends, given) if isinstance(world, TreeSpec) else _of_pomg(world, ends, given, key)
        )
        return cls(own, knowledge, key_data=np.asarray(jax.random.key_data(key)))

    def ask(self) -> Request[JointPolicy]:
        self.pending = self.pending or self._choose()
        return Request(self.knowledge.explored(self.pending.policy), self.pending.record.episodes)

    def tell(self, episodes: Plays | Paths) -> None:
        self.knowledge, count = self.knowledge.told(episodes), len(episodes.rewards)
        if self.pending is not None:
            paid = tuple(mean_returns(episodes, self.knowledge.task.discount))
            self.history += (self.pending.record._replace(episodes=count, mean_return=paid),)
            self.policies += (self.pending.policy,)
        self.episodes, self.pending = self.episodes + count, None

    def _choose(self) -> Pending[JointPolicy, GameRound]:
        due = _SPACING * self.recommended[-1].episodes if self.recommended else 1
        if self.episodes >= due:
            fit = self.knowledge.fitted(trusting=self.settings.player is not None)
            policy = as_policies(fit, self._solved(fit, EACH_ROUND), labelled=False)
            self.recommended += (Recommendation(self.episodes, policy),)
        schedule = Schedule(self.settings.growth)
        count = int(schedule.later_round(self.episodes)) if self.policies else self.knowledge.first_round
        if self.settings.learner == "uniform" or not self.policies:
            blank = self.knowledge.fitted()
            unknown = (math.nan,) * len(blank.repertoires)
            policy = as_policies(blank, uniform_play(blank), labelled=False)
            return Pending(policy, GameRound(count, unknown, math.nan, math.nan, unknown))
        last, player = self.policies[-1], self.settings.player
        controlled = range(last.players) if player is None else [player]
        optimists = () if self.settings.learner == "greedy" else controlled
        key = jax.random.fold_in(jax.random.wrap_key_data(self.key_data), self.episodes)
        strategic, beta, likelihood = self.knowledge.outlook(optimists, last, self.episodes, key)
        joint = self._solved(strategic, EACH_ROUND, self._last_solution(strategic))
        policy = as_policies(strategic, joint, labelled=False)
        optimistic = tuple(values(strategic, joint).tolist())
        count = self.knowledge.later_round(policy, count)
        return Pending(policy, GameRound(count, (), beta, likelihood, optimistic))

    def result(self) -> GameRun:
        game, task = self.knowledge.final_game(), self.knowledge.task
        # What opponents never chose is taken to be bad for them, or the player would guard against a guess.
        is_opposed = self.settings.player is not None
        strategic = self.knowledge.fitted(trusting=True) if is_opposed else strategic_game(game, task)
        policy = as_policies(strategic, self._solved(strategic, AT_LENGTH, self._last_solution(strategic)))
        if not is_opposed:
            policy = policy.in_notion(self.settings.equilibrium)
        return GameRun(policy, game, self.history, self.policies, self.recommended, self.settings, *task)

    def _last_solution(self, strategic: StrategicGame) -> JointPolicy | None:
        """Starting from it saves time, and keeps to one of several equilibria. Uniform play is none."""
        has_solved = self.settings.learner != "uniform" and len(self.policies) > 1
        return as_strategies(strategic, self.policies[-1]) if has_solved else None

    def _solved(
        self, strategic: StrategicGame, effort: Effort, start: JointPolicy | None = None
    ) -> JointPolicy:
        if self.settings.player is None:
            return equilibrium(strategic, self.settings.equilibrium, effort, start)
        return safest(strategic, self.settings.player, effort, start)


def for_games(learner: str) -> str:
    """In a game, OMLE-Equilibrium stands for OMLE and for the default."""
    if learner not in (LEARNER, "omle", *LEARNERS):
        raise InputError(f"'{learner}' is not a learner of games; {suggest(str(learner), LEARNERS)}")
    return "omle_eq" if learner in (LEARNER, "omle") else learner


def _of_tree(world: TreeSpec, ends: tuple[float, float] | None, given: dict[str, Any]) -> LeafCounts:
    for setting in sorted(given.keys() - {"beta"}):
        raise InputError(f"a game tree takes no {setting}: its nodes are known, and it is played to its end")
    beta = None if "beta" not in given else check_number("a game tree's beta", given["beta"], 0, MAX_SETTING)
    return LeafCounts.before_play(world.tree, ends or world.reward_range, beta)


def _of_pomg(
    world: MarkovSpec, ends: tuple[float, float] | None, given: dict[str, Any], key: PRNGKeyArray
) -> JointEstimate:
    joint, init = world.joint, given.pop("init", None)
    if init is not None and not (
        isinstance(init, POMG) and [s.sizes for s in init.seats] == [s.sizes for s in world.seats]
    ):
        raise InputError("init must be a POMG with the game's players, actions and observations")
    if given.get("horizon") is None and not (joint.horizon or (init is not None and init.joint.horizon)):
        raise InputError("learning a game needs horizon=, the number of actions in an episode")
    setup = Setup.of(joint, init=None if init is None else init.joint, reward_range=ends, **given)
    return JointEstimate.before_play(world.seats, world.shown, setup, key)
