"""A batch of episodes, checked on the host because JAX clamps a bad index silently."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from omle_jax.core.errors import (
    InputError,
    array_module,
    as_numbers,
    check_count,
    has_mask,
    is_traced,
    on_host,
    refuse_any,
)
from omle_jax.core.labels import Names
from omle_jax.core.limits import MAX_DIMENSIONS, MAX_MEASUREMENT, check_kept_apart, check_rewards
from omle_jax.core.origin import Centred, Origin, from_readings, moved, origin_of_points
from omle_jax.core.row_index import NO_ROWS, RowIndex
from omle_jax.core.types import AnyArray, Integer, Numbers

MISSING = -1
_LARGEST_SYMBOL = np.iinfo(np.int32).max


class Episodes(eqx.Module):
    """N episodes `o_0, a_1, o_1, ..., a_H, o_H`. Build them with one of the `from_` methods.

    Past an episode's end, observations and actions are -1 and rewards are 0. Where the episodes have labels,
    the arrays hold positions in `names`. Vector observations are NaN in place of -1. `states` are the hidden
    ones, where `simulate` was asked to keep them. `covariates` bear on the state behind each observation.

    Vectors that float32 would blur stay in float64 on the host, and `centred` takes their digits into jit.
    """

    observations: Int[Array, "N H+1"] | Float[Array, "N H+1 D"]
    actions: Int[Array, "N H"]
    rewards: Float[Array, "N H"] | None
    weights: Float[Array, " N"]
    terminated: Bool[Array, " N"]
    states: Int[Array, "N H+1"] | None = eqx.field(default=None, kw_only=True)
    covariates: Float[Array, "N H+1 C"] | None = eqx.field(default=None, kw_only=True)
    index: RowIndex = eqx.field(default=NO_ROWS, kw_only=True, repr=False)
    centred: Centred | None = eqx.field(default=None, kw_only=True)
    names: Names = eqx.field(static=True, default=Names(), kw_only=True)
    # True where the labels were sorted by us, so that a position means nothing to any model.
    order_is_arbitrary: bool = eqx.field(static=True, default=False, kw_only=True)

    def __len__(self) -> int:
        return self.actions.shape[-2]

    def __getitem__(self, rows: Integer | slice | list[int] | np.ndarray) -> "Episodes":
        """The episodes chosen by an index, a slice, a list of indices or a mask. Indices may be traced."""
        if is_traced(self, rows):
            picked = jnp.atleast_1d(jnp.arange(len(self))[np.array(rows) if isinstance(rows, list) else rows])
            return jax.tree.map(lambda field: jnp.asarray(field)[picked], self)
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        found = on_device(jax.tree.map(lambda field: np.asarray(field)[chosen], self))
        return replace(found, index=self.index.chosen(chosen))

    @property
    def ids(self) -> np.ndarray | None:
        """[N], as the log has them. None for other episodes, and after a JAX transformation."""
        return self.index.id_values

    @property
    def horizon(self) -> int:
        """The number of actions that the arrays have room for."""
        return self.actions.shape[-1]

    @property
    def lengths(self) -> Int[Array, " N"]:
        """The number of actions in each episode."""
        return jnp.sum(self.actions >= 0, axis=-1)

    @property
    def ends_early(self) -> Bool[Array, ""]:
        """Whether some episode terminated before the horizon. An end at the horizon changes no value."""
        xp = array_module(self)
        return xp.any(xp.asarray(self.terminated)[:, None] & (xp.asarray(self.actions) < 0))

    @property
    def dimensions(self) -> int | None:
        """The numbers in a vector observation, or None if observations are symbols."""
        return self.observations.shape[-1] if self.observations.ndim > self.actions.ndim else None

    @property
    def blank(self) -> float:
        """What stands for a missing observation."""
        return MISSING if self.dimensions is None else np.nan

    @property
    def symbols(self) -> Int[Array, "N H+1"]:
        """The observations as [N, H + 1] whole numbers. A vector is 0, or -1 if all of it is missing."""
        xp = array_module(self.observations)
        seen = xp.asarray(self.observations)
        return seen if self.dimensions is None else -xp.isnan(seen).all(-1).astype(np.int32)

    def padded(self) -> "Episodes":
        """As one rectangle, which all but ragged episodes are."""
        return self

    def measured_from(self, origin: Origin | None) -> Float[AnyArray, "N H+1 D"]:
        """The vectors less an origin, with all the digits that they were given with."""
        seen, held = self.observations, self.names.origin
        if self.centred is None:
            return moved(seen, held, origin) if held else from_readings(seen, origin, self.names.columns)
        if not is_traced(seen) and seen.dtype == np.float64:
            return moved(seen, None, origin)
        values, own = self.centred
        xp, rounded = array_module(seen, values), moved(seen, None, own)
        # Where the two differ by more than rounding, the observations have been replaced.
        agree = abs(rounded - values) <= 2 * np.finfo(seen.dtype).eps * (abs(seen) + abs(values))
        return moved(xp.where(agree, values, rounded), own, origin)

    def as_readings(self) -> "Episodes":
        """Episodes whose vectors are measured from the origin in their names, as a user is shown them."""
        if (origin := self.names.origin) is None:
            return self
        seen, names = moved(self.observations, origin, None), self.names._replace(origin=None)
        return replace(self, observations=seen, centred=Centred(self.observations, origin), names=names)

    @classmethod
    def from_arrays(
        cls,
        observations: ArrayLike,
        actions: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
    ) -> "Episodes":
        """Episodes from rectangular arrays.

        Args:
            observations: [N, H + 1], with -1 where one is missing; or vectors [N, H + 1, D], with NaN.
                A masked one is missing too.
            actions: [N, H]. Left out, every action is 0, as in a hidden Markov model.
            lengths: [N], each episode's number of actions. Whatever lies past it is ignored.
            rewards: [N, H], the reward that came with each action.
            weights: [N], how many times each episode counts in a fit.
            terminated: [N], whether each episode ended by itself rather than being cut off.
        """
        data = checked_arrays(observations, actions, lengths, rewards, weights, terminated)
        if data.dimensions and not is_traced(data.observations):
            data = with_origin(data, origin_of_points(np.reshape(data.observations, (-1, data.dimensions))))
        return on_device(data)

    @classmethod
    @on_host
    def from_lists(
        cls,
        observations: Sequence[Sequence[int | str | None]],
        actions: Sequence[Sequence[int | str]] | None = None,
        *,
        rewards: Sequence[Sequence[float]] | None = None,
        weights: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
    ) -> "Episodes":
        """Episodes of any lengths, one list each, of numbers, labels or vectors. `None` is a missing one.

        An episode of T `actions` and `rewards` has T + 1 `observations`. The rest is as for `from_arrays`.
        """
        from omle_jax.core.lists import from_lists

        return from_lists(observations, actions, rewards, weights, terminated)

    @classmethod
    @on_host
    def from_frame(cls, frame: Any, **columns: str | Sequence[str] | None) -> "Episodes":
        """Episodes from a pandas, Polars or Arrow frame, or a dict of columns, laid out as for `read_log`."""
        from omle_jax.io.frames import from_frame

        return from_frame(frame, columns)

    @on_host
    def to_frame(self) -> Any:
        """A pandas frame with a row for each step, which `from_frame` reads back.

        Those of a log have its rows, in its order and under its names of columns.
        """
        from omle_jax.io.frames import to_frame

        return to_frame(self)

    @on_host
    def with_covariates(self, values: Mapping[str, Any]) -> "Episodes":
        """With these covariates, by name: numbers or labels, one for each episode [N] or step [N, H + 1]."""
        from omle_jax.core.lists import with_covariates

        return with_covariates(self, values)


def checked_arrays(
    observations: Any, actions: Any, lengths: Any, rewards: Any, weights: Any, terminated: Any
) -> Episodes:
    """From the arguments of `from_arrays`, still on the host."""
    seen = as_numbers("observations", observations)
    if seen.ndim not in (2, 3) or 0 in seen.shape[1:]:
        raise InputError(
            "observations must have shape [episodes, horizon + 1], or [episodes, horizon + 1, dimensions]"
            f" for vectors, not {list(seen.shape)}"
        )
    if seen.ndim == 2 and has_mask(observations):
        seen = as_numbers("observations", observations, masked=np.float64(MISSING))
    count, horizon = seen.shape[0], seen.shape[1] - 1
    if actions is not None and (actions := as_numbers("actions", actions)).shape == seen.shape[:2]:
        raise miscount("each episode", horizon + 1, horizon + 1)
    taken = shaped("actions", actions, (count, horizon), default=0)
    steps = shaped("lengths", lengths, (count,), default=horizon)
    paid = None if rewards is None else shaped("rewards", rewards, (count, horizon), default=0)
    counted = shaped("weights", weights, (count,), default=1)
    ended = shaped("terminated", terminated, (count,), default=False)

    traced = is_traced(seen, taken, steps, paid, counted, ended)
    xp = jnp if traced else np
    played = xp.arange(horizon + 1) <= steps[:, None]
    are_vectors = seen.ndim == 3
    seen = (
        xp.where(played[..., None], seen, np.nan)
        if are_vectors
        else xp.where(played, seen, xp.int32(MISSING))
    )
    paid = None if paid is None else xp.where(played[:, 1:], paid, 0.0)
    if not traced:
        wrong_length = ~np.isin(steps, np.arange(horizon + 1))
        refuse_any("lengths", steps, wrong_length, f"is {{}}: a length counts actions, 0 to {horizon}")
        refuse_any("terminated", ended, np.isnan(ended), "is {}: use true or false")
        _check_values(seen, np.where(played[:, 1:], taken, 0), paid, counted)
    return Episodes(
        observations=seen if are_vectors else seen.astype(np.int32),
        actions=xp.where(played[:, 1:], taken, xp.int32(MISSING)).astype(np.int32),
        rewards=paid,
        weights=counted * 1.0,
        terminated=ended.astype(bool),
    )


def with_origin(data: Episodes, origin: Origin | None) -> Episodes:
    if origin is None:
        return data
    seen = data.observations.astype(float)
    return replace(data, observations=seen, centred=Centred(moved(seen, None, origin), origin))


def check_episodes(data: Any) -> Episodes:
    if not isinstance(data, Episodes):
        raise InputError(f"data must be Episodes (see Episodes.from_lists), not {type(data).__name__}")
    if (axes := data.weights.ndim) != 1:
        raise InputError(
            f"these episodes have {axes} leading axes in place of one: vmap over a stack of"
            " Episodes, and not over the episodes of one, which are batched already"
        )
    return data


def refuse_impossible(data: Episodes, are_possible: AnyArray, consequence: str) -> None:
    """Name the first episode that is not, by its id if it has one."""
    for episode in () if is_traced(are_possible) else np.flatnonzero(~np.asarray(are_possible)):
        name = episode if data.ids is None else repr(data.ids.tolist()[episode])
        raise InputError(f"episode {name} is impossible in the model, so {consequence}")


def on_device(data: Episodes) -> Episodes:
    if data.centred is None:
        return jax.device_put(data)
    return replace(jax.device_put(data), observations=data.observations)


def miscount(which: str, observations: int, actions: int) -> InputError:
    message = f"{which} has {observations} observations and {actions} actions, but needs one more observation"
    if observations == actions:
        message += (
            ". If each observation came after its action, put a missing one (None, or -1 in arrays) first."
            " If each came before its action, drop the last action or put a missing observation last."
        )
    return InputError(message)


def shaped(name: str, values: Numbers | None, shape: tuple[int, ...], default: float) -> Any:
    array = np.full(shape, default) if values is None else as_numbers(name, values)
    if array.shape != shape:
        raise InputError(
            f"{name} must have shape {list(shape)} to match the observations, not {list(array.shape)}"
        )
    return array


def _check_values(seen: np.ndarray, taken: np.ndarray, paid: np.ndarray | None, counted: np.ndarray) -> None:
    def outside(symbols: np.ndarray, least: int) -> np.ndarray:
        return (symbols != np.floor(symbols)) | (symbols < least) | (symbols > _LARGEST_SYMBOL)

    if seen.ndim == 2:
        advice = "is {}: use whole numbers from 0, -1 if missing. Measurements are vectors, such as [0.5]."
        refuse_any("observations", seen, outside(seen, MISSING), advice)
    else:
        check_count("the length of an observation", seen.shape[2], 1, MAX_DIMENSIONS)
        advice = f"is {{}}: the limit is {MAX_MEASUREMENT:g} either way, and NaN is missing"
        refuse_any("observations", seen, np.abs(seen) > MAX_MEASUREMENT, advice)
    refuse_any("actions", taken, outside(taken, 0), "is {}: use whole numbers from 0, and lengths= to pad")
    is_weight = (counted >= 0) & (counted <= MAX_MEASUREMENT)
    refuse_any("weights", counted, ~is_weight, f"is {{}}: use finite numbers from 0 to {MAX_MEASUREMENT:g}")
    if paid is not None:
        check_rewards("rewards", paid, MAX_MEASUREMENT)
        check_kept_apart("rewards", paid, jax.dtypes.canonicalize_dtype(float))
