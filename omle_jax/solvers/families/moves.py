"""Changes to a fitted POMDP that EM cannot make: states that are spare or alike go to split others.

Each move takes rows of counts, noise of the same shape, and further exponential draws.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import entr
from jaxtyping import Array, Bool, Float

from omle_jax.core.errors import array_module
from omle_jax.core.types import AnyArray
from omle_jax.inference.tables import EXACT, Distributions
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families.rows import USED, Rows, pack, unpack

Races = Float[Array, "S+1 S"]

_CROSSING = 0.01  # the probability of passing between a path and its copy
_ENTRY_BIAS = 4.0


def moved(template: POMDP, rows: Rows, spread: Rows, races: Races, may_copy: Array) -> Rows:
    """A copied path if that is allowed and there are states for it, or else a split and a merge."""
    has_room = _unused(template, unpack(rows, template.support)).any()
    given = template, rows, spread, races
    return jnp.where(may_copy & has_room, _with_path_copied(*given), _split_and_merged(*given))


def _movable(template: POMDP) -> Bool[np.ndarray, " S"]:
    """Closing states are half of all, and can stand for no other, so moves would be wasted on them."""
    return np.arange(template.states) < (template.termination.closing or template.states)


def _unused(template: POMDP, counts: Distributions) -> Bool[Array, " S"]:
    return (visits_and_distances(counts)[0] < USED) & _movable(template)


def _split_and_merged(template: POMDP, rows: Rows, spread: Rows, races: Races) -> Rows:
    """Merge two states that act alike, and use the one set free to split a busy state in two.

    At a local maximum a fit typically has two states for one, and one for two.
    """
    counts, states = unpack(rows, template.support), template.states
    (visits, distance), same = visits_and_distances(counts), jnp.eye(states, dtype=rows.dtype)
    cost = distance / (1 / visits[:, None] + 1 / visits) / visits.mean() + 1e-3
    pairs = (1 - same) * np.outer(movable := _movable(template), movable)
    freed, kept = same[jnp.stack(jnp.divmod(jnp.argmax(pairs / cost**2 / races[1:]), states))]
    merge = same + jnp.outer(freed, kept - freed)
    busy = same[jnp.argmax(movable * _product(visits, merge) / races[0])]
    split = handed_over(counts, merge + jnp.outer(_product(merge, busy), freed - busy) / 2)
    # The two halves start as copies; noise on all that leads into or out of them lets EM tell them apart.
    halves = (busy + freed) > 0
    touched: Distributions = jax.tree.map(lambda _: halves[:, None], counts)
    touched = touched._replace(start=halves, transition=halves[:, None] | halves)
    noise = unpack(spread, template.support)
    return pack(jax.tree.map(lambda n, draw, where: jnp.where(where, n * draw, n), split, noise, touched))


def _with_path_copied(template: POMDP, rows: Rows, spread: Rows, races: Races) -> Rows:
    """Make the unused states a copy of a path that leads to something unpredictable.

    An episode keeps to the path or to its copy, so the two can remember how it came in. Splitting the path's
    states one at a time would gain nothing until the last.
    """
    counts, same = unpack(rows, template.support), jnp.eye(template.states, dtype=rows.dtype)
    is_unused = _unused(template, counts)
    copies = _path(counts, is_unused, (_entropies(template.lay_out(counts)) + USED) / races[0])
    is_copied, is_copy = copies.any(0), copies.any(1)
    halved = handed_over(counts, same * (1 - is_copied / 2) + copies.T / 2)
    # Each way onto the path strongly favours one side, so that EM has a difference to work on.
    entering = jax.nn.sigmoid(_ENTRY_BIAS * jnp.log(races[1]))
    to_copy = jnp.select([is_copy, is_copied], [1 - _CROSSING, _CROSSING], entering)[:, None]
    sides = jnp.select([is_copy, is_copied], [2 * to_copy, 2 - 2 * to_copy], 1)
    varied = jax.tree.map(
        lambda n, draw: n * (1 + draw * (is_copy | is_copied)[:, None]),
        halved[2:],
        unpack(spread, template.support)[2:],
    )
    return pack(Distributions(halved.start, halved.transition * sides, *varied))


def _path(counts: Distributions, is_unused: Bool[Array, " S"], surprise: Array) -> Bool[Array, "S S"]:
    """Which state each unused one copies: the most surprising, then whichever leads most into those."""
    flows = counts.transition.reshape(-1, len(is_unused), len(is_unused)).sum(0)

    def extend(is_copied: Array, unused: Array) -> tuple[Array, Array]:
        wanted = jnp.where(is_copied.any(), _product(flows, is_copied.astype(flows.dtype)), surprise)
        chosen = unused & (
            jnp.arange(len(is_unused)) == jnp.argmax(jnp.where(is_copied | is_unused, -1, wanted))
        )
        return is_copied | chosen, chosen

    return jax.lax.scan(extend, jnp.zeros_like(is_unused), is_unused)[1]


def _entropies(counts: Distributions) -> Float[Array, " S"]:
    """Of the reward and the next observation, summed over each state's visits."""

    def shares(mass: Array) -> Array:
        return mass / jnp.maximum(mass.sum(-1, keepdims=True), USED)

    outcomes = jax.tree.leaves((_product(counts.transition, shares(counts.emission)), counts.reward))
    return _by_state(*(mass.sum(-1, keepdims=True) * entr(shares(mass)) for mass in outcomes)).sum(1)


def visits_and_distances(counts: Distributions) -> tuple[Float[Array, " S"], Float[Array, "S S"]]:
    xp, behaviour = array_module(counts), _by_state(*jax.tree.leaves(counts[1:]))
    visits = behaviour.sum(1) + 1e-6
    roots = xp.sqrt(behaviour / visits[:, None])
    return visits, xp.maximum(1 - _product(roots, roots.T), 0)


def _by_state(*tables: Array) -> Float[Array, "S cells"]:
    xp = array_module(tables)
    return xp.hstack([xp.moveaxis(table, -2, 0).reshape(table.shape[-2], -1) for table in tables])


def handed_over(counts: Distributions, shares: Float[AnyArray, "S after"]) -> Distributions:
    """The counts if each state handed these shares of its own to the others."""
    handed = jax.tree.map(lambda n: _product(shares.T, n), counts)
    return handed._replace(transition=_product(handed.transition, shares))


def _product(left: Any, right: Any) -> Any:
    return left @ right if array_module(left, right) is np else jnp.matmul(left, right, precision=EXACT)
