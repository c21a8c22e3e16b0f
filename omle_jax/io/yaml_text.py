"""YAML as nodes, which know their lines, and with no aliases."""

from typing import Any

import yaml

from omle_jax.core.errors import InputError


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        # An alias can make a ten-line file hold a billion values, and a config has nothing worth sharing.
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(
                problem="aliases are not supported", problem_mark=self.peek_event().start_mark
            )
        return super().compose_node(parent, index)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def as_yaml(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def composed(text: str, source: str, in_lines: bool = False) -> Any:
    try:
        return yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if in_lines and error.problem_mark else ""
        raise InputError(f"{source}{line}: this is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{source}: this is not valid YAML: {str(error).splitlines()[0]}") from None


def value_of(node: Any, place: str) -> Any:
    try:
        return node and _Loader("").construct_document(node)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{place}: {getattr(error, 'problem', error)}") from None
