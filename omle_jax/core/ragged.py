"""Episodes of very different lengths, held in a few groups of like length, so that memory follows the steps.

The functions here take plain `Episodes` too, as one group.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, Int

from omle_jax.core.batching import pad
from omle_jax.core.episodes import MISSING, Episodes, check_episodes, on_device
from omle_jax.core.errors import EntryError, LabelError, array_module, is_traced
from omle_jax.core.limits import check_size
from omle_jax.core.row_index import NO_ROWS, RowIndex
from omle_jax.core.types import AnyArray, Tree

_MOST_GROUPS = 6  # each is compiled for
_CUTS_PER_OCTAVE = 8  # of length, at which a group may end


def _by_episode(name: str) -> Any:
    return property(lambda data: by_episode(attrgetter(name), data))


def _by_step(name: str, blank: float | None = None) -> Any:
    return property(lambda data: by_step(attrgetter(name), data, data.blank if blank is None else blank))


def _shared(name: str) -> Any:
    return property(lambda data: getattr(data.groups[0], name))


class RaggedEpisodes(Episodes):
    """The groups hold the arrays. Those with an axis of steps are padded each time that they are read."""

    groups: tuple[Episodes, ...]  # the shortest first
    places: Int[Array, " N"] | None = None  # of each episode, among those of all the groups; None if in order

    if not TYPE_CHECKING:  # as class variables, these are no longer fields
        observations: ClassVar = _by_step("observations")
        actions: ClassVar = _by_step("actions", MISSING)
        rewards: ClassVar = _by_step("rewards", 0)
        covariates: ClassVar = _by_step("covariates", 0)
        weights: ClassVar = _by_episode("weights")
        terminated: ClassVar = _by_episode("terminated")
        lengths = _by_episode("lengths")
        states: ClassVar = None
        centred: ClassVar = _shared("centred")  # for its origin
        names: ClassVar = _shared("names")
        order_is_arbitrary: ClassVar = _shared("order_is_arbitrary")
        dimensions = _shared("dimensions")

    def __len__(self) -> int:
        return sum(map(len, self.groups))

    def __getitem__(self, rows: Any) -> Episodes:
        """As for `Episodes`, but with room only for the groups that are chosen from."""
        if is_traced(self, rows):
            return self.padded()[rows]
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        places, ends = _places(self)[chosen], np.cumsum([len(group) for group in self.groups])
        owners = np.searchsorted(ends, places, "right")
        groups = [self.groups[at][places[owners == at] - ends[at]] for at in np.unique(owners)]
        return joined_groups(groups or [self.groups[0][:0]], owners, self.index.chosen(chosen))

    @property
    def horizon(self) -> int:
        return self.groups[-1].horizon

    def padded(self) -> Episodes:
        first = self.groups[0]
        centred = first.centred and first.centred._replace(
            values=by_step(lambda group: group.centred.values, self, np.nan)
        )
        fields = "observations", "actions", "rewards", "weights", "terminated", "covariates", "index"
        return replace(first, centred=centred, **{name: getattr(self, name) for name in fields})


def groups_of(data: Episodes) -> tuple[Episodes, ...]:
    return data.groups if isinstance(data, RaggedEpisodes) else (check_episodes(data),)


def is_ragged(data: Episodes) -> bool:
    return len(groups_of(data)) > 1


def joined_groups(
    groups: list[Episodes], owners: np.ndarray | None = None, index: RowIndex = NO_ROWS
) -> Episodes:
    """`owners` ranks the group of each episode. Without it, they come group after group."""
    if len(groups) == 1:
        return replace(groups[0], index=index)
    places = None if owners is None else np.argsort(np.argsort(owners, kind="stable")).astype(np.int32)
    return RaggedEpisodes(tuple(groups), places, index=index)  # type: ignore[call-arg, arg-type]


def group_numbers(lengths: np.ndarray, free_padding: int) -> np.ndarray:
    """For each episode. There are as few groups as leave no more padding than steps, besides what is free."""
    if not len(lengths):
        return lengths
    distinct, counts = np.unique(lengths, return_counts=True)
    is_top = np.diff(np.ceil(_CUTS_PER_OCTAVE * np.log2(distinct + 1)), append=np.inf) > 0
    tops, before = distinct[is_top], counts.cumsum()[is_top]
    # cells[i] is the least for the episodes up to tops[i], and added[i, j] that of one group from i to j.
    cells, ends = before * (tops + 1.0), [[top] for top in tops]
    added = np.where(before > before[:, None], (before - before[:, None]) * (tops + 1.0), np.inf)
    while cells[-1] > 2 * np.sum(lengths + 1) + free_padding and len(ends[-1]) < min(_MOST_GROUPS, len(tops)):
        best, cells = np.argmin(cells[:, None] + added, axis=0), np.min(cells[:, None] + added, axis=0)
        ends = [[*ends[at], top] for at, top in zip(best, tops, strict=True)]
    return np.searchsorted(ends[-1], lengths)


@contextmanager
def counting_within(horizon: int | None) -> Iterator[None]:
    """An error numbers an episode within its group, so it must say which that is."""
    try:
        yield
    except EntryError as error:
        if horizon is None:
            raise
        raise EntryError(f"among the episodes that are padded to {horizon:,} actions, {error}") from None


def of_groups(function: Callable[[Episodes], Tree], data: Episodes) -> list[Tree]:
    results = []
    for at, group in enumerate(groups_of(data)):
        try:
            with counting_within(group.horizon if is_ragged(data) else None):
                results.append(function(group))
        except LabelError as error:
            episode = int(members_of(data)[at][error.episode])
            row = data.index.row_name(episode, error.t, error.is_action)
            raise LabelError(error.reason, episode, error.t, error.is_action, row) from None
    return results


def by_episode(function: Callable[[Episodes], Tree], data: Episodes) -> Tree:
    """The groups' results [n, ...] as one, in the order of the episodes."""
    results = of_groups(function, data)
    if not is_ragged(data):
        return results[0]
    xp, places = array_module(results, data), getattr(data, "places")  # noqa: B009

    def joined(*parts: Array) -> Any:
        whole = xp.concatenate(parts)
        whole = whole if places is None else whole[xp.asarray(places)]
        return whole if is_traced(whole) or isinstance(parts[0], np.ndarray) else jax.device_put(whole)

    return jax.tree.map(joined, *results)


