"""The recursions on logarithms with a matrix for each episode and step, as covariates and Viterbi need.

Nothing here can underflow, and JAX differentiates it to any order. Episodes lie on the last axis.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from omle_jax.core.batching import capacity_for, map_chunks
from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.tracing import at_step
from omle_jax.core.types import Tree
from omle_jax.inference.columns import Columns, as_columns, one_hot
from omle_jax.inference.logarithms import LOG_ZERO, finite_log, log_total
from omle_jax.inference.measured import Measures, evidence_in, measures, with_measures
from omle_jax.inference.symbols import Symbols, times
from omle_jax.inference.tables import EXACT, Distributions, Tables

Logs = Float[Array, "S n"]
_STEP_ENTRIES, _STORED_ENTRIES = 2**16, 2**22  # S × S × n, and H × S × n
_MOST_STORED_STATES = 4  # past which a backward pass works each step's matrices out again


class Posteriors(NamedTuple):
    """Each state's probability at each o_t. Past an episode's end, the last row repeats."""

    predicted: Float[Array, "N H+1 S"]  # given all that came before o_t
    filtered: Float[Array, "N H+1 S"]
    smoothed: Float[Array, "N H+1 S"]


class Trellis(NamedTuple):
    tables: Tables
    symbols: Symbols
    offsets: Array | float  # the log-likelihood that was taken out of the evidence
    distances: tuple[Float[Array, "C n"], Float[Array, "H C n"]] | None  # of the covariates' terms

    @classmethod
    def of(cls, tables: Tables, data: Episodes) -> "Trellis":
        distances = None
        if tables.effects is not None and tables.names.covariates and data.covariates is not None:
            first, later = tables.effects.distances(
                tables.names.covariates.expanded(jnp.asarray(data.covariates))
            )
            distances = first[:, 0].T, jnp.moveaxis(later[:, 1:], 0, -1)
        probs, symbols, offsets = evidence_in(tables, data)
        return cls(dataclasses.replace(tables, probs=probs), symbols, offsets, distances)

    @property
    def steps(self) -> Int[Array, " H"]:
        return jnp.arange(len(self.symbols.action))

    def start(self) -> Logs:
        logs, effects = finite_log(self.tables.probs.start)[:, None], self.tables.effects
        if self.distances is None or effects is None or effects.unshifted is None:
            return jnp.tile(logs, len(self.symbols.first))
        shifts = jnp.dot(effects.start.T, self.distances[0], precision=EXACT)
        return logs + shifts - log_total(finite_log(effects.unshifted[0])[:, None] + shifts)

    def shown_first(self) -> Logs:
        table = self.tables.probs.first_emission
        table = jnp.zeros((self.tables.states, 1), self.tables.dtype) if table is None else table
        return _evidence(table, self.symbols.first, self.symbols.log_first)

    def edges(self, t: Array) -> tuple[Float[Array, "S U n"], Logs]:
        """The reward and the move of action t, and the evidence of the observation after it."""
        now, probs = self.symbols.of_step(t), self.tables.probs
        paid: Any = 0 if now.log_reward is None else now.log_reward[:, None]
        if now.reward is not None:
            table = at_step(as_columns(probs.reward), t)
            paid = now.over_levels(lambda level, share: times(_evidence(table, level, None), share))[:, None]
        stays = jnp.where(jnp.eye(self.tables.states, dtype=bool), 0, LOG_ZERO).astype(self.tables.dtype)
        moves = jnp.where(now.action < self.tables.actions, paid + self._moves(t, now.action), LOG_ZERO)
        shown = _evidence(at_step(as_columns(probs.emission), t), now.emission, now.log_emission)
        return jnp.where(now.action < 0, stays[..., None], moves), shown

    def _moves(self, t: Array, action: Int[Array, " n"]) -> Float[Array, "S U n"]:
        tables, effects = self.tables, self.tables.effects
        taken = one_hot(action.clip(0, tables.actions - 1), tables.actions).astype(tables.dtype)

        def chosen(transition: Array) -> Array:
            logs = finite_log(at_step(transition, t))
            return (
                logs[0, ..., None]
                if len(logs) == 1
                else jnp.einsum("asu,an->sun", logs, taken, precision=EXACT)
            )

        if self.distances is None or effects is None or effects.unshifted is None:
            return chosen(tables.probs.transition)
        terms = self.distances[1][t][:, None] * taken
        shifts = jnp.einsum("casu,can->sun", effects.transition, terms, precision=EXACT)
        totals = log_total(jnp.swapaxes(chosen(effects.unshifted[1]) + shifts, 0, 1))
        return chosen(tables.probs.transition) + shifts - totals[:, None]

    def forward(self) -> tuple[Float[Array, " n"], Float[Array, "H+1 S n"], Float[Array, "H+1 S n"]]:
        """The log-likelihood, and the logarithms of the predicted and the filtered beliefs."""

        def conditioned(predicted: Logs, shown: Logs) -> tuple[Logs, tuple[Array, Logs, Logs]]:
            belief, scale = _normalised(predicted + shown)
            return belief, (scale, _normalised(predicted)[0], belief)

        def step(belief: Logs, t: Array) -> tuple[Logs, tuple[Array, Logs, Logs]]:
            moves, shown = self.edges(t)
            return conditioned(log_total(belief[:, None] + moves), shown)

        kept = step if self.tables.states <= _MOST_STORED_STATES else jax.checkpoint(step)
        belief, first = conditioned(self.start(), self.shown_first())
        later = (
            jax.lax.scan(kept, belief, self.steps)[1]
            if len(self.steps)
            else jax.tree.map(lambda x: x[None][:0], first)
        )
        scales, predicted, filtered = (
            jnp.concatenate([x[None], rest]) for x, rest in zip(first, later, strict=True)
        )
        is_possible = jnp.cumsum(scales < LOG_ZERO / 2, axis=0) == 0
        total = jnp.where(is_possible[-1], scales.sum(0) + self.offsets, -jnp.inf)
        return total, predicted, jnp.where(is_possible[:, None], filtered, LOG_ZERO)

    def posteriors(self) -> Posteriors:
        total, predicted, filtered = self.forward()

        def step(message: Logs, t: Array) -> tuple[Logs, Logs]:
            moves, shown = self.edges(t)
            earlier = _normalised(log_total(jnp.swapaxes(moves + shown + message, 0, 1)))[0]
            return earlier, earlier

        messages = jnp.zeros_like(filtered)
        if len(self.steps):
            messages = messages.at[:-1].set(jax.lax.scan(step, messages[-1], self.steps, reverse=True)[1])
        smoothed = jax.nn.softmax(filtered + messages, axis=1) * (total > -jnp.inf)
        return Posteriors(
            *(jnp.moveaxis(each, -1, 0) for each in (jnp.exp(predicted), jnp.exp(filtered), smoothed))
        )

    def viterbi(self) -> Int[Array, "n H+1"]:
        """-1 past an episode's end, and throughout an impossible one."""

        def step(best: Logs, t: Array) -> tuple[Logs, Array]:
            moves, shown = self.edges(t)
            paths = best[:, None] + moves
            return _from_top(paths.max(0) + shown), paths.argmax(0).astype(jnp.int32)

        def step_back(state: Array, sources: Array) -> tuple[Array, Array]:
            return jnp.take_along_axis(sources, state[None], 0)[0], state

        best = _from_top(self.start() + self.shown_first())
        sources = jnp.zeros((0, *best.shape), jnp.int32)
        if len(self.steps):
            best, sources = jax.lax.scan(step, best, self.steps)
        first, later = jax.lax.scan(step_back, best.argmax(0).astype(jnp.int32), sources, reverse=True)
        happened = jnp.pad(self.symbols.action >= 0, ((1, 0), (0, 0)), constant_values=True)
        return jnp.where(
            happened & (best.max(0) > LOG_ZERO / 2), jnp.concatenate([first[None], later]), MISSING
        ).T


