"""Digests of the user's files that a config names, by which a folder knows that they have changed."""

import ast
import functools
import hashlib
import importlib.util
import os
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from omle_jax.experiments.config.imports import is_users, module_of
from omle_jax.experiments.config.paths import sha256
from omle_jax.experiments.config.schema import Config
from omle_jax.experiments.dependence import needed_for, plain, statements_of
from omle_jax.io.files import complaints_about

MODEL_FILE, _WORLD, _LEARNER = "model file", "world's code", "learner's code"
NAMED_BY = {MODEL_FILE: "env.path", _WORLD: "env.name", _LEARNER: "learner.name"}
_ALL, _NONE = "*", ""  # of a module's names


class _Use(NamedTuple):
    file: str
    package: str  # from which its relative imports start
    name: str


def digests(config: Config) -> dict[str, str]:
    env = config.env.as_written()
    is_file = isinstance(path := env.get("path"), str) and os.path.isfile(path)
    found = {MODEL_FILE: sha256(env["path"])} if is_file else {}
    for what, name in ((_WORLD, env["name"]), (_LEARNER, config.learner.name)):
        module = module_of(what, name)
        if module and (file := getattr(module, "__file__", None)):
            found[what] = code_digest(
                file, name.partition(":")[2].partition(".")[0], module.__package__ or ""
            )
    return found


def code_digest(file: str, name: str, package: str = "") -> str:
    """Of the statements that `name` may depend on, in its module and in the user's others.

    So a module can gain a second learner while the first one's results stay.
    """
    parts, uses = set(), [_Use(file, package, name)]
    for use in uses:
        with complaints_about(path := Path(use.file)):
            part, imports = _read(path.read_bytes(), use.name)
        parts.add(part)
        for module, wanted in imports:
            uses += [each for each in _uses(module, wanted, use.package) if each not in uses]
    return hashlib.sha256(b"".join(sorted(parts))).hexdigest()


@functools.lru_cache(1024)
def _read(source: bytes, name: str) -> tuple[bytes, list[tuple[str, str]]]:
    """What `name` may depend on, without comments and layout; and each module and name that is imported."""
    try:
        statements = list(statements_of(ast.parse(source)))
    except (SyntaxError, ValueError):  # a compiled module
        return source, []
    needed = needed_for(statements, name)
    imports = [(module, _NONE) for each in statements for module, _ in _imported(each)]
    imports += [pair for each in needed for node in ast.walk(each) for pair in _imported(node)]
    return "".join(map(ascii, plain(needed))).encode(), imports


def _imported(node: ast.AST) -> list[tuple[str, str]]:
    if isinstance(node, ast.Import):
        return [(each.name, _ALL) for each in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    module = "." * node.level + (node.module or "")
    names = [(module, each.name) for each in node.names]
    return names + [(module + "." * bool(node.module) + name, _ALL) for _, name in names]  # or a submodule


def _uses(module: str, name: str, package: str) -> Iterator[_Use]:
    """The user's files that an import runs, found without running them."""
    with suppress(ImportError, ValueError):  # an optional import that is absent, or `__main__`
        top, *inner = importlib.util.resolve_name(module, package).split(".")
        spec = importlib.util.find_spec(top)
        while spec is not None:
            if spec.has_location and spec.origin:
                if not is_users(spec.origin) and (top != package.partition(".")[0] or top == "omle_jax"):
                    return
                yield _Use(spec.origin, spec.parent or "", _NONE if inner else name)
            places = list(spec.submodule_search_locations or ())
            spec = PathFinder.find_spec(f"{spec.name}.{inner.pop(0)}", places) if inner else None
