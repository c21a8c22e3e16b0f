"""A config while its keys are gathered, which can name the place of any mistake."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, get_args

import msgspec
import yaml

from omle_jax.agents.algorithms import BETA_RULES, LEARNERS
from omle_jax.core.errors import InputError, suggest
from omle_jax.experiments.config.imports import is_import_path
from omle_jax.experiments.config.paths import located, with_paths
from omle_jax.experiments.config.schema import Config, LearnerConfig
from omle_jax.experiments.config.worlds import Env, Imported
from omle_jax.games.learning.learner import OF_GAMES_ALONE
from omle_jax.io.files import read_text
from omle_jax.io.yaml_text import composed, value_of

_MOST_BYTES = 2**20
_ENVS = {env.__struct_config__.tag: env for env in get_args(Env)}
_SECTIONS = ("env", "learner")
_GROUPS = (*_SECTIONS, "sweep")
SWEEP = "sweep."
AND = ", "  # between keys that are swept together
ALIASES = {"env": "env.name", "learner": "learner.name", "horizon": "env.horizon"}


class Draft:
    """Values and swept lists by dotted key, each with the place where it was given."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.values: dict[str, Any] = {}
        self.swept: dict[str, list[Any]] = {}
        self.places: dict[str, str] = {}

    def set(self, key: str, value: object, place: str) -> None:
        if key in _GROUPS and isinstance(value, dict):  # a whole section replaces the one before
            self.values = {old: kept for old, kept in self.values.items() if not old.startswith(f"{key}.")}
            for inner, each in value.items():
                self.set(f"{key}.{inner}", each, place)
        elif key.startswith(SWEEP):
            self._sweep(key.removeprefix(SWEEP), value, place)
        elif key == "sweep" and value is not None:
            raise InputError(f"{place}: sweep takes keys, each with a list: 'env.alpha: [0.1, 0.3]'")
        elif key not in _GROUPS or value is not None:
            key = ALIASES.get(key, key)
            self.values[key], self.places[key] = value, place

    def _sweep(self, key: str, values: object, place: str) -> None:
        if key in _SECTIONS and isinstance(values, dict):
            for inner, each in values.items():
                self._sweep(AND.join(f"{key}.{part.strip()}" for part in str(inner).split(",")), each, place)
        elif not isinstance(values, list) or not values:
            raise InputError(f"{place}: the swept key '{key}' needs a list of values, such as [1, 2]")
        elif "," in key:
            keys = [each.strip() for each in key.split(",")]
            if any(not isinstance(each, list) or len(each) != len(keys) for each in values):
                raise InputError(f"{place}: each entry of '{key}' needs a list of {len(keys)} values")
            keys = list(map(_swept_key, keys, zip(*values, strict=True)))
            self._check_unswept(keys, place)
            self.swept[AND.join(keys)] = values
            self.places |= {SWEEP + each: place for each in (*keys, AND.join(keys))}
        else:
            self._check_unswept([key := _swept_key(key, values)], place)
            self.swept[key], self.places[SWEEP + key] = values, place

    def _check_unswept(self, keys: list[str], place: str) -> None:
        """A list may replace one for the same keys. In two different lists, a key would lose values."""
        others = [key for group in self.swept if group != AND.join(keys) for key in group.split(AND)]
        for key in (key for key in keys if (keys + others).count(key) > 1):
            raise InputError(f"{place}: '{key}' is swept twice")

    def drop_replaced(self) -> None:
        """A swept section takes the place of one that has a name."""
        for section in _SECTIONS:
            if any(section in keys.split(AND) for keys in self.swept) and f"{section}.name" in self.values:
                self.set(section, {}, "")

    def at(self, settings: dict[str, Any]) -> "Draft":
        """One cell of the sweep. Whole sections go in first, so that single keys hold within them."""
        cell = Draft(self.path)
        swept = [(key, value, self.places[SWEEP + key]) for key, value in settings.items()]
        for given in (each for each in swept if each[0] in _SECTIONS):
            cell.set(*given)
        for key, value in self.values.items():
            if key in cell.values:
                raise InputError(
                    f"{self.places[key]}: '{key}' is also set by the sweep, at {cell.places[key]}"
                )
            cell.set(key, value, self.places[key])
        for given in (each for each in swept if each[0] not in _SECTIONS):
            cell.set(*given)
        return cell

    def read_file(self) -> None:
        root = composed(read_text(self.path, _MOST_BYTES), str(self.path), in_lines=True)
        if not isinstance(root, yaml.MappingNode):
            raise InputError(
                f"{self.path}: expected a config, with lines such as 'env: {{name: lock}}', or a model file"
            )
        self._read_mapping(root, "")

    def _read_mapping(self, mapping: yaml.MappingNode, prefix: str) -> None:
        for name, node in mapping.value:
            place = f"{self.path}, line {name.start_mark.line + 1}"
            if isinstance(name, yaml.SequenceNode):
                raise InputError(f"{place}: write keys that are swept together without brackets: 'a, b: ...'")
            key = f"{prefix}{value_of(name, place)}"
            if key in _GROUPS and isinstance(node, yaml.MappingNode):
                self._read_mapping(node, f"{key}.")
            elif (known := ALIASES.get(key, key)) in self.places:
                raise InputError(f"{place}: '{key}' is given twice, first at {self.places[known]}")
            else:
                self.set(key, anchored(key, value_of(node, place), self.path.parent), place)

    def checked(self) -> Config:
        if "env.name" not in self.values:
            raise InputError(f"{self.path}: env.name is missing; {suggest('', _ENVS)}")
        if not (is_own := is_import_path(self.values["env.name"])):
            self._check_name("env.name", _ENVS)
        if not is_import_path(self.values.get("learner.name")):
            self._check_name("learner.name", [*LEARNERS, *OF_GAMES_ALONE])
        if isinstance(self.values.get("learner.beta"), str):
            self._check_name("learner.beta", BETA_RULES)
        keys = [key for key in Config.__struct_fields__ if key not in _SECTIONS]
        if is_own:  # its function checks them
            keys += [key for key in self.values if key.rpartition(".")[0] == "env"]
        else:
            keys += [f"env.{key}" for key in ("name", *_ENVS[self.values["env.name"]].__struct_fields__)]
        keys += [f"learner.{key}" for key in LearnerConfig.__struct_fields__]
        nested: dict[str, Any] = {section: {} for section in _SECTIONS}
        for key, value in self.values.items():
            section, _, name = key.rpartition(".")
            if key not in keys:
                raise InputError(f"{self.places[key]}: unknown key '{key}'; {_advice(key, keys)}")
            nested.get(section, nested)[name] = value
        if is_own:
            nested["env"] = Imported.fields_of(nested["env"])
        try:
            # Not strict, so that 1e3 is a count.
            return msgspec.convert(nested, Config, strict=False)
        except msgspec.ValidationError as error:
            raise self._located(str(error)) from None

    def _check_name(self, key: str, known: Iterable[str]) -> None:
        if key in self.values and (name := f"{self.values[key]!s:.60}") not in known:
            raise InputError(f"{self.places[key]}: unknown {key} '{name}'; {suggest(name, known)}")

    def _located(self, message: str) -> InputError:
        complaint, _, where = message.partition(" - at `$.")
        key = re.split(r"[`\[]", where)[0]
        if key not in self.values:
            return InputError(f"{self.path}: {key}: {complaint.lower()}")
        return InputError(
            f"{self.places[key]}: {key} cannot be {self.values[key]!r:.60}: {complaint.lower()}"
        )


def _swept_key(key: str, values: Iterable[object]) -> str:
    """`env` stands for `env.name`, unless its values are whole sections."""
    return key if any(isinstance(each, dict) for each in values) else ALIASES.get(key, key)


def _advice(key: str, keys: list[str]) -> str:
    section, _, name = key.rpartition(".")
    misplaced = [known for known in keys if known.rpartition(".")[2] == name]
    if misplaced:
        return f"did you mean '{' or '.join(misplaced)}'?"
    siblings = [known.rpartition(".")[2] for known in keys if known.rpartition(".")[0] == section]
    return suggest(name, siblings if section else [*_GROUPS, *siblings]) if siblings else suggest(key, keys)


def anchored(key: str, value: object, folder: Path) -> object:
    """The value with each model file's path made absolute."""
    return with_paths(value, partial(located, folder), key)
