"""Which cell of a sweep's folder has which settings, as later sweeps add to them."""

import itertools
import json
from collections import defaultdict, deque
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from omle_jax.core.errors import InputError
from omle_jax.experiments import folders
from omle_jax.experiments.config.paths import name_of, with_paths
from omle_jax.experiments.config.reading import read_config, read_grid
from omle_jax.experiments.config.schema import Config, Grid
from omle_jax.experiments.fingerprints import MODEL_FILE, NAMED_BY, digests
from omle_jax.io.files import read_text, write_whole
from omle_jax.io.yaml_text import as_yaml

INDEX = "cells.json"
_TO_SWEEP = "add cells with 'sweep.KEY=[VALUE]', or "


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str  # of its folder
    settings: dict[str, Any]
    error: str | None = None  # which kept it from starting
    seeds: list[int] = []  # that the error stopped

    def is_in(self, folder: Path) -> bool:
        """Not if it could not start, or has been deleted."""
        return (folder / self.name / folders.CONFIG).exists()


class Index(msgspec.Struct, frozen=True):
    fixed: dict[str, Any]  # the keys that were given to all the cells
    cells: list[Entry]

    @classmethod
    def of(cls, grid: Grid) -> "Index":
        digits = len(str(len(grid.points) - 1))
        cells = [Entry(f"cell-{at:0{digits}}", _as_json(point[0])) for at, point in enumerate(grid.points)]
        return cls(_as_json(grid.fixed), cells)

    @classmethod
    def read(cls, folder: Path) -> "Index":
        if not (path := folder / INDEX).exists():  # then the folder has had one sweep
            return cls.of(read_grid(folder / folders.CONFIG))
        try:
            return msgspec.convert(json.loads(read_text(path)), cls)
        except (json.JSONDecodeError, msgspec.ValidationError) as error:
            raise InputError(f"{path}: this file is damaged: {error}") from None

    def write(self, folder: Path) -> None:
        write_whole(folder / INDEX, json.dumps(msgspec.to_builtins(self), indent=1).encode())

    def grown(self, grid: Grid, folder: Path) -> tuple["Index", list[str]]:
        """With the grid's cells too, and the names of those. A key that only one sweeps is swept in all."""
        index, names = self._moved(grid, folder)._joined(grid, folder)
        index._check_comparable(dict(zip(names, (point[1] for point in grid.points), strict=True)), folder)
        return index, names

    def _files(self, cell: Entry) -> dict[str, str]:
        """What its settings call its model file, its world and its learner."""
        given = with_dotted_keys(self.fixed | cell.settings)
        return {what: str(given[key]) for what, key in NAMED_BY.items() if key in given}

    def _check_comparable(self, asked: dict[str, Config], folder: Path) -> None:
        """A name in the report must stand for one content, also in the cells that are not asked for."""
        configs = {tuple(self._files(c).items()): asked[c.name] for c in self.cells if c.name in asked}
        present: dict[tuple[str, str], str] = {}
        for files, config in configs.items():
            found = digests(config)
            present |= {(what, name): found[what] for what, name in files if what in found}
        for cell in (cell for cell in self.cells if cell.is_in(folder)):
            shared = {file[0]: present[file] for file in self._files(cell).items() if file in present}
            folders.check_comparable(folder / cell.name, shared)

    def _moved(self, grid: Grid, folder: Path) -> "Index":
        """With the grid's path for each model file of the same name and content."""
        asked = Index.of(grid)
        configs = {
            path: config
            for cell, (_, config) in zip(asked.cells, grid.points, strict=True)
            if (path := asked._files(cell).get(MODEL_FILE))
        }
        present = {(name_of(path), digests(config).get(MODEL_FILE)): path for path, config in configs.items()}
        moves = {}
        for cell in self.cells:
            if (path := self._files(cell).get(MODEL_FILE)) and path not in configs:
                digest = folders.digests_in(folders.text_in(folder / cell.name) or "").get(MODEL_FILE, "")
                if found := present.get((name_of(path), digest)):
                    moves[path] = found
        moved = partial(with_paths, change=lambda path: moves.get(path, path))
        cells = [msgspec.structs.replace(cell, settings=moved(cell.settings)) for cell in self.cells]
        return Index(moved(self.fixed), cells)

    def _joined(self, grid: Grid, folder: Path) -> tuple["Index", list[str]]:
        asked = Index.of(grid)
        held = [cell for cell in self.cells if cell.is_in(folder)]
        if not held:
            return asked, [cell.name for cell in asked.cells]
        keys = list(dict.fromkeys([*held[0].settings, *asked.cells[0].settings]))
        (old_fixed, old_swept), (fixed, swept) = self._split(keys, asked), asked._split(keys, self)
        if old_fixed != fixed:
            raise folders.refusal(folder, as_yaml(old_fixed), as_yaml(fixed), _TO_SWEEP)

        def widened(cell: Entry, given: dict[str, Any], config: Config | Path) -> dict[str, Any]:
            known = given | cell.settings
            defaults = {} if set(keys) <= set(known) else _by_key(config)
            return {key: known.get(key, defaults.get(key)) for key in keys}

        old = {cell.name: widened(cell, old_swept, folder / cell.name) for cell in held}
        points = zip(asked.cells, grid.points, strict=True)
        new = self._named([widened(cell, swept, point[1]) for cell, point in points], old)
        cells = new if old.keys() <= new.keys() else old | new
        return Index(fixed, list(itertools.starmap(Entry, cells.items()))), list(new)

    def _split(self, keys: list[str], other: "Index") -> tuple[dict[str, Any], dict[str, Any]]:
        """What stays fixed where these keys are swept, and its values for those of them that it fixed."""
        fixed: dict[str, Any] = {}
        swept: dict[str, Any] = {}
        for key, value in sorted(self.fixed.items()):
            section, _, name = key.partition(".")
            if key in keys:
                swept[key] = value
            elif section in keys and section not in self.cells[0].settings and key not in other.fixed:
                swept.setdefault(section, {})[name] = value
            elif key != "seeds":
                fixed[key] = value
        return fixed, swept

    def _named(self, points: list[dict[str, Any]], old: dict[str, Any]) -> dict[str, Any]:
        """A point has the name that its settings had before, or else the next number."""
        names: dict[str, deque[str]] = defaultdict(deque)
        for name, settings in ({cell.name: cell.settings for cell in self.cells} | old).items():
            names[_spelling(settings)].append(name)
        taken = {cell.name for cell in self.cells}
        digits = min(len(name.removeprefix("cell-")) for name in taken)
        free = (name for at in itertools.count() if (name := f"cell-{at:0{digits}}") not in taken)
        return {
            known.popleft() if (known := names[_spelling(settings)]) else next(free): settings
            for settings in points
        }


def with_dotted_keys(values: dict[str, Any]) -> dict[str, Any]:
    sections = (part for part in ("env", "learner") if isinstance(values.get(part), dict))
    return {f"{part}.{key}": each for part in sections for key, each in values[part].items()} | values


def _by_key(config: Config | Path) -> dict[str, Any]:
    """Every setting of a config, or of a cell's folder, with the defaults filled in."""
    if isinstance(config, Path):
        config = read_config(config / folders.CONFIG)
    else:
        with suppress(InputError):  # the cell will report it
            config = config.resolved()
    return with_dotted_keys(_as_json(config.as_written())) | {"learner": {"name": config.learner.name}}


def _as_json(values: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(msgspec.to_builtins(values)))


def _spelling(settings: dict[str, Any]) -> str:
    """The same for 1 and 1.0, and for any order of keys."""

    def number(text: str) -> float | int:
        return int(found) if (found := float(text)).is_integer() else found

    return json.dumps(json.loads(json.dumps(settings), parse_float=number), sort_keys=True)
