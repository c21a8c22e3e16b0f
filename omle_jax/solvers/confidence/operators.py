"""OOM-UCB's confidence set: the models whose operators carry the counts of pairs to those of triples."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.inference import linalg
from omle_jax.inference.tables import EXACT, Tables
from omle_jax.solvers.fitting.merging import Merged
from omle_jax.solvers.fitting.preconditioner import Preconditioner
from omle_jax.solvers.fitting.problem import Candidate, Problem
from omle_jax.solvers.fitting.triples import Triples

_RIDGE = 1e-6  # keeps an inverse finite where two states look alike
_SHARPNESS = 4  # of the norm that stands in for the largest misfit, which has no steady gradient


class OperatorSet(NamedTuple):
    """The gap is the largest of the misfits, so ‖B N - M‖ ≤ γ √(k log k) reads: gap ≤ β = γ² log k."""

    problem: Problem
    fit: Candidate
    beta: Any
    lean: Merged
    triples: Triples

    def gap_of_fit(self) -> Array:
        return misfits(self.problem.family.tables(self.fit.params), self.triples).max()

    def gap(self, preconditioner: Preconditioner, point: Array) -> tuple[Array, Array]:
        def smooth_and_largest(point: Array) -> tuple[Array, Array]:
            each = misfits(preconditioner.tables(point), self.triples)
            largest = jax.lax.stop_gradient(each.max()) + 1e-20
            return largest * jnp.sum((each / largest) ** _SHARPNESS + 1e-20) ** (1 / _SHARPNESS), largest

        outward, largest = jax.grad(smooth_and_largest, has_aux=True)(point)
        return largest, -outward


def operators(tables: Tables) -> Float[Array, "K O A O O"]:
    """B_t(o, a) = E_{t+1} T_t(a) diag(E_t[o]) pinv(E_t), by t, o and a, to act on columns."""
    probs = tables.probs
    after = probs.emission[:, 0]
    now = jnp.concatenate([probs.first_emission[None], after])[:-1]
    gram = jnp.einsum("kso,kuo->ksu", now, now, precision=EXACT) + _RIDGE * jnp.eye(
        tables.states, dtype=now.dtype
    )
    inverse = jnp.matmul(linalg.inverse(gram), now, precision=EXACT)
    return jnp.einsum("kun,kasu,kso,ksp->koanp", after, probs.transition, now, inverse, precision=EXACT)


def misfits(tables: Tables, triples: Triples) -> Float[Array, " constraints"]:
    """Each constraint's squared Frobenius norm, over the number of episodes that it rests on."""
    first, later = (jnp.asarray(counts, tables.dtype) for counts in triples)
    pairs = later.sum(-1)
    carried = jnp.einsum("koanp,kbazp->kbazon", operators(tables), pairs, precision=EXACT)
    of_steps = jnp.sum((carried - later) ** 2, (3, 5)) / jnp.maximum(pairs.sum((3, 4)), 1)[..., None]
    opening = first.sum() * tables.first_outcomes()[:-1].sum(1) - first
    return jnp.append(of_steps, jnp.sum(opening**2) / jnp.maximum(first.sum(), 1))
