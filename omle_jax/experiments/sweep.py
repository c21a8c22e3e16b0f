"""A grid of configs, each with a results folder of its own."""

from pathlib import Path
from typing import Any, NamedTuple

from omle_jax.base.errors import InputError
from omle_jax.experiments import folders
from omle_jax.experiments.config import Config, Grid
from omle_jax.experiments.results import Results
from omle_jax.experiments.scoring import Outcome


class Cell(NamedTuple):
    """One point of the grid. It has a folder, or else an error that kept it from starting."""

    name: str
    settings: dict[str, Any]
    config: Config
    results: Results | None
    error: str | None

    def outcomes(self) -> list[Outcome]:
        return self.results.outcomes() if self.results else []

    def failures(self) -> dict[int, str]:
        """By seed."""
        if self.results is None:
            return dict.fromkeys(self.config.seed_list, str(self.error))
        lacking = (seed for seed in self.config.seed_list if not self.results.outcome(seed))
        return {seed: self.results.error(seed) or "it did not finish" for seed in lacking}


def open_cells(grid: Grid, folder: Path) -> list[Cell]:
    folders.check_free(folder, grid.text, "results.csv", "report.md", "regret.png", "scores.png", "cell-*")
    folders.claim(folder, grid.text)
    digits = len(str(len(grid.points) - 1))
    return [_cell(folder / f"cell-{number:0{digits}}", *point) for number, point in enumerate(grid.points)]


def _cell(folder: Path, settings: dict[str, Any], config: Config) -> Cell:
    try:
        return Cell(folder.name, settings, config, Results(config.resolved(), folder), None)
    except InputError as error:
        return Cell(folder.name, settings, config, None, str(error))


def summarise_cells(cells: list[Cell]) -> dict[str, Any]:
    """The command's JSON object."""
    runs = [
        {"cell": cell.name, "settings": cell.settings, "optimal_value": outcome.optimal_value}
        | outcome.summary()
        for cell in cells
        for outcome in cell.outcomes()
    ]
    failures = [
        {"cell": cell.name, "settings": cell.settings, "seed": seed, "error": error}
        for cell in cells
        for seed, error in cell.failures().items()
    ]
    return {"runs": runs, "failures": failures}
