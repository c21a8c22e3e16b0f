"""The best joint policy where rewards differ only by constants. It is an equilibrium of each kind.

All the players seek the first one's value.
"""

import math
from typing import NamedTuple

import numpy as np

from omle_jax.games.forms.controllers import Controller, Controllers
from omle_jax.games.forms.decisions import Plans
from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.forms.seats import digits
from omle_jax.games.solving.effort import ROUNDING, Effort
from omle_jax.games.solving.sequence_form import SequenceForm
from omle_jax.games.solving.strategic import OptimisticGame, StrategicGame, own_value

_MOST_TURNS = 30
_MOST_CHOICES = 2**24  # held at once while a player's plans are listed
_PLANS_PER_GRAPH = 32  # restarts in sequence form that cost about as much as one with graphs


class Teamwork(NamedTuple):
    joint: JointPolicy
    value: float
    is_proved: bool


def best_together(game: StrategicGame, effort: Effort, start: JointPolicy | None = None) -> Teamwork:
    if isinstance(game, OptimisticGame):
        return max((best_together(model, effort, start) for model in game.models), key=_value)
    found = []
    if start is not None:
        found.append(_in_turns(game, JointPolicy.one_each(start.members(start.profiles[0])), effort))
    rng = np.random.default_rng(0)
    if isinstance(game, SequenceForm):
        return _by_listing(game, effort) or max([*found, _by_restarts(game, effort, rng)], key=_value)
    for attempt in range(effort.restarts // _PLANS_PER_GRAPH):
        blind = [_blind(own, attempt, rng) for own in game.repertoires]  # type: ignore[arg-type]
        found.append(_in_turns(game, JointPolicy.one_each(blind), effort))
        if not effort.has_time():
            break
    return max(found, key=_value)


def _value(found: Teamwork) -> float:
    return found.value


def _by_listing(form: SequenceForm, effort: Effort) -> Teamwork | None:
    """Every pure profile of all the players but one, who responds. None if they are too many."""
    last = int(np.argmax([own.sequences for own in form.repertoires]))
    choices = [
        np.zeros((len(own.parents), 1), int)
        if at == last
        else own.every_choice(min(effort.enumerated, _MOST_CHOICES // max(1, len(own.parents))))
        for at, own in enumerate(form.repertoires)
    ]
    counts = [0 if each is None else each.shape[1] for each in choices]
    if not 0 < math.prod(counts) <= effort.enumerated:
        return None

    def best_of(profiles: np.ndarray) -> Teamwork:
        plans = [
            own.pure(each[:, at]) for own, each, at in zip(form.repertoires, choices, profiles.T, strict=True)
        ]
        plans[last], worth = form.repertoires[last].best(form.gains(last, plans, own_value(form.players, 0)))
        return _best_column(plans, worth, is_proved=True)

    return max(map(best_of, np.array_split(digits(counts), -(-math.prod(counts) // form.batch))), key=_value)


def _by_restarts(form: SequenceForm, effort: Effort, rng: np.random.Generator) -> Teamwork:
    """The players respond in turn, from many random plans at once."""
    found, count = [], min(form.batch, effort.restarts)
    for _ in range(effort.restarts // count):
        plans = [
            own.pure(rng.integers(own.actions[:, None], size=(len(own.actions), count)))
            for own in form.repertoires
        ]
        worth = np.full(count, -np.inf)
        for _ in range(_MOST_TURNS):
            before = worth
            for player, own in enumerate(form.repertoires):
                plans[player], worth = own.best(form.gains(player, plans, own_value(form.players, 0)))
            if np.allclose(worth, before, rtol=ROUNDING, atol=0):
                break
        found.append(_best_column(plans, worth, is_proved=False))
        if not effort.has_time():
            break
    return max(found, key=_value)


def _best_column(plans: list[Plans], worth: np.ndarray, is_proved: bool) -> Teamwork:
    best = worth.argmax()
    return Teamwork(
        JointPolicy.one_each([each[:, best].copy() for each in plans]), float(worth[best]), is_proved
    )


def _in_turns(game: StrategicGame, joint: JointPolicy, effort: Effort) -> Teamwork:
    worth = -math.inf
    for _ in range(_MOST_TURNS):
        before = worth
        for player in range(joint.players):
            response = game.response(joint, player, own_value(joint.players, 0))
            if response.value > worth:
                joint, worth = joint.replacing(player, response.strategy), response.value
        if math.isclose(worth, before, rel_tol=ROUNDING) or not effort.has_time():
            break
    return Teamwork(joint, worth, is_proved=False)


def _blind(own: Controllers, attempt: int, rng: np.random.Generator) -> Controller:
    """Each action repeated, and in later attempts a random sequence."""
    count = own.seat.actions
    actions = np.full(own.horizon, attempt) if attempt < count else rng.integers(count, size=own.horizon)
    return own.uniform()._replace(probs=np.eye(count)[actions, None])
