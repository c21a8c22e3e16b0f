"""What a user assumes beyond a model's form: the revealing condition, pinned cells, tied rows and a prior."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeGuard

import jax
import numpy as np

from omle_jax.core.defaults import VARIANCE_FLOOR
from omle_jax.core.errors import (
    InputError,
    as_numbers,
    check_count,
    check_number,
    check_traceable,
    is_traced,
    refuse_any,
    suggest,
)
from omle_jax.core.limits import MAX_WINDOW
from omle_jax.core.types import Numbers, Scalar
from omle_jax.inference.tables import Distributions, Model
from omle_jax.models.parts import are_built_in
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families.rows import pack

TABLE_NAMES = Distributions("start", "transition", "emission", "first_emission", "reward_probs")

ByTable = Mapping[str, Numbers]


class Assumptions(NamedTuple):
    """The arrays follow the packed rows of the model's tables."""

    alpha: Any = 0.0
    m: int = 1
    pinned: np.ndarray | None = None  # true for a cell that keeps its value
    ties: np.ndarray | None = None  # the first of the rows that each row must equal
    prior: np.ndarray | None = None  # pseudo-counts
    variance_floor: float = VARIANCE_FLOOR  # of a normal density, as a share of its column's variance

    @property
    def are_by_row(self) -> bool:
        return not (self.pinned is None and self.ties is None and self.prior is None)


def has_free_tables(model: Model) -> TypeGuard[POMDP]:
    """Whether EM can fit it. Any other model climbs in the parameters that it has."""
    return isinstance(model, POMDP) and are_built_in(model.density)


def assumed(
    model: Model,
    alpha: Scalar,
    m: int,
    pinned: ByTable | None,
    tied: ByTable | None,
    prior: float | ByTable | None,
    variance_floor: float = VARIANCE_FLOOR,
) -> Assumptions:
    """The arguments of `fit`, checked against the model's tables."""
    plain = Assumptions(
        check_traceable("alpha", alpha),
        check_count("m", m, 1, MAX_WINDOW),
        variance_floor=check_number("variance_floor", variance_floor, 1e-12, 1),
    )
    if not pinned and not tied and prior is None:
        return plain
    if not has_free_tables(model):
        raise InputError(
            "pinned, tied and prior are for a POMDP with built-in emissions:"
            " write them into a pomdp() of your own"
        )
    if is_traced(model.logits, pinned, tied, prior):
        raise InputError("pinned, tied and prior cannot be traced, nor can the init that they apply to")
    with jax.ensure_compile_time_eval():
        probs = jax.device_get(model.probs)
    if pinned:
        plain = plain._replace(pinned=np.asarray(pack(_tables("pinned", pinned, probs, 0))) != 0)
    if tied:
        plain = plain._replace(ties=_ties(tied, probs, plain.pinned))
    if prior is not None:
        if not isinstance(prior, Mapping):
            prior = dict.fromkeys(jax.tree.leaves(_present(probs)), check_number("prior", prior))
        counts = _tables("prior", prior, probs, 0)
        for name, table in zip(TABLE_NAMES, counts, strict=True):
            if table is not None:
                refuse_any(f"prior['{name}']", table, ~(table >= 0), "is {}: pseudo-counts start at 0")
        plain = plain._replace(prior=np.asarray(pack(counts)) * np.asarray(pack(model.support)))
    return plain


def with_rewards_pinned(assumptions: Assumptions, model: Model) -> Assumptions:
    """For episodes without rewards, which would otherwise leave a reward distribution free to be anything."""
    if not has_free_tables(model) or model.reward_values is None:
        return assumptions
    rewards = np.asarray(pack(_tables("pinned", {"reward_probs": 1}, model.logits, 0))) != 0
    return assumptions._replace(
        pinned=rewards if assumptions.pinned is None else rewards | assumptions.pinned
    )


def _present(probs: Distributions) -> Distributions:
    return Distributions(*(None if p is None else name for name, p in zip(TABLE_NAMES, probs, strict=True)))


def _tables(what: str, given: ByTable, like: Distributions, default: float) -> Distributions:
    """The arrays given by name, broadcast to the shapes of `like`."""
    known = jax.tree.leaves(_present(like))
    if not isinstance(given, Mapping):
        raise InputError(f"{what} must be a dict by table, such as {{'emission': ...}}")
    for name in set(given) - set(known):
        raise InputError(f"{what}: the model has no table '{name}'; {suggest(str(name), known)}")

    def table(name: str, other: np.ndarray) -> np.ndarray:
        values = as_numbers(f"{what}['{name}']", given.get(name, default))
        try:
            return np.broadcast_to(np.asarray(values, float), other.shape)
        except ValueError:
            raise InputError(
                f"{what}['{name}'] must fit the shape {list(other.shape)}, and {list(values.shape)} does not"
            ) from None

    return jax.tree.map(table, _present(like), like)


def _ties(tied: ByTable, probs: Distributions, pinned: np.ndarray | None) -> np.ndarray:
    groups = _tables("tied", tied, jax.tree.map(lambda table: table[..., 0], probs), -1)
    keys = [
        (name, group) if group >= 0 else (name, row)
        for name, table in zip(jax.tree.leaves(_present(probs)), jax.tree.leaves(groups), strict=True)
        for row, group in np.ndenumerate(table)
    ]
    firsts: dict[tuple[str, object], int] = {}
    ties = np.array([firsts.setdefault(key, row) for row, key in enumerate(keys)], np.int32)
    rows = np.asarray(pack(probs))
    fixed = np.where((rows == 0) | (False if pinned is None else pinned), rows, -1)
    for row in np.flatnonzero(np.abs(fixed - fixed[ties]).max(1) > 1e-6):
        name, group = keys[row]
        raise InputError(f"tied['{name}']: the rows of group {group:g} differ in their zeros or pinned cells")
    return ties
