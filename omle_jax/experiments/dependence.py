"""Which statements of a module a name in it may depend on."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_LOOKUPS = {"globals", "vars", "eval", "exec", "__name__"}  # which reach a name without spelling it
_AS_A_SCRIPT = "__name__ == '__main__'"


def statements_of(module: ast.Module) -> Iterator[ast.stmt]:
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


def needed_for(statements: list[ast.stmt], name: str, own_imports: list[ast.stmt]) -> list[ast.stmt]:
    """All but the definitions that nothing leads to from `name`, or from a statement that defines nothing.

    What is imported from the user's other modules may change any variable, as the module's own functions may.
    """
    own = {each for statement in own_imports for each in _defined(statement)}
    imported = {name for each in statements if isinstance(each, _IMPORTS) for name in _defined(each)} - own
    functions = own | {each.name for each in statements if isinstance(each, ast.FunctionDef)}
    if not any(name in _defined(each) for each in statements):
        return statements

    def matters(statement: ast.stmt) -> bool:
        if not (defined := _defined(statement)) or defined & (used | own):
            return True
        if isinstance(statement, _DEFINITIONS):  # a user's decorator or base class may fill a registry
            return bool(_names([*statement.decorator_list, *getattr(statement, "bases", ())]) - imported)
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


def plain(node: object) -> Any:
    """Without docstrings, and without the empty fields in which versions of Python differ."""
    if isinstance(node, list):
        idle = [each for each in node if isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)]
        return [plain(each) for each in node if each not in idle]
    if not isinstance(node, ast.AST):
        return node
    return type(node).__name__, [
        (key, plain(each)) for key, each in ast.iter_fields(node) if each not in (None, [])
    ]
