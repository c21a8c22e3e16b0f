"""The strategic form of each kind of game, and the solver for each such form."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from omle_jax.agents.selectors.selector import Task
from omle_jax.games.forms.controllers import Controllers
from omle_jax.games.forms.game import Game
from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.forms.rules import Rules
from omle_jax.games.forms.seats import Seat
from omle_jax.games.forms.tree import GameTree
from omle_jax.games.solving.by_graphs import ByGraphs
from omle_jax.games.solving.effort import Effort
from omle_jax.games.solving.pools import Goal, by_pools
from omle_jax.games.solving.regret import by_regret
from omle_jax.games.solving.sequence_form import SequenceForm, saddle_point
from omle_jax.games.solving.strategic import Interests, StrategicGame, gap
from omle_jax.games.solving.team import best_together
from omle_jax.games.solving.unrolling import is_short, unrolled

_MOST_FOR_DESCENT, _MOST_FOR_POOLS, _MOST_FOR_PROGRAM = 12, 500, 10_000  # sequences of a player


def strategic_game(game: Game, task: Task) -> StrategicGame:
    if isinstance(game, GameTree):
        return SequenceForm.of_tree(game)
    return strategic_game_by(game.rules(), game.seats, task)


def strategic_game_by(rules: Rules, seats: Sequence[Seat], task: Task) -> StrategicGame:
    interests = _interests_by(rules)
    if is_short(rules, task.horizon):
        return unrolled(rules, seats, *task, interests)
    return ByGraphs(rules, [Controllers(seat, *task) for seat in seats], interests)


def interests_in(game: Game) -> Interests:
    return Interests.of(game.payoffs[None]) if isinstance(game, GameTree) else _interests_by(game.rules())


def _interests_by(rules: Rules) -> Interests:
    return Interests.of(rules.reward.reshape(len(rules.reward), -1, rules.reward.shape[-1]))


def equilibrium(
    strategic: StrategicGame, notion: str, effort: Effort, start: JointPolicy | None = None
) -> JointPolicy:
    """`start` is a solution of a similar game, whose strategies are worth trying."""
    players, goal = len(strategic.repertoires), Goal.equilibrium(notion)
    if strategic.interests is Interests.COMMON:
        return best_together(strategic, effort, start).joint
    if players == 2 and strategic.interests is Interests.CONSTANT_SUM:
        return safest(strategic, 0, effort, start)
    if not isinstance(strategic, SequenceForm):
        return by_pools(strategic, goal, effort, start)
    solvers = [partial(by_pools, strategic, goal, start=start), partial(by_regret, strategic)]
    suits_pools = _size(strategic) <= (
        _MOST_FOR_DESCENT if players > 2 and notion == "nash" else _MOST_FOR_POOLS
    )
    first, second = solvers if suits_pools else solvers[::-1]
    found = first(effort.share(0.5))
    if not effort.tries_both or gap(strategic, found, notion) <= effort.tolerance * _span(strategic):
        return found
    return min(found, second(effort), key=lambda joint: gap(strategic, joint, notion))


def safest(
    strategic: StrategicGame, player: int, effort: Effort, start: JointPolicy | None = None
) -> JointPolicy:
    """The player's maximin strategy, with those of the others that hold it to its value."""
    if len(strategic.repertoires) != 2 or not isinstance(strategic, SequenceForm):
        return by_pools(strategic, Goal.safety(player), effort, start)
    if _size(strategic) <= _MOST_FOR_PROGRAM and (exact := saddle_point(strategic, player)):
        return exact
    opposed = strategic.stakes[:, [player]] * np.where(np.arange(2) == player, 1, -1)
    return by_regret(replace(strategic, stakes=opposed), effort)


def _span(form: SequenceForm) -> float:
    return np.ptp(form.stakes[1:], axis=0).max()


def _size(form: SequenceForm) -> int:
    return max(own.sequences for own in form.repertoires)
