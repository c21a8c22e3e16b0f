"""Building episodes from their steps, which come one after another with no padding."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from omle_jax.core.episodes import MISSING, Episodes, checked_arrays, on_device, with_origin
from omle_jax.core.errors import InputError
from omle_jax.core.labels import Names
from omle_jax.core.limits import check_size
from omle_jax.core.origin import origin_of_points
from omle_jax.core.ragged import counting_within, group_numbers, joined_groups
from omle_jax.core.row_index import NO_ROWS, RowIndex
from omle_jax.core.variables import Variables

_FREE_PADDING = 2**23  # numbers
_FARTHEST_COVARIATE = 2**17  # deviations from zero, where float32 steps by 1/64 of one


class Steps(NamedTuple):
    """The first four have a row for each o_t. That of o_0 is not read of `actions` and `rewards`."""

    observations: np.ndarray
    actions: np.ndarray | None
    rewards: np.ndarray | None
    covariates: np.ndarray | None
    lengths: np.ndarray
    weights: np.ndarray | None
    terminated: np.ndarray | None

    def episodes(self, names: Names, index: RowIndex = NO_ROWS) -> Episodes:
        """The labels are taken to be in an order of our own."""
        owners, groups = (
            group_numbers(self.lengths, _FREE_PADDING // math.prod(self.observations.shape[1:])),
            [],
        )
        for number in range(count := int(owners.max(initial=0)) + 1):
            own = self if count == 1 else self._chosen(owners == number)
            with counting_within(int(own.lengths.max()) if count > 1 else None):
                groups.append(replace(own._padded(), names=names, order_is_arbitrary=any(names)))
        if self.covariates is not None and names.covariates:
            check_covariate_digits(self.covariates, names.covariates)
        among = names.variables and names.variables.are_measured
        origin = origin_of_points(self.observations, among=among) if self.observations.ndim > 1 else None
        return joined_groups([on_device(with_origin(group, origin)) for group in groups], owners, index)

    def _chosen(self, episodes: np.ndarray) -> "Steps":
        masks = [np.repeat(episodes, self.lengths + 1)] * 4 + [episodes] * 3
        fields: Any = (None if each is None else each[mask] for each, mask in zip(self, masks, strict=True))
        return Steps(*fields)

    def _padded(self) -> Any:
        actions, rewards = (padded(each, self.lengths, 0) for each in (self.actions, self.rewards))
        data = checked_arrays(
            padded(self.observations, self.lengths, np.nan if self.observations.ndim > 1 else MISSING),
            None if actions is None else actions[:, 1:],
            self.lengths,
            None if rewards is None else rewards[:, 1:],
            self.weights,
            self.terminated,
        )
        return replace(data, covariates=padded(self.covariates, self.lengths, 0))


def padded(steps: np.ndarray | None, lengths: np.ndarray, blank: float) -> Any:
    """[N, H + 1, ...], from a row for each o_t."""
    if steps is None:
        return None
    check_size("the episodes", *(shape := (len(lengths), int(lengths.max(initial=0)) + 1, *steps.shape[1:])))
    if len(steps) == shape[0] * shape[1]:
        return steps.reshape(shape)
    table = np.full(shape, blank, steps.dtype)
    table[np.arange(shape[1]) <= lengths[:, None]] = steps
    return table


def check_covariate_digits(values: np.ndarray, covariates: Variables) -> None:
    spreads = values.std(0)
    for at in np.flatnonzero(
        (np.abs(values.mean(0)) > _FARTHEST_COVARIATE * spreads) & (np.ptp(values, axis=0) > 0)
    ):
        raise InputError(
            f"the covariate {covariates.names[at]!r} varies so little beside its offset that float32"
            " would blur it: subtract a constant"
        )
