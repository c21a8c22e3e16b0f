"""The revealing condition: how well the next m observations tell the states apart."""

import dataclasses
import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from omle_jax.core.errors import InputError, check_count
from omle_jax.core.limits import MAX_WINDOW
from omle_jax.inference import linalg
from omle_jax.inference.density import Density
from omle_jax.inference.tables import EXACT, Model, System, Tables, as_one_agent, system_of, tables_of
from omle_jax.models.parts import are_built_in, spans_of

_DRAWS = 256  # from each component, where overlaps have no formula


def revealing(model: Model, m: int = 1) -> Float[Array, ""]:
    """σ_S, the least singular value of the m-step emission matrix, at the step where it is least.

    The matrix has a column for each state, and a row for each m observations and the m - 1 actions between
    them. Where emissions depend on the action, a row has m actions and the observations that follow them.
    For vector observations, a state's column is its density scaled to length 1 in L².
    The condition is that of Liu, Chung, Szepesvári and Jin 2022 (arXiv:2204.08967).

    Args:
        model: one with hidden states, which may be traced.
        m: the number of observations in a window.
    """
    return _least(tables_of(as_one_agent(model)), check_count("m", m, 1, MAX_WINDOW))


def revealing_or_nan(model: Model, m: int) -> float:
    """For a record, which a PSR must be able to leave too."""
    return float(_least(system, m)) if isinstance(system := system_of(model), Tables) else math.nan


@eqx.filter_jit
def _least(tables: Tables, m: int) -> Array:
    return singular_values(tables, m, jnp.linalg.svdvals).min()  # which has a second derivative too


def singular_values(
    tables: Tables, m: int, of_matrices: Callable[[Array], Array] = linalg.svdvals
) -> Float[Array, "windows S"]:
    """All S singular values of the m-step matrix of each step that has room for it."""
    rows = m_step_rows(tables, m)
    values = _of_two_columns(rows) if rows.shape[-1] == 2 else of_matrices(rows)
    return jnp.pad(values, ((0, 0), (0, rows.shape[-1] - values.shape[1])))


def m_step_rows(tables: Tables, m: int) -> Float[Array, "windows R S"]:
    """Rows with the Gram matrix of the m-step matrix, whose own rows are exponentially many.

    Nothing follows a closing state, so none needs to be told apart, and none has a column.
    """
    tables = tables if tables.density is None else _in_l2(tables, tables.density)
    probs, moves = tables.probs, _moves(tables, m)
    windows = 1 if tables.horizon is None else tables.horizon - moves + 1

    def from_step(table: Array, offset: int) -> Array:
        return table if tables.horizon is None else table[offset : offset + windows]

    rows = jnp.ones((windows, 1, tables.states), tables.dtype)
    for offset in reversed(range(moves)):
        emission, transition = from_step(probs.emission, offset), from_step(probs.transition, offset)
        seen = jnp.swapaxes(emission, -1, -2)[:, :, :, None] * _compress(rows)[:, None, None]
        seen = jnp.broadcast_to(seen, (windows, tables.actions, *seen.shape[2:]))
        rows = jnp.einsum("waoru,wasu->waors", seen, transition, precision=EXACT)
        rows = rows.reshape(windows, -1, tables.states)
    if not tables.emits_by_action:
        opening = jnp.concatenate([probs.first_emission[None], probs.emission[:, 0]])[:windows]
        rows = jnp.swapaxes(opening, -1, -2)[:, :, None] * _compress(rows)[:, None]
        rows = rows.reshape(windows, -1, tables.states)
    count = tables.termination.closing
    return jnp.concatenate([rows[..., :count], rows[..., -1:]], axis=-1) if count else rows


def _in_l2(tables: Tables, density: Density) -> Tables:
    """Each state's emission as the coordinates of its normalised density, in an orthonormal basis."""
    spare = tables.observations - density.count  # the end of an episode, which overlaps nothing
    logs = _log_overlaps(density)
    log_lengths = jnp.diagonal(logs) / 2
    cosines = jax.scipy.linalg.block_diag(jnp.exp(logs - log_lengths - log_lengths[:, None]), jnp.eye(spare))
    directions = linalg.cholesky(cosines.astype(tables.dtype))

    def coordinates(weights: Array) -> Array:
        log_weights = jnp.log(jnp.where(weights > 0, weights, 1)) + jnp.pad(log_lengths, (0, spare))
        found = jnp.dot(jax.nn.softmax(log_weights, where=weights > 0), directions, precision=EXACT)
        found /= jnp.linalg.norm(found, axis=-1, keepdims=True)
        if not tables.termination.closing:
            return found
        is_last = tables.termination.is_closing(jnp.arange(tables.states))[:, None]  # which is seen too
        return jnp.concatenate([found * ~is_last, found * is_last], axis=-1)

    emission, first = jax.tree.map(coordinates, (tables.probs.emission, tables.probs.first_emission))
    return dataclasses.replace(tables, probs=tables.probs._replace(emission=emission, first_emission=first))


