"""Pictures: a model's tables as heat maps, and a policy as its graph."""

import io
import itertools
import math
import textwrap
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import jax
import numpy as np

from omle_jax.core.errors import InputError
from omle_jax.core.labels import or_numbers, shortened
from omle_jax.core.policy import Policy
from omle_jax.inference.tables import Tables
from omle_jax.io.arrows import Place, draw_arrows
from omle_jax.io.ownership import SIGNATURE
from omle_jax.models.panels import MOST_PANELS, Panel, panels, printable
from omle_jax.planning.outline import START, Outline, legend, listed, observation_labels

_MOST_NUMBERED, _MOST_TICKS = 10, 25  # rows or columns of a heat map
_MOST_DRAWN_NODES = 400
_LETTERS_PER_INCH, _LINE_HEIGHT = 15, 0.12  # of a legend
_SETTINGS: dict[Any, Any] = {
    "text.usetex": False,  # a label is text
    "pdf.fonttype": 42,  # TrueType: journals refuse the default, Type 3
    "pdf.use14corefonts": False,  # which are not embedded
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}


def new_figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure  # half a second that other commands need not wait

    return Figure(figsize=(width, height), dpi=150, layout="constrained")


@contextmanager
def own_settings() -> Iterator[None]:
    """For making a figure and for rendering it, whatever the user's matplotlibrc says."""
    from matplotlib import rc_context

    with rc_context(_SETTINGS):
        yield


@own_settings()
def rendered(figure: Any, kind: str) -> bytes:
    """The first kind fixes the layout. `savefig` would draw the figure twice to lay it out."""
    if layout := figure.get_layout_engine():
        layout.execute(figure)
        figure.set_layout_engine(None)
    image, undated = io.BytesIO(), {"CreationDate": None} if kind == "pdf" else {}
    figure.savefig(image, format=kind, metadata={"Creator": SIGNATURE} | undated)
    return image.getvalue()


@contextmanager
def rehearsal() -> Iterator[Callable[[], None]]:
    """Gives a function whose first call has a thread load what a first figure needs, which takes a second."""

    def draw() -> None:
        with suppress(Exception), own_settings():  # a real figure will meet the same error, and report it
            (figure := new_figure(2, 2)).subplots().set_xticks([])
            for kind in ("png", "pdf"):
                rendered(figure, kind)

    thread = threading.Thread(target=draw, daemon=True)
    yield lambda: None if thread.ident else thread.start()
    if thread.ident:  # matplotlib's settings are shared by all threads
        thread.join()


@own_settings()
def heat_maps(tables: Tables) -> Any:
    shown = list(itertools.islice(panels(tables), MOST_PANELS))
    columns = min(len(shown), max(3, round(math.sqrt(len(shown)))))
    rows = math.ceil(len(shown) / columns)
    figure = new_figure(4 * columns, 3.4 * rows)
    for number, panel in enumerate(shown, start=1):
        _heat_map(figure.add_subplot(rows, columns, number), panel)
    return figure


def _heat_map(axes: Any, panel: Panel) -> None:
    top = float(np.abs(panel.values).max()) if panel.is_amount else 1.0
    colours = {"cmap": "RdBu", "vmin": -top} if panel.is_amount else {"cmap": "Blues", "vmin": 0}
    image = axes.imshow(panel.values, vmax=top, aspect="auto" if len(panel.rows) > 1 else "equal", **colours)
    axes.set_title(printable(panel.title), parse_math=False)
    for axis, labels in ((axes.xaxis, panel.columns), (axes.yaxis, panel.rows)):
        ticks = range(0, len(labels), math.ceil(len(labels) / _MOST_TICKS))
        axis.set_ticks(
            ticks, [shortened(printable(labels[at]), 24) for at in ticks], parse_math=False, fontsize=8
        )
    if sum(map(len, panel.columns)) > 30:
        axes.tick_params("x", labelrotation=90)
    if max(panel.values.shape) > _MOST_NUMBERED:
        axes.figure.colorbar(image)
        return
    for (row, column), value in np.ndenumerate(panel.values):
        text = format(value, f".{panel.digits - 1}g" if panel.is_amount else ".2f")
        colour = "white" if abs(value) > 0.6 * top else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)


