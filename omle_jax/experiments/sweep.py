"""A grid of configs, each with a results folder of its own."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from omle_jax.core.errors import InputError
from omle_jax.experiments import folders
from omle_jax.experiments.cell_index import INDEX, Entry, Index, with_dotted_keys
from omle_jax.experiments.config.schema import Grid
from omle_jax.experiments.format_1 import as_begun
from omle_jax.experiments.results import PLOTS, Results, Scores, Stored
from omle_jax.io.files import complaints_about, read_text, write_whole

Folder = TypeVar("Folder", bound=Stored, covariant=True)

PICTURES = [f"{name}.{kind}" for name in (*PLOTS, "scores") for kind in ("png", "pdf")]
_WRITTEN = ("results.csv", "rounds.csv", "report.md", INDEX, *PICTURES, "cell-*")
_LOCK = ".omle-jax.lock"


@dataclass(frozen=True)
class Cell(Generic[Folder]):
    """One point of the grid. It has a folder, or else an error that kept it from starting."""

    name: str
    settings: dict[str, Any]
    seeds: list[int]
    results: Folder | None
    error: str | None = None

    @cached_property
    def outcomes(self) -> list[Scores]:
        """Read once, after the runs."""
        return self.results.outcomes() if self.results else []

    @cached_property
    def failures(self) -> dict[str, list[int]]:
        """The seeds that each error stopped."""
        if self.results is None:
            return {str(self.error): self.seeds}
        seeds: dict[str, list[int]] = {}
        for seed in self.results.unfinished():
            seeds.setdefault(
                self.results.error(seed) or "it has not finished, and its sweep resumes it", []
            ).append(seed)
        return seeds


def open_cells(grid: Grid, folder: Path) -> list[Cell[Results]]:
    """The grid's cells, in a folder that keeps those of earlier sweeps too."""
    for _, config in grid.points:
        config.check_imports()
    from filelock import FileLock  # which is slow to load, and of no use to a run

    folders.opened(folder, *_WRITTEN)
    # Or sweeps that start together would give one name to different cells.
    with complaints_about(folder), FileLock(folder / _LOCK):
        return _with_cells(grid.kept_in(folder), folder)


def _with_cells(grid: Grid, folder: Path) -> list[Cell[Results]]:
    held = folders.text_in(folder)
    before = Index.of(grid) if held is None else _index_for_more(folder, held, grid)
    index, names = before.grown(grid, folder)
    points, settings = dict(zip(names, grid.points, strict=True)), {c.name: c.settings for c in index.cells}
    if set(names) - {cell.name for cell in before.cells} and any(
        folders.is_format_1(folder / cell.name) for cell in before.cells
    ):
        raise InputError(
            f"{folder} was begun by release 0.1.0, whose defaults and random worlds differ."
            " It takes more seeds, but more cells need another --out"
        )

    def opened(name: str) -> Cell[Results]:
        swept, config = points[name]
        try:
            resolved = config.resolved()
        except InputError as error:
            return Cell(name, settings[name], config.seed_list, None, str(error))
        begun = as_begun(resolved, with_dotted_keys(grid.fixed | swept), folder / name)
        return Cell(name, settings[name], config.seed_list, Results(begun, folder / name))

    # The cells that are there may refuse, and so come before anything is written.
    cells = {name: opened(name) for name in names if (folder / name).exists()}
    _write_config(folder, grid.text, held if len(settings) > len(names) else None)
    index.write(folder)
    cells |= {name: opened(name) for name in names if name not in cells}
    stopped = {name: Entry(name, c.settings, c.error, c.seeds) for name, c in cells.items() if c.error}
    if stopped:
        msgspec.structs.replace(index, cells=[stopped.get(c.name, c) for c in index.cells]).write(folder)
    return [cells[name] for name in names]


def read_cells(folder: Path) -> list[Cell[Stored]]:
    """Every cell that the folder holds, with all its seeds."""

    def read(entry: Entry) -> Cell[Stored]:
        if not entry.is_in(folder):
            return Cell(entry.name, entry.settings, entry.seeds, None, entry.error)
        stored = Stored.whole(folder / entry.name)
        return Cell(entry.name, entry.settings, stored.config.seed_list, stored)

    return [read(entry) for entry in Index.read(folder).cells if entry.error or entry.is_in(folder)]


def is_sweep(folder: Path) -> bool:
    """Or else a run's. A folder of neither is refused."""
    if (held := folders.text_in(folder)) is None:
        raise InputError(f"{folder} is not a folder of results: it has no {folders.CONFIG}")
    return "sweep:" in held.splitlines()


def holds_part_of(grid: Grid, folder: Path) -> bool:
    """Whether the folder has this sweep, with no other cells or seeds."""
    try:
        index, names = Index.read(folder).grown(grid.kept_in(folder), folder)
        seeds = {name: set(point[1].seed_list) for name, point in zip(names, grid.points, strict=True)}
        held = (cell for cell in read_cells(folder) if cell.results)
        is_alike = index.cells[0].settings.keys() == grid.points[0][0].keys()
        return is_alike and all(set(cell.seeds) <= seeds.get(cell.name, set()) for cell in held)
    except InputError:
        return False


def _index_for_more(folder: Path, held: str, grid: Grid) -> Index:
    """A config with no index and no cells may be the user's own, which must not be replaced."""
    if held != grid.text and not ((folder / INDEX).exists() or any(folder.glob(f"cell-*/{folders.CONFIG}"))):
        raise folders.refusal(folder, held, grid.text)
    return Index.read(folder)


def _write_config(folder: Path, text: str, earlier: str | None) -> None:
    """The latest sweep. One that it does not cover is kept beside it."""
    if earlier not in (None, text):
        numbered = (folder / f"earlier-{number}.yaml" for number in itertools.count(1))
        path = next(path for path in numbered if not path.exists() or read_text(path) == earlier)
        write_whole(path, str(earlier).encode())
    write_whole(folder / folders.CONFIG, text.encode())
