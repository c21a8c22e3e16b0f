"""A grid of configs, each with a results folder of its own."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from omle_jax.core.errors import InputError
from omle_jax.experiments import folders
from omle_jax.experiments.config.schema import Config, Grid
from omle_jax.experiments.format_1 import discount_then
from omle_jax.experiments.results import PLOTS, Results, Scores


@dataclass(frozen=True)
class Cell:
    """One point of the grid. It has a folder, or else an error that kept it from starting."""

    name: str
    settings: dict[str, Any]
    config: Config
    results: Results | None
    error: str | None

    @cached_property
    def outcomes(self) -> list[Scores]:
        """Read once, after the runs."""
        return self.results.outcomes() if self.results else []

    @cached_property
    def failures(self) -> dict[str, list[int]]:
        """The seeds that each error stopped."""
        if self.results is None:
            return {str(self.error): self.config.seed_list}
        seeds: dict[str, list[int]] = {}
        for seed in self.results.unfinished():
            seeds.setdefault(self.results.error(seed) or "it did not finish", []).append(seed)
        return seeds


def open_cells(grid: Grid, folder: Path) -> list[Cell]:
    plots = (f"{name}.{kind}" for name in (*PLOTS, "scores") for kind in ("png", "pdf"))
    folders.claim(folder, grid.text, "results.csv", "rounds.csv", "report.md", *plots, "cell-*")
    digits = len(str(len(grid.points) - 1))
    return [_cell(folder / f"cell-{number:0{digits}}", *point) for number, point in enumerate(grid.points)]


def _cell(folder: Path, settings: dict[str, Any], config: Config) -> Cell:
    try:
        resolved = config.resolved()
    except InputError as error:
        return Cell(folder.name, settings, config, None, str(error))
    if (begun := discount_then(config, folder)) not in (None, resolved.discount):
        warnings.warn(
            f"{folder.parent} goes on with discount 1, with which release 0.1.0 began it."
            " For the model file's discount, choose another --out.",
            stacklevel=1,
        )
        resolved = msgspec.structs.replace(resolved, discount=begun)
    return Cell(folder.name, settings, config, Results(resolved, folder), None)
