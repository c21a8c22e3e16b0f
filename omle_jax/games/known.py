"""What a user asks of a known game."""

from dataclasses import dataclass, field

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from omle_jax.agents.selectors.selector import Task
from omle_jax.core.errors import InputError, check_count, check_number, is_traced, refuse_traced
from omle_jax.core.limits import MAX_HORIZON
from omle_jax.games.forms.game import Game
from omle_jax.games.forms.play import as_controllers, horizon_and_discount
from omle_jax.games.forms.policies import JointPolicy, Policies, as_joint
from omle_jax.games.forms.pomg import POMG
from omle_jax.games.forms.tree import CHANCE, GameTree
from omle_jax.games.solving import strategic as strategic_games
from omle_jax.games.solving.by_graphs import profile_values
from omle_jax.games.solving.effort import AT_LENGTH, Effort
from omle_jax.games.solving.equilibrium import equilibrium as solved
from omle_jax.games.solving.equilibrium import strategic_game
from omle_jax.games.solving.strategic import (
    Interests,
    StrategicGame,
    as_policies,
    as_strategies,
    check_notion,
)
from omle_jax.games.solving.team import best_together
from omle_jax.inference.tables import tables_of
from omle_jax.planning import plan as planner
from omle_jax.planning.result import Plan

_UPPER_BOUND_SWEEPS = 8


@dataclass(frozen=True)
class GamePlan:
    """An equilibrium, or the nearest to one that was found."""

    policy: JointPolicy = field(repr=False)
    values: tuple[float, ...]  # one a player
    equilibrium_gap: float
    upper_bound: float  # on the first player's value: of any policy of a team, or else of any deviation

    @property
    def value(self) -> float:
        """The first player's."""
        return self.values[0]


def game_plan(
    game: Game, horizon: int | None, discount: float | None, seconds: float | None, notion: str
) -> GamePlan:
    notion, task = check_notion(notion), task_in(game, horizon, discount)
    strategic = _strategic_game(game, task)
    effort = AT_LENGTH if seconds is None else AT_LENGTH.within(check_number("seconds", seconds))
    return _planned(game, task, strategic, notion, effort)


def game_values(game: Game, policy: Policies) -> Array | np.ndarray:
    if isinstance(game, GameTree) or not is_traced(game, tables_of(game.joint)):
        return strategic_games.values(*_placed(game, as_joint(policy)))
    task, rules = task_of(game, policy := as_joint(policy)), game.rules()
    joint = as_controllers(policy, game.seats)
    each = [profile_values(rules, joint.members(profile), task.discount) for profile in joint.profiles]
    return jnp.sum(joint.weights[:, None] * jnp.stack(each), axis=0)


def best_response(game: Game, policy: Policies, player: int) -> Plan:
    """The best pure policy of one player while the others keep to theirs.

    Args:
        game: a POMG or a game tree.
        policy: a joint policy, or a list with a policy for each player.
        player: counted from 0.
    """
    strategic, joint = _placed(game, as_joint(policy))
    sought = strategic_games.own_value(joint.players, check_count("player", player, 0, joint.players - 1))
    found = strategic.response(joint, player, sought)
    return Plan(strategic.repertoires[player].policy(found.strategy), found.value, found.upper_bound)


def equilibrium_gap(game: Game, policy: Policies, equilibrium: str = "nash") -> float:
    """The sum over the players of what each could gain by its best deviation.

    Under "cce" a player deviates blindly, and under "ce" it first learns which of its policies was drawn.
    Under "nash" the players draw their policies independently, as in OpenSpiel's `nash_conv`.

    Args:
        game: a POMG or a game tree.
        policy: a joint policy, or a list with a policy for each player.
        equilibrium: "nash", "ce" or "cce".
    """
    return gap_in(
        _strategic_game(game, task_of(game, joint := as_joint(policy))), joint, check_notion(equilibrium)
    )


def gap_in(strategic: StrategicGame, policy: JointPolicy, notion: str) -> float:
    joint = as_strategies(strategic, policy)  # which also refuses a wrong policy before any are mixed
    if notion == "nash" and len(joint.weights) > 1:
        joint = as_strategies(strategic, policy.uncorrelated())
    return strategic_games.gap(strategic, joint, notion)


def task_in(game: Game, horizon: int | None, discount: float | None) -> Task:
    if isinstance(game, GameTree):
        if horizon is not None or discount not in (None, 1):
            raise InputError("a game tree is played to its end: it takes no horizon and no discount")
        return Task(1, 1.0)
    if (horizon := game.horizon if horizon is None else horizon) is None:
        raise InputError("this game needs a horizon, the number of actions of each player")
    tables_of(game.joint).check_horizon("the policy", check_count("horizon", horizon, 1, MAX_HORIZON))
    return Task(horizon, game.discount if discount is None else check_number("discount", discount, 0, 1))


def task_of(game: Game, policy: JointPolicy) -> Task:
    if not isinstance(game, Game):
        raise InputError(f"expected a POMG or a game tree, not {type(game).__name__}")
    if isinstance(game, GameTree):
        return task_in(game, None, 1)
    return task_in(game, *horizon_and_discount(policy, game.seats, game.discount))


def _strategic_game(game: Game, task: Task) -> StrategicGame:
    refuse_traced("solving a game", game, advice=", and differentiate value")
    return strategic_game(game, task)


def _placed(game: Game, policy: JointPolicy) -> tuple[StrategicGame, JointPolicy]:
    strategic = _strategic_game(game, task_of(game, policy))
    return strategic, as_strategies(strategic, policy)


def _planned(game: Game, task: Task, strategic: StrategicGame, notion: str, effort: Effort) -> GamePlan:
    team = best_together(strategic, effort) if strategic.interests is Interests.COMMON else None
    joint = solved(strategic, notion, effort) if team is None else team.joint
    values = strategic_games.values(strategic, joint)
    gains = [each.gain for each in strategic_games.deviations(strategic, joint, notion)]
    bound = (
        values[0] + gains[0] if team is None or team.is_proved else max(values[0], _as_one_agent(game, task))
    )
    return GamePlan(
        as_policies(strategic, joint).in_notion(notion), tuple(values.tolist()), sum(gains), float(bound)
    )


def _as_one_agent(game: Game, task: Task) -> float:
    """A bound on a team's value: that of players who share all that they see."""
    if isinstance(game, POMG):
        rewards = (None if table is None else table[0] for table in (game.reward, game.state_reward))
        return planner.plan(
            game.joint.with_rewards(*rewards), *task, seconds=None, sweeps=_UPPER_BOUND_SWEEPS
        ).upper_bound
    tree = game.tree
    worth = np.where(tree.mover == CHANCE, 0, -np.inf)
    worth[tree.leaves] = game.payoffs[:, 0]
    for level in tree.levels[:0:-1]:
        by_chance = tree.mover[tree.parent[level]] == CHANCE
        for nodes, combine in ((level[by_chance], np.add), (level[~by_chance], np.maximum)):
            combine.at(worth, tree.parent[nodes], game.probs[nodes] * worth[nodes])
    return float(worth[0])
