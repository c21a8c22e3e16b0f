"""Plots of runs, as PNG. Where the truth is unknown, the return stands in for the regret."""

import math
from typing import Any, NamedTuple

import numpy as np

from omle_jax.experiments.scoring import Outcome
from omle_jax.io.drawing import new_figure, rendered

_MOST_PANELS = 24
_LOG_RANGE = 30


class Curve(NamedTuple):
    panel: str
    label: str
    outcomes: list[Outcome]


class Point(NamedTuple):
    x: float
    label: str
    outcomes: list[Outcome]


def regret_plot(title: str, outcomes: list[Outcome]) -> bytes:
    """A line for each seed, and their median."""
    figure = new_figure(6, 4)
    axes, (episodes, curves, meaning) = figure.subplots(), _cumulative(outcomes)
    axes.plot(episodes, curves.T, color="C0", alpha=0.3, linewidth=1)
    label = f"median of {len(outcomes)} seeds" if len(outcomes) > 1 else f"seed {outcomes[0].seed}"
    axes.plot(episodes, np.median(curves, axis=0), color="C0", linewidth=2, label=label)
    _finish(axes, title, "episodes", meaning)
    return _with_legend(figure)


def banded_curves(curves: list[Curve]) -> bytes:
    """The median and quartiles over seeds, against episodes."""
    panels = list(dict.fromkeys(curve.panel for curve in curves))[:_MOST_PANELS]
    labels, columns = list(dict.fromkeys(curve.label for curve in curves)), min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = new_figure(5 * columns, 3.6 * rows)
    for number, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, number)
        for curve in (curve for curve in curves if curve.panel == panel):
            episodes, totals, meaning = _cumulative(curve.outcomes)
            _band(axes, episodes, list(totals.T), curve.label, labels.index(curve.label), marker="")
        _finish(axes, panel, "episodes", meaning)
    return _with_legend(figure)


def banded_scores(key: str, points: list[Point]) -> bytes:
    """The median and quartiles over seeds, against a swept number."""
    is_scored = all(point.outcomes[0].optimal_value is not None for point in points)
    figure, labels = new_figure(10, 3.6), list(dict.fromkeys(point.label for point in points))
    scores, xs = ("regret" if is_scored else "mixture_value", "final_value"), [point.x for point in points]
    for axes, score in zip(figure.subplots(1, 2), scores, strict=True):
        for number, label in enumerate(labels):
            line = sorted((point for point in points if point.label == label), key=lambda point: point.x)
            samples = [[outcome.summary()[score] for outcome in point.outcomes] for point in line]
            _band(axes, [point.x for point in line], samples, label, number, marker="o")
        _finish(axes, "", key, score.replace("_", " "))
        if max(xs) >= _LOG_RANGE * min(xs) > 0:
            axes.set_xscale("log")
    return _with_legend(figure)


def _cumulative(outcomes: list[Outcome]) -> tuple[np.ndarray, np.ndarray, str]:
    """The episodes after which some seed ends a round, each seed's curve there, and its meaning."""
    is_scored = outcomes[0].optimal_value is not None
    curves = [
        each.cumulative_regret if is_scored else np.cumsum(np.multiply(each.episodes, each.values))
        for each in outcomes
    ]
    meaning = f"cumulative {'regret' if is_scored else 'return'}"
    ends = [np.cumsum([0, *each.episodes]) for each in outcomes]
    shared = np.unique(np.concatenate(ends))
    return (
        shared,
        np.array([np.interp(shared, xs, [0, *ys]) for xs, ys in zip(ends, curves, strict=True)]),
        meaning,
    )


def _band(axes: Any, xs: Any, samples: list[Any], label: str, number: int, marker: str) -> None:
    low, median, high = np.transpose([np.percentile(sample, [25, 50, 75]) for sample in samples])
    axes.fill_between(xs, low, high, color=f"C{number}", alpha=0.2, linewidth=0)
    style = ("-", "--", ":", "-.")[number // 10 % 4]  # the colours repeat after ten
    axes.plot(xs, median, color=f"C{number}", linestyle=style, marker=marker, label=label or "median")


def _finish(axes: Any, title: str, x: str, y: str) -> None:
    axes.set_title(title, parse_math=False, fontsize="medium", wrap=True)
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)


def _with_legend(figure: Any) -> bytes:
    """One legend below all the panels, which the figure grows to hold."""
    lines = {line.get_label(): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]}
    columns = max(1, int(figure.get_figwidth() / (0.8 + 0.075 * max(map(len, lines)))))
    legend = figure.legend(
        lines.values(), lines, loc="outside lower center", ncols=columns, frameon=False, fontsize="small"
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(lines) / columns))
    return rendered(figure, "png")
