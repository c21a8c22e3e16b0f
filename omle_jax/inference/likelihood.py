"""`log_likelihood` and `beliefs`: what a model makes of episodes."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from omle_jax.core.batching import first_rows, rounded_up
from omle_jax.core.episodes import Episodes, check_episodes
from omle_jax.core.errors import InputError, is_split, is_traced
from omle_jax.core.limits import USE_FLOAT64, check_size
from omle_jax.core.matching import check_digits, matched
from omle_jax.core.origin import TOO_FAR
from omle_jax.core.ragged import by_episode, by_step
from omle_jax.inference import chunks, gradient, predictive, sparse, trellis
from omle_jax.inference.measured import has_gaps, without_gaps
from omle_jax.inference.operators import Operators
from omle_jax.inference.sparse import SparseTables
from omle_jax.inference.symbols import check_kind, check_symbols
from omle_jax.inference.tables import (
    Distributions,
    Model,
    System,
    Tables,
    as_one_agent,
    state_system_of,
    system_of,
)

_SMALLEST_BATCH_STEPS = 2**12  # padding up to this many steps costs less than a call does
_DRAWS = 64  # which tell a density's spread


def log_likelihood(model: Model, data: Episodes) -> Float[Array, " N"]:
    """log P(observations | actions) of each episode, by the forward algorithm (Rabiner 1989).

    It traces, and has derivatives of every order in both modes. The reverse-mode gradient is the fastest, as
    it comes from the forward-backward algorithm.

    Args:
        model: a POMDP, a PSR or a model class. With a reward distribution, the rewards count too.
        data: N episodes.

    Returns:
        [N], unweighted. An impossible episode has -inf, and adds nothing to a derivative.
    """
    system = system_of(as_one_agent(model))
    found = by_episode(lambda group: first_rows(_log_likelihood(*prepared(system, group)), len(group)), data)
    if not is_traced(found) and _underflows(model) and np.isneginf(found).any():
        raise InputError(
            f"episode {np.argmin(found)} seems impossible, but the model has probabilities too small for"
            f" {found.dtype}: {USE_FLOAT64}"
        )
    return found


def beliefs(model: Model, data: Episodes, smoothed: bool = False) -> Float[Array, "N H+1 S"]:
    """Each state's probability at each step, by the forward-backward algorithm (Rabiner 1989).

    It traces, and has derivatives of every order in both modes.

    Args:
        model: one with hidden states.
        data: N episodes of up to H actions.
        smoothed: whether to condition on the whole episode, and not only on the steps up to o_t.

    Returns:
        [N, H + 1, S]. Past an episode's end its last belief repeats. Impossible evidence gives zeros.
    """
    system = state_system_of(as_one_agent(model))

    def of_group(group: Episodes) -> Array:
        return first_rows(_beliefs(*prepared(system, group), bool(smoothed)), len(group), group.horizon + 1)

    found = by_step(of_group, data, None)
    if not is_traced(found) and _underflows(model):
        log_likelihood(model, data)  # which refuses evidence that only rounding may have made impossible
    return found


def predictive_states(model: Model, data: Episodes) -> Float[Array, "N H+1 S"]:
    return first_rows(_filtered(*prepared(system_of(model), data)).states, len(data), data.horizon + 1)


def _underflows(model: Model) -> bool:
    """Whether a probability that the model's logits hold rounds to zero."""
    own: Any = as_one_agent(model)
    return isinstance(getattr(own, "logits", None), Distributions) and any(
        np.min(logits, where=np.asarray(support), initial=0) < np.log(np.finfo(logits.dtype).tiny)
        for logits, support in zip(
            map(np.asarray, jax.tree.leaves(own.logits)), jax.tree.leaves(own.support), strict=True
        )
    )


def _may_be_blurred(tables: Any) -> bool:
    """Whether rounding could matter to the model's densities, as it can to those of a user's own."""
    if is_traced(drawn := tables.density.sample(jax.random.key(0), _DRAWS)):
        return True
    return bool(np.any(np.abs(drawn := np.asarray(drawn, float)).mean(0) > TOO_FAR * drawn.std(0)))


def prepared(tables: System, data: Episodes) -> tuple[Any, Episodes]:
    """Check the data where the host can see them, and round their size up so that programs are reused."""
    check_kind(tables, data := check_episodes(data).padded())
    if data.centred is not None and _may_be_blurred(tables):
        check_digits(data, tables.names)
    data = matched(data, tables)
    if is_traced(data.observations, data.actions) or is_split(data):
        return tables, data
    check_symbols(tables, data)
    tables = tables if has_gaps(data) else without_gaps(tables)
    if is_traced(tables, data):
        return tables, data
    return tables, rounded_up(data, at_least=_SMALLEST_BATCH_STEPS // (max(data.horizon, 16) * tables.states))


@eqx.filter_jit
def _log_likelihood(system: Tables | SparseTables | Operators, data: Episodes) -> Array:
    # The barrier keeps XLA from folding data that a jitted caller closed over, which takes many seconds.
    data = jax.lax.optimization_barrier(data)
    if isinstance(system, Operators):
        return predictive.filtered(system, data).log_likelihood
    if isinstance(system, SparseTables):
        return sparse.log_likelihoods(system, data)
    return (gradient if data.covariates is None else trellis).log_likelihoods(system, data)


@eqx.filter_jit
def _beliefs(system: Tables | SparseTables, data: Episodes, smoothed: bool) -> Array:
    if isinstance(system, SparseTables):
        check_size("the beliefs", len(data), data.horizon + 1, system.states)
        return sparse.state_beliefs(system, data, smoothed)
    if data.covariates is not None:
        found = trellis.over_chunks(trellis.Trellis.posteriors, system, data)
        return found.smoothed if smoothed else found.filtered
    return chunks.state_beliefs(system, data, smoothed)


_filtered: Any = eqx.filter_jit(predictive.filtered)
