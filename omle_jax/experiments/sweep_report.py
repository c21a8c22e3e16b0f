"""What a sweep writes at its end: tables of all runs and rounds, plots, and a report."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from omle_jax.experiments.estimates import Statistic
from omle_jax.experiments.plot import Curve, Point, banded_curves, banded_scores
from omle_jax.experiments.results import Stored
from omle_jax.experiments.run_report import rounds, write_run_report
from omle_jax.experiments.sweep import PICTURES, Cell
from omle_jax.experiments.tables import HEADLINES, Table
from omle_jax.io.drawing import rendered
from omle_jax.io.files import write_whole
from omle_jax.io.ownership import remove_unless_foreign
from omle_jax.io.rows import Rows, csv_lines, csv_text, markdown_text

Cells = Sequence[Cell[Stored]]

_SCORES = (*HEADLINES, "mixture_value", "seconds")


def write_report(cells: Cells, folder: Path, statistic: Statistic) -> None:
    write_whole(folder / "results.csv", csv_text(_each_run(cells)).encode())
    write_whole(folder / "rounds.csv", csv_lines(_each_round(cells)))
    plots, table = _plots(cells, statistic), table_of(cells, statistic)
    for path in (folder / name for name in PICTURES):
        if path.stem in plots:
            write_whole(path, rendered(plots[path.stem], path.suffix[1:]))
        else:  # it would show the cells that the folder had before
            remove_unless_foreign(path)
    table._replace(rows=[row[1:] for row in table.rows]).write(folder)  # a paper needs no folders' names
    parts = ["# Sweep\n", table.markdown(), *(f"![{name}]({name}.png)\n" for name in plots)]
    if failed := failures(cells):
        parts += ["## Failures\n", markdown_text([["cell", "seeds", "error"], *failed])]
    parts += ["## Made by\n", markdown_text(_platforms(cells))]
    write_whole(folder / "report.md", "\n".join(parts).encode())
    for cell in cells:
        if cell.results:
            write_run_report(cell.results, cell.outcomes, statistic, has_pdf=False)


def table_of(cells: Cells, statistic: Statistic) -> Table:
    """A row for each cell."""
    labels = ([cell.name, *shown.values()] for cell, shown in zip(cells, _shown(cells), strict=True))
    return Table.of([["cell", *cells[0].settings], *labels], [cell.outcomes for cell in cells], statistic)


def each_run(cells: Cells) -> list[dict[str, Any]]:
    """As the command's JSON has them."""
    return [
        {"cell": cell.name, "settings": cell.settings, "optimal_value": outcome.optimal_value}
        | cell.results.summary(outcome)
        for cell in cells
        if cell.results
        for outcome in cell.outcomes
    ]


def each_failure(cells: Cells) -> list[dict[str, Any]]:
    return [
        {"cell": cell.name, "settings": cell.settings, "seed": seed, "error": error}
        for cell in cells
        for error, seeds in cell.failures.items()
        for seed in seeds
    ]


def failures(cells: Cells) -> Rows:
    """A cell, which of its seeds failed, and their error."""
    return [
        [cell.name, f"{len(seeds)} of {len(cell.seeds)}", error]
        for cell in cells
        for error, seeds in cell.failures.items()
    ]


def _platforms(cells: Cells) -> Rows:
    records = (c.results.provenance(outcome.seed) for c in cells if c.results for outcome in c.outcomes)
    counts = Counter(str(record.platform) if record else "not recorded" for record in records)
    return [["software and device", "runs"], *map(list, counts.items())]


def _each_run(cells: Cells) -> Rows:
    runs, order = each_run(cells), {cell.name: at for at, cell in enumerate(cells)}
    scores = (name for name in _SCORES if any(name in run for run in runs))
    columns = ["seed", "optimal_value", *scores, "error", "version", "device"]
    rows = (
        [run["cell"], *map(_plain, run["settings"].values()), *map(run.get, columns)]
        for run in sorted(runs + each_failure(cells), key=lambda run: (order[run["cell"]], run["seed"]))
    )
    return [["cell", *cells[0].settings, *columns], *rows]


def _each_round(cells: Cells) -> Iterator[dict[str, Any]]:
    """A swept `episodes` is `config.episodes` here, since a round has its own."""
    for cell in cells:
        settings = {
            "config." * (key == "episodes") + key: _plain(each) for key, each in cell.settings.items()
        }
        if cell.results:
            yield from ({"cell": cell.name} | settings | row for row in rounds(cell.results, cell.outcomes))


def _plots(cells: Cells, statistic: Statistic) -> dict[str, Any]:
    """Curves with a panel for each world, and scores against the first key that is a number."""
    keys = list(cells[0].settings)
    done = [(cell, shown) for cell, shown in zip(cells, _shown(cells), strict=True) if cell.outcomes]
    if not done:
        return {}
    lines = [key for key in keys if not key.startswith("env")] or keys
    panels = [key for key in keys if key not in lines]
    curves = [Curve(_label(shown, panels), _label(shown, lines), cell.outcomes) for cell, shown in done]
    plots = {curves[0].outcomes[0].trace().name: banded_curves(curves, statistic)}
    numeric = (key for key in keys if all(type(cell.settings[key]) in (int, float) for cell in cells))
    if across := next(numeric, None):
        others = [key for key in keys if key != across]
        points = [Point(cell.settings[across], _label(shown, others), cell.outcomes) for cell, shown in done]
        plots["scores"] = banded_scores(across, points, statistic)
    return plots


def _label(shown: dict[str, str], keys: list[str]) -> str:
    is_name = {key: key.endswith(".name") or key in ("env", "learner") for key in keys}
    return ", ".join(f"{key} = " * (not is_name[key]) + shown[key] for key in keys)


def _shown(cells: Cells) -> list[dict[str, str]]:
    """Each cell's settings for a reader. A model file goes by its name, unless another has the same."""
    sections = (each for cell in cells for each in cell.settings.values() if isinstance(each, dict))
    paths = {each.get("path") for each in sections} | {cell.settings.get("env.path") for cell in cells}
    names = {path: Path(path).name for path in paths if isinstance(path, str)}
    names = names if len(set(names.values())) == len(names) else {}

    def worded(setting: object) -> str:
        if isinstance(setting, str):
            return names.get(setting, setting)
        if not isinstance(setting, dict) or "name" not in setting:
            return "default" if setting is None else str(_plain(setting))
        rest = dict(setting)
        name = worded(rest.pop("path") if rest.pop("name") == "file" and "path" in rest else setting["name"])
        return name + f" ({', '.join(f'{key} = {worded(each)}' for key, each in rest.items())})" * bool(rest)

    return [{key: worded(each) for key, each in cell.settings.items()} for cell in cells]


def _plain(setting: object) -> object:
    return json.dumps(setting, ensure_ascii=False) if isinstance(setting, dict | list) else setting
