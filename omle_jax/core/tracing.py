"""For code that runs at once on concrete arrays, and as part of a program on traced ones."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, PyTree

from omle_jax.core.errors import is_traced
from omle_jax.core.indexing import sum_by_index
from omle_jax.core.types import AnyArray, Integer, Tree


def as_leaf(number: Any) -> AnyArray:
    """A number as an array, so that programs which differ only in it are one program."""
    return number if is_traced(number) else np.asarray(number, float)


def tally(index: AnyArray, weights: AnyArray, size: int) -> AnyArray:
    """The sum of the weights at each index below `size`. Larger indices are dropped."""
    if is_traced(index, weights):
        return sum_by_index(jnp.ravel(weights), jnp.ravel(index), size)
    return np.bincount(np.ravel(index), np.ravel(weights), size)[:size]


def repeat_while(
    condition: Callable[[Tree], ArrayLike], body: Callable[[Tree], Tree], state: Tree, *inputs: PyTree
) -> Tree:
    """`lax.while_loop` if the state or the body's `inputs` are traced. Else Python's, which Ctrl-C stops."""
    if is_traced(state, inputs):
        return jax.lax.while_loop(condition, body, state)
    while condition(state):
        state = body(state)
    return state


def take(stack: Tree, index: ArrayLike | slice) -> Tree:
    """Members of a tree whose leaves are stacked on a leading axis."""
    return jax.tree.map(lambda leaf: leaf[index], stack)


def in_float64(tree: PyTree) -> PyTree:
    """The tree with NumPy leaves, on the host."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, float), tree)


def unflattened(flat: AnyArray, shapes: Sequence[tuple[int, ...]]) -> list[Any]:
    """Consecutive stretches of a vector, in these shapes."""
    edges = pairwise(accumulate(map(math.prod, shapes), initial=0))
    return [flat[first:last].reshape(shape) for shape, (first, last) in zip(shapes, edges, strict=True)]


def at_step(table: Any, step: Integer) -> Any:
    """The row for an action step, counted from 0, of a table with a row for each step or one for all."""
    return table[0] if table.shape[0] == 1 else table[step]


def step_rows(table: AnyArray, horizon: int) -> jax.Array:
    """Each step's row of such a table."""
    return jnp.minimum(jnp.arange(horizon), len(table) - 1)


@dataclass_transform(frozen_default=True)
def static(cls: type[Tree]) -> type[Tree]:
    """A frozen dataclass whose fields are compiled in, such as a solver with its settings."""
    return jax.tree_util.register_static(dataclass(frozen=True)(cls))
