"""Pictures: a model's tables as heat maps, and a policy as its graph."""

import io
import itertools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from omle_jax.core.errors import InputError
from omle_jax.core.labels import END, or_numbers
from omle_jax.core.policy import Policy
from omle_jax.inference.tables import Tables
from omle_jax.io.ownership import SIGNATURE
from omle_jax.models.panels import MOST_PANELS, Panel, panels, printable

_MOST_NUMBERED, _MOST_TICKS = 10, 25  # rows or columns of a heat map
_MOST_DRAWN_NODES = 400
_MOST_EDGE_LABELS = 3


def new_figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure  # half a second that other commands need not wait

    return Figure(figsize=(width, height), dpi=150, layout="constrained")


def rendered(figure: Any, kind: str) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=kind, metadata={"Creator": SIGNATURE})
    return image.getvalue()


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
        axis.set_ticks(ticks, [printable(labels[at])[:24] for at in ticks], parse_math=False, fontsize=8)
    if sum(map(len, panel.columns)) > 30:
        axes.tick_params("x", labelrotation=90)
    if max(panel.values.shape) > _MOST_NUMBERED:
        axes.figure.colorbar(image)
        return
    for (row, column), value in np.ndenumerate(panel.values):
        text = format(value, f".{panel.digits - 1}g" if panel.is_amount else ".2f")
        colour = "white" if abs(value) > 0.6 * top else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)


Place = tuple[int, int]  # a step and a node; the start is at step -1


class Sketch(NamedTuple):
    """The nodes that a policy can reach by its own actions, and the observations that lead between them."""

    nodes: dict[Place, str]
    edges: dict[tuple[Place, Place], str]

    @classmethod
    def of(cls, policy: Policy) -> "Sketch":
        policy = jax.device_get(policy)
        actions = or_numbers(policy.names.actions, policy.actions)
        labels = or_numbers(policy.names.observations, policy.observations or 1)
        if policy.regions is not None and np.all(policy.regions.centres == policy.regions.centres[0]):
            centres, form = (
                policy.regions.measured_from(None).centres[0],
                ".13g" if policy.regions.origin else ".3g",
            )
            labels = tuple(f"near ({', '.join(format(x, form) for x in at)})" for at in centres)
        seen = [(slot, label) for slot, label in enumerate(labels) if label != END]
        sketch = cls({(-1, 0): "start"}, {})

        def link(place: Place, choices: Any) -> set[int]:
            leading: dict[int, dict[str, None]] = {}
            for row, (slot, label) in itertools.product(choices, seen):
                leading.setdefault(int(row[slot]), {})[label] = None
            for node, found in leading.items():
                text = ", ".join(list(found)[:_MOST_EDGE_LABELS]) + ", ..." * (len(found) > _MOST_EDGE_LABELS)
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
    return "\n".join(
        ["digraph policy {", "  rankdir=LR;", "  node [shape=box, style=rounded];", *lines, "}", ""]
    ).encode()


def policy_figure(policy: Policy) -> Any:
    sketch = Sketch.of(policy)
    if len(sketch.nodes) > _MOST_DRAWN_NODES:
        raise InputError(
            f"the policy has {len(sketch.nodes):,} nodes, and a picture holds {_MOST_DRAWN_NODES}:"
            " write it as .dot, or plan for a shorter horizon"
        )
    heights: dict[Place, float] = {}
    for _, grouped in itertools.groupby(sketch.nodes, key=lambda place: place[0]):
        # A node stands level with its parents, so that few edges cross.
        layer = sorted(
            grouped, key=lambda at: np.mean([heights[tail] for tail, head in sketch.edges if head == at] or 0)
        )
        heights |= {place: row - (len(layer) - 1) / 2 for row, place in enumerate(layer)}
    tallest = max(heights.values()) + 0.6
    figure = new_figure(min(2.0 * (policy.layers + 1), 200), min(1.6 * tallest + 0.5, 100))
    axes, text = figure.subplots(), {"ha": "center", "va": "center", "parse_math": False}
    for (tail, head), label in sketch.edges.items():
        ends = np.array([[tail[0], heights[tail]], [head[0], heights[head]]])
        axes.plot(*ends.T, color="0.6", linewidth=1)
        white = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
        axes.text(*np.average(ends, 0, [3, 2]), printable(label), fontsize=6, bbox=white, **text)
    for place, label in sketch.nodes.items():
        box = {"boxstyle": "round", "facecolor": "aliceblue", "edgecolor": "tab:blue"}
        axes.text(place[0], heights[place], printable(label), fontsize=8, bbox=box, **text)
    axes.set(xlim=(-1.4, policy.layers - 0.6), ylim=(tallest, -tallest))
    axes.set_axis_off()
    return figure
