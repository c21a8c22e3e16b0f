"""OOM-UCB's confidence set: the models whose operators carry the counts of pairs to those of triples."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError
from omle_jax.core.policy import Policy
from omle_jax.inference import linalg
from omle_jax.inference.tables import EXACT, System, Tables
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.fitting.preconditioner import Preconditioner
from omle_jax.solvers.fitting.triples import Triples, counted_triples, obstacle, triples_shape

_RIDGE = 1e-6  # keeps an inverse finite where two states look alike
_SHARPNESS = 4  # of the norm that stands in for the largest misfit, which has no steady gradient


class OperatorMisfit(NamedTuple):
    """The gap is the largest of the misfits, so ‖B N - M‖ ≤ γ √(k log k) reads: gap ≤ β = γ² log k.

    From Jin, Kakade, Krishnamurthy and Liu (2020), *Sample-efficient RL of undercomplete POMDPs*.
    """

    triples: Triples

    @classmethod
    def empty(cls, system: System, learns_rewards: bool) -> "OperatorMisfit":
        if lacking := obstacle(system) or (learns_rewards and "known rewards, as in an init that has them"):
            raise InputError(f"oom_ucb needs {lacking}. Or use omle.")
        return cls(
            Triples(
                *(jnp.zeros(shape, system.dtype) for shape in (system.observations, triples_shape(system)))
            )
        )

    def updated(self, system: System, episodes: Episodes, played: Policy) -> "OperatorMisfit":
        """Entry t of `played` forces the actions around step t, where an episode counts if it did."""
        counts = counted_triples(system, episodes, entry_posterior(played, episodes))
        return OperatorMisfit(jax.tree.map(jnp.add, self.triples, counts))

    def gap(self, confidence: ConfidenceSet, params: Params | None) -> Array:
        return misfits(confidence.system(params), self.triples).max()

    def gap_and_gradient(
        self, confidence: ConfidenceSet, preconditioner: Preconditioner, point: Array
    ) -> tuple[Array, Array]:
        def smooth_and_largest(point: Array) -> tuple[Array, Array]:
            each = misfits(preconditioner.tables(point), self.triples)
            largest = jax.lax.stop_gradient(each.max()) + 1e-20
            return largest * jnp.sum((each / largest) ** _SHARPNESS + 1e-20) ** (1 / _SHARPNESS), largest

        return jax.grad(smooth_and_largest, has_aux=True)(point)[::-1]


def entry_posterior(policy: Policy, data: Episodes) -> Float[Array, "N M"]:
    """The probability that each episode began at each entry, given its actions. Zeros if at none."""

    def of_episode(seen: Array, taken: Array) -> Array:
        def step(carry: tuple[Array, Array], inputs: tuple[Array, ...]) -> tuple[tuple[Array, Array], None]:
            (nodes, probs), (action_probs, successors, action, observation) = carry, inputs
            probs *= jnp.where(action < 0, 1, action_probs[nodes, action])
            return (successors[nodes, action, observation], probs / jnp.maximum(probs.sum(), 1e-30)), None

        steps = policy.action_probs, policy.successors, taken, seen[1:]
        return jax.lax.scan(step, (jnp.asarray(policy.entries)[:, seen[0]], policy.entry_probs), steps)[0][1]

    return jax.vmap(of_episode)(data.observations, data.actions)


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
