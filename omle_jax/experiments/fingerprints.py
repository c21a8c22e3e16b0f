"""Digests of the user's files that a config names, by which a folder knows that they have changed."""

import ast
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from omle_jax.experiments.config.imports import module_file
from omle_jax.experiments.config.paths import sha256
from omle_jax.experiments.config.schema import Config
from omle_jax.io.files import complaints_about

MODEL_FILE, _WORLD, _LEARNER = "model file", "world's code", "learner's code"
NAMED_BY = {MODEL_FILE: "env.path", _WORLD: "env.name", _LEARNER: "learner.name"}

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_LOOKUPS = {"globals", "vars", "eval", "exec", "__name__"}  # which reach a name without spelling it
_AS_A_SCRIPT = "__name__ == '__main__'"


def digests(config: Config) -> dict[str, str]:
    env = config.env.as_written()
    is_file = isinstance(path := env.get("path"), str) and os.path.isfile(path)
    found = {MODEL_FILE: sha256(env["path"])} if is_file else {}
    for what, name in ((_WORLD, env["name"]), (_LEARNER, config.learner.name)):
        if file := module_file(what, name):
            found[what] = code_digest(Path(file), name.partition(":")[2].partition(".")[0])
    return found


def code_digest(file: Path, name: str) -> str:
    """Of the statements of a module that `name` may depend on, without their comments and layout.

    So a module can gain a second learner while the first one's results stay.
    """
    try:
        with complaints_about(file):
            module = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # a compiled module
        return sha256(file)
    return hashlib.sha256(ascii(_plain(_needed(list(_statements(module)), name))).encode()).hexdigest()


def _statements(module: ast.Module) -> Iterator[ast.stmt]:
    """Those that an import runs, with one for each imported name."""
    for each in module.body:
        if isinstance(each, ast.Import):
            yield from (ast.Import([name]) for name in each.names)
        elif isinstance(each, ast.ImportFrom):
            yield from (ast.ImportFrom(each.module, [name], each.level) for name in each.names)
        elif isinstance(each, ast.If) and ast.unparse(each.test) == _AS_A_SCRIPT:
            yield from each.orelse
        else:
            yield each


def _needed(statements: list[ast.stmt], name: str) -> list[ast.stmt]:
    """All but the definitions that nothing leads to from `name`, or from a statement that defines nothing."""
    imported = {own for each in statements if isinstance(each, _IMPORTS) for own in _defined(each)}
    functions = {each.name for each in statements if isinstance(each, ast.FunctionDef)}
    if not any(name in _defined(each) for each in statements):
        return statements

    def matters(statement: ast.stmt) -> bool:
        if not (own := _defined(statement)) or own & used:
            return True
        if isinstance(statement, _DEFINITIONS):  # a decorator of the module's own may fill a registry
            return bool(_names(statement.decorator_list) - imported)
        return bool(_changed(statement) & used - imported or _called(statement) & functions)

    used = {name}
    while True:
        kept = list(filter(matters, statements))
        if (names := _names(kept)) <= used:
            return statements if used & _LOOKUPS else kept
        used |= names


def _defined(statement: ast.stmt) -> set[str]:
    """No names for a statement that does something else, such as setting an attribute."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, _IMPORTS):
        return {each.asname or each.name.partition(".")[0] for each in statement.names} - {"*"}
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        if all(isinstance(each, ast.Name) for each in targets):
            return _names(targets)
    return set()


def _changed(statement: ast.stmt) -> set[str]:
    """The variables whose methods it calls, such as a generator that it draws from."""
    calls = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
    return _names(each.value for each in calls if isinstance(each, ast.Attribute))


def _called(statement: ast.stmt) -> set[str]:
    """The names that it calls. A function of the module's own may change any of its variables."""
    return _names(node.func for node in ast.walk(statement) if isinstance(node, ast.Call))


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for each in nodes for node in ast.walk(each) if isinstance(node, ast.Name)}


def _plain(node: object) -> object:
    """Without docstrings, and without the empty fields in which versions of Python differ."""
    if isinstance(node, list):
        idle = [each for each in node if isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)]
        return [_plain(each) for each in node if each not in idle]
    if not isinstance(node, ast.AST):
        return node
    return type(node).__name__, [
        (key, _plain(each)) for key, each in ast.iter_fields(node) if each not in (None, [])
    ]
