"""A policy without a horizon in words, for printing and drawing."""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from omle_jax.core.labels import END, Labels, or_numbers, shortened
from omle_jax.core.policy import Policy
from omle_jax.core.stochastic import StochasticGraph
from omle_jax.models.panels import printable

START = -1
_NEGLIGIBLE = 0.005  # what would be written as 0%
_MOST_EDGE_LABELS = 3
_MOST_LINES = 200


class Outline(NamedTuple):
    """The nodes that the policy's own likely choices reach, nearest to `START` first."""

    nodes: dict[int, str]  # their actions
    edges: dict[int, dict[int, list[str]]]  # by tail and head, when it is taken; "" for always
    depths: dict[int, int]
    legend: list[str]

    @classmethod
    def of(cls, policy: Policy) -> "Outline":
        policy = jax.device_get(policy)
        actions, seen = or_numbers(policy.names.actions, policy.actions), observation_labels(policy)
        outline, waiting = cls({START: "start"}, {}, {START: 0}, legend(policy)), deque([START])
        while waiting:
            if (node := waiting.popleft()) == START:
                first = seen | {-1: "nothing"}
                ways = {"": _ways(policy, policy.entries, policy.entry_probs, first)}
            else:
                taken = _likely(dict(enumerate(policy.action_probs[0, node].tolist())))
                outline.nodes[node] = ", ".join(_with_share(actions[a], share) for a, share in taken.items())
                ways = {
                    actions[a]: _ways(policy, policy.successors[0, node, a, None], [1], seen) for a in taken
                }
            outline.edges[node] = _by_head(ways)
            for head in outline.edges[node]:
                if head not in outline.depths:
                    outline.depths[head] = outline.depths[node] + 1
                    waiting.append(head)
        return outline

    def text(self) -> str:
        lines = []
        for node in sorted(self.nodes):
            lines.append("start" if node == START else f"node {node}: {printable(self.nodes[node])}")
            for head, conditions in self.edges[node].items():
                lines += [f"  {printable(when) or 'always'} -> node {head}" for when in conditions]
        more = [f"... and {len(lines) - _MOST_LINES:,} more lines"] if len(lines) > _MOST_LINES else []
        return "\n".join([*lines[:_MOST_LINES], *more, *map(printable, self.legend)])


class Span(str):
    """The label of a stretch of one measurement."""

    parts: tuple[str, str, str]  # the column, and the ends; "" for none

    @classmethod
    def of(cls, name: str, low: str, high: str) -> "Span":
        span = cls(
            f"{low} < {name} ≤ {high}" if low and high else f"{name} > {low}" if low else f"{name} ≤ {high}"
        )
        span.parts = name, low, high
        return span

    def joined(self, following: str) -> "Span | None":
        if isinstance(following, Span) and self.parts[2] == following.parts[1] != "":
            return Span.of(*self.parts[:2], following.parts[2])
        return None


class Numbered(str):
    """The label of regions that are neighbours in the `legend`."""

    ends: tuple[int, int]

    @classmethod
    def of(cls, first: int, last: int) -> "Numbered":
        label = cls(f"r{first}" if first == last else f"r{first}–{last}")
        label.ends = first, last
        return label

    def joined(self, following: str) -> "Numbered | None":
        if isinstance(following, Numbered) and self.ends[1] + 1 == following.ends[0]:
            return Numbered.of(self.ends[0], following.ends[1])
        return None


def observation_labels(policy: Policy) -> dict[int, str]:
    """By slot, those after which an episode goes on."""
    if (found := _centres(policy)) is None:
        labels = tuple(map(shortened, or_numbers(policy.names.observations, policy.observations or 1)))
        return {slot: label for slot, label in enumerate(labels) if label != END}
    centres, slots, names, form = found
    if centres.shape[1] > 1 or len(centres) == 1:
        return {slot: Numbered.of(at, at) for at, slot in enumerate(slots, 1)}
    edges = ["", *(format(x, form) for x in (centres[1:, 0] + centres[:-1, 0]) / 2), ""]
    spans = (Span.of(names[0] or "x", *ends) for ends in pairwise(edges))
    return dict(zip(slots, spans, strict=True))


def legend(policy: Policy) -> list[str]:
    """What the short labels of regions in several columns stand for."""
    if (found := _centres(policy)) is None or found.centres.shape[1] == 1:
        return []
    return [
        f"r{at + 1}: near "
        + ", ".join(f"{name} {x:{found.form}}".lstrip() for name, x in zip(found.names, centre, strict=True))
        for at, centre in enumerate(found.centres)
    ]


class _Centres(NamedTuple):
    centres: np.ndarray
    slots: list[int]
    names: Labels
    form: str


def _centres(policy: Policy) -> _Centres | None:
    """Of regions that all steps share. Of centres that are equal, only the first has a region."""
    if (regions := policy.regions) is None or not np.all(regions.centres == regions.centres[0]):
        return None
    centres, slots = np.unique(regions.measured_from(None).centres[0], axis=0, return_index=True)
    names = regions.variables.features if regions.variables else policy.names.columns
    return _Centres(
        centres, slots.tolist(), names or ("",) * centres.shape[1], ".13g" if regions.origin else ".3g"
    )


def listed(labels: Sequence[str]) -> str:
    """Stretches that meet are joined."""
    joined: list[str] = []
    for label in labels:
        if joined and isinstance(last := joined[-1], Span | Numbered) and (both := last.joined(label)):
            joined[-1] = both
        else:
            joined.append(label)
    return ", ".join(joined[:_MOST_EDGE_LABELS]) + ", ..." * (len(joined) > _MOST_EDGE_LABELS)


def _ways(policy: Policy, rows: Any, weights: Any, seen: dict[int, str]) -> dict[int, str]:
    """For each node that these weighted rows of edges lead to, the observations on which they do."""
    shares: dict[int, dict[str, float]] = {}
    for slot, label in seen.items():
        heads: dict[int, float] = {}
        for edge, weight in zip(rows[:, slot].tolist(), weights, strict=True):
            ends = (
                enumerate(policy.node_probs[edge].tolist())
                if isinstance(policy, StochasticGraph)
                else [(edge, 1)]
            )
            for head, share in ends:
                heads[head] = heads.get(head, 0) + float(weight) * share
        for head, share in _likely(heads).items():
            shares.setdefault(head, {})[label] = share
    return {head: _condition(by_label, len(seen)) for head, by_label in shares.items()}


def _condition(shares: dict[str, float], observations: int) -> str:
    written = {_with_share("", share) for share in shares.values()}
    if len(shares) == observations and len(written) == 1:
        return written.pop()
    return listed([_with_share(*each) for each in shares.items()])


def _by_head(ways: dict[str, dict[int, str]]) -> dict[int, list[str]]:
    """The action is named only where it matters."""
    first = next(iter(ways.values()), {})
    if all(each == first for each in ways.values()):
        return {head: [when] for head, when in first.items()}
    found: dict[int, list[str]] = {}
    for action, by_head in ways.items():
        for head, when in by_head.items():
            found.setdefault(head, []).append(f"{action}: {when}" if when else action)
    return found


def _likely(shares: dict[int, float]) -> dict[int, float]:
    least = min(_NEGLIGIBLE, max(shares.values()) / 2)
    return {at: share for at, share in shares.items() if share > least}


def _with_share(label: str, share: float) -> str:
    return label if share >= 1 - _NEGLIGIBLE else f"{label} {share:.0%}".lstrip()
