"""Where the search for a POMDP begins: fresh models, and changes to a fitted one.

Each start is rows of unnormalised mass.
All probability comes from exponential draws: normalised, a row of them is a flat Dirichlet sample, and the
largest of weight / draw is a sample in proportion to weight.
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.core.tracing import unflattened
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families.moves import moved
from omle_jax.solvers.families.rows import Rows, pack, unpack

_BIAS = 4.0  # the weight of a state's own observation, beside 1 for the rest of its row


def restarts(
    template: POMDP, normalised: Callable[[Array], Array], counts: Rows, size: int, key: PRNGKeyArray
) -> Float[Array, "size rows width"]:
    """Half are moves of the fit with these `counts`, and half are fresh models."""
    states, observations, moves = template.states, template.observations, size // 2
    shapes = (
        (size, *counts.shape),
        (moves, *counts.shape),
        (moves, states + 1, states),
        (size - moves, observations),
    )
    noise, spread, races, order = _exponentials(key, counts.dtype, *shapes)
    noise = normalised(noise)
    varied = jax.vmap(partial(moved, template, counts))(spread, races, jnp.arange(moves) % 4 > 0)
    jitter = 0.02 * unpack(counts, template.support).transition.sum(-1).mean() + 0.1
    # In half of the fresh models each state favours an observation of its own, as real ones often do.
    bias = jax.vmap(lambda draws: _own_observations(template, draws))(order)
    bias *= _BIAS * (jnp.arange(size - moves) % 2)[:, None, None]
    return jnp.concatenate([varied + jitter * noise[:moves], bias + noise[moves:]])


def _own_observations(template: POMDP, draws: Float[Array, " O"]) -> Rows:
    ranks = jnp.sum(draws[:, None] > draws, axis=1)
    own = ranks == jnp.arange(template.states)[:, None] % len(draws)
    nothing = jax.tree.map(jnp.zeros_like, template.logits)
    return pack(nothing._replace(emission=nothing.emission + own))


def _exponentials(key: PRNGKeyArray, dtype: np.dtype, *shapes: tuple[int, ...]) -> list[Array]:
    """Arrays of these shapes from one draw, since each draw takes a quarter of a second to compile."""
    return unflattened(jax.random.exponential(key, (sum(map(math.prod, shapes)),), dtype), shapes)