class Sketch(NamedTuple):
    """The nodes that a policy can reach by its own actions, and the observations that lead between them.

    A node's column is its step, or without a horizon the first step that reaches it. The start's is -1.
    """

    nodes: dict[Place, str]
    edges: dict[tuple[Place, Place], str]

    @classmethod
    def of(cls, policy: Policy) -> "Sketch":
        if policy.is_endless:
            return cls._with_cycles(Outline.of(policy))
        policy = jax.device_get(policy)
        actions, seen = or_numbers(policy.names.actions, policy.actions), observation_labels(policy).items()
        sketch = cls({(-1, 0): "start"}, {})

        def link(place: Place, choices: Any) -> set[int]:
            leading: dict[int, dict[str, None]] = {}
            for row, (slot, label) in itertools.product(choices, seen):
                leading.setdefault(int(row[slot]), {})[label] = None
            for node, found in leading.items():
                text = listed(list(found))
                sketch.edges[place, (place[0] + 1, node)] = "" if len(found) == len(seen) else text
            return set(leading)

        reached = link((-1, 0), policy.entries[policy.entry_probs > 0])
        for step in range(policy.layers):
            layer, reached = sorted(reached), set()
            for node in layer:
                probs = policy.action_probs[step, node]
                parts = [
                    actions[a] + (f" {probs[a]:.0%}" if probs[a] < 1 else "") for a in np.flatnonzero(probs)
                ]
                sketch.nodes[step, node] = ", ".join(parts)
                if step + 1 < policy.layers:
                    reached |= link((step, node), policy.successors[step, node, probs > 0])
        return sketch

    @classmethod
    def _with_cycles(cls, outline: Outline) -> "Sketch":
        at = {node: (depth - 1, max(node, 0)) for node, depth in outline.depths.items()}
        return cls(
            {at[node]: text if node == START else f"{node}: {text}" for node, text in outline.nodes.items()},
            {
                (at[tail], at[head]): "; ".join(conditions)
                for tail, heads in outline.edges.items()
                for head, conditions in heads.items()
            },
        )


def policy_dot(policy: Policy) -> bytes:
    """The graph in Graphviz's language."""

    def name(place: Place) -> str:
        return f"n{place[0] + 1}_{place[1]}"

    def label(text: str) -> str:
        escaped = printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        return f'[label="{escaped}"]'

    sketch = Sketch.of(policy)
    lines = [f"  {name(place)} {label(text)};" for place, text in sketch.nodes.items()]
    lines += [f"  {name(tail)} -> {name(head)} {label(text)};" for (tail, head), text in sketch.edges.items()]
    lines += [f"  key{at} {label(text)} [shape=plain];" for at, text in enumerate(legend(policy))]
    return "\n".join(
        ["digraph policy {", "  rankdir=LR;", "  node [shape=box, style=rounded];", *lines, "}", ""]
    ).encode()


@own_settings()
def policy_figure(policy: Policy) -> Any:
    sketch = Sketch.of(policy)
    if len(sketch.nodes) > _MOST_DRAWN_NODES:
        raise InputError(
            f"the policy has {len(sketch.nodes):,} nodes, and a picture holds {_MOST_DRAWN_NODES}:"
            f" write it as .dot{'' if policy.is_endless else ', or plan for a shorter horizon'}"
        )
    heights = _heights(sketch)
    tallest, columns = max(heights.values()) + 0.6, max(heights)[0] + 1
    figure = new_figure(min(2.0 * (columns + 1), 200), min(1.6 * tallest + 0.5, 100))
    axes, text = figure.subplots(), {"ha": "center", "va": "center", "parse_math": False}
    box = {"boxstyle": "round", "facecolor": "aliceblue", "edgecolor": "tab:blue"}
    comma = "\n" if policy.is_endless else ", "  # arrows need the room beside a node
    boxes = {
        place: axes.text(
            place[0],
            heights[place],
            printable(label).replace(", ", comma),
            fontsize=8,
            bbox=box,
            zorder=3.5,
            **text,
        )
        for place, label in sketch.nodes.items()
    }
    if policy.is_endless:
        draw_arrows(axes, sketch.edges, boxes)
        axes.set_aspect("equal")
        spans = np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
        figure.set_size_inches(spans * min(1.8, 40 / spans.max()))
    else:
        for (tail, head), label in sketch.edges.items():
            ends = np.array([[tail[0], heights[tail]], [head[0], heights[head]]])
            axes.plot(*ends.T, color="0.6", linewidth=1)
            white = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
            axes.text(*np.average(ends, 0, [3, 2]), printable(label), fontsize=6, bbox=white, **text)
        axes.set(xlim=(-1.4, columns - 0.6), ylim=(tallest, -tallest))
    axes.set_axis_off()
    if lines := legend(policy):
        _write_below(figure, lines)
    return figure


def _write_below(figure: Any, lines: list[str]) -> None:
    width, height = figure.get_size_inches()
    lines = [
        part for line in lines for part in textwrap.wrap(printable(line), int(_LETTERS_PER_INCH * width))
    ]
    figure.set_size_inches(width, height + _LINE_HEIGHT * len(lines))
    figure.supxlabel("\n".join(lines), fontsize=7, multialignment="left", parse_math=False)


def _heights(sketch: Sketch) -> dict[Place, float]:
    """A node stands level with its parents, so that few edges cross."""
    heights: dict[Place, float] = {}

    def level(place: Place) -> float:
        parents = [heights[tail] for tail, head in sketch.edges if head == place and tail in heights]
        return float(np.mean(parents or 0))

    for _, grouped in itertools.groupby(sketch.nodes, key=lambda place: place[0]):
        layer = sorted(grouped, key=level)
        heights |= {place: row - (len(layer) - 1) / 2 for row, place in enumerate(layer)}
    return heights
