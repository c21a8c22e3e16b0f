"""How to run the recursion, chosen from the shapes and the back end."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from omle_jax.core.batching import capacity_for
from omle_jax.core.devices import backend
from omle_jax.inference import native, scaled, segments, stacked
from omle_jax.inference.columns import MOST_ONE_HOT_COLUMNS, Columns
from omle_jax.inference.groups import Groups
from omle_jax.inference.symbols import Symbols
from omle_jax.inference.tables import Distributions, Tables
from omle_jax.inference.unbatched import largest
from omle_jax.kernels.build import kernel_for


class _Machine(NamedTuple):
    widest_chunk: int
    narrowest_chunk: int  # large models gain more from wide products than they lose to the cache
    block_entries: int  # A × S × n: one step's vectors
    stored_entries: int  # H × S × n: what the backward pass keeps of the forward pass
    density_entries: int  # H × K × D × n: what the densities of a chunk's vectors pass over
    segment_flops: int  # the arithmetic that costs as much as one step of a loop does by itself


_CPU = _Machine(2048, 1024, 2**15, 2**23, 2**18, 2**15)
# From the sizes of such devices, and not from measurement: each step should fill one.
_ACCELERATOR = _Machine(2**17, 2**12, 2**23, 2**28, 2**27, 2**24)
_KERNEL_STEPS = 2**18  # of a chunk, whose symbols then stay in cache
_MOST_FUSED_STATES, _LEAST_FUSED_CHUNK = 8, 256  # where XLA gains more by fusing densities into its loop
_LEAST_SEGMENTED_HORIZON = 128
_LEAST_GROUPED = 128  # the A × S from which regrouping by action pays
_LEAST_GROUP = 16  # episodes for each action


@dataclass(frozen=True)
class Recursion:
    forward: Callable[[Distributions, Symbols], Any]
    counted: Callable[[Distributions, Symbols, Array], tuple[Any, scaled.Counted]]  # both passes
    needs_order: bool = True  # whether a chunk takes as long as its longest episode


def chunks_for(tables: Tables, episodes: int, horizon: int, preferred: int | None) -> tuple[int, Recursion]:
    """How many episodes to pass over at once, and how. `preferred` is as for `chunk_size`."""
    size = chunk_size(tables, episodes, horizon, preferred)
    is_fused_better = (
        tables.is_measured and tables.states <= _MOST_FUSED_STATES and size >= _LEAST_FUSED_CHUNK
    )
    if (
        not episodes
        or is_fused_better
        or not (kernel := kernel_for("recursion", tables.states, tables.dtype))
    ):
        return size, recursion_for(tables, size, horizon)
    if not tables.is_measured and tables.effects is None:  # XLA then holds nothing for each state and step
        size = max(
            1, min(episodes, capacity_for(_KERNEL_STEPS // (horizon + 1)), 4 * (preferred or episodes))
        )
    return size, Recursion(partial(native.forward, kernel), partial(native.counted, kernel), False)


def chunk_size(tables: Tables, episodes: int, horizon: int, preferred: int | None = None) -> int:
    """`preferred` is for a caller that runs many models under `vmap`, which fill the cache sooner."""
    machine = _machine()
    cached = max(machine.narrowest_chunk, machine.block_entries // (tables.actions * tables.states))
    stored = tables.states if machine is _CPU else max(tables.actions * tables.states, MOST_ONE_HOT_COLUMNS)
    room = min(cached, machine.stored_entries // (stored * (horizon + 1)))
    if (density := tables.density) is not None:
        entries = density.count * (density.dimensions + (0 if density.is_by_state else tables.states))
        room = min(room, machine.density_entries // (entries * (horizon + 1)))
    widest = machine.widest_chunk
    if preferred is not None:
        widest = preferred if machine is _CPU else machine.narrowest_chunk
    return max(1, min(episodes, widest, capacity_for(room + 1) // 2))


def recursion_for(tables: Tables, episodes: int, horizon: int) -> Recursion:
    """For chunks of this many episodes."""
    machine, width = _machine(), tables.actions * tables.states
    is_narrow = episodes * tables.states**2 * (width + 16) <= machine.segment_flops
    if is_narrow and tables.horizon is None and horizon >= _LEAST_SEGMENTED_HORIZON:
        return IN_SEGMENTS
    if machine is _ACCELERATOR:
        return STACKED
    has_groups = tables.actions > 1 and episodes >= _LEAST_GROUP * tables.actions
    return IN_GROUPS if has_groups and width >= _LEAST_GROUPED else IN_COLUMNS


def _machine() -> _Machine:
    return _CPU if backend() == "cpu" else _ACCELERATOR


def _step_by_step(layout: Callable[[Array, int], scaled.Layout]) -> Recursion:
    def forward(probs: Distributions, symbols: Symbols) -> scaled.Forward:
        # Up to the step after the longest episode's last action, which takes in its last observation.
        steps = jnp.minimum(largest(jnp.sum(symbols.action.max(1, initial=-1) >= 0)) + 1, len(symbols.action))
        return scaled.forward(probs, symbols, layout(symbols.action, probs.transition.shape[1]), steps)

    return _in_two_passes(forward, scaled.count)


def _in_two_passes(
    forward: Callable[..., Any], count: Callable[..., scaled.Counted], needs_order: bool = True
) -> Recursion:
    def counted(probs: Distributions, symbols: Symbols, weights: Array) -> tuple[Any, scaled.Counted]:
        return (passed := forward(probs, symbols)), count(probs, symbols, passed, weights)

    return Recursion(forward, counted, needs_order)


IN_COLUMNS, IN_GROUPS = _step_by_step(Columns), _step_by_step(Groups.of)
STACKED = _in_two_passes(stacked.forward, stacked.count, needs_order=False)
IN_SEGMENTS = _in_two_passes(segments.forward, segments.count)
