"""Figures of runs."""

import math
import textwrap
from typing import Any, NamedTuple

import numpy as np

from omle_jax.experiments.results import Scores
from omle_jax.experiments.scoring import Trace
from omle_jax.io.drawing import new_figure
from omle_jax.models.panels import printable

_MOST_PANELS = 24
_LOG_RANGE = 30
_TITLE_WIDTH = 56


class Curve(NamedTuple):
    panel: str
    label: str
    outcomes: list[Scores]


class Point(NamedTuple):
    x: float
    label: str
    outcomes: list[Scores]


def progress_plot(title: str, outcomes: list[Scores]) -> Any:
    """A line for each seed, and their median."""
    figure = new_figure(6, 4)
    axes, (episodes, curves) = figure.subplots(), _aligned(outcomes)
    axes.plot(episodes, curves.T, color="C0", alpha=0.3, linewidth=1)
    label = f"median of {len(outcomes)} seeds" if len(outcomes) > 1 else f"seed {outcomes[0].seed}"
    axes.plot(episodes, np.median(curves, axis=0), color="C0", linewidth=2, label=label)
    _finish_trace(axes, title, outcomes[0].trace())
    return _with_legend(figure)


def banded_curves(curves: list[Curve]) -> Any:
    """The median and quartiles over seeds, against episodes."""
    panels = list(dict.fromkeys(curve.panel for curve in curves))[:_MOST_PANELS]
    labels, columns = list(dict.fromkeys(curve.label for curve in curves)), min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = new_figure(5 * columns, 3.6 * rows)
    for number, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, number)
        for curve in (curve for curve in curves if curve.panel == panel):
            episodes, totals = _aligned(curve.outcomes)
            _band(axes, episodes, list(totals.T), curve.label, labels.index(curve.label), marker="")
        _finish_trace(axes, panel, curve.outcomes[0].trace())
    return _with_legend(figure)


def banded_scores(key: str, points: list[Point]) -> Any:
    """The median and quartiles over seeds, against a swept number."""
    kinds = {point.outcomes[0].headlines() for point in points}
    figure, labels = new_figure(10, 3.6), list(dict.fromkeys(point.label for point in points))
    scores = kinds.pop() if len(kinds) == 1 else ("mixture_value", "final_value")
    xs = [point.x for point in points]
    for axes, score in zip(figure.subplots(1, 2), scores, strict=True):
        for number, label in enumerate(labels):
            line = sorted((point for point in points if point.label == label), key=lambda point: point.x)
            samples = [[outcome.summary()[score] for outcome in point.outcomes] for point in line]
            _band(axes, [point.x for point in line], samples, label, number, marker="o")
        _finish(axes, "", key, score.replace("_", " "))
        if max(xs) >= _LOG_RANGE * min(xs) > 0:
            axes.set_xscale("log")
        elif all(isinstance(x, int) for x in xs):
            axes.locator_params("x", integer=True)
    return _with_legend(figure)


def _aligned(outcomes: list[Scores]) -> tuple[np.ndarray, np.ndarray]:
    """The episodes at which some seed has a score, and each seed's curve there."""
    traces = [each.trace() for each in outcomes]
    shared = np.unique(np.concatenate([trace.episodes for trace in traces]))
    return shared, np.array([np.interp(shared, trace.episodes, trace.scores) for trace in traces])


def _finish_trace(axes: Any, title: str, trace: Trace) -> None:
    _finish(axes, title, "episodes", trace.meaning)
    if trace.name == "gap":  # it falls by powers of ten, and may reach 0
        axes.set_xscale("log")
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(axes.get_ylim()[1]) - 2), linscale=0.3)
        axes.set_ylim(bottom=0)


def _band(
    axes: Any, xs: np.ndarray | list[float], samples: list[Any], label: str, number: int, marker: str
) -> None:
    low, median, high = np.transpose([np.percentile(sample, [25, 50, 75]) for sample in samples])
    axes.fill_between(xs, low, high, color=f"C{number}", alpha=0.2, linewidth=0)
    style = ("-", "--", ":", "-.")[number // 10 % 4]  # the colours repeat after ten
    axes.plot(xs, median, color=f"C{number}", linestyle=style, marker=marker, label=label or "median")


def _finish(axes: Any, title: str, x: str, y: str) -> None:
    # Matplotlib's own wrapping reads a $ as mathematics, whatever it is told.
    axes.set_title(textwrap.fill(printable(title), _TITLE_WIDTH), parse_math=False, fontsize="medium")
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y)
    axes.spines[["top", "right"]].set_visible(False)


def _with_legend(figure: Any) -> Any:
    """One legend below all the panels, which the figure grows to hold."""
    lines = {line.get_label(): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]}
    columns = max(1, int(figure.get_figwidth() / (0.8 + 0.075 * max(map(len, lines)))))
    legend = figure.legend(
        lines.values(), lines, loc="outside lower center", ncols=columns, frameon=False, fontsize="small"
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(lines) / columns))
    return figure
