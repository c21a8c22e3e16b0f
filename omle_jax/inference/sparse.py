"""The layout of a POMDP in which each state leads to few others, and its filter. Nothing here is [S, S]."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.sparse import csr_array

from omle_jax.core.draws import pick
from omle_jax.core.episodes import Episodes
from omle_jax.core.types import AnyArray, Integer
from omle_jax.inference.scaled import reciprocal
from omle_jax.inference.sums import short_sum
from omle_jax.inference.symbols import chance_of_going_on
from omle_jax.inference.tables import Distributions, StateSystem

_ENTRIES_AT_ONCE = 2**20  # episodes × S × K of one step


class SparseTables(StateSystem):
    """Tied tables. An action leads from a state to one of K `arrivals`, padded with probability 0."""

    arrivals: Int[Array, "A S K"]
    arrival_probs: Float[Array, "A S K"]
    emission: Float[Array, "A S O"]
    first_emission: Float[Array, "S O"] | None
    start: Float[Array, " S"]

    @property
    def probs(self) -> Distributions:
        return Distributions(self.start, None, self.emission[None], self.first_emission, None)

    @property
    def density(self) -> None:
        return None

    @property
    def emits_by_action(self) -> bool:
        return True

    def after(self, t: Array, states: Float[Array, "S N"]) -> Float[Array, "S A N"]:
        mass = self.arrival_probs[..., None] * states[:, None]
        blank = jnp.zeros((self.states, self.actions, states.shape[1]), mass.dtype)
        return blank.at[self.arrivals, np.arange(self.actions)[:, None, None]].add(mass)

    def before(self, t: Array, arriving: Float[Array, "N A S"]) -> Float[Array, "N A S"]:
        reached = arriving[:, np.arange(self.actions)[:, None, None], self.arrivals]
        return short_sum(reached * self.arrival_probs, 3)

    def continued_by(
        self, t: Array | int, action: Array, after: Float[Array, "N O S"]
    ) -> Float[Array, "N S"]:
        arriving = short_sum(after * self.emission[action].T, 1)
        return short_sum(arriving[:, self.arrivals[action]] * self.arrival_probs[action], 2)

    def predicted(self, t: Integer, action: Array, belief: Float[Array, " S"]) -> Float[Array, " S"]:
        mass = self.arrival_probs[action] * belief[:, None]
        return jnp.zeros(self.states, mass.dtype).at[self.arrivals[action]].add(mass)

    def next_state(self, t: Integer, action: Array, state: Array, draw: Array) -> Array:
        return self.arrivals[action, state, pick(self.arrival_probs[action, state], draw)]

    def transitions(self) -> list[Any]:
        return as_matrices(self.arrivals, self.arrival_probs)

    def step_reward(self) -> Float[Array, "1 A S"]:
        on_arrival = jnp.sum(self.emission * self.rewards.by_observation[0], axis=-1)
        return self.rewards.by_state + self.before(jnp.int32(0), on_arrival[None])

    def mean_of(self, levels: Float[Array, " R"]) -> Float[Array, "1 A S"]:
        return self.rewards.by_state  # it has no levels

    def lets_episodes_end(self) -> Bool[Array, ""]:
        stays = jnp.sum(self.arrival_probs * (self.arrivals == np.arange(self.states)[:, None]), axis=2)
        return (stays > 1 - 1e-6).all(0).any() | self.termination.has_end


def as_matrices(arrivals: AnyArray, arrival_probs: AnyArray) -> list[csr_array]:
    """Each action's transition, on the host."""
    _, states, width = arrivals.shape
    matrices = [
        csr_array((probs.flatten(), columns.flatten(), np.arange(states + 1) * width), (states, states))
        for columns, probs in zip(np.asarray(arrivals), np.asarray(arrival_probs), strict=True)
    ]
    for matrix in matrices:
        matrix.eliminate_zeros()
    return matrices


def log_likelihoods(tables: SparseTables, data: Episodes) -> Float[Array, " N"]:
    return _for_each(lambda *episode: _filtered(tables, *episode)[0], tables, data)


def state_beliefs(tables: SparseTables, data: Episodes, smoothed: bool) -> Float[Array, "N H+1 S"]:
    def of_episode(seen: Array, taken: Array, goes_on: Array) -> Array:
        filtered = _filtered(tables, seen, taken, goes_on)[1]
        return _smoothed(tables, filtered, taken) if smoothed else filtered

    return _for_each(of_episode, tables, data)


def _for_each(function: Any, tables: SparseTables, data: Episodes) -> Array:
    data = tables.termination.marked(data)
    episodes = data.symbols, data.actions, tables.termination.goes_on_unseen(data)
    size = max(1, min(len(data), _ENTRIES_AT_ONCE // tables.arrivals[0].size))
    return jax.lax.map(lambda episode: function(*episode), episodes, batch_size=size)


def _filtered(
    tables: SparseTables, seen: Array, taken: Array, goes_on: Array
) -> tuple[Array, Float[Array, "H+1 S"]]:
    """The forward algorithm on one episode. A symbol past the tables makes it impossible."""

    def conditioned(mass: Array, factor: Array, symbol: Array) -> tuple[Array, Array]:
        mass *= jnp.where(symbol < 0, 1, factor * (symbol < tables.observations))
        return mass * reciprocal(total := mass.sum()), total

    def step(belief: Array, inputs: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        action, symbol, is_running = inputs
        mass = tables.predicted(0, action, belief) * (action < tables.actions)
        mass *= jnp.where(is_running, chance_of_going_on(tables, tables.emission[action]), 1)
        after, total = conditioned(mass, tables.emission[action, :, symbol], symbol)
        after = jnp.where(action < 0, belief, after)
        return after, (after, jnp.where(action < 0, 1, total))

    shown = (
        jnp.zeros_like(tables.start) if tables.first_emission is None else tables.first_emission[:, seen[0]]
    )
    first, total = conditioned(tables.start, shown, seen[0])
    later, totals = jax.lax.scan(step, first, (taken, seen[1:], goes_on))[1]
    is_possible = jnp.all((totals := jnp.append(total, totals)) > 0)
    log_prob = jnp.log(jnp.where(is_possible, totals, 1)).sum()
    return jnp.where(is_possible, log_prob, -jnp.inf), jnp.concatenate([first[None], later])


def _smoothed(tables: SparseTables, filtered: Float[Array, "H+1 S"], taken: Array) -> Float[Array, "H+1 S"]:
    def step(later: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        action, belief = inputs
        gain = later * reciprocal(tables.predicted(0, action, belief))
        now = belief * short_sum(tables.arrival_probs[action] * gain[tables.arrivals[action]], 1)
        return (now := jnp.where(action < 0, later, now)), now

    earlier = jax.lax.scan(step, filtered[-1], (taken, filtered[:-1]), reverse=True)[1]
    return jnp.concatenate([earlier, filtered[-1:]])
