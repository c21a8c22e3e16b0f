"""A user's own world or learner, which a config names as `module:NAME`."""

import functools
import importlib
import inspect
import os
import sys
import sysconfig
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from omle_jax.agents.algorithms import Algorithm
from omle_jax.core.errors import InputError, suggest


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and ":" in name


def imported_learner(name: str) -> str | Algorithm:
    """A built-in learner's name stays as it is."""
    if not is_import_path(name):
        return name
    if not isinstance(found := _imported("learner", name), Algorithm):
        raise InputError(f"the learner '{name}' must be an omle_jax.Algorithm, not a {type(found).__name__}")
    return found


def checked_world(name: str, options: dict[str, Any]) -> Any:
    """What the name stands for, if it takes these options."""
    found = _imported("world", name)
    parameters = _parameters(found)
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        for option in (option for option in options if option not in parameters):
            advice = suggest(option, parameters) if parameters else "it takes none"
            raise InputError(f"the world '{name}' has no argument '{option}'; {advice}")
    return found


def imported_world(name: str, options: dict[str, Any], offered: dict[str, Any]) -> Any:
    """The world, or what the function or class makes of `options` and of the `offered` that it names."""
    if not _is_factory(found := checked_world(name, options)):
        return found
    with _blaming(f"the world '{name}' cannot be made"):
        return found(**options | {key: each for key, each in offered.items() if key in _parameters(found)})


def world_defaults(name: str) -> dict[str, Any]:
    """Those of its function's defaults that a config can state."""
    defaults = {key: each.default for key, each in _parameters(_imported("world", name)).items()}
    return {
        key: each
        for key, each in defaults.items()
        if type(each) in (bool, int, float, str, type(None)) and key not in ("name", "key")
    }


def is_users(file: str) -> bool:
    """Whether it is neither ours, nor Python's, nor an installed package's."""
    path, others = Path(file), (Path(__file__).parents[2], Path(sysconfig.get_path("stdlib")))
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    return path.is_file() and not is_installed and not any(map(path.is_relative_to, others))


def described(error: Exception) -> str:
    """With the last line of the user's code that led to it."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(frame.filename)]
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"{kind}{error}" + "".join(f" ({Path(x.filename).name}, line {x.lineno})" for x in frames[-1:])


@contextmanager
def unedited_while_loading() -> Iterator[None]:
    """A file's digest is taken after its import, so an edit between the two would mislabel the results."""
    began, known = time.time(), set(sys.modules)
    yield
    for name in set(sys.modules) - known:
        file = str(getattr(sys.modules[name], "__file__", None))
        if os.path.isfile(file) and began < os.path.getctime(file) < time.time() and is_users(file):
            raise InputError(f"{file} was changed while it was being loaded: give the command again")


def imported_module(what: str, name: str) -> ModuleType:
    """That before the name's colon, which may lie in the current folder."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    with _blaming(f"the {what} '{name}' cannot be imported"):
        return importlib.import_module(name.partition(":")[0])


def _imported(what: str, name: str) -> Any:
    module = imported_module(what, name)
    with _blaming(f"the {what} '{name}' cannot be imported"):
        return functools.reduce(_member, name.partition(":")[2].split("."), module)


def _member(owner: object, name: str) -> Any:
    if not hasattr(owner, name):
        raise InputError(
            f"there is no '{name}'; {suggest(name, (each for each in dir(owner) if each[0] != '_'))}"
        )
    return getattr(owner, name)


def _is_factory(found: object) -> bool:
    """A model may be callable too."""
    return inspect.isroutine(found) or isinstance(found, type | functools.partial)


def _parameters(found: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(found).parameters if _is_factory(found) else {}
    except ValueError:  # one that is written in C may have no signature
        return inspect.signature(lambda **options: None).parameters


@contextmanager
def _blaming(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a user's code may raise anything
        raise InputError(f"{failure}: {described(error)}") from error
