"""Where the search for a POMDP begins: fresh models, and changes to a fitted one.

Each start is rows of unnormalised mass.
All chance comes from exponential draws: normalised, a row of them is a flat Dirichlet sample, and the
largest of weight / draw is a sample in proportion to weight.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.base.tables import EXACT, Distributions
from omle_jax.learning.rows import Rows, pack, unpack
from omle_jax.models.pomdp import POMDP

_LEAN = 4.0  # the weight of a state's own observation, beside 1 for the rest of its row


def newcomers(
    template: POMDP, normalised: Callable[[Array], Array], counts: Rows, size: int, key: PRNGKeyArray
) -> Float[Array, "size rows width"]:
    """Half are split-and-merge moves of the fit with these `counts`, and half are fresh models."""
    states, observations, moves = template.states, template.observations, size // 2
    shapes = (
        (size, *counts.shape),
        (moves, *counts.shape),
        (moves, states + 1, states),
        (size - moves, observations),
    )
    noise, spread, races, order = _exponentials(key, counts.dtype, *shapes)
    noise = normalised(noise)
    moved = jax.vmap(lambda *draws: _split_and_merged(template, counts, *draws))(spread, races)
    jitter = 0.02 * unpack(counts, template.support).transition.sum(-1).mean() + 0.1
    # In half of the fresh models each state leans to an observation of its own, as real ones often do.
    lean = jax.vmap(lambda draws: _own_observations(template, draws))(order)
    lean *= _LEAN * (jnp.arange(size - moves) % 2)[:, None, None]
    return jnp.concatenate([moved + jitter * noise[:moves], lean + noise[moves:]])


def _own_observations(template: POMDP, draws: Float[Array, " O"]) -> Rows:
    ranks = jnp.sum(draws[:, None] > draws, axis=1)
    own = ranks == jnp.arange(template.states)[:, None] % len(draws)
    nothing = jax.tree.map(jnp.zeros_like, template.logits)
    return pack(nothing._replace(emission=nothing.emission + own))


def _split_and_merged(template: POMDP, rows: Rows, spread: Rows, races: Float[Array, "S+1 S"]) -> Rows:
    """Merge two states that act alike, and use the one set free to split a busy state in two.

    EM cannot make this move: at a local maximum it typically has two states for one, and one for two.
    """
    counts, states = unpack(rows, template.support), template.states
    behaviour = jnp.hstack([jnp.moveaxis(n, -2, 0).reshape(states, -1) for n in jax.tree.leaves(counts[1:])])
    visits, same = behaviour.sum(1) + 1e-6, jnp.eye(states, dtype=rows.dtype)
    roots = jnp.sqrt(behaviour / visits[:, None])
    distance = jnp.maximum(1 - jnp.dot(roots, roots.T, precision=EXACT), 0)
    cost = distance / (1 / visits[:, None] + 1 / visits) / visits.mean() + 1e-3
    freed, kept = same[jnp.stack(jnp.divmod(jnp.argmax((1 - same) / cost**2 / races[1:]), states))]
    merge = same + jnp.outer(freed, kept - freed)
    with jax.default_matmul_precision("highest"):
        busy = same[jnp.argmax(visits @ merge / races[0])]
        move = merge + jnp.outer(merge @ busy, freed - busy) / 2
        moved = jax.tree.map(lambda n: move.T @ n, counts._replace(start=None))
        moved = moved._replace(start=counts.start @ move, transition=moved.transition @ move)
    # The two halves start as copies; noise on all that leads into or out of them lets EM tell them apart.
    halves = (busy + freed) > 0
    touched: Distributions = jax.tree.map(lambda _: halves[:, None], counts)
    touched = touched._replace(start=halves, transition=halves[:, None] | halves)
    return pack(
        jax.tree.map(
            lambda n, draw, where: jnp.where(where, n * draw, n),
            moved,
            unpack(spread, template.support),
            touched,
        )
    )


def _exponentials(key: PRNGKeyArray, dtype: np.dtype, *shapes: tuple[int, ...]) -> list[Array]:
    """Arrays of these shapes from one draw, since each draw takes a quarter of a second to compile."""
    edges = np.cumsum([math.prod(shape) for shape in shapes])
    flat = jax.random.exponential(key, (int(edges[-1]),), dtype)
    return [part.reshape(shape) for part, shape in zip(jnp.split(flat, edges[:-1]), shapes, strict=True)]
