"""YAML as nodes, which know their lines, and with no aliases."""

import re
from typing import Any

import yaml

from omle_jax.core.errors import InputError

_INT, _FLOAT = "tag:yaml.org,2002:int", "tag:yaml.org,2002:float"
# As in YAML 1.2. PyYAML follows 1.1, in which 010 is 8, 1:30 is 90, and 08 and 1e-3 are text.
_NUMBERS = {
    _INT: r"[-+]?([0-9][0-9_]*|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)$",
    _FLOAT: r"([-+]?(([0-9][0-9_]*\.?[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF))|\.(nan|NaN|NAN))$",
}


class _Resolver(yaml.resolver.Resolver):
    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        tag = super().resolve(kind, value, implicit)
        if kind is not yaml.ScalarNode or not implicit[0]:
            return tag
        otherwise = self.DEFAULT_SCALAR_TAG if tag in _NUMBERS else tag
        return next((number for number, form in _NUMBERS.items() if re.match(form, value)), otherwise)


class _Loader(_Resolver, yaml.SafeLoader):
    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        # An alias can make a ten-line file hold a billion values, and a config has nothing worth sharing.
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(
                problem="aliases are not supported", problem_mark=self.peek_event().start_mark
            )
        return super().compose_node(parent, index)


def _whole_number(loader: _Loader, node: yaml.ScalarNode) -> int:
    digits = loader.construct_scalar(node).replace("_", "")
    return int(digits, 10 if digits.lstrip("+-").isdigit() else 0)


_Loader.add_constructor(_INT, _whole_number)


class _Dumper(_Resolver, yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def as_yaml(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def composed(text: str, source: str, in_lines: bool = False) -> yaml.Node | None:
    try:
        return yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if in_lines and error.problem_mark else ""
        raise InputError(f"{source}{line}: this is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{source}: this is not valid YAML: {str(error).splitlines()[0]}") from None


def value_of(node: yaml.Node | None, place: str) -> Any:
    try:
        return node and _Loader("").construct_document(node)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{place}: {getattr(error, 'problem', error)}") from None
