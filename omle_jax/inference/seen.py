"""The likelihood of episodes whose states all show, which is counting and needs no recursion."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from omle_jax.core.episodes import Episodes
from omle_jax.inference.symbols import encode, times
from omle_jax.inference.tables import Distributions, Tables


def are_states_seen(tables: Tables, data: Episodes) -> bool:
    if not tables.shows_state or tables.is_measured:
        return False
    steps = np.count_nonzero(np.asarray(data.actions) >= 0, axis=1) + (np.asarray(data.weights) > 0)
    return bool(np.all(np.count_nonzero(np.asarray(data.observations) >= 0, axis=1) >= steps))


def seen_counts(tables: Tables, data: Episodes, weights: Array) -> tuple[Float[Array, " N"], Distributions]:
    """What `expected_counts` gives, for a model whose observation is its state."""
    symbols, states = encode(tables, data)[1], data.observations.T
    before, after = states[:-1], states[1:]
    step = np.minimum(np.arange(data.horizon), len(tables.probs.transition) - 1)[:, None]

    def paid(table: Array, chosen: Array, shares: Array | None) -> Array:
        entries = table[step, symbols.action, before, chosen % table.shape[-1]]
        return times(jnp.where(chosen < 0, 0, entries), shares)

    def used(probs: Distributions) -> list[tuple[Array, Array]]:
        """The entries that each episode uses, and whether it lasts to use them."""
        acted = symbols.action >= 0
        entries = [
            (probs.start[states[:1]], states[:1] >= 0),
            (probs.first_emission[states[:1], states[:1]], states[:1] >= 0),
            (probs.transition[step, symbols.action, before, after], acted),
            (probs.emission[step, 0, after, after], acted),
        ]
        if symbols.reward is not None:
            entries.append((symbols.over_levels(partial(paid, probs.reward)), acted))
        return entries

    def total(logs: Distributions) -> tuple[Array, Array]:
        log_probs = sum(jnp.sum(entries, axis=0, where=lasts) for entries, lasts in used(logs))
        return jnp.sum(log_probs * weights.astype(tables.dtype)), jnp.asarray(log_probs)

    counts, log_probs = jax.grad(total, has_aux=True)(jax.tree.map(jnp.log, tables.probs))
    return log_probs, counts
