"""`states="auto"`: hidden states that are grown, against the memory model."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import jax
import numpy as np

from omle_jax.core.episodes import Episodes
from omle_jax.core.matching import matched
from omle_jax.inference.tables import system_of
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.memory.machine import Machine, most_observations
from omle_jax.solvers.memory.tables import Counted, as_pomdp


class _HasBIC(Protocol):
    @property
    def bic(self) -> float: ...


Fitted = TypeVar("Fitted", bound=_HasBIC)


def least_bic(fit_with: Callable[[int], Fitted], most: int) -> tuple[Fitted, dict[int, Fitted]]:
    """For models that cannot be grown: the size doubles while that pays, and the gaps are then halved.

    Gives the best, and all that were tried.
    """
    found = {1: fit_with(1)}

    def best() -> int:
        return min(found, key=lambda size: (found[size].bic, size))

    while (largest := max(found)) < most and largest <= max(best(), 2):  # two may be too few to gain
        found[min(2 * largest, most)] = fit_with(min(2 * largest, most))
    while True:
        below = max((size for size in found if size < best()), default=best())
        above = min((size for size in found if size > best()), default=best())
        if max(best() - below, above - best()) < 2:
            return found[best()], found
        size = (below + best()) // 2 if best() - below > 1 else (best() + above) // 2
        found[size] = fit_with(size)


def remembered(data: Episodes, template: POMDP) -> Counted | None:
    """The memory model with the labels and the kind of rewards of `template`, if the episodes allow one."""
    if template.observations > most_observations(template.actions) or len(template.termination.outcomes) > 1:
        return None  # it has one way to end
    data = jax.device_get(matched(data, system_of(template)))
    is_gap = np.asarray(data.observations < 0)[data.weights > 0]
    is_step = np.asarray(data.actions >= 0)[data.weights > 0]
    if not is_step[:, 0].all() or np.any(is_gap[:, 1:] & is_step) or len(set(is_gap[:, 0])) > 1:
        return None  # it would take a gap for an observation
    machine = Machine.of(data, template.actions, template.observations, data.horizon, not template.stationary)
    return as_pomdp(machine, template.names, reward_by_observation(template))


def reward_by_observation(template: POMDP) -> np.ndarray | None:
    is_plain = template.stationary and not template.termination.has_end
    return np.asarray(template.reward) if template.reward is not None and is_plain else None
