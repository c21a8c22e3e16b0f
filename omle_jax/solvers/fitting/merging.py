"""The fit with every pair of states merged that the data cannot justify keeping apart.

A fit spends spare states on noise. The true model then lies far below it, and no state is left in which
to picture what has not been seen yet, or to remember what has.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from omle_jax.inference.tables import EXACT, Distributions
from omle_jax.solvers.families.rows import USED, Rows, pack
from omle_jax.solvers.families.tabular import Tabular
from omle_jax.solvers.fitting.climb import expectation_maximisation
from omle_jax.solvers.fitting.problem import Candidate, Problem

_MOST_TRIES, _EM_STEPS = 24, 3

Pairs = Bool[Array, "layers S S"]  # a layer is a step's states, or those of all steps if the tables are tied


class Merged(NamedTuple):
    fit: Candidate
    loss: Any  # the log-likelihood that the merges cost


@eqx.filter_jit
def merge_states(problem: Problem, fit: Candidate, price: np.ndarray) -> Merged:
    """Each cell in use must earn `price` nats. Only tables over hidden states have any to merge."""
    family, nothing = problem.family, jnp.zeros((), problem.dtype)
    if not isinstance(family, Tabular) or family.template.shows_state:
        return Merged(fit, nothing)

    def untried(state: tuple[Merged, Pairs]) -> Array:
        return jnp.where(state[1], jnp.inf, _unlikeness(family, state[0].fit.counts))

    def unfinished(state: tuple[Merged, Pairs]) -> Array:
        return (state[1].sum() < _MOST_TRIES) & jnp.isfinite(untried(state).min())

    def attempt(state: tuple[Merged, Pairs]) -> tuple[Merged, Pairs]:
        now, tried = state
        pair = (jnp.arange(tried.size) == untried(state).argmin()).reshape(tried.shape)
        merged = expectation_maximisation(problem, _merged(family, now.fit.counts, pair), _EM_STEPS)
        loss = problem.total(now.fit.scores - merged.scores)
        spared = jnp.sum(now.fit.counts > USED) - jnp.sum(merged.counts > USED)
        return optax.tree.where(loss < price * spared, Merged(merged, now.loss + loss), now), tried | pair

    first = Merged(fit, nothing), jnp.zeros_like(_unlikeness(family, fit.counts), bool)
    lean = jax.lax.while_loop(unfinished, attempt, first)[0]
    return lean._replace(loss=jax.nn.relu(lean.loss))


def _unlikeness(family: Tabular, rows: Rows) -> Float[Array, "layers S S"]:
    """The mean Hellinger distance of two states' rows. Infinite where there is nothing to merge."""
    counts = family.template.lay_out(family.unpack(rows))
    apart = shared = jnp.zeros((), rows.dtype)
    for table, ends in ((counts.transition, (0, 1)), (counts.reward, (0, 1)), (counts.emission, (1, 0))):
        if table is not None:
            table = table if family.template.stationary else jnp.pad(table, (ends, *[(0, 0)] * 3))
            visits = table.sum(-1)
            roots = jnp.sqrt(table / jnp.maximum(visits, USED)[..., None])
            both = jnp.minimum(visits[..., None], visits[..., None, :])
            apart += jnp.sum(both * (1 - jnp.einsum("lasc,lauc->lasu", roots, roots, precision=EXACT)), 1)
            shared += both.sum(1)
    is_pair = (shared > USED) & jnp.tri(family.template.states, k=-1, dtype=bool)
    return jnp.where(is_pair, apart / shared, jnp.inf)


def _merged(family: Tabular, rows: Rows, pair: Pairs) -> Rows:
    counts, form = family.unpack(rows), family.template
    moves = jnp.eye(form.states, dtype=rows.dtype) * ~pair.any(-1, keepdims=True) + pair
    before, after = (moves[0], moves[0]) if form.stationary else (moves[:-1, None], moves[1:, None])
    shown = after if form.emits_by_action or form.stationary else moves

    def gathered(table: Array | None, move: Array) -> Array | None:
        return None if table is None else jnp.matmul(jnp.swapaxes(move, -1, -2), table, precision=EXACT)

    by_table = moves[0], before, shown, moves[0], before
    merged = Distributions(*map(gathered, counts, by_table))
    return pack(merged._replace(transition=jnp.matmul(merged.transition, after, precision=EXACT)))
