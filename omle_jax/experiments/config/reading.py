"""From a YAML file and KEY=VALUE overrides to a config, or to a grid of them."""

import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from omle_jax.core.errors import InputError, suggest
from omle_jax.experiments.config.draft import ALIASES, AND, SWEEP, Draft, anchored
from omle_jax.experiments.config.schema import MAX_CELLS, Config, Grid
from omle_jax.io.formats import OPENSPIEL, WORLD_SUFFIXES
from omle_jax.io.yaml_text import composed, value_of


def read_config(path: str | Path, overrides: Sequence[str] = ()) -> Config:
    """The config in a YAML file, or for a model file the one that hides it as the environment."""
    draft = _drafted(Path(path), overrides)
    for key in draft.swept:
        raise InputError(f"{draft.places[SWEEP + key]}: a config with a sweep is run by 'omle-jax sweep'")
    return draft.checked()


def read_grid(path: str | Path, overrides: Sequence[str] = ()) -> Grid:
    """A config for each combination of the lists under `sweep`. The last key varies fastest."""
    draft = _drafted(Path(path), overrides)
    if not draft.swept:
        raise InputError(
            f"{path}: there is nothing to sweep: give an argument 'sweep.KEY=[VALUE, ...]',"
            " or in the file add 'sweep:', and under it 'KEY: [VALUE, ...]'"
        )
    if (cells := math.prod(map(len, draft.swept.values()))) > MAX_CELLS:
        raise InputError(f"{path}: the sweep has {cells:,} cells; the limit is {MAX_CELLS:,}")
    combinations = (_settings(draft.swept, each) for each in itertools.product(*draft.swept.values()))
    points = [(settings, draft.at(settings).checked()) for settings in combinations]
    fixed = {key: draft.values[key] for key in sorted(draft.values) if key not in points[0][0]}
    return Grid(points, fixed, draft.swept)


def _settings(swept: Iterable[str], values: Sequence[Any]) -> dict[str, Any]:
    """A cell's value for each key, also of those that are swept together."""
    settings: dict[str, Any] = {}
    for keys, value in zip(swept, values, strict=True):
        settings |= dict(zip(keys.split(AND), value if AND in keys else [value], strict=True))
    return settings


def read_assignments(arguments: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value, _ in map(_assignment, arguments)}


def _assignment(argument: str) -> tuple[str, Any, str]:
    """The key, value and place of a KEY=VALUE."""
    (key, is_assignment, text), place = argument.partition("="), f"argument '{argument}'"
    if not is_assignment:
        raise InputError(f"{place}: expected KEY=VALUE, such as episodes=200 or env.alpha=0.1")
    return key.strip(), text if key == "env.path" else value_of(composed(text, place), place), place


def _drafted(path: Path, overrides: Sequence[str]) -> Draft:
    draft = Draft(path)
    if str(path).startswith(OPENSPIEL):
        draft.set("env", {"name": "openspiel", "id": str(path).removeprefix(OPENSPIEL)}, str(path))
    elif path.suffix.lower() in WORLD_SUFFIXES:
        draft.set("env", anchored("env", {"name": "file", "path": str(path)}, Path()), str(path))
    else:
        draft.path = path if path.is_file() or path.suffix else _bundled(path)
        draft.read_file()
        draft.drop_replaced()
    for key, value, place in map(_assignment, overrides):
        for fixed in (key, ALIASES.get(key, key), key.removesuffix(".name")):
            draft.swept.pop(fixed, None)
            for keys in (keys for keys in draft.swept if fixed in keys.split(AND)):
                raise InputError(
                    f"{place}: '{key}' cannot be fixed, as '{keys}' are swept together:"
                    f" give them a shorter list, as 'sweep.{keys}=[[...]]'"
                )
        draft.set(key, anchored(key, value, Path()), place)
        draft.drop_replaced()
    return draft


def _bundled(name: Path) -> Path:
    """A wheel holds the configs inside the package, and a checkout beside it."""
    folders = (folder / "configs" for folder in Path(__file__).parents[2:4])
    folder = next(folder for folder in folders if folder.is_dir())
    known = {
        path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.yaml"))
    }
    if name.as_posix() not in known:
        raise InputError(
            f"{name} is not a file, a bundled config or {OPENSPIEL}NAME;"
            f" {suggest(name.as_posix(), known, len(known))}"
        )
    return known[name.as_posix()]
