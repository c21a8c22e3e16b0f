"""The double oracle: solve the game of the strategies so far, and add each player's best deviation."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.forms.seats import digits
from omle_jax.games.solving import normal_form
from omle_jax.games.solving.effort import ROUNDING, Effort
from omle_jax.games.solving.strategic import (
    Deviation,
    StrategicGame,
    deviation,
    deviations,
    own_value,
    uniform_play,
)

_MOST_PROFILES = 50_000


class Goal(NamedTuple):
    solver: normal_form.Solver
    deviations: Callable[[StrategicGame, JointPolicy], list[Deviation]]

    @classmethod
    def equilibrium(cls, notion: str) -> "Goal":
        return cls(normal_form.SOLVERS[notion], partial(deviations, notion=notion))

    @classmethod
    def safety(cls, player: int) -> "Goal":
        """The player's maximin strategy, against others who act together to hold it down."""

        def against(game: StrategicGame, joint: JointPolicy) -> list[Deviation]:
            sought = own_value(joint.players, player)
            plotted = np.unique(joint.replacing(player, None).profiles, axis=0, return_inverse=True)[1]
            return [
                deviation(game, joint, at, sought)
                if at == player
                else deviation(game, joint, at, -sought, plotted if joint.players > 2 else None)
                for at in range(joint.players)
            ]

        return cls(partial(normal_form.maximin, player=player), against)


def by_pools(
    game: StrategicGame, goal: Goal, effort: Effort, start: JointPolicy | None = None
) -> JointPolicy:
    """The joint policy with the least gap, which is `start` unless one is better."""
    if start is None:
        start = JointPolicy.one_each([each.strategy for each in goal.deviations(game, uniform_play(game))])
    pools = [
        {own.key(each): each for each in pool}
        for own, pool in zip(game.repertoires, start.pools, strict=True)
    ]
    joint, best, least, negligible = start, start, math.inf, 0.0
    for round_number in range(effort.pool_rounds + 1):
        found, shape = goal.deviations(game, joint), list(map(len, pools))
        if (gap := sum(each.gain for each in found)) < least:
            best, least = joint, gap
        for own, pool, each in zip(game.repertoires, pools, found, strict=True):
            if each.gain > negligible:
                pool.setdefault(own.key(each.strategy), each.strategy)
        is_settled = round_number > 0 and shape == list(map(len, pools))
        shape = list(map(len, pools))
        if is_settled or math.prod(shape) > _MOST_PROFILES or not effort.has_time():
            break
        every = JointPolicy(
            tuple(tuple(pool.values()) for pool in pools), digits(shape), np.ones(math.prod(shape))
        )
        payoffs = game.payoffs(every)
        if (weights := goal.solver(payoffs.T.reshape(-1, *shape))) is None:
            break
        joint = every.used(weights.ravel())
        # By the narrowest range, since each player may have a unit of its own.
        negligible = (
            effort.tolerance * np.ptp(payoffs, axis=0).min() / len(pools) + ROUNDING * np.abs(payoffs).max()
        )
    return best