def over_chunks(function: Callable[[Trellis], Tree], tables: Tables, data: Episodes) -> Tree:
    """Results for each episode."""
    room = min(_STEP_ENTRIES // tables.states**2, _STORED_ENTRIES // (tables.states * (data.horizon + 1)))
    size = max(1, min(len(data), capacity_for(room + 1) // 2))
    return map_chunks(lambda chunk: function(Trellis.of(tables, chunk)), data, size)


def log_likelihoods(tables: Tables, data: Episodes) -> Float[Array, " N"]:
    return over_chunks(lambda trellis: trellis.forward()[0], tables, data)


def counted(tables: Tables, chunk: Episodes) -> tuple[Float[Array, " n"], tuple[Distributions, Measures]]:
    """The log-likelihoods, the expected counts, and the weighted total's gradient by the measures."""

    def of(probs: Distributions, numbers: Measures) -> Array:
        return Trellis.of(with_measures(dataclasses.replace(tables, probs=probs), numbers), chunk).forward()[
            0
        ]

    log_probs, pull = jax.vjp(of, tables.probs, measures(tables))
    by_probs, gradient = pull(chunk.weights)
    return log_probs, (jax.tree.map(jnp.multiply, by_probs, tables.probs), gradient)


def _evidence(table: Float[Array, "S M"], symbols: Int[Array, " n"], logs: Array | None) -> Logs:
    if logs is not None:
        return logs
    found = Columns.look_up(finite_log(table), symbols)
    return jnp.where(symbols < 0, 0, jnp.where(symbols < table.shape[1], found, LOG_ZERO))


def _normalised(logs: Logs) -> tuple[Logs, Float[Array, " n"]]:
    scale = log_total(logs)
    return jnp.maximum(logs - scale, LOG_ZERO), scale


def _from_top(logs: Logs) -> Logs:
    """Less the largest, which keeps the digits of their differences. What is impossible stays so."""
    return jnp.where(logs > LOG_ZERO / 2, logs - logs.max(0), LOG_ZERO)
