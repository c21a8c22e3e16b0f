"""What a sweep writes at its end: tables of all runs and rounds, plots, and a report."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np

from omle_jax.experiments.plot import Curve, Point, banded_curves, banded_scores
from omle_jax.experiments.run_report import rounds, write_run_report
from omle_jax.experiments.sweep import Cell
from omle_jax.io.drawing import rendered
from omle_jax.io.files import write_whole
from omle_jax.io.rows import Rows, csv_text, markdown_text, under_one_header

_HEADLINES = ("regret", "equilibrium_gap", "final_value")
_SCORES = (*_HEADLINES, "mixture_value", "seconds")


def write_report(cells: list[Cell], folder: Path) -> None:
    write_whole(folder / "results.csv", csv_text(_each_run(cells)).encode())
    write_whole(folder / "rounds.csv", csv_text(_each_round(cells)).encode())
    plots = _plots(cells)
    for (name, figure), kind in itertools.product(plots.items(), ("png", "pdf")):
        write_whole(folder / f"{name}.{kind}", rendered(figure, kind))
    parts = ["# Sweep\n", "Medians over seeds, with quartiles.\n", markdown_text(medians(cells))]
    parts += [f"{note}\n" for note in notes(cells)]
    parts += [f"![{name}]({name}.png)\n" for name in plots]
    if failed := failures(cells):
        parts += ["## Failures\n", markdown_text([["cell", "seeds", "error"], *failed])]
    write_whole(folder / "report.md", "\n".join(parts).encode())
    for cell in cells:
        if cell.results:
            write_run_report(cell.results, cell.outcomes)


def notes(cells: list[Cell]) -> list[str]:
    """What a reader of the medians must know."""
    if not any(getattr(outcome, "cut_off", None) for cell in cells for outcome in cell.outcomes):
        return []
    return ["Without a horizon, the final value is of an endless policy, and the rest of episodes cut off."]


def summarise_cells(cells: list[Cell]) -> dict[str, Any]:
    """The command's JSON object."""
    runs = [
        {"cell": cell.name, "settings": cell.settings, "optimal_value": outcome.optimal_value}
        | outcome.summary()
        for cell in cells
        for outcome in cell.outcomes
    ]
    failed = [
        {"cell": cell.name, "settings": cell.settings, "seed": seed, "error": error}
        for cell in cells
        for error, seeds in cell.failures.items()
        for seed in seeds
    ]
    return {"runs": runs, "failures": failed}


def medians(cells: list[Cell]) -> Rows:
    """A row for each cell."""
    shown = _among(_HEADLINES, cells)

    def row(cell: Cell) -> list[object]:
        runs = [outcome.summary() for outcome in cell.outcomes]
        spreads = (_spread([run[name] for run in runs if run.get(name) is not None]) for name in shown)
        return [cell.name, *map(_plain, cell.settings.values()), len(runs), *spreads]

    return [
        ["cell", *cells[0].settings, "seeds", *(name.replace("_", " ") for name in shown)],
        *map(row, cells),
    ]


def failures(cells: list[Cell]) -> Rows:
    """A cell, which of its seeds failed, and their error."""
    return [
        [cell.name, f"{len(seeds)} of {len(cell.config.seed_list)}", error]
        for cell in cells
        for error, seeds in cell.failures.items()
    ]


def _among(scores: tuple[str, ...], cells: list[Cell]) -> list[str]:
    """Those of the scores that these cells' kinds of world have."""
    known = {name for cell in cells for outcome in cell.outcomes[:1] for name in outcome.summary()}
    return [name for name in scores if name in known]


def _spread(values: list[float]) -> str:
    if len(values) < 2:
        return "".join(map(_rounded, values))
    return "{} ({} to {})".format(*map(_rounded, np.percentile(values, [50, 25, 75])))


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _each_run(cells: list[Cell]) -> Rows:
    columns, facts = ["seed", "optimal_value", *_among(_SCORES, cells), "error"], summarise_cells(cells)
    rows = (
        [run["cell"], *map(_plain, run["settings"].values()), *map(run.get, columns)]
        for run in sorted(facts["runs"] + facts["failures"], key=lambda run: (run["cell"], run["seed"]))
    )
    return [["cell", *cells[0].settings, *columns], *rows]


def _each_round(cells: list[Cell]) -> Rows:
    """A swept `episodes` is `config.episodes` here, since a round has its own."""

    def of(cell: Cell) -> list[dict[str, Any]]:
        settings = {
            "config." * (key == "episodes") + key: _plain(each) for key, each in cell.settings.items()
        }
        played = rounds(cell.results, cell.outcomes) if cell.results else []
        return [{"cell": cell.name} | settings | row for row in played]

    return under_one_header([row for cell in cells for row in of(cell)])


def _plots(cells: list[Cell]) -> dict[str, Any]:
    """Curves with a panel for each world, and scores against the first key that is a number."""
    keys, done = list(cells[0].settings), [(cell, found) for cell in cells if (found := cell.outcomes)]
    if not done:
        return {}
    lines = [key for key in keys if not key.startswith("env")] or keys
    panels = [key for key in keys if key not in lines]
    curves = [Curve(_label(cell, panels), _label(cell, lines), found) for cell, found in done]
    plots = {curves[0].outcomes[0].trace().name: banded_curves(curves)}
    numeric = (key for key in keys if all(type(cell.settings[key]) in (int, float) for cell in cells))
    if across := next(numeric, None):
        others = [key for key in keys if key != across]
        points = [Point(cell.settings[across], _label(cell, others), found) for cell, found in done]
        plots["scores"] = banded_scores(across, points)
    return plots


def _label(cell: Cell, keys: list[str]) -> str:
    return ", ".join(
        f"{key} = " * (not key.endswith(".name")) + str(_plain(cell.settings[key])) for key in keys
    )


def _plain(setting: object) -> object:
    return json.dumps(setting, ensure_ascii=False) if isinstance(setting, dict | list) else setting
