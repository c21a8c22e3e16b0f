"""A pass over the episodes, shared among the devices of the mesh that `jax.set_mesh` has set."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, PartitionSpec
from jaxtyping import Array, PyTree

from omle_jax.core.batching import pad
from omle_jax.core.episodes import Episodes
from omle_jax.inference.tables import Tables

Pass = Callable[[Tables, Episodes, Array], tuple[Array, PyTree]]  # results by episode, and summed counts


def over_mesh(
    one_pass: Pass, tables: Tables, data: Episodes, weights: Array, dealt: bool = False
) -> tuple[Array, PyTree]:
    """Each device passes over its own episodes. Only the results travel.

    Sorted episodes are `dealt` in turn, or the last devices would get the short ones and the padding.
    """
    mesh = jax.sharding.get_abstract_mesh()
    # Inside a caller's own shard_map, the episodes are one device's already.
    if mesh.size <= 1 or AxisType.Manual in mesh.axis_types:
        return one_pass(tables, data, weights)
    spare, whole, split = -len(data) % mesh.size, PartitionSpec(), PartitionSpec(mesh.axis_names)

    def own_share(tables: Tables, data: Episodes, weights: Array) -> tuple[Array, PyTree]:
        results, counts = one_pass(tables, data, weights)
        return jax.lax.all_gather(results, mesh.axis_names, tiled=True), jax.lax.psum(counts, mesh.axis_names)

    shared = jax.shard_map(own_share, in_specs=(whole, split, split), out_specs=whole, check_vma=False)
    inputs = pad(data, len(data) + spare, xp=jnp), jnp.pad(weights, (0, spare))
    if dealt:
        inputs = jax.tree.map(lambda rows: _transposed(rows, -1, mesh.size), inputs)
    if AxisType.Explicit in mesh.axis_types:
        inputs = jax.reshard(inputs, split)
    results, counts = shared(tables, *inputs)
    return (_transposed(results, mesh.size, -1) if dealt else results)[: len(data)], counts


def _transposed(rows: Array, *grid: int) -> Array:
    return jnp.swapaxes(rows.reshape(*grid, *rows.shape[1:]), 0, 1).reshape(rows.shape)
