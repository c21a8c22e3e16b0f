"""Games as worlds: a known one that is hidden from the learner, and any game with opponents in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jaxtyping import PRNGKeyArray

from omle_jax.core.errors import InputError, check_choice
from omle_jax.core.policy import Policy
from omle_jax.games.dispatch import simulate
from omle_jax.games.envs.parallel import Parallel
from omle_jax.games.forms.game import Game
from omle_jax.games.forms.play import Paths, Plays
from omle_jax.games.forms.policies import JointPolicy, Strategy
from omle_jax.games.forms.pomg import POMG
from omle_jax.games.known import task_of
from omle_jax.games.learning.spec import GameSpec, MarkovSpec, TreeSpec
from omle_jax.games.solving.equilibrium import strategic_game
from omle_jax.games.solving.strategic import StrategicGame, as_policies, own_value, uniform_play

_INFORMED = ("best_response", "worst_case")
OPPONENTS = (*_INFORMED, "uniform")
_MOST_TURNS = 10

# From the learner's policy to those of the other players, in their order.
Opponent = Callable[[Any], Sequence[Policy | Strategy]]


@dataclass(frozen=True)
class Hidden:
    game: Game

    @cached_property
    def spec(self) -> GameSpec:
        return MarkovSpec.of(self.game) if isinstance(self.game, POMG) else TreeSpec.of(self.game)

    def play(self, policy: JointPolicy, episodes: int, key: PRNGKeyArray) -> Plays | Paths:
        return simulate(self.game, policy, episodes, key)


@dataclass(frozen=True)
class Opposed:
    """The learner controls one player. The others are told its mixed policy, but not its draws."""

    world: Hidden | Parallel
    player: int
    opponent: str | Opponent

    def __post_init__(self) -> None:
        if not callable(self.opponent):
            check_choice("opponent", self.opponent, OPPONENTS)
        if isinstance(self.world, Parallel) and self.opponent in _INFORMED:
            raise InputError(
                f"the opponent '{self.opponent}' must know the game, and a simulator hides it:"
                " give 'uniform', or in Python a function"
            )

    def play(self, policy: JointPolicy, episodes: int, key: PRNGKeyArray) -> Plays | Paths:
        return self.world.play(self.met(policy), episodes, key)

    def met(self, policy: JointPolicy) -> JointPolicy:
        """The learner's part of the policy, with the opponents' answer to it."""
        own, others = policy.of(self.player), policy.players - 1
        if callable(self.opponent):
            answer: Any = self.opponent(own)
            answer = list(answer) if isinstance(answer, list | tuple) else [answer]
            if len(answer) != others:
                raise InputError(f"opponent must return a policy for each of the {others} other players")
            return JointPolicy.independent([*answer[: self.player], own, *answer[self.player :]])
        if isinstance(self.world, Parallel):
            seats = self.world.spec.seats
            idle = [Policy.uniform(seat.actions, own.horizon, discount=own.discount) for seat in seats]
            return JointPolicy.independent(idle).replacing(self.player, own)
        strategic = strategic_game(self.world.game, task_of(self.world.game, policy))
        joint = uniform_play(strategic).replacing(
            self.player, strategic.repertoires[self.player].strategy(own)
        )
        return as_policies(strategic, self._answered(strategic, joint)).replacing(self.player, own)

    def _answered(self, strategic: StrategicGame, joint: JointPolicy) -> JointPolicy:
        """Several opponents respond in turn."""
        others = [player for player in range(joint.players) if player != self.player]
        for player in others * (0 if self.opponent == "uniform" else 1 if len(others) == 1 else _MOST_TURNS):
            spite = -own_value(joint.players, self.player)
            sought = spite if self.opponent == "worst_case" else own_value(joint.players, player)
            joint = joint.replacing(player, strategic.response(joint, player, sought).strategy)
        return joint


def is_game(env: object) -> bool:
    return isinstance(env, Game) or hasattr(env, "possible_agents")


def game_environment(env: object) -> Hidden | Parallel:
    return Hidden(env) if isinstance(env, Game) else Parallel(env)
