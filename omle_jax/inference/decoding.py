"""`decode`: the likeliest path of states behind each episode."""

from functools import partial
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Int

from omle_jax.core.batching import first_rows
from omle_jax.core.episodes import MISSING, Episodes, refuse_impossible
from omle_jax.core.errors import array_module
from omle_jax.core.ragged import by_step, step_after_step
from omle_jax.inference.likelihood import prepared
from omle_jax.inference.tables import Model, Tables, as_one_agent, tables_of
from omle_jax.inference.trellis import Posteriors, Trellis, over_chunks

_NO_PATH = "it has no path of states"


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
        return first_rows(_viterbi(*prepared(tables, group)), len(group), group.horizon + 1)

    paths = by_step(of_group, data, MISSING)
    refuse_impossible(data, array_module(paths).asarray(paths)[:, 0] >= 0, _NO_PATH)
    return paths


def decoded_steps(tables: Tables, data: Episodes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The path, and the smoothed and predicted beliefs, with a row for each o_t of each episode."""

    def of_group(group: Episodes) -> tuple[Any, ...]:
        path, posteriors = _everything(*prepared(tables, group))
        found = path, posteriors.smoothed, posteriors.predicted
        return tuple(np.asarray(each)[: len(group), : group.horizon + 1] for each in found)

    path, smoothed, predicted = step_after_step(of_group, data)
    refuse_impossible(data, path[np.cumsum(np.asarray(data.lengths) + 1) - 1] >= 0, _NO_PATH)
    return path, smoothed, predicted


_viterbi = eqx.filter_jit(partial(over_chunks, Trellis.viterbi))


@eqx.filter_jit
def _everything(tables: Tables, data: Episodes) -> tuple[Array, Posteriors]:
    return over_chunks(lambda trellis: (trellis.viterbi(), trellis.posteriors()), tables, data)
