"""Ways to give a fast computation the derivatives of a plain one, to every order and in both modes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import equinox as eqx
import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.tree import unflatten
from jaxtyping import Array, PyTree

Result = TypeVar("Result")


def differentiated_as(plain: Callable[..., Result], fast: Callable[..., Result]) -> Callable[..., Result]:
    """`fast`, except under a derivative, where the equal function `plain` takes its place."""
    function = eqx.filter_custom_jvp(fast)
    function.def_jvp(lambda primals, tangents: eqx.filter_jvp(plain, primals, tangents))
    return function


def linear_map(
    forward: Callable[[PyTree, PyTree], Array],
    transpose: Callable[[PyTree, Array], PyTree],
    fixed: PyTree,
    vector: PyTree,
    like: Array,
) -> Array:
    """`forward(fixed, vector)`, linear in `vector`. Reverse mode runs `transpose(fixed, cotangent)`.

    `jax.custom_vjp` would do this at the price of forward mode. Only the function that runs is traced. Both
    must be differentiable and close over no tracer. The result has the shape and the type of `like`.
    """
    (constants, outer), (leaves, inner) = jax.tree.flatten(fixed), jax.tree.flatten(vector)
    return _linear.bind(
        like,
        *constants,
        *leaves,
        count=len(constants),
        forward=lambda fixed, vector: forward(unflatten(outer, fixed), unflatten(inner, vector)),
        transpose=lambda fixed, cotangent: jax.tree.leaves(transpose(unflatten(outer, fixed), cotangent)),
    )


def _apply(like: Array, *operands: Array, count: int, forward: Callable, transpose: Callable) -> Array:
    return forward(operands[:count], operands[count:])


def _jvp(primals: Sequence[Array], tangents: Sequence[Array | ad.Zero], **params: Any) -> tuple[Array, Array]:
    moving = tuple(None if isinstance(each, ad.Zero) else each for each in tangents)
    if all(each is None for each in moving[1:]):
        return _linear.bind(*primals, **params), jax.numpy.zeros_like(primals[0])
    return eqx.filter_jvp(lambda *operands: _apply(*operands, **params), tuple(primals), moving)


def _transposed(
    cotangent: Any, like: Array, *operands: Any, count: int, forward: Any, transpose: Any
) -> list[Any]:
    pulled = zip(operands[count:], transpose(operands[:count], ad.instantiate_zeros(cotangent)), strict=True)
    return [None] * (1 + count) + [part if ad.is_undefined_primal(leaf) else None for leaf, part in pulled]


def _batched(
    operands: Sequence[Array], axes: Sequence[int | None], *, count: int, forward: Any, transpose: Any
) -> tuple[Array, int]:
    fixed, own = operands[1 : 1 + count], tuple(axes[1 : 1 + count])
    size = next(each.shape[axis] for each, axis in zip(operands, axes, strict=True) if axis is not None)
    like, *vector = jax.vmap(lambda *each: (each[0], *each[1 + count :]), tuple(axes), axis_size=size)(
        *operands
    )
    mapped = {"forward": jax.vmap(forward, (own, 0)), "transpose": jax.vmap(transpose, (own, 0))}
    return _linear.bind(like, *fixed, *vector, count=count, **mapped), 0


_linear = Primitive("linear_map")
_linear.def_impl(_apply)
_linear.def_abstract_eval(lambda like, *operands, **params: like)
mlir.register_lowering(_linear, mlir.lower_fun(_apply, multiple_results=False))
ad.primitive_jvps[_linear] = _jvp
ad.primitive_transposes[_linear] = _transposed
batching.primitive_batchers[_linear] = _batched
