"""Figures of runs, at the size of a paper's column or page."""

import math
import textwrap
from typing import Any, NamedTuple

import numpy as np

from omle_jax.experiments.estimates import Statistic
from omle_jax.experiments.results import Scores
from omle_jax.experiments.scoring import Trace
from omle_jax.io.drawing import new_figure, own_settings
from omle_jax.models.panels import printable

_MOST_PANELS, _MOST_POINTS = 24, 400
_LOG_RANGE = 30
_PANEL_WIDTH, _PANEL_HEIGHT, _LEAST_WIDTH = 3.0, 2.4, 4.5  # inches
_LETTERS_AN_INCH = 14
# Okabe and Ito's colours, which colour-blind readers tell apart. The lengths share no factor.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", (0, (4, 2)), (0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 3)))
_MARKERS = "os^Dvp<h>*PX"
_MARKER_SPACING = 0.2  # as a share of the panel's diagonal


class Curve(NamedTuple):
    panel: str
    label: str
    outcomes: list[Scores]


class Point(NamedTuple):
    x: float
    label: str
    outcomes: list[Scores]


@own_settings()
def progress_plot(title: str, outcomes: list[Scores], statistic: Statistic) -> Any:
    """A line for each seed, and their centre with its band."""
    figure = new_figure(_LEAST_WIDTH, 3)
    axes, (episodes, curves) = figure.subplots(), _aligned(outcomes)
    if len(outcomes) == 1:
        axes.plot(episodes, curves[0], color=_COLOURS[0], label=f"seed {outcomes[0].seed}")
    else:
        axes.plot(episodes, curves.T, color="0.4", alpha=0.5, linewidth=0.5)[0].set_label("each seed")
        centre, low, high = statistic.of(curves)
        axes.plot(episodes, centre, color=_COLOURS[0], label=f"{statistic.centre} of {len(outcomes)} seeds")
        axes.fill_between(
            episodes, low, high, color=_COLOURS[0], alpha=0.2, linewidth=0, label=statistic.band
        )
    _finish_trace(axes, title, outcomes[0].trace())
    return _with_legend(figure, "")


@own_settings()
def banded_curves(curves: list[Curve], statistic: Statistic) -> Any:
    """Against episodes. Curves that measure different things get panels of their own."""
    panels: dict[tuple[str, str], list[Curve]] = {}
    for curve in curves:
        panels.setdefault((curve.panel, curve.outcomes[0].trace().meaning), []).append(curve)
    shown = list(panels.values())[:_MOST_PANELS]
    labels, columns = list(dict.fromkeys(curve.label for curve in curves)), min(len(shown), 3)
    rows = math.ceil(len(shown) / columns)
    figure = new_figure(max(_PANEL_WIDTH * columns, _LEAST_WIDTH), _PANEL_HEIGHT * rows + 0.4)
    for number, panel in enumerate(shown, start=1):
        axes = figure.add_subplot(rows, columns, number)
        for at, curve in enumerate(panel):
            episodes, totals = _aligned(curve.outcomes)
            centre, low, high = statistic.of(totals)
            style = _style(labels.index(curve.label))
            axes.fill_between(episodes, low, high, color=style["color"], alpha=0.15, linewidth=0)
            # Markers take turns along the lines, so each shows where the lines coincide.
            turns = (_MARKER_SPACING * (at + 0.5) / len(panel), _MARKER_SPACING)
            axes.plot(episodes, centre, label=curve.label, markevery=turns, **style)
        _finish_trace(axes, panel[0].panel, panel[0].outcomes[0].trace(), columns)
    left_out = f" Only {len(shown)} of {len(panels)} panels are shown." * (len(shown) < len(panels))
    return _with_legend(figure, _meaning("Lines", "Bands", statistic, curves) + left_out)


@own_settings()
def banded_scores(key: str, points: list[Point], statistic: Statistic) -> Any:
    """Against a swept number."""
    from matplotlib.transforms import offset_copy  # as late as `new_figure` loads it

    kinds = {point.outcomes[0].headlines() for point in points}
    figure = new_figure(2 * _PANEL_WIDTH + 0.5, _PANEL_HEIGHT + 0.4)
    labels, xs = list(dict.fromkeys(point.label for point in points)), [point.x for point in points]
    scores = kinds.pop() if len(kinds) == 1 else ("mixture_value", "final_value")
    for axes, score in zip(figure.subplots(1, 2), scores, strict=True):
        for number, label in enumerate(labels):
            line = sorted((point for point in points if point.label == label), key=lambda point: point.x)
            samples = (np.array([outcome.summary()[score] for outcome in point.outcomes]) for point in line)
            centre, low, high = np.transpose(list(map(statistic.of, samples)))
            at, style = [point.x for point in line], _style(number)
            drawn = [*axes.plot(at, centre, label=label, **style)]
            drawn.append(axes.vlines(at, low, high, color=style["color"], linewidth=1))
            # A little sideways, so that equal scores do not hide each other.
            shift = min(4, 24 / len(labels)) * (number - (len(labels) - 1) / 2)
            for each in drawn:
                each.set_transform(offset_copy(axes.transData, figure, x=shift, units="points"))
        axes.margins(x=0.1)
        _finish(axes, "", key, score.replace("_", " "))
        if max(xs) >= _LOG_RANGE * min(xs) > 0:
            axes.set_xscale("log")
        elif all(isinstance(x, int) for x in xs):
            axes.locator_params("x", integer=True)
    shifted = " Points are shifted sideways, to keep them apart." * (len(labels) > 1)
    return _with_legend(figure, _meaning("Points", "Bars", statistic, points) + shifted)


