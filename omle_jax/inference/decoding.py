"""`decode`: the likeliest path of states behind each episode."""

from functools import partial
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Int

from omle_jax.core.batching import first_rows
from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.errors import InputError, is_traced
from omle_jax.core.ragged import by_step, step_after_step
from omle_jax.inference.likelihood import prepared
from omle_jax.inference.tables import Model, Tables, as_one_agent, tables_of
from omle_jax.inference.trellis import Posteriors, Trellis, over_chunks


def decode(model: Model, data: Episodes) -> Int[Array, "N H+1"]:
    """The likeliest sequence of hidden states, by the algorithm of Viterbi (1967). It traces.

    Args:
        model: one with hidden states and dense tables.
        data: N episodes of up to H actions.

    Returns:
        [N, H + 1], with -1 past an episode's end. An episode that the model cannot produce is refused, or
        under a trace is -1 throughout.
    """
    tables = tables_of(as_one_agent(model))

    def of_group(group: Episodes) -> Array:
        return _possible(first_rows(_viterbi(*prepared(tables, group)), len(group), group.horizon + 1), group)

    return by_step(of_group, data, MISSING)


def decoded_steps(tables: Tables, data: Episodes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The path, and the smoothed and predicted beliefs, with a row for each o_t of each episode."""

    def of_group(group: Episodes) -> tuple[Any, ...]:
        path, posteriors = _everything(*prepared(tables, group))
        found = path, posteriors.smoothed, posteriors.predicted
        states, *beliefs = (np.asarray(each)[: len(group), : group.horizon + 1] for each in found)
        return _possible(states, group), *beliefs

    return step_after_step(of_group, data)  # type: ignore[return-value]


def _possible(paths: Any, data: Episodes) -> Array:
    for episode in () if is_traced(paths) else np.flatnonzero(np.asarray(paths)[:, 0] < 0):
        name = episode if data.ids is None else repr(data.ids.tolist()[episode])
        raise InputError(f"episode {name} is impossible in the model, so it has no path of states")
    return paths


_viterbi = eqx.filter_jit(partial(over_chunks, Trellis.viterbi))


@eqx.filter_jit
def _everything(tables: Tables, data: Episodes) -> tuple[Array, Posteriors]:
    return over_chunks(lambda trellis: (trellis.viterbi(), trellis.posteriors()), tables, data)
