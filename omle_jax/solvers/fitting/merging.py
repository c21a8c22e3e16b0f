"""The fit with every pair of states merged that the data cannot justify keeping apart.

A fit spends spare states on noise. The true model then lies far below it, and no state is left in which
to picture what has not been seen yet, or to remember what has.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from omle_jax.core.tracing import static
from omle_jax.core.types import AnyArray, Scalar
from omle_jax.inference.tables import EXACT, Distributions
from omle_jax.solvers.families.rows import USED, Rows, pack
from omle_jax.solvers.families.tabular import Tabular
from omle_jax.solvers.fitting.climb import expectation_maximisation
from omle_jax.solvers.fitting.problem import Candidate, Problem

Pairs = Bool[Array, "layers S S"]  # a layer is a step's states, or those of all steps if the tables are tied


class Merged(NamedTuple):
    fit: Candidate
    loss: Float[AnyArray, ""]  # the log-likelihood that the merges cost


@static
class StateMerging:
    """Best-first merging of states, after Stolcke and Omohundro (1992).

    Attributes:
        tries: the most pairs to try, the most alike first.
        em_steps: after each merge, before it is judged.
    """

    tries: int = 24
    em_steps: int = 3

    def __call__(self, problem: Problem, fit: Candidate, price: Scalar) -> Merged:
        """Each cell in use must earn `price` nats. Only tables over hidden states have any to merge."""
        family, nothing = problem.family.plain, jnp.zeros((), problem.dtype)
        if family is None or family.template.shows_state:
            return Merged(fit, nothing)

        def attempt(state: tuple[Merged, Pairs, Array]) -> tuple[Merged, Pairs, Array]:
            now, tried, distances = state
            pair = (jnp.arange(tried.size) == distances.argmin()).reshape(tried.shape)
            merged = expectation_maximisation(problem, _merged(family, now.fit.counts, pair), self.em_steps)
            loss = problem.total(now.fit.log_probs - merged.log_probs)
            spared = jnp.sum(now.fit.counts > USED) - jnp.sum(merged.counts > USED)
            now = optax.tree.where(loss < price * spared, Merged(merged, now.loss + loss), now)
            return now, tried | pair, jnp.where(tried | pair, jnp.inf, _distances(family, now.fit.counts))

        def unfinished(state: tuple[Merged, Pairs, Array]) -> Array:
            return (state[1].sum() < self.tries) & jnp.isfinite(state[2].min())

        distances = _distances(family, fit.counts)
        first = Merged(fit, nothing), jnp.zeros_like(distances, bool), distances
        merged = jax.lax.while_loop(unfinished, attempt, first)[0]
        return merged._replace(loss=jax.nn.relu(merged.loss))


def _distances(family: Tabular, rows: Rows) -> Float[Array, "layers S S"]:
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