def _style(number: int) -> dict[str, Any]:
    """Lines differ in dashes and markers too, for print without colour."""
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "linestyle": _DASHES[number % len(_DASHES)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "markersize": 4.5,
        "markerfacecolor": "none",
        "linewidth": 1.3,
        "zorder": 2 + (number % len(_DASHES) > 0) / 10,  # a solid line would hide any below it
    }


def _meaning(centres: str, bands: str, statistic: Statistic, groups: list[Curve] | list[Point]) -> str:
    least, most = (extreme(len(group.outcomes) for group in groups) for extreme in (min, max))
    if most == 1:
        return f"{centres}: one seed each."
    seeds = str(most) if least == most else f"{least} to {most}"
    return f"{centres}: {statistic.centre} of {seeds} seeds. {bands}: {statistic.band}."


def _aligned(outcomes: list[Scores]) -> tuple[np.ndarray, np.ndarray]:
    """Episodes at which some seed has a score, and each seed's curve there."""
    traces = [each.trace() for each in outcomes]
    shared = np.unique(np.concatenate([trace.episodes for trace in traces]))
    shared = shared[np.linspace(0, len(shared) - 1, min(len(shared), _MOST_POINTS)).round().astype(int)]
    # Markers go only where there are points. On a gap's log axes, further points would bend the lines.
    if traces[0].name != "gap":
        shared = np.union1d(shared, np.linspace(shared[0], shared[-1], _MOST_POINTS // 4))
    return shared, np.array([np.interp(shared, trace.episodes, trace.scores) for trace in traces])


def _finish_trace(axes: Any, title: str, trace: Trace, columns: int = 1) -> None:
    for line in (line for line in axes.lines if len(line.get_xdata()) == 1):  # or nothing of it would show
        line.set(marker="o" if line.get_marker() == "None" else line.get_marker(), markevery=None)
    letters = int((axes.figure.get_figwidth() / columns - 0.4) * _LETTERS_AN_INCH)
    _finish(axes, _wrapped(title, letters), "episodes", trace.meaning)
    if trace.name == "gap":  # it falls by powers of ten, and may reach 0
        axes.set_xscale("log")
        top = axes.get_ylim()[1]
        least = 10 ** np.floor(np.log10(top) - 2)
        axes.set_yscale("symlog", linthresh=least, linscale=0.3)
        axes.set_ylim(-least / 3, 1.3 * top)  # or the edges would hide a line at 0, and cut the highest
    else:
        axes.locator_params("x", integer=True)


def _finish(axes: Any, title: str, x: str, y: str) -> None:
    axes.set_title(title, parse_math=False, fontsize=9)
    axes.set_xlabel(x, parse_math=False, fontsize=9)
    axes.set_ylabel(y, fontsize=9)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)


def _wrapped(text: str, letters: int) -> str:
    # Matplotlib's own wrapping reads a $ as mathematics, whatever it is told.
    return textwrap.fill(printable(text), letters)


def _with_legend(figure: Any, meaning: str) -> Any:
    """One legend below all the panels, which the figure grows to hold."""
    width = figure.get_figwidth()
    drawn = (each for axes in figure.axes for each in (*axes.lines, *axes.collections))
    # Matplotlib leaves out a label that begins with _, as it names its own unlabelled lines so.
    named = (each for each in drawn if not each.get_label().startswith("_child"))
    lines = {_wrapped(each.get_label(), int((width - 0.8) * _LETTERS_AN_INCH)): each for each in named}
    columns = max(1, int(width / (0.7 + max(map(len, lines), default=0) / _LETTERS_AN_INCH)))
    title = _wrapped(meaning, int(width * (_LETTERS_AN_INCH + 2)))
    legend = figure.legend(
        lines.values(),
        ["" for _ in lines],
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=8,
        handlelength=3.5,
        title=title,
        title_fontsize=8,
    )
    legend.get_title().set_multialignment("center")
    for text, label in zip(legend.get_texts(), lines, strict=True):
        text.set(text=label, parse_math=False)
    tallest = max((label.count("\n") + 1 for label in lines), default=0)
    rows = tallest * math.ceil(len(lines) / columns) + len(title.splitlines())
    figure.set_figheight(figure.get_figheight() + 0.17 * rows)
    return figure
