"""The partially observable Markov game, as a differentiable module."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from omle_jax.core.errors import InputError, as_numbers, is_traced
from omle_jax.core.labels import Labels, Names, checked_labels, or_numbers
from omle_jax.core.limits import check_rewards, rounded_rewards
from omle_jax.core.types import AnyArray, Numbers
from omle_jax.games.forms.rules import Rules
from omle_jax.games.forms.seats import Seat, action_counts, digits, observation_counts
from omle_jax.inference.tables import tables_of
from omle_jax.models.pomdp import POMDP

_Item = TypeVar("_Item")
_NamesByPlayer = Sequence[Sequence[str] | None] | None


class POMG(eqx.Module):
    """Players who act at once in one hidden state. Each has its own actions, observations and rewards.

    Build it with `from_probs`. `joint` is the POMDP of someone who sees every player's actions and
    observations, to which `log_likelihood`, `beliefs` and `revealing` apply.
    """

    joint: POMDP
    reward: Float[Array, "P *steps O"] | None  # by joint observation
    state_reward: Float[Array, "P *steps A S"] | None  # by joint action
    seats: tuple[Seat, ...] = eqx.field(static=True, kw_only=True)

    @classmethod
    def from_probs(
        cls,
        start: Numbers,
        transition: Numbers,
        emission: Numbers,
        *,
        first_emission: Numbers | None = None,
        reward: Sequence[Numbers] | None = None,
        state_reward: Numbers | None = None,
        discount: float = 1.0,
        stationary: bool = True,
        player_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        action_names: _NamesByPlayer = None,
        observation_names: _NamesByPlayer = None,
    ) -> "POMG":
        """A game of P players from probabilities, with an axis for each player's actions or observations.

        Args:
            start: [S].
            transition: [A1, ..., AP, S, S].
            emission: [S, O1, ..., OP], or [A1, ..., AP, S, O1, ..., OP] to depend on the actions.
            first_emission: [S, O1, ..., OP], as for a POMDP.
            reward: for each player [Oi], paid with its own observations.
            state_reward: [P, A1, ..., AP, S].
            discount: as for a POMDP.
            stationary: False adds a step axis as for a POMDP. In the rewards it follows the player's.
            action_names: a list for each player, as are `observation_names`.
        """
        moves, shows = as_numbers("transition", transition), as_numbers("emission", emission)
        lead = 0 if stationary else 1
        steps, actions, states = moves.shape[:lead], moves.shape[lead:-2], moves.shape[-1:]
        if not actions:
            raise InputError(f"transition must have an action axis for each player, not {list(moves.shape)}")
        players, observations = len(actions), shows.shape[-len(actions) :]
        moments = tuple(step + 1 for step in steps)
        by_action = shows.ndim > lead + 1 + players
        _check_shape("emission", shows, (*((*steps, *actions) if by_action else moments), *states), players)
        if first_emission is not None:
            first_emission = as_numbers("first_emission", first_emission)
            _check_shape("first_emission", first_emission, (*states, *observations))
            first_emission = first_emission.reshape(*states, math.prod(observations))
        joint = POMDP.from_probs(
            start,
            moves.reshape(*steps, math.prod(actions), *moves.shape[-2:]),
            shows.reshape(
                *((*steps, math.prod(actions)) if by_action else moments), *states, math.prod(observations)
            ),
            first_emission=first_emission,
            discount=discount,
            stationary=stationary,
            state_names=state_names,
        )
        dtype, shown, hidden = joint.logits.start.dtype, None, None
        if reward is not None:
            own = zip(_one_each("reward", reward, players), observations, strict=True)
            tables = [_rewards(f"reward[{at}]", table, (*moments, n)) for at, (table, n) in enumerate(own)]
            spread = [table[..., part] for table, part in zip(tables, digits(observations).T, strict=True)]
            shown = rounded_rewards("reward", as_numbers("reward", spread), dtype)
        if state_reward is not None:
            table = _rewards("state_reward", state_reward, (players, *steps, *actions, *states))
            hidden = rounded_rewards("state_reward", table.reshape(players, *steps, -1, *states), dtype)
        labels = zip(
            _labels("action_names", action_names, actions),
            _labels("observation_names", observation_names, observations),
            strict=True,
        )
        names = or_numbers(checked_labels("player_names", player_names, players), players)
        seats = map(Seat, names, actions, observations, (Names(None, *each) for each in labels))
        return cls(joint, shown, hidden, seats=tuple(seats))

    @property
    def players(self) -> int:
        return len(self.seats)

    @property
    def player_names(self) -> Labels:
        return tuple(seat.name for seat in self.seats)

    @property
    def states(self) -> int:
        return self.joint.states

    @property
    def actions(self) -> tuple[int, ...]:
        return action_counts(self.seats)

    @property
    def observations(self) -> tuple[int, ...]:
        return observation_counts(self.seats)

    @property
    def horizon(self) -> int | None:
        """The number of actions that per-step tables cover, or None if the tables are tied."""
        return self.joint.horizon

    @property
    def discount(self) -> float:
        return self.joint.discount

    @property
    def labels(self) -> tuple[Names, ...]:
        """What each player's policies are named by."""
        return tuple(seat.names for seat in self.seats)

    def reward_tables(self) -> tuple[Any, Any]:
        """The rewards on observations and on states, as `Rules.of` takes them."""
        players, joint = len(self.seats), self.joint
        shown = np.zeros((players, joint.observations)) if self.reward is None else self.reward
        hidden = np.zeros((players, joint.actions, 1)) if self.state_reward is None else self.state_reward
        if not is_traced(self):
            shown, hidden = (np.asarray(table, float) for table in (shown, hidden))
        return (
            shown.reshape(players, -1, joint.observations).transpose(1, 2, 0),
            hidden.reshape(players, -1, *hidden.shape[-2:]).transpose(1, 2, 3, 0),
        )

    def rules(self) -> Rules:
        probs = tables_of(self.joint).probs
        return Rules.of(probs if is_traced(probs) else probs.on_host(), *self.reward_tables())


def _check_shape(name: str, table: AnyArray, shape: tuple[int, ...], free_axes: int = 0) -> None:
    if table.ndim != len(shape) + free_axes or table.shape[: len(shape)] != shape:
        wanted = [*map(str, shape), *(f"O{player + 1}" for player in range(free_axes))]
        raise InputError(f"{name} must have shape [{', '.join(wanted)}], not {list(table.shape)}")


def _rewards(name: str, given: Numbers, shape: tuple[int, ...]) -> AnyArray:
    _check_shape(name, table := as_numbers(name, given), shape)
    return check_rewards(name, table)


def _one_each(name: str, given: Sequence[_Item], players: int) -> Sequence[_Item]:
    if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != players:
        raise InputError(f"{name} must be a list with an entry for each of the {players} players")
    return given


def _labels(name: str, given: _NamesByPlayer, counts: tuple[int, ...]) -> list[Labels | None]:
    each = [None] * len(counts) if given is None else _one_each(name, given, len(counts))
    return [checked_labels(f"{name}[{at}]", each[at], count) for at, count in enumerate(counts)]
