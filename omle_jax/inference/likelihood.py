"""`log_likelihood` and `beliefs`: what a model makes of episodes."""

import equinox as eqx
import jax
from jaxtyping import Array, Float

from omle_jax.base.batching import first_rows, rounded_up
from omle_jax.base.episodes import Episodes, check_episodes
from omle_jax.base.errors import is_split, is_traced
from omle_jax.base.matching import matched
from omle_jax.base.tables import Model, Tables, tables_of
from omle_jax.inference import chunks, gradient
from omle_jax.inference.symbols import check_symbols

_SMALLEST_BATCH_STEPS = 2**12  # padding up to this much work costs less than a call does


def log_likelihood(model: Model, data: Episodes) -> Float[Array, " N"]:
    """log P(observations | actions) of each episode, unweighted; -inf where it is impossible.

    A model with a reward distribution also scores the rewards. An impossible episode adds nothing to a
    gradient. Reverse mode and `jax.hessian` work; forward mode alone does not.
    """
    tables, padded = _prepare(model, data)
    return first_rows(_log_likelihood(tables, padded), len(data))


def beliefs(model: Model, data: Episodes, smoothed: bool = False) -> Float[Array, "N H+1 S"]:
    """P(s_t | the episode up to o_t), or given the whole episode if `smoothed`.

    Past an episode's end its last belief repeats. A belief given impossible evidence is all zeros.
    """
    tables, padded = _prepare(model, data)
    return first_rows(_beliefs(tables, padded, bool(smoothed)), len(data), data.horizon + 1)


def _prepare(model: Model, data: Episodes) -> tuple[Tables, Episodes]:
    """Check the data where the host can see them, and round their size up so that programs are reused."""
    tables = tables_of(model)
    data = matched(check_episodes(data), tables.names, tables.actions, tables.observations)
    if is_traced(data.observations, data.actions) or is_split(data):
        return tables, data
    check_symbols(tables, data)
    if is_traced(tables, data):
        return tables, data
    return tables, rounded_up(data, at_least=_SMALLEST_BATCH_STEPS // (max(data.horizon, 16) * tables.states))


@eqx.filter_jit
def _log_likelihood(tables: Tables, data: Episodes) -> Array:
    # The barrier keeps XLA from folding data that a jitted caller closed over, which takes many seconds.
    return gradient.log_likelihoods(tables, jax.lax.optimization_barrier(data))


_beliefs = eqx.filter_jit(chunks.state_beliefs)
