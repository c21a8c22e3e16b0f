"""A fit's estimates as tables of text."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from omle_jax.core.labels import Labels
from omle_jax.models.quantities import PROBABILITY, Quantity
from omle_jax.solvers.confidence.standard_errors import FIXED, Estimate

_MOST_ROWS, _MOST_COLUMNS = 40, 24
_TITLES = {
    "start": "Start",
    "transition": "Transition",
    "emission": "Emission",
    "first_emission": "First emission",
    "reward_probs": "Chances of each reward",
    "state_reward": "Mean reward",
    "reward_noise": "Noise of the reward",
    "label_probs": "Labels of",
    "rates": "Mean count of",
    "means": "Means",
    "deviations": "Standard deviations",
    "covariances": "Covariances",
    "start_effects": "Start: log-odds for",
    "transition_effects": "Transition: log-odds for",
    "parameters": "Parameter",
}


class Cell(NamedTuple):
    value: str
    remark: str  # its error, or its mark
    limits: str
    shade: float  # from 0 to 1


class Grid(NamedTuple):
    title: str
    corner: str
    columns: Labels
    rows: list[tuple[str, list[Cell]]]
    is_cut: bool


def without_errors(quantity: Quantity) -> Estimate:
    blank = np.full(np.shape(quantity.values), np.nan)
    return Estimate(
        quantity._replace(values=np.asarray(quantity.values)), blank, blank, blank, np.full(blank.shape, "")
    )


def grids(estimates: Iterable[Estimate]) -> Iterator[Grid]:
    """One for each matrix, over the last two axes."""
    for own, *arrays in filter(_says_something, estimates):
        blank = ("", ("",))
        *leading, rows, columns = (blank, blank, *own.axes)[-max(len(own.axes), 2) :]
        matrices = (np.reshape(each, (-1, len(rows[1]), len(columns[1]))) for each in (own.values, *arrays))
        places = itertools.product(
            *([f"{name} {x}" if len(labels) > 1 else "" for x in labels] for name, labels in leading)
        )
        for place, *matrix in zip(places, *matrices, strict=True):
            shown = (each[:_MOST_ROWS, :_MOST_COLUMNS] for each in matrix)
            cells = [
                [_cell(own.range, *each) for each in zip(*row, strict=True)]
                for row in zip(*shown, strict=True)
            ]
            yield Grid(
                ", ".join(filter(None, [f"{_TITLES[own.table]} {own.key or ''}".strip(), *place])),
                " \\ ".join(filter(None, (rows[0], columns[0]))),
                columns[1][:_MOST_COLUMNS],
                list(zip(rows[1], cells, strict=False)),
                len(rows[1]) > _MOST_ROWS or len(columns[1]) > _MOST_COLUMNS,
            )


def _says_something(estimate: Estimate) -> bool:
    """Not so the weights of states that each have their own density, nor the covariances of one column."""
    own = estimate.quantity
    if own.table == "covariances":
        return bool(np.any(np.triu(own.values, 1)))
    return not (own.axes and own.axes[-1][0] == "component" and np.all(own.values % 1 == 0))


def _cell(kind: str, value: float, error: float, low: float, high: float, mark: str) -> Cell:
    """An estimate has the decimals of its error's second digit."""
    is_probability = kind == PROBABILITY
    decimals = max(1 - int(np.floor(np.log10(error))), 3 * is_probability) if error > 0 else 3
    form = f".{decimals}f" if (error > 0 or is_probability) and decimals < 9 else ".6g"
    if mark or not error > 0:
        return Cell(
            f"{value:.6g}" if mark == FIXED else format(value, form), mark, "", value * is_probability
        )
    return Cell(
        format(value, form), f"± {error:{form}}", f"{low:{form}} to {high:{form}}", value * is_probability
    )
