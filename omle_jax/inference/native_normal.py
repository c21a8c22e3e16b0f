"""Calling the kernel for states that each show a normal vector, which has the densities inside its pass."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from omle_jax.core.episodes import Episodes
from omle_jax.inference.measured import measures, with_measures
from omle_jax.inference.mesh import Pass
from omle_jax.inference.sums import short_sum
from omle_jax.inference.tables import EXACT, Distributions, Tables
from omle_jax.inference.unbatched import anywhere
from omle_jax.inference.underflow import is_in_doubt
from omle_jax.kernels.build import Kernel, kernel_for
from omle_jax.kernels.slices import slices_for

_LANES = 16  # episodes, at most, in a register
_MOST_MOVES, _LONGEST = 2**12, 2**14  # A × S × S, and H: each takes a register's worth of memory


def in_place_of(general: Pass, *, is_counting: bool, may_underflow: bool) -> Pass:
    """The same pass, which the kernel makes where it can. It declines a vector that is partly missing."""

    def one_pass(tables: Tables, data: Episodes, weights: Array) -> tuple[Array, PyTree]:
        if not _suits(tables, data) or not (kernel := kernel_for("normal", tables.states, tables.dtype)):
            return general(tables, data, weights)
        (found, scaled, least_scale), counted = _run(kernel, tables, data, weights if is_counting else None)
        has_failed = jnp.isnan(found) | (may_underflow & is_in_doubt(tables.probs, scaled, least_scale))
        return jax.lax.cond(
            anywhere(has_failed), partial(general, tables, data, weights), lambda: (found, counted)
        )

    return one_pass


def _suits(tables: Tables, data: Episodes) -> bool:
    density = tables.density
    if density is None or not (
        density.is_by_state and "whitened_form" in vars(type(density.components))
    ):  # a subclass may differ
        return False
    is_plain = (
        tables.probs.emission.shape[1:] == (1, tables.states, density.count)
        and tables.shows_first_observation
    )
    has_more = data.covariates is not None or (tables.rewards.is_evidence and data.rewards is not None)
    fits = (
        len(data) >= _LANES // 2
        and data.horizon <= _LONGEST
        and tables.probs.transition[0].size <= _MOST_MOVES
    )
    return is_plain and fits and not (has_more or tables.termination.has_end)


def _run(kernel: Kernel, tables: Tables, data: Episodes, weights: Array | None) -> tuple[Array, PyTree]:
    def form(numbers: PyTree) -> Any:
        return with_measures(tables, numbers).density.components.whitened_form()  # type: ignore[union-attr]

    (means, whitening, offsets), pull = jax.vjp(form, measures(tables))
    probs, dtype = tables.probs, tables.dtype
    operations = (data.horizon + 1) * (3 * probs.transition[0].size + 2 * whitening.size + 40 * tables.states)
    slices = slices_for(-(-len(data) // _LANES), operations, probs.transition.size + whitening.size)
    sums = (
        probs.start.shape,
        probs.transition.shape,
        (1 + len(probs.transition), tables.states),
        means.shape,
        whitening.shape,
    )
    shapes = (3, len(data)), *((slices, *(shape if weights is not None else (0,))) for shape in sums)
    numbers = (
        probs.start,
        probs.transition,
        means,
        whitening,
        offsets,
        data.observations,
        () if weights is None else weights,
    )
    summary, *parts = kernel(
        [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes],
        *(jnp.asarray(each, dtype) for each in numbers),
        jnp.asarray(data.actions, jnp.int32),
    )
    if weights is None:
        return summary, None
    start, moves, visits, whitened, products = (short_sum(part, 0) for part in parts)
    is_diagonal = whitening.shape[2] == 1
    by_means = (
        whitening[..., 0] * whitened
        if is_diagonal
        else jnp.einsum("kde,kd->ke", whitening, whitened, precision=EXACT)
    )
    cotangents = by_means, -products, visits.sum(0)
    shown = visits[..., None] * jnp.eye(tables.states, dtype=dtype)
    counts = Distributions(
        start, moves, shown[1:, None], shown[0], jax.tree.map(jnp.zeros_like, probs.reward)
    )
    return summary, (
        counts,
        *pull(
            tuple(
                by.astype(own.dtype) for by, own in zip(cotangents, (means, whitening, offsets), strict=True)
            )
        ),
    )
