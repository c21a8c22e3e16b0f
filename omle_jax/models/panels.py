"""A model's tables as labelled matrices, for text and for heat maps."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from omle_jax.core.labels import Labels, or_numbers, shortened
from omle_jax.core.origin import moved
from omle_jax.inference.rewards import NormalRewards
from omle_jax.inference.tables import Tables
from omle_jax.models.covariates import log_odds
from omle_jax.models.gaussians import Gaussians
from omle_jax.models.parts import Categorical, Poisson, spans_of

MOST_PANELS, _MOST_ROWS, _MOST_COLUMNS = 48, 24, 12
_LARGEST_SHOWN = 4  # of a row that is too wide to print whole


class Panel(NamedTuple):
    title: str
    rows: Labels
    columns: Labels
    values: np.ndarray | jax.Array
    is_amount: bool = False
    digits: int = 4  # of an amount


def panels(tables: Tables) -> Iterator[Panel]:
    tables = jax.device_get(tables)
    probs, sizes = tables.probs, (tables.states, tables.actions, tables.observations)
    states, actions, seen = map(or_numbers, tables.names[:3], sizes)
    yield Panel("start", ("",), states, probs.start[None])
    is_mixed = tables.density is None or not tables.density.is_by_state
    for span, part in spans_of(tables.density and tables.density.components):
        yield from _of_part(tables, span, part, seen if is_mixed else states)
    has_own_first = tables.emits_by_action or tables.horizon is not None
    if is_mixed and has_own_first and probs.first_emission is not None:
        yield Panel("first emission", states, seen, probs.first_emission)
    yield from _of_effects(tables, states, actions)
    for t, (transition, emission) in enumerate(zip(probs.transition, probs.emission, strict=True)):
        step = "" if tables.horizon is None else f", step {t + 1}"
        shown = [("emission", emission, seen)] if is_mixed else []
        for name, table, columns in [("transition", transition, states), *shown]:
            for action, matrix in zip(actions, table, strict=False):
                title = name + (f" on {action}" if len(table) > 1 else "") + step
                yield Panel(title, states, columns, matrix)
        if tables.rewards.by_observation[t].any():
            yield Panel(f"reward{step}", ("",), seen, tables.rewards.by_observation[t][None], is_amount=True)
        if tables.rewards.by_state[t].any():
            yield Panel(f"state reward{step}", states, actions, tables.rewards.by_state[t].T, is_amount=True)
        if isinstance(tables.rewards, NormalRewards):
            yield Panel(f"reward noise{step}", states, actions, tables.rewards.noise[t].T, is_amount=True)


def _of_part(tables: Tables, span: slice, part: object, rows: Labels) -> Iterator[Panel]:
    places, origin = list(range(tables.dimensions or 0)[span]), tables.names.origin
    columns = or_numbers(tables.names.columns, tables.dimensions or 0)[span]
    if isinstance(part, Categorical):
        yield Panel(f"column {columns[0]}", rows[: len(part.logits)], part.kind, part.probs)
    elif isinstance(part, Poisson):
        yield Panel("rates", rows[: len(part.rates)], columns, part.rates[:, None], is_amount=True)
    elif isinstance(part, Gaussians):
        deviations = np.sqrt(np.diagonal(part.covariances, axis1=1, axis2=2))
        rows, means = rows[: len(deviations)], moved(part.means, origin and origin.reordered(places), None)
        digits = int(np.log10(np.nan_to_num(np.max(np.abs(means) / deviations)).clip(10, 1e12))) + 3
        yield Panel("means", rows, columns, means, is_amount=True, digits=digits)
        yield Panel("deviations", rows, columns, deviations, is_amount=True)


def _of_effects(tables: Tables, states: Labels, actions: Labels) -> Iterator[Panel]:
    start, moves = log_odds(tables.effects, jax.tree.map(lambda p: p > 0, tables.probs), tables.names)
    if start:
        yield Panel(
            "effects on the start", tuple(start), states, np.array(list(start.values())), is_amount=True
        )
    for term, table in moves.items():
        for action, matrix in zip(actions, np.asarray(table), strict=True):
            title = f"effect of {term} on the transition" + (f" on {action}" if len(table) > 1 else "")
            yield Panel(title, states, states, matrix, is_amount=True)


def as_text(tables: Tables) -> str:
    found = list(panels(tables))
    more = [f"... and {len(found) - MOST_PANELS} more tables"] if len(found) > MOST_PANELS else []
    return "\n\n".join([*map(_panel_text, found[:MOST_PANELS]), *more])


def printable(label: str) -> str:
    """A label that cannot move a terminal's cursor."""
    return label if label.isprintable() else repr(label)


def _panel_text(panel: Panel) -> str:
    form, columns = (
        f".{panel.digits}g" if panel.is_amount else ".3f",
        [printable(shortened(label)) for label in panel.columns],
    )
    shown = zip(map(printable, map(shortened, panel.rows)), panel.values[:_MOST_ROWS], strict=False)
    if len(columns) <= _MOST_COLUMNS:
        grid = [["", *columns]] + [[label, *(format(x, form) for x in row)] for label, row in shown]
    else:
        grid = [[label, _largest(row, columns, form)] for label, row in shown]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    pad = str.rjust if len(columns) <= _MOST_COLUMNS else str.ljust
    lines = ["  ".join(["", *map(pad, row, widths)]).rstrip() for row in grid]
    more = [f"  ... and {len(panel.rows) - _MOST_ROWS} more rows"] if len(panel.rows) > _MOST_ROWS else []
    return "\n".join([printable(panel.title), *lines, *more])


def _largest(row: np.ndarray | jax.Array, columns: list[str], form: str) -> str:
    order = [at for at in np.argsort(-np.abs(row), kind="stable") if abs(row[at]) >= 5e-4]
    entries = [f"{columns[at]}: {row[at]:{form}}" for at in order[:_LARGEST_SHOWN]]
    return ", ".join(entries + ["..."] * (len(order) > _LARGEST_SHOWN))