def by_step(function: Callable[[Any], Any], data: Episodes, blank: float | None) -> Any:
    """The same for results [n, steps, ...], which are padded with `blank`, or else with their last step."""
    if not is_ragged(data):
        return function(check_episodes(data))

    def padded(group: Episodes) -> Any:
        if (found := function(group)) is None:
            return None
        advice = "index the episodes first, or use to_frame or decode_rows: padded to the longest, the result"
        check_size(advice, len(data), data.horizon + 1, *found.shape[2:])
        widths = (0, 0), (0, data.horizon - group.horizon), *[(0, 0)] * (found.ndim - 2)
        how = {"mode": "edge"} if blank is None else {"constant_values": blank}
        return array_module(found).pad(found, widths, **how)

    found = by_episode(padded, data)
    return found if getattr(found, "dtype", None) == np.float64 else jax.device_put(found)


def step_after_step(function: Callable[[Episodes], Tree], data: Episodes) -> Tree:
    """Results [n, steps + 1, ...] on the host, with a row for each o_t of each episode and no padding."""
    groups, lengths = groups_of(data), np.asarray(data.lengths)
    owners = np.repeat(np.arange(len(groups), dtype=np.int8), list(map(len, groups)))[_places(data)]
    owners = np.repeat(owners, lengths + 1)
    masks = [np.arange(group.horizon + 1) <= np.asarray(group.lengths)[:, None] for group in groups]

    def flat(*parts: AnyArray) -> np.ndarray:
        rows = np.empty((len(owners), *parts[0].shape[2:]), parts[0].dtype)
        for at, (part, mask) in enumerate(zip(parts, masks, strict=True)):
            rows[owners == at] = np.asarray(part)[mask]
        return rows

    return jax.tree.map(flat, *of_groups(function, data))


def with_weights(data: Episodes, weights: Any) -> Episodes:
    if not isinstance(data, RaggedEpisodes):
        return replace(data, weights=weights)
    parts = np.split(weights[np.argsort(_places(data))], np.cumsum(list(map(len, data.groups)))[:-1])
    return replace(data, groups=tuple(map(with_weights, data.groups, parts)))


def each_group(function: Callable[[Episodes], Episodes], data: Episodes) -> Episodes:
    """For a change that keeps the episodes."""
    groups: Any = tuple(of_groups(function, data))
    return replace(data, groups=groups) if isinstance(data, RaggedEpisodes) else groups[0]


def members_of(data: Episodes) -> list[np.ndarray]:
    """The numbers of each group's episodes."""
    return np.split(np.argsort(_places(data)), np.cumsum(list(map(len, groups_of(data))))[:-1])


def in_pieces(data: Episodes) -> Episodes:
    """Every step in one rectangle, with the long episodes cut up: for what asks only which values occur."""
    if not is_ragged(data):
        return check_episodes(data)
    groups, xp = groups_of(data), array_module(data)
    width = max(groups[0].horizon, 1)
    pieces = jax.tree.map(lambda *fields: xp.concatenate(fields), *(_cut(group, width) for group in groups))
    return on_device(pieces)


def _cut(data: Episodes, width: int) -> Episodes:
    """A spare step after each piece shows that an episode which terminates in it has ended early."""
    xp, count = array_module(data), max(1, -(-data.horizon // width))
    whole = pad(data, len(data), count * width, xp)

    def pieces(steps: Any, blank: float) -> Any:
        steps = steps.reshape(len(data) * count, width, *steps.shape[2:])
        return xp.pad(steps, ((0, 0), (0, 1), *[(0, 0)] * (steps.ndim - 2)), constant_values=blank)

    def with_first(steps: Any, blank: float, **how: Any) -> Any:
        widths = (0, 0), (0, count - 1), *[(0, 0)] * (steps.ndim - 2)
        first = xp.pad(steps[:, :1], widths, **how or {"constant_values": blank})
        return xp.concatenate([first.reshape(-1, 1, *steps.shape[2:]), pieces(steps[:, 1:], blank)], axis=1)

    last = xp.maximum(xp.sum(whole.actions >= 0, axis=1, keepdims=True) - 1, 0) // width
    centred = data.centred and data.centred._replace(
        values=with_first(
            pad(replace(data, observations=data.centred.values), len(data), count * width, xp).observations,
            np.nan,
        )
    )
    return replace(
        data,
        observations=with_first(whole.observations, data.blank),
        actions=pieces(whole.actions, MISSING),
        rewards=None if whole.rewards is None else pieces(whole.rewards, 0),
        weights=(whole.weights[:, None] * (np.arange(count) <= last)).ravel(),
        terminated=(whole.terminated[:, None] & (np.arange(count) == last)).ravel(),
        covariates=None if whole.covariates is None else with_first(whole.covariates, 0, mode="edge"),
        centred=centred,
    )


def _places(data: Episodes) -> np.ndarray:
    places = getattr(data, "places", None)
    return np.arange(len(data)) if places is None else np.asarray(places)
