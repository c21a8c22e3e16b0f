"""Which cell of a sweep's folder has which settings, as later sweeps add to them."""

import itertools
import json
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from omle_jax.core.errors import InputError
from omle_jax.experiments import folders
from omle_jax.experiments.config.reading import read_config, read_grid
from omle_jax.experiments.config.schema import Config, Grid
from omle_jax.io.files import read_text, write_whole
from omle_jax.io.yaml_text import as_yaml

INDEX = "cells.json"


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str  # of its folder
    settings: dict[str, Any]
    error: str | None = None  # which kept it from starting
    seeds: list[int] = []  # that the error stopped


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
        asked = Index.of(grid)
        held = [cell for cell in self.cells if (folder / cell.name / folders.CONFIG).exists()]
        if not held:
            return asked, [cell.name for cell in asked.cells]
        keys = list(dict.fromkeys([*held[0].settings, *asked.cells[0].settings]))
        (old_fixed, old_swept), (fixed, swept) = self._split(keys, asked), asked._split(keys, self)
        if old_fixed != fixed:
            raise folders.refusal(folder, as_yaml(old_fixed), as_yaml(fixed))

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


def _by_key(config: Config | Path) -> dict[str, Any]:
    """Every setting of a config, or of a cell's folder, with the defaults filled in."""
    if isinstance(config, Path):
        config = read_config(config / folders.CONFIG)
    else:
        with suppress(InputError):  # the cell will report it
            config = config.resolved()
    written = _as_json(config.as_written())
    inner = {f"{part}.{key}": each for part in ("env", "learner") for key, each in written[part].items()}
    return written | inner | {"learner": {"name": config.learner.name}}


def _as_json(values: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(msgspec.to_builtins(values)))


def _spelling(settings: dict[str, Any]) -> str:
    """The same for 1 and 1.0, and for any order of keys."""

    def number(text: str) -> float | int:
        return int(found) if (found := float(text)).is_integer() else found

    return json.dumps(json.loads(json.dumps(settings), parse_float=number), sort_keys=True)
