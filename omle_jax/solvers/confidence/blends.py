"""The luck of a policy that was chosen by its lower end.

Such a choice spreads its decisions over several lucky plans, which keeps their gain and shrinks the standard
error. How much that helps depends on how far the plans' errors are independent.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.inference import linalg
from omle_jax.inference.tables import EXACT
from omle_jax.solvers.fitting.preconditioner import Preconditioner

_BLOCK, _BLOCKS = 16, 3  # directions in which the likelihood's curvature is measured
_PROBE = 0.25  # standard errors
_SPANNED = 1e-3  # what is left of a unit vector that adds no direction


def luckiest_blend(
    gradients: Float[Array, "plans P"], behind: Float[Array, " plans"], noise: Float[Array, "N P"], most: int
) -> Float[Array, " N"]:
    """The standard errors that each noise adds to an even blend of `most` plans or fewer, built greedily.

    A plan must first make up for what it is `behind`, so one that clearly loses takes no part.
    """
    gains, overlaps = _product(noise, gradients.T), _product(gradients, gradients.T)

    def luckiest(gain: Array) -> Array:
        def add(held: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
            shared = _product(overlaps, held)
            errors = jnp.sqrt(jnp.maximum(jnp.sum(held * shared) + 2 * shared + overlaps.diagonal(), 1e-12))
            leads = (jnp.sum(held * (gain - behind)) + gain - behind) / errors
            held += jnp.arange(len(held)) == (best := leads.argmax())
            return held, (leads[best], jnp.sum(held * gain) / errors[best])

        leads, lucks = jax.lax.scan(add, jnp.zeros_like(gain), length=most)[1]
        return lucks[leads.argmax()]

    return jax.vmap(luckiest)(gains)


def widened(
    gradients: Float[Array, "plans P"], round_at: Preconditioner, centre: Array, step: Array, most: float
) -> Float[Array, "plans P"]:
    """The gradients in coordinates where the likelihood is round, and not only that with the states seen.

    Hidden states blur what is an action's own, its moves, more than what all plans share. So their errors are
    less alike than they seem. The curvature is that in a block Krylov space of the gradients, and widens no
    direction by more than `most`.
    """

    def curved(vector: Array) -> Array:
        shift = _PROBE * step * vector.reshape(centre.shape)
        slopes = jax.lax.map(lambda point: round_at.evaluate(point)[1], centre + jnp.stack([-shift, shift]))
        return jnp.nan_to_num(slopes[0] - slopes[1], posinf=0, neginf=0).ravel() / (2 * _PROBE * step)

    def extend(at: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        basis, queue = found
        vector = queue[at] / (jnp.linalg.norm(queue[at]) + 1e-20)
        for _ in range(2):  # once leaves rounding that the scaling below would magnify
            vector -= _product(_product(basis, vector), basis)
        length = jnp.linalg.norm(vector)
        vector /= jnp.where(length > _SPANNED, length, jnp.inf)
        return basis.at[at].set(vector), queue.at[at + _BLOCK].set(curved(vector))

    blank = jnp.zeros((_BLOCK * _BLOCKS, gradients.shape[1]), gradients.dtype)
    firsts = _product(jax.random.normal(jax.random.key(1), (_BLOCK, len(gradients)), blank.dtype), gradients)
    basis, queue = jax.lax.fori_loop(0, len(blank), extend, (blank, jnp.concatenate([firsts, blank])))
    curvatures, axes = linalg.eigh(_product(basis, queue[_BLOCK:].T))
    axes = _product(axes.T, basis)
    return gradients + _product(
        _product(gradients, axes.T) * (curvatures.clip(most**-2, 1) ** -0.5 - 1), axes
    )


def _product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision=EXACT)
