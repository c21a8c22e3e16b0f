"""Matrix factorisations for the searches, which run them under `vmap` and on every core at once.

On a CPU, a batched LAPACK call holds one of XLA's threads while it waits for others. Once every thread holds
such a call, the process hangs for good. So there these take one matrix at a time.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from omle_jax.core.devices import backend
from omle_jax.core.types import Tree
from omle_jax.inference.tables import EXACT


def _in_turn(factorise: Callable[[Array], Tree]) -> Callable[[Array], Tree]:
    """The factors count as constants in a derivative."""

    @jax.custom_batching.custom_vmap
    def of_each(matrices: Array) -> Tree:
        if matrices.ndim == 2 or backend() != "cpu":
            return factorise(matrices)
        found = jax.lax.map(factorise, matrices.reshape(-1, *matrices.shape[-2:]))
        return jax.tree.map(lambda part: part.reshape(*matrices.shape[:-2], *part.shape[1:]), found)

    @of_each.def_vmap
    def of_more(size: int, batched: list[bool], matrices: Array) -> tuple[Tree, PyTree]:
        return (found := of_each(matrices)), jax.tree.map(lambda _: True, found)

    return lambda matrices: of_each(jax.lax.stop_gradient(matrices))


column_basis = _in_turn(lambda matrix: jnp.linalg.qr(matrix).Q)
eigh = _in_turn(jnp.linalg.eigh)
_inverse, _svdvals = _in_turn(jnp.linalg.inv), _in_turn(jnp.linalg.svdvals)
_svd = _in_turn(partial(jnp.linalg.svd, full_matrices=False))


def load_lapack() -> None:
    """For a program that was read from disk: JAX finds the routines only when it first lowers one."""
    jax.jit(_svdvals).lower(jax.ShapeDtypeStruct((2, 2), jnp.float32))


@jax.custom_jvp
def svdvals(matrices: Float[Array, "... R C"]) -> Float[Array, "... K"]:
    """Only the first derivative is right."""
    return _svdvals(matrices)


@svdvals.defjvp
def _svdvals_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    left, values, right = _svd(*primals)
    return values, jnp.einsum("...rk,...rc,...kc->...k", left, *tangents, right, precision=EXACT)


@jax.custom_jvp
def inverse(matrices: Float[Array, "... S S"]) -> Float[Array, "... S S"]:
    return _inverse(matrices)


@inverse.defjvp
def _inverse_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    found = inverse(*primals)
    return found, -jnp.einsum("...ij,...jk,...kl->...il", found, *tangents, found, precision=EXACT)


def cholesky(matrices: Float[Array, "... D D"], least: Array | float = 0.0) -> Float[Array, "... D D"]:
    """The lower roots. A pivot is raised to its entry of `least`, or to the size of its rounding."""
    size, diagonal = matrices.shape[-1], jnp.diagonal(matrices, axis1=-2, axis2=-1)
    floors = jnp.maximum(least, 8 * jnp.finfo(matrices.dtype).eps * diagonal)

    def eliminate(rest: Array, at: Array) -> tuple[Array, Array]:
        pivot = jnp.sqrt(jnp.maximum(rest[..., at, at], floors[..., at]))[..., None]
        column = jnp.where(jnp.arange(size) > at, rest[..., at] / pivot, pivot * (jnp.arange(size) == at))
        return rest - column[..., None] * column[..., None, :], column

    return jnp.moveaxis(jax.lax.scan(eliminate, matrices, jnp.arange(size))[1], 0, -1)


def lower_inverse(matrices: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    size = matrices.shape[-1]

    def substitute(rest: Array, at: Array) -> tuple[Array, Array]:
        row = rest[..., at, :] / matrices[..., at, at, None]
        return rest - matrices[..., at, None] * row[..., None, :], row

    identity = jnp.broadcast_to(jnp.eye(size, dtype=matrices.dtype), matrices.shape)
    return jnp.moveaxis(jax.lax.scan(substitute, identity, jnp.arange(size))[1], 0, -2)
