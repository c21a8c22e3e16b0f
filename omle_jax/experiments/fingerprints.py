"""Digests of the user's files that a config names, by which a folder knows that they have changed."""

import ast
import functools
import hashlib
import importlib.util
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from omle_jax.experiments.config.imports import imported_module, is_import_path, is_users
from omle_jax.experiments.config.paths import sha256
from omle_jax.experiments.config.schema import Config
from omle_jax.experiments.dependence import needed_for, plain, statements_of
from omle_jax.io.files import complaints_about

MODEL_FILE, _WORLD, _LEARNER, _SIMULATOR = "model file", "world's code", "learner's code", "simulator's code"
NAMED_BY = {MODEL_FILE: "env.path", _WORLD: "env.name", _LEARNER: "learner.name", _SIMULATOR: "env.id"}


class _Module(NamedTuple):
    name: str
    file: str
    package: str  # from which its relative imports start


def digests(config: Config) -> dict[str, str]:
    found = file_digests(config)
    for what, name in ((_WORLD, config.env.as_written()["name"]), (_LEARNER, config.learner.name)):
        module = imported_module(what, name) if is_import_path(name) else None
        if module and (file := getattr(module, "__file__", None)):
            found[what] = code_digest(
                file, name.partition(":")[2].partition(".")[0], module.__package__ or ""
            )
    if modules := list(_modules(config.env.modules(), "")):
        found[_SIMULATOR] = _digest({}, modules)
    return found


def file_digests(config: Config) -> dict[str, str]:
    """Without those of code, which a process reads only once."""
    path = config.env.as_written().get("path")
    return {MODEL_FILE: sha256(path)} if isinstance(path, str) and os.path.isfile(path) else {}


def code_digest(file: str, name: str, package: str = "") -> str:
    """Of the statements of a module that `name` may depend on, and of the user's modules that it leads to.

    So a module can gain a second learner while the first one's results stay.
    """
    if (statements := _statements(file)) is None:
        return sha256(file)
    imports = [each for each in statements if isinstance(each, ast.Import | ast.ImportFrom)]
    own: list[ast.stmt] = [each for each in imports if any(_modules(_imported(each), package))]
    needed = needed_for(statements, name, own)
    return _digest({"": plain(needed)}, list(_modules([package, *_imported(*needed)], package)))


def _digest(parts: dict[str, str], modules: list[_Module]) -> str:
    """Of these parts, the modules, and all of the user's modules that they lead to."""
    for module in modules:
        if module.name not in parts:
            found = _statements(module.file)
            parts[module.name] = sha256(module.file) if found is None else plain(found)
            modules += _modules(_imported(*found or ()), module.package)
    return hashlib.sha256(ascii(sorted(parts.items())).encode()).hexdigest()


def _statements(file: str) -> list[ast.stmt] | None:
    with complaints_about(Path(file)):
        return _parsed(Path(file).read_bytes())


@functools.lru_cache(1024)  # each cell of a sweep asks
def _parsed(source: bytes) -> list[ast.stmt] | None:
    try:
        return list(statements_of(ast.parse(source)))
    except (SyntaxError, ValueError):  # a compiled module
        return None


def _imported(*statements: ast.stmt) -> Iterator[str]:
    """The names of the modules that they may import. What is taken from a package may be one."""
    for node in (node for each in statements for node in ast.walk(each)):
        match node:
            case ast.Import(names):
                yield from (each.name for each in names)
            case ast.ImportFrom(module, names, level):
                yield from ("." * level + ".".join(filter(None, (module, each.name))) for each in names)
            case ast.Assign([ast.Name("__all__")], ast.List(names) | ast.Tuple(names)):
                yield from (f".{each.value!s}" for each in names if isinstance(each, ast.Constant))


def _modules(names: Iterable[str], package: str) -> Iterator[_Module]:
    """The user's files that these imports run, found without running them."""
    for name in filter(None, names):
        with suppress(ImportError, ValueError):  # a relative import outside a package, or `__main__`
            top, *inner = importlib.util.resolve_name(name, package).split(".")
            spec, name = importlib.util.find_spec(top), top
            is_beside = top == package.partition(".")[0] != "omle_jax"  # even if that is installed
            while spec and (not spec.has_location or is_beside or is_users(spec.origin or "")):
                places = list(spec.submodule_search_locations or ())
                if spec.has_location and spec.origin:
                    yield _Module(name, spec.origin, name if places else name.rpartition(".")[0])
                if not inner:
                    break
                spec, name = PathFinder.find_spec(inner[0], places), f"{name}.{inner.pop(0)}"
