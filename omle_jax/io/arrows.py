"""The edges of a graph with cycles, as arrows that bend around its nodes and each other's labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from omle_jax.models.panels import printable

Place = tuple[int, int]  # a column and a node

_BENDS = np.array([0.12, 0.25, 0.4, -0.12, -0.25, 0.55, -0.4, -0.55])  # the first that is clear is taken
_LABEL_PLACES = np.array([0.45, 0.35, 0.55, 0.25, 0.65])  # along an arrow
_NODE_ROOM, _LABEL_ROOM, _LOOP = 0.22, 0.16, 0.3  # in columns
_SQUASH = np.array([0.5, 1])  # text is wider than it is tall


def draw_arrows(axes: Any, edges: Mapping[tuple[Place, Place], str], boxes: Mapping[Place, Any]) -> None:
    """`boxes` are the nodes' texts. The axes need an equal aspect, and are widened to hold the arrows."""
    from matplotlib.patches import FancyArrowPatch
    from matplotlib.path import Path

    nodes = np.array([box.get_position() for box in boxes.values()], float)
    loops = [np.subtract(boxes[tail].get_position(), [0, _LOOP]) for tail, head in edges if tail == head]
    obstacles = occupied = np.vstack([nodes, *loops])
    extent = [obstacles]
    style: Any = {"arrowstyle": "-|>", "mutation_scale": 10, "color": "0.5", "linewidth": 1}
    for (tail, head), label in edges.items():
        first, last = (np.array(boxes[place].get_position(), float) for place in (tail, head))
        if tail == head:
            top = -0.18 - 0.12 * boxes[tail].get_text().count("\n")
            corners = first + _LOOP * np.array([[-0.25, top], [-0.8, -1.2], [0.8, -1.2], [0.25, top]])
            arrow = FancyArrowPatch(path=Path(corners, [Path.MOVETO, *[Path.CURVE4] * 3]), **style)
            spot = first - [0, _LOOP]
        else:
            bend = _clearest_bend(first, last, obstacles)
            clipped: Any = {"patchA": boxes[tail].get_bbox_patch(), "patchB": boxes[head].get_bbox_patch()}
            arrow = FancyArrowPatch(
                tuple(first), tuple(last), connectionstyle=f"arc3,rad={bend}", **clipped, **style
            )
            spots = _along(first, last, bend, _LABEL_PLACES)
            spot = spots[np.minimum(_room(spots, occupied), _LABEL_ROOM).argmax()]
            extent.append(_along(first, last, bend, np.linspace(0, 1, 9)))
        # A box is sized when it is drawn, so the arrows that it clips are drawn after it.
        axes.add_artist(arrow).set(zorder=4, in_layout=False)
        extent.append(spot[None])
        if label:
            occupied = np.vstack([occupied, spot])
            lines = printable(label).replace("; ", "\n")
            white = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
            axes.text(
                *spot, lines, fontsize=7, bbox=white, ha="center", va="center", parse_math=False, zorder=5
            )
    (left, top), (right, bottom) = np.vstack(extent).min(0), np.vstack(extent).max(0)
    axes.set(xlim=(left - 0.4, right + 0.4), ylim=(bottom + 0.2, top - 0.2))


def _clearest_bend(first: np.ndarray, last: np.ndarray, nodes: np.ndarray) -> float:
    others = nodes[np.any(nodes != first, axis=1) & np.any(nodes != last, axis=1)]
    rooms = [_room(_along(first, last, bend, np.linspace(0, 1, 24)), others).min() for bend in _BENDS]
    return float(_BENDS[np.minimum(rooms, _NODE_ROOM).argmax()])


def _along(first: np.ndarray, last: np.ndarray, bend: float, shares: np.ndarray) -> np.ndarray:
    """Points on Matplotlib's arc3, whose control point is found on the screen, where heights run upwards."""
    across, down = last - first
    control, t = (first + last) / 2 + bend * np.array([-down, across]), shares[:, None]
    return (1 - t) ** 2 * first + 2 * t * (1 - t) * control + t**2 * last


def _room(points: np.ndarray, obstacles: np.ndarray) -> np.ndarray:
    return np.linalg.norm((points[:, None] - obstacles) * _SQUASH, axis=-1).min(1, initial=np.inf)
