"""From a YAML file and KEY=VALUE overrides to a config, with the place of any mistake."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

import msgspec
import yaml

from omle_jax.base.errors import InputError, suggest
from omle_jax.experiments.config import Config, Env, LearnerConfig
from omle_jax.io.files import read_text
from omle_jax.io.saved import SUFFIX
from omle_jax.learning.selectors import SELECTORS

_MOST_BYTES = 2**20
_ENVS = {env.__struct_config__.tag: env for env in get_args(Env)}
_SECTIONS = ("env", "learner")
_ALIASES = {"env": "env.name", "learner": "learner.name", "horizon": "env.horizon"}


def read_config(path: str | Path, overrides: Sequence[str] = ()) -> Config:
    """The config in a YAML file, or for a model file the one that hides it as the environment."""
    draft = _Draft(Path(path))
    if draft.path.suffix.lower() in (".pomdp", SUFFIX):
        draft.set("env", {"name": "file", "path": str(path)}, str(path))
    else:
        draft.read_file()
    for override in overrides:
        key, is_assignment, text = override.partition("=")
        place = f"argument '{override}'"
        if not is_assignment:
            raise InputError(f"{place}: expected KEY=VALUE, such as episodes=200 or env.alpha=0.1")
        node = _compose(text, place)
        draft.set(key.strip(), text if key == "env.path" else _value(node, place), place)
    return draft.checked()


class _Draft:
    """Values by dotted key, each with the place where it was given."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.values: dict[str, Any] = {}
        self.places: dict[str, str] = {}

    def set(self, key: str, value: Any, place: str) -> None:
        if key in _SECTIONS and isinstance(value, dict):  # a whole section replaces the one before
            self.values = {old: kept for old, kept in self.values.items() if not old.startswith(f"{key}.")}
            for inner, each in value.items():
                self.set(f"{key}.{inner}", each, place)
        elif key not in _SECTIONS or value is not None:
            key = _ALIASES.get(key, key)
            self.values[key], self.places[key] = value, place

    def read_file(self) -> None:
        root = _compose(read_text(self.path, _MOST_BYTES), str(self.path), in_lines=True)
        if not isinstance(root, yaml.MappingNode):
            raise InputError(
                f"{self.path}: expected a config, with lines such as 'env: {{name: lock}}', or a .pomdp file"
            )
        self._read_mapping(root, "")
        if isinstance(given := self.values.get("env.path"), str) and (self.path.parent / given).exists():
            self.values["env.path"] = str(self.path.parent / given)

    def _read_mapping(self, mapping: yaml.MappingNode, prefix: str) -> None:
        for name, node in mapping.value:
            place = f"{self.path}, line {name.start_mark.line + 1}"
            key = f"{prefix}{_value(name, place)}"
            if key in _SECTIONS and isinstance(node, yaml.MappingNode):
                self._read_mapping(node, f"{key}.")
            elif (known := _ALIASES.get(key, key)) in self.values:
                raise InputError(f"{place}: '{key}' is given twice, first at {self.places[known]}")
            else:
                self.set(key, _value(node, place), place)

    def checked(self) -> Config:
        if "env.name" not in self.values:
            raise InputError(f"{self.path}: env.name is missing; {suggest('', _ENVS)}")
        self._check_name("env.name", _ENVS)
        self._check_name("learner.name", SELECTORS)
        keys = [key for key in Config.__struct_fields__ if key not in _SECTIONS]
        keys += [f"env.{key}" for key in ("name", *_ENVS[self.values["env.name"]].__struct_fields__)]
        keys += [f"learner.{key}" for key in LearnerConfig.__struct_fields__]
        nested: dict[str, Any] = {section: {} for section in _SECTIONS}
        for key, value in self.values.items():
            section, _, name = key.rpartition(".")
            if key not in keys:
                raise InputError(f"{self.places[key]}: unknown key '{key}'; {_advice(key, keys)}")
            nested.get(section, nested)[name] = value
        try:
            # Not strict, because YAML reads 1e-3 as text.
            config = msgspec.convert(nested, Config, strict=False)
        except msgspec.ValidationError as error:
            raise self._located(str(error)) from None
        if hasattr(config.env, "path"):
            env = msgspec.structs.replace(config.env, path=str(Path(config.env.path).expanduser().absolute()))
            return msgspec.structs.replace(config, env=env)
        return config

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


def _advice(key: str, keys: list[str]) -> str:
    section, _, name = key.rpartition(".")
    misplaced = [known for known in keys if known.rpartition(".")[2] == name]
    if misplaced:
        return f"did you mean '{' or '.join(misplaced)}'?"
    siblings = [known.rpartition(".")[2] for known in keys if known.rpartition(".")[0] == section]
    return suggest(name, siblings if section else [*_SECTIONS, *siblings]) if siblings else suggest(key, keys)


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        # An alias can make a ten-line file hold a billion values, and a config has nothing worth sharing.
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(
                problem="aliases are not supported", problem_mark=self.peek_event().start_mark
            )
        return super().compose_node(parent, index)


def _compose(text: str, source: str, in_lines: bool = False) -> Any:
    try:
        return yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if in_lines and error.problem_mark else ""
        raise InputError(f"{source}{line}: this is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{source}: this is not valid YAML: {str(error).splitlines()[0]}") from None


def _value(node: Any, place: str) -> Any:
    try:
        return node and _Loader("").construct_document(node)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{place}: {getattr(error, 'problem', error)}") from None