def _log_overlaps(density: Density) -> Float[Array, "K K"]:
    if are_built_in(density.components):
        return sum(part.log_overlaps() for _, part in spans_of(density.components))  # type: ignore[return-value]
    logs = density.log_density(density.probes(_DRAWS).reshape(-1, density.dimensions)).clip(-1e30)
    drawn_from = jax.lax.stop_gradient(jax.nn.logsumexp(logs, axis=1)) + math.log(_DRAWS)
    return jax.nn.logsumexp(logs[:, None] + logs[..., None] - drawn_from[:, None, None], axis=0)


def _moves(tables: Tables, m: int) -> int:
    moves = m if tables.emits_by_action else m - 1
    if tables.horizon is not None and moves > tables.horizon:
        raise InputError(f"m = {m} needs {moves} actions, but the model has tables for {tables.horizon}")
    return moves


@jax.custom_jvp
def _of_two_columns(rows: Float[Array, "windows R 2"]) -> Float[Array, "windows 2"]:
    """Singular values without a call to LAPACK for each."""
    return _with_gradients(rows)[0]


@_of_two_columns.defjvp
def _of_two_columns_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # JAX's own derivative would be a third of a learner's compiled code.
    values, gradients = _with_gradients(*primals)
    return values, jnp.sum(gradients * tangents[0][:, None], axis=(2, 3))


def _with_gradients(rows: Array) -> tuple[Float[Array, "windows 2"], Float[Array, "windows 2 R 2"]]:
    """From the factors [p, q] and [[f, g], [0, h]]. The values' sum and difference are |f ± h + ig|."""

    def dot(left: Array, right: Array) -> Array:
        return jnp.sum(left * right, -1, keepdims=True)

    first, second = jnp.unstack(rows, axis=-1)
    p = first / (f := jnp.sqrt(dot(first, first)))
    rest = second - (g := dot(p, second)) * p
    apart = (squared := dot(rest, rest)) > (4 * jnp.finfo(rows.dtype).eps) ** 2
    h = jnp.where(apart, length := jnp.sqrt(jnp.where(apart, squared, 1)), 0)
    # Equal columns have no gradient of their own, yet the penalty must part them: any fixed direction does.
    fixed = np.linspace(-1, 1, rows.shape[1], dtype=rows.dtype) / math.sqrt(rows.shape[1])
    q = jnp.where(apart, rest / length, fixed - dot(p, fixed) * p)

    signs = np.array([1, -1], rows.dtype)
    reals = f + signs * h
    are_distinct = (squares := reals**2 + g**2) > 0
    lengths = jnp.sqrt(jnp.where(are_distinct, squares, 1))
    largest = jnp.sum(lengths * are_distinct, -1, keepdims=True) / 2
    cosines, sines, p, q = (
        (reals / lengths)[..., None],
        (g / lengths)[..., None],
        p[:, None],
        signs[:, None] * q[:, None],
    )
    of_each = jnp.stack([cosines * p - sines * q, sines * p + cosines * q], axis=-1)
    gradients = (of_each[:, :1] + signs[:, None, None] * of_each[:, 1:]) / 2
    return jnp.concatenate([largest, f * h / largest], axis=-1), gradients


def _compress(rows: Array) -> Array:
    """At most S rows with the same Gram matrix. Forming that matrix instead would halve the digits."""
    if rows.shape[-2] <= rows.shape[-1]:
        return rows
    # A fixed basis keeps the Gram matrix's gradient exact, and finite where the rank is deficient.
    return jnp.einsum("wrk,wrs->wks", linalg.column_basis(rows), rows, precision=EXACT)


def check_attainable(tables: System, alpha: float, m: int) -> None:
    """Refuse an α that no model of these sizes can reach, and say what would help."""
    if not isinstance(tables, Tables):
        if alpha > 0:
            raise InputError("alpha is for models with hidden states: use alpha=0 for a PSR")
        return
    moves = _moves(tables, m)
    if alpha == 0:
        return
    if _most_states(tables, m) < (states := tables.states - tables.termination.closing):
        remedies = [f"states={_most_states(tables, m)}", "alpha=0"]
        longest = states if tables.horizon is None else min(states, tables.horizon)
        enough = next((k for k in range(m, longest + 1) if _most_states(tables, k) >= states), None)
        if enough is not None:
            remedies.insert(0, f"m={enough} (the multi-step condition)")
        raise InputError(
            f"alpha={alpha:g} cannot hold: with {tables.observations} observations and m={m}, at most"
            f" {_most_states(tables, m)} states can be told apart, not {states}."
            f" Use {', or '.join(remedies)}."
        )
    # A column holds one distribution for each sequence of actions, and each has a norm of at most 1.
    largest = math.sqrt(tables.actions) ** moves
    if alpha > largest:
        raise InputError(
            f"alpha={alpha:g} cannot hold: σ_S is at most {largest:.4g} here. Use a smaller alpha."
        )


def _most_states(tables: Tables, m: int) -> int:
    """A bound on the rank of the m-step matrix. Each action's rows sum to the same row of ones."""
    rank = 1  # densities mix their components as a finite model mixes observations, so the same holds
    outcomes = tables.observations * (2 if tables.termination.closing else 1)  # a vector may be the last
    for _ in range(_moves(tables, m)):
        rank = tables.actions * (outcomes * rank - 1) + 1
    return rank if tables.emits_by_action else tables.observations * rank
