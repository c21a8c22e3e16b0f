"""`states="auto"`: the best of the hidden-state fits of growing size, and of the memory model."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from omle_jax.core.episodes import Episodes
from omle_jax.core.matching import matched
from omle_jax.inference.tables import system_of
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.memory.machine import Machine
from omle_jax.solvers.memory.tables import Counted, as_pomdp

if TYPE_CHECKING:
    from omle_jax.solvers.fitting.fit import Fit

MOST_HIDDEN_STATES = 32
_ZERO = 1e-4  # a probability
_PRICE_OF_A_ZERO = 0.25  # as a share of a parameter's


class Sized(NamedTuple):
    """A lower `score` is better. It is BIC, except that a probability of zero is cheap."""

    score: float
    fit: "Fit"


def score(found: Counted, sample_size: float) -> float:
    return (found.used + _PRICE_OF_A_ZERO * found.unused) * math.log(
        max(sample_size, 2)
    ) - 2 * found.log_likelihood


def hidden_states(fit_with: Callable[[int], "Fit"], sample_size: float, most: int, is_exact: bool) -> Sized:
    """The size doubles while that pays. With `is_exact`, the gaps on either side of the best are then halved."""
    found: dict[int, Sized] = {}

    def best() -> int:
        return min(found, key=lambda size: (found[size].score, size))

    def add(size: int) -> None:
        model = (fit := fit_with(size)).model
        tables = zip(
            *(jax.tree.leaves(jax.device_get(each)) for each in (model.probs, model.support)), strict=True
        )
        zeros = sum(int(np.sum(support & (probs < _ZERO))) for probs, support in tables)
        found[size] = Sized(
            score(Counted(model, fit.log_likelihood, fit.parameters - zeros, zeros), sample_size), fit
        )

    add(1)
    while (largest := max(found)) < most and largest <= max(best(), 2):  # two states may be too few to gain
        add(min(2 * largest, most))
    while is_exact:
        below = max((size for size in found if size < best()), default=best())
        above = min((size for size in found if size > best()), default=best())
        if max(best() - below, above - best()) < 2:
            break
        add((below + best()) // 2 if best() - below > 1 else (best() + above) // 2)
    return found[best()]


def remembered(data: Episodes, template: POMDP) -> Counted | None:
    """The memory model with the labels and the kind of rewards of `template`, if the episodes allow one."""
    if template.density is not None or template.log_reward_noise is not None or data.horizon == 0:
        return None
    data = jax.device_get(matched(data, system_of(template)))
    if np.any((data.observations[:, 1:] < 0) & (data.actions >= 0)):
        return None  # it would take a gap for an observation
    machine = Machine.of(data, template.actions, template.observations, data.horizon, not template.stationary)
    is_by_observation = (
        template.reward is not None and template.stationary and not template.termination.has_end
    )
    return as_pomdp(machine, template.names, np.asarray(template.reward) if is_by_observation else None)
