"""Gymnasium's and gymnax's spaces: discrete ones as positions from 0, and boxes as vectors."""

import math
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Int, PyTree

from omle_jax.core.errors import InputError, check_count
from omle_jax.core.labels import Labels, Names, label_of, or_numbers, without_text
from omle_jax.core.limits import MAX_DIMENSIONS, MAX_LABELS
from omle_jax.core.regions import as_point
from omle_jax.core.running import next_allowed
from omle_jax.core.spec import Spec
from omle_jax.core.tracing import unflattened
from omle_jax.core.types import Integer

MOST_DEFAULT_STATES = 64


class Space:
    """A position is a number in mixed radix, with a digit for each of the space's integers."""

    dimensions = None

    def __init__(self, space: object, what: str) -> None:
        self.structure: Any
        self.parts, self.structure = jax.tree.flatten(_parts(space, keeps_text=what == "action"))
        if not self.parts:
            raise InputError(f"the {what} space has no discrete part and no Box")
        ranges = [_range(part, what) for part in self.parts]
        self.lows, self.sizes = (
            np.concatenate([np.ravel(each) for each in ends]) for ends in zip(*ranges, strict=True)
        )
        self.shapes = [np.shape(size) for _, size in ranges]
        self.count = math.prod(self.sizes.tolist())
        if self.count > MAX_LABELS:
            raise InputError(f"the {what} space has {_many(self.count)} values; the limit is {MAX_LABELS:,}")
        self.strides = self.count // np.cumprod(self.sizes)

    def position(self, value: PyTree, xp: ModuleType = np) -> Any:
        """The value's position, or `count` if it lies outside the space."""
        parts = self.structure.flatten_up_to(without_text(value))
        digits = xp.concatenate([xp.ravel(xp.asarray(part)) for part in parts]) - self.lows
        inside = xp.all((digits >= 0) & (digits < self.sizes) & (digits % 1 == 0))
        return xp.where(inside, xp.sum(digits * self.strides), self.count).astype(np.int32)

    def value(self, position: Integer) -> PyTree:
        digits = position // self.strides % self.sizes + self.lows
        parts = zip(unflattened(digits, self.shapes), self.parts, strict=True)
        return self.structure.unflatten([x.astype(part.dtype)[()] for x, part in parts])

    def plain_value(self, position: Integer) -> PyTree:
        """In Python's integers, as many environments look their actions up in dicts or tables."""
        return jax.tree.map(lambda x: x if x.ndim else x.item(), self.value(position))

    def allowed(self, position: Integer, mask: ArrayLike | Sequence[int]) -> Int[Array, ""]:
        # Libraries mask each part of a compound action apart, which could pass for a mask of the positions.
        if len(self.sizes) > 1:
            raise InputError("an action mask needs a Discrete action space, not one of several parts")
        return next_allowed(position, mask, self.count)

    @property
    def labels(self) -> Labels | None:
        labels = tuple(label_of(self.value(position)) for position in range(self.count))
        return None if labels == or_numbers(None, self.count) else labels


class Vectors:
    """A `Box`, or a tuple or dict that holds one. Its numbers make one vector, a dict's in order of key."""

    count, labels = 1, None

    def __init__(self, space: object) -> None:
        for part in (parts := leaves_of(space)):
            if not any(hasattr(part, name) for name in ("low", "n", "nvec")):
                raise InputError(
                    f"the observation space holds a {type(part).__name__}, which is not a Box or discrete:"
                    " wrap the environment so that it leaves that part out"
                )
        sizes = (math.prod(part.shape or ()) for part in parts)
        self.dimensions = check_count("the length of an observation", sum(sizes), 1, MAX_DIMENSIONS)

    def position(self, value: PyTree, xp: ModuleType = np) -> Any:
        return as_point(without_text(value), xp)


def observed(space: object) -> Space | Vectors:
    """The space's numbers. Text beside them is left out."""
    has_box = any(hasattr(part, "low") for part in leaves_of(space))
    return Vectors(space) if has_box else Space(space, "observation")


def leaves_of(space: object, keeps_text: bool = False) -> list[Any]:
    return [part.space for part in jax.tree.leaves(_parts(space, keeps_text))]


def is_text(space: object) -> bool:
    return getattr(getattr(space, "dtype", None), "kind", None) == "U"


def count_of(space: object) -> float:
    """How many values a space has: infinitely many, unless all its parts are discrete."""
    parts = jax.tree.leaves(_parts(space, keeps_text=True))
    if not all(hasattr(part.space, "n") or hasattr(part.space, "nvec") for part in parts):
        return math.inf
    return math.prod(size for part in parts for size in _range(part, "observation")[1].ravel().tolist())


def mask_in(observation: object) -> ArrayLike | None:
    """The action mask that a dict holds beside the rest of an observation, if any."""
    return observation.get("action_mask") if isinstance(observation, Mapping) else None


def spec(actions: Space, observations: Space | Vectors, horizon: int | None) -> Spec:
    """What a simulator is taken to say of itself."""
    is_small = not observations.dimensions and observations.count <= MOST_DEFAULT_STATES
    return Spec(
        actions.count,
        observations.count,
        reward_range=(0.0, 1.0),
        names=Names(None, actions.labels, observations.labels),
        states=observations.count if is_small else None,
        dimensions=observations.dimensions,
        horizon=horizon,
    )


def open_spec(actions: Space, labels: Labels, horizon: int | None) -> Spec:
    """The same where observations are labels, of which these are a few."""
    names = Names(None, actions.labels, labels)
    return Spec(
        actions.count, len(labels), reward_range=(0.0, 1.0), names=names, horizon=horizon, is_open=True
    )


def _many(count: int) -> str:
    return f"{count:,}" if count < 10**15 else f"about 10^{math.log10(count):.0f}"


def _parts(space: object, keeps_text: bool) -> PyTree:
    # Gymnasium's OneOf lists its spaces as a tuple does, but holds a value of only one.
    inner = None if type(space).__name__ == "OneOf" else getattr(space, "spaces", None)
    if inner is None:
        return _Leaf(space)
    named = inner.items() if isinstance(inner, Mapping) else enumerate(inner)
    kept = {key: _parts(part, keeps_text) for key, part in named if keeps_text or not is_text(part)}
    return kept if isinstance(inner, Mapping) else tuple(kept.values())


class _Leaf:
    def __init__(self, space: Any) -> None:
        self.space = space

    @property
    def dtype(self) -> Any:
        return jax.dtypes.canonicalize_dtype(getattr(self.space, "dtype", None) or int)


def _range(leaf: _Leaf, what: str) -> tuple[np.ndarray, np.ndarray]:
    """The lowest value of each of the space's integers, and how many values it takes."""
    space = leaf.space
    if hasattr(space, "nvec"):
        sizes = np.asarray(space.nvec)
    elif hasattr(space, "n"):
        sizes = np.full(space.shape, 2) if getattr(space, "shape", ()) else np.asarray(space.n)
    else:
        raise InputError(
            f"the {what} space must be discrete, or a tuple or dict of such, not {type(space).__name__}:"
            " wrap the environment so that it cuts its values into bins"
        )
    return np.broadcast_to(getattr(space, "start", 0), sizes.shape).astype(int), sizes.astype(int)
