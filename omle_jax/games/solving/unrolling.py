"""A short POMG in sequence form, where each history of a player is one of its information sets."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from omle_jax.core.policy import Policy
from omle_jax.core.tracing import at_step
from omle_jax.games.forms.controllers import Controllers, minimal
from omle_jax.games.forms.decisions import Decisions, Plans
from omle_jax.games.forms.rules import Rules
from omle_jax.games.forms.seats import Seat, action_counts, digits, observation_counts
from omle_jax.games.solving.sequence_form import SequenceForm, offset_of
from omle_jax.games.solving.strategic import Interests

_MOST_MEETINGS, _MOST_MASS = 500_000, 2**24


class Histories(Decisions):
    """Those of a step are numbered in the mixed radix of o_0, a_1, o_1, ..., after those of earlier steps."""

    def __init__(self, graphs: Controllers, shows_first: bool) -> None:
        self.graphs, self.shows_first = graphs, shows_first
        actions, observations = graphs.seat.actions, graphs.seat.observations
        openings = observations if shows_first else 1
        counts = [openings * (actions * observations) ** t for t in range(graphs.horizon)]
        self.firsts = np.cumsum([0, *counts])
        later = 1 + np.arange(self.firsts[-1] - openings) // observations
        super().__init__(np.append(np.zeros(openings, int), later), np.full(self.firsts[-1], actions))

    def policy(self, plan: Plans, labelled: bool = True) -> Policy:
        probs, slots = np.split(self.behaviour(plan), self.firsts[1:-1]), self.graphs.seat.observations
        successors = [np.arange(layer.size * slots).reshape(*layer.shape, slots) for layer in probs]
        opening = np.eye(len(probs[0]))[np.arange(slots + 1) % len(probs[0])]
        return self.graphs.policy(minimal(opening, probs, successors), labelled)

    def strategy(self, policy: Policy) -> Plans:
        own = self.graphs.strategy(policy)
        at_node, plan = own.opening[:-1] if self.shows_first else own.opening[-1:], [np.ones(1)]
        for t, (probs, successors) in enumerate(zip(own.probs, own.successors, strict=True), start=1):
            plan.append((at_node @ probs).ravel())
            if t < self.graphs.horizon:
                moves = probs[..., None, None] * (successors[..., None] == np.arange(own.width))
                at_node = np.tensordot(at_node, moves, 1).reshape(-1, own.width)
        return np.concatenate(plan)


@lru_cache(maxsize=16)
def _histories(graphs: Controllers, shows_first: bool) -> Histories:
    return Histories(graphs, shows_first)


def is_short(rules: Rules, horizon: int) -> bool:
    (actions, states), observations = rules.reward.shape[1:3], rules.emission.shape[-1]
    before_last = math.log(observations if rules.opening[:-1].any() else 1)
    before_last += (horizon - 1) * math.log(actions * observations)
    return before_last <= math.log(min(_MOST_MEETINGS / actions, _MOST_MASS / states))


def unrolled(
    rules: Rules, seats: Sequence[Seat], horizon: int, discount: float, interests: Interests
) -> SequenceForm:
    shows_first = bool(rules.opening[:-1].any())
    repertoires = [_histories(Controllers(seat, horizon, discount), shows_first) for seat in seats]
    actions, observations = np.array(action_counts(seats)), np.array(observation_counts(seats))
    taken, seen = digits(action_counts(seats)), digits(observation_counts(seats))
    # A row for each joint history: its probability with each state, and every player's part of it.
    mass, histories = (rules.opening[:-1], seen) if shows_first else (rules.opening[-1:], seen[:1])
    meetings, stakes = [seen[:1]], [rules.first_reward[None].astype(float)]
    for t in range(horizon):
        possible = mass.any(1)
        mass, chosen = mass[possible], histories[possible, None] * actions + taken
        meetings.append(
            (1 + actions * [own.firsts[t] for own in repertoires] + chosen).reshape(-1, len(seats))
        )
        reward = discount**t * at_step(rules.reward, t)
        stakes[0] += (offset := offset_of(reward.reshape(-1, len(seats))))
        stakes.append(np.tensordot(mass, reward - offset, (1, 1)).reshape(-1, len(seats)))
        if t + 1 < horizon:
            arriving = np.tensordot(mass, at_step(rules.transition, t), (1, 1))
            mass = (arriving[:, :, None] * at_step(rules.emission, t).swapaxes(1, 2)).reshape(
                -1, mass.shape[1]
            )
            histories = (chosen[:, :, None] * observations + seen).reshape(-1, len(seats))
    return SequenceForm(repertoires, np.concatenate(meetings), np.concatenate(stakes), interests)
