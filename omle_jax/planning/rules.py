"""A policy as a few rules that a person can read: a shallow decision tree, fitted to its own play."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from omle_jax.core.episodes import Episodes
from omle_jax.core.labels import Labels, or_numbers
from omle_jax.core.variables import Variables, measurements

_DEPTH = 4
_LEAST_GAIN = 0.005  # of all the decisions, that a split must get right which were wrong


class Rule(NamedTuple):
    conditions: tuple[str, ...]
    action: str
    share: float  # of the decisions
    agreement: float  # the share of those in which the policy takes this action


class _Feature(NamedTuple):
    name: str
    label: str | None  # of which it is the indicator
    values: Float[np.ndarray, " n"]  # a gap, which is NaN, is not above any threshold

    def wording(self, low: float, high: float) -> str:
        if self.label is not None:
            return f"{self.name} is {'' if low > -np.inf else 'not '}{self.label}"
        above, below = f"above {low:.12g}", f"at most {high:.12g}"
        return f"{self.name} is " + (
            below if low == -np.inf else above if high == np.inf else f"{above} and {below}"
        )


_Bounds = dict[int, tuple[float, float]]  # by feature


def rules_of(played: Episodes, actions: Labels) -> list[Rule]:
    """They read the last two observations, the last action and the steps left; the policy may recall more."""
    acts = np.asarray(played.actions) >= 0
    features, taken = list(_features(played, actions, acts)), np.asarray(played.actions)[acts]
    chosen = np.eye(len(actions))[taken]

    def leaves(rows: np.ndarray, bounds: _Bounds, depth: int) -> list[tuple[_Bounds, np.ndarray]]:
        leaf = [(bounds, chosen[rows].sum(0))]
        if not depth or (split := _best_split(features, chosen[rows], rows)) is None:
            return leaf
        (at, threshold), found = split, []
        is_above, (low, high) = features[at].values[rows] > threshold, bounds.get(at, (-np.inf, np.inf))
        for side, span in ((is_above, (threshold, high)), (~is_above, (low, threshold))):
            found += leaves(rows[side], bounds | {at: span}, depth - 1)
        gain = sum(counts.max() for _, counts in found) - leaf[0][1].max()
        return found if gain > _LEAST_GAIN * len(taken) * (len(found) - 1) else leaf

    return [
        Rule(
            tuple(features[at].wording(*span) for at, span in bounds.items()),
            actions[counts.argmax()],
            counts.sum() / len(taken),
            counts.max() / counts.sum(),
        )
        for bounds, counts in leaves(np.arange(len(taken)), {}, _DEPTH)
    ]


def _features(played: Episodes, actions: Labels, acts: np.ndarray) -> Iterator[_Feature]:
    def of(variables: Variables, points: np.ndarray, lag: int, prefix: str) -> Iterator[_Feature]:
        before = np.pad(points, ((0, 0), (lag, 0), (0, 0)), constant_values=np.nan)[:, : played.horizon][acts]
        for name, kind, values in zip(variables.names, variables.kinds, before.T, strict=True):
            if isinstance(kind, str):
                yield _Feature(prefix + name, None, values)
            else:
                yield from (
                    _Feature(prefix + name, label, 1.0 * (values == at)) for at, label in enumerate(kind)
                )

    seen, names = np.asarray(played.observations, float), played.names
    if played.dimensions is None:
        labels = or_numbers(names.observations, int(seen.max()) + 1)
        variables, seen = Variables(("observation",), (labels,)), seen[..., None]
    else:
        numbered = tuple(f"reading {at}" for at in range(played.dimensions))
        variables = names.variables or measurements(names.columns or numbered)
    yield from of(variables, seen, 0, "the latest ")
    yield from of(variables, seen, 1, "the previous ")
    yield from of(
        Variables(("action",), (actions,)), np.asarray(played.actions, float)[..., None], 1, "the last "
    )
    yield _Feature("the number of actions left", None, played.horizon - np.nonzero(acts)[1] * 1.0)


def _best_split(features: list[_Feature], chosen: np.ndarray, rows: np.ndarray) -> tuple[int, float] | None:
    """By Gini's impurity."""
    best, total = None, chosen.sum(0)
    purest = total @ total / len(rows) + 1e-6
    for at, feature in enumerate(features):
        values = np.nan_to_num(feature.values[rows], nan=-np.inf)
        if not len(thresholds := _thresholds(values[values > -np.inf])):
            continue
        by_bin = np.zeros((len(thresholds) + 1, len(total)))
        np.add.at(by_bin, np.searchsorted(thresholds, values), chosen)
        sides = (below := by_bin.cumsum(0)[:-1]), total - below
        purities = sum(np.sum(side**2, axis=1) / np.maximum(side.sum(1), 1) for side in sides)
        if np.max(purities) > purest:
            best, purest = (at, float(thresholds[np.argmax(purities)])), np.max(purities)
    return best


def _thresholds(values: np.ndarray) -> np.ndarray:
    """Round numbers, so that a rule holds as it is printed."""
    if len(distinct := np.unique(values)) < 2 or np.all(distinct % 1 == 0):
        return distinct[:-1]
    return np.unique(distinct.round(int(np.ceil(-np.log10(values.std() / 8)))))
