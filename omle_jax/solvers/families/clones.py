"""Splitting, merging and dropping states, in counts on the host. The last `ends` states are left alone."""

import jax
import numpy as np
from jaxtyping import Float, Int

from omle_jax.inference.tables import Distributions
from omle_jax.solvers.families.moves import handed_over, visits_and_distances
from omle_jax.solvers.families.rows import USED

_ENTRY_BIAS = 2.0  # in logits
_NOISE = 0.7  # on the logarithms of a clone's counts


def padded(counts: Distributions, ends: int, states: int) -> Distributions:
    """With empty states up to this number."""
    size = len(counts.start) - ends
    return handed_over(counts, np.eye(states + ends)[np.r_[:size, states : states + ends]])


def in_use(counts: Distributions, ends: int) -> Int[np.ndarray, " kept"]:
    arrivals = counts.start + counts.transition.reshape(-1, len(counts.start)).sum(0)
    return np.flatnonzero((arrivals > USED) | (np.arange(len(arrivals)) >= len(arrivals) - ends))


def only(counts: Distributions, states: Int[np.ndarray, " kept"]) -> Distributions:
    return handed_over(counts, np.eye(len(counts.start))[:, states])


def cloned(counts: Distributions, ends: int, more: int, rng: np.random.Generator) -> Distributions:
    """So many states get a twin, drawn with a leaning to busy ones."""
    size = len(counts.start) - ends
    visits = visits_and_distances(counts)[0][:size]
    return twinned(counts, ends, np.argsort(rng.exponential(size=size) / np.sqrt(visits))[:more], rng)


def twinned(
    counts: Distributions, ends: int, chosen: Int[np.ndarray, " more"], rng: np.random.Generator
) -> Distributions:
    """Each way in favours one of two twins, so that EM has a difference to work on."""
    size = len(counts.start) - ends
    copies = np.eye(size + ends)[:, np.r_[:size, chosen, size : size + ends]]
    halved = handed_over(counts, copies / copies.sum(1, keepdims=True))
    is_twin = copies[chosen].sum(0)

    def shaken(table: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return table * np.exp(spread * rng.normal(size=table.shape))

    varied = jax.tree.map(lambda table: shaken(table, _NOISE * is_twin[:, None]), halved[1:])
    entries = shaken(varied[0], _ENTRY_BIAS * is_twin)
    # Each pair keeps what led to the state that it was.
    entries *= (varied[0] @ copies.T / np.maximum(entries @ copies.T, 1e-300)) @ copies
    return Distributions(shaken(halved.start, _NOISE * is_twin), entries, *varied[1:])


def merge_costs(counts: Distributions, ends: int) -> Float[np.ndarray, "S S"]:
    """Roughly the likelihood that each pair would lose as one state. Infinite on and above the diagonal."""
    visits, distances = visits_and_distances(counts)
    costs = (distances / (1 / visits[:, None] + 1 / visits))[: len(visits) - ends, : len(visits) - ends]
    return np.where(np.tri(len(costs), k=-1, dtype=bool), costs, np.inf)


def merged(counts: Distributions, freed: int, kept: int) -> Distributions:
    shares = np.eye(len(counts.start))
    shares[freed] = shares[kept]
    return handed_over(counts, np.delete(shares, freed, 1))
