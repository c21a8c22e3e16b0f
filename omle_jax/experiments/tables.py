"""The table of a report: a row for each config, with its scores over seeds."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from omle_jax.experiments.estimates import FEW_SEEDS, IQM, Statistic
from omle_jax.experiments.results import Scores
from omle_jax.io.ownership import SIGNATURE, write_unless_foreign
from omle_jax.io.rows import Rows, latex_text, markdown_text

HEADLINES = ("regret", "equilibrium_gap", "final_value")
_MOST_PLACES = 6


class Table(NamedTuple):
    rows: Rows
    caption: str

    @classmethod
    def of(cls, labels: Rows, groups: Sequence[list[Scores]], statistic: Statistic) -> "Table":
        """`labels` has a header, and the first cells of each group's row."""
        runs = [[outcome.summary() for outcome in group] for group in groups]
        compared = {name for group in groups for outcome in group[:1] for name in outcome.headlines()}
        scored = {name for group in runs for run in group[:1] for name in run if run[name] is not None}
        shown = ["mixture_value"] * ("mixture_value" in compared) + [
            each for each in HEADLINES if each in scored
        ]

        def spread(group: list[dict], name: str) -> str:
            return _spread([run[name] for run in group if run.get(name) is not None], statistic)

        header = [*labels[0], "seeds", *(name.replace("_", " ") for name in shown)]
        rows = (
            [*first, len(group), *(spread(group, name) for name in shown)]
            for first, group in zip(labels[1:], runs, strict=True)
        )
        return cls([header, *rows], _caption(groups, statistic))

    def markdown(self) -> str:
        return f"{markdown_text(self.rows)}\n{self.caption}\n"

    def write(self, folder: Path) -> None:
        write_unless_foreign(folder / "table.md", f"<!-- {SIGNATURE} -->\n\n{self.markdown()}".encode())
        latex = latex_text(self.rows, self.caption)
        write_unless_foreign(folder / "table.tex", f"% {SIGNATURE}. It needs booktabs.\n{latex}".encode())


def _caption(groups: Sequence[list[Scores]], statistic: Statistic) -> str:
    sentences = [f"The {statistic.centre} over seeds, and in brackets the {statistic.band}."]
    if all(len(group) < 2 for group in groups):
        sentences = ["Each score is of one seed." if any(groups) else "No seed has finished."]
    if statistic is IQM and any(1 < len(group) < FEW_SEEDS for group in groups):
        sentences.append(f"With fewer than {FEW_SEEDS} seeds, such an interval is too narrow.")
    if any(getattr(outcome, "cut_off", None) for group in groups for outcome in group):
        sentences.append(
            "Without a horizon, the final value is of an endless policy, and the rest of episodes cut off."
        )
    return " ".join(sentences)


def _spread(values: list[float], statistic: Statistic) -> str:
    if len(values) < 2:
        return "".join(_rounded(values))
    return "{} ({} to {})".format(*_rounded(statistic.of(np.array(values)).tolist()))


def _rounded(numbers: list[float]) -> list[str]:
    """All to the same place, which gives the largest three digits."""
    largest = max((abs(each) for each in numbers if math.isfinite(each)), default=0)
    places = max(2 - int(f"{largest:.2e}".partition("e")[2]), 0) if largest else 0
    return [format(each, f"z,.{places}f" if places <= _MOST_PLACES else ".3g") for each in numbers]
