"""Reading SARSOP's .pomdpx format: variables and their tables, in XML."""

import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from omle_jax.core.errors import ROW_SUM_TOLERANCE, InputError, suggest
from omle_jax.core.limits import MAX_REWARD, MAX_TABLE_ENTRIES, check_size
from omle_jax.io.factored import Factor, FactoredModel, Variable
from omle_jax.io.tokens import is_index, is_number
from omle_jax.models.pomdp import POMDP
from omle_jax.models.sparse import SparsePOMDP

_PREFIXES = {"StateVar": "s", "ObsVar": "o", "ActionVar": "a"}  # of the values that NumValues counts
# The roles of the variables that each section gives, and of the parents that they may have.
_SECTIONS = {
    "InitialStateBelief": ("previous", ("previous",)),
    "StateTransitionFunction": ("current", ("action", "previous", "current")),
    "ObsFunction": ("observation", ("action", "current", "observation")),
    "RewardFunction": ("reward", ("action", "previous", "current", "observation")),
}
_MOST_AXES = 32  # of a NumPy array that is broadcast


def looks_like_pomdpx(opening: bytes) -> bool:
    return re.match(rb"(\xef\xbb\xbf)?\s*<", opening) is not None and b"<pomdpx" in opening


def pomdpx_model(text: str, path: str | Path) -> POMDP | SparsePOMDP:
    with _within(str(path)):
        try:
            root = ElementTree.fromstring(text, ElementTree.XMLParser(target=_PlainTree()))
        except ElementTree.ParseError as error:
            raise InputError(f"this is not well-formed XML: {error}") from None
        return _factored(root).flattened()


class _PlainTree(ElementTree.TreeBuilder):
    def doctype(self, name: str, public: str | None, system: str | None) -> None:
        raise InputError("a DOCTYPE is refused, as its entities may be of any size: delete it")


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _factored(root: Element) -> FactoredModel:
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # without a namespace
    if root.tag != "pomdpx":
        raise InputError(f"the outermost element is <{root.tag}>, not <pomdpx>")
    _children(root, ("Description", "Discount", "Variable", *_SECTIONS))
    words = _words(root, "Discount")
    if len(words) != 1 or not is_number(words[0]) or not 0 <= float(words[0]) <= 1:
        raise InputError(f"<Discount> must be a number from 0 to 1, not '{' '.join(words)[:40]}'")
    variables = _variables(_only(root, "Variable"))
    start, transition, emission, reward = (_factors(root, section, variables) for section in _SECTIONS)
    return FactoredModel(variables, start, transition, emission, reward, float(words[0]))


def _children(parent: Element, known: Collection[str]) -> list[Element]:
    for child in parent:
        if child.tag not in known:
            raise InputError(f"<{parent.tag}> cannot hold <{child.tag}>; {suggest(child.tag, known)}")
    return list(parent)


def _only(parent: Element, tag: str) -> Element:
    if len(found := parent.findall(tag)) != 1:
        raise InputError(f"<{parent.tag}> needs one <{tag}>, and has {len(found)}")
    return found[0]


def _words(parent: Element, tag: str) -> list[str]:
    _children(element := _only(parent, tag), ())
    return (element.text or "").split()


def _variables(declared: Element) -> dict[str, Variable]:
    variables: dict[str, Variable] = {}
    for element in _children(declared, (*_PREFIXES, "RewardVar")):
        roles = {
            "StateVar": {"vnamePrev": "previous", "vnameCurr": "current"},
            "ObsVar": {"vname": "observation"},
            "ActionVar": {"vname": "action"},
            "RewardVar": {"vname": "reward"},
        }[element.tag]
        known = (*roles, "fullyObs") if element.tag == "StateVar" else tuple(roles)
        for attribute in sorted(element.attrib.keys() - known):
            raise InputError(f"<{element.tag}> has no attribute {attribute}; {suggest(attribute, known)}")
        for attribute, role in roles.items():
            if not (name := element.get(attribute, "").strip()):
                raise InputError(f"<{element.tag}> needs the attribute {attribute}")
            if name in variables:
                raise InputError(f"two variables are named '{name}'")
            with _within(f"<{element.tag}> {name}"):
                variables[name] = _variable(element, role)
    for tag, role in (("StateVar", "current"), ("ActionVar", "action")):
        if not any(each.role == role for each in variables.values()):
            raise InputError(f"<Variable> needs at least one <{tag}>")
    return variables


def _variable(element: Element, role: str) -> Variable:
    if role == "reward":
        return Variable(role, 1, {}, "", False)
    if (seen := element.get("fullyObs", "false").strip()) not in ("true", "false", "1", "0"):
        raise InputError(f"fullyObs must be true or false, not '{seen}'")
    if len(given := _children(element, ("ValueEnum", "NumValues"))) != 1:
        raise InputError("it needs one <ValueEnum> or one <NumValues>")
    words, values = _words(element, given[0].tag), dict[str, int]()
    if given[0].tag == "ValueEnum":
        for position, word in enumerate(words):
            if word in ("*", "-") or values.setdefault(word, position) != position:
                raise InputError(f"'{word}' cannot name a value, as it has another meaning already")
        if not (count := len(values)):
            raise InputError("<ValueEnum> is empty")
    elif len(words) != 1 or not is_index(words[0]) or not (count := int(words[0])):
        raise InputError(f"<NumValues> must be a whole number from 1, not '{' '.join(words)[:40]}'")
    check_size("it", count)
    return Variable(role, count, values, _PREFIXES[element.tag], seen in ("true", "1"))


def _factors(root: Element, section: str, variables: dict[str, Variable]) -> list[Factor]:
    """A section's tables, each after those of its parents."""
    role = _SECTIONS[section][0]
    own = [name for name, each in variables.items() if each.role == role]
    if root.find(section) is None and role == "previous":
        return [
            Factor(section, (), (name,), np.ones(variables[name].size) / variables[name].size) for name in own
        ]
    if root.find(section) is None and not own:
        return []
    factors: list[Factor] = []
    for element in _children(_only(root, section), ["Func" if role == "reward" else "CondProb"]):
        place = f"<{section}>, <{element.tag}> of {element.findtext('Var', '').strip() or 'no variable'}"
        with _within(place):
            room = MAX_TABLE_ENTRIES - sum(each.table.size for each in factors)
            factors.append(_factor(element, section, place, variables, room))
    if role == "reward":
        return factors
    for name in own:
        if (count := sum(name in each.names for each in factors)) != 1:
            raise InputError(f"<{section}> needs one <CondProb> of {name}, and has {count}")
    ordered, waiting = [], set(own)
    while factors:
        if not (ready := [each for each in factors if waiting.isdisjoint(each.parents)]):
            raise InputError(f"<{section}>: the parents of {', '.join(sorted(waiting))} form a cycle")
        ordered += ready
        waiting -= {name for each in ready for name in each.names}
        factors = [each for each in factors if each.names[0] in waiting]
    return ordered


def _factor(element: Element, section: str, place: str, variables: dict[str, Variable], room: int) -> Factor:
    _children(element, ("Var", "Parent", "Parameter"))
    (role, parent_roles), names, parents = (
        _SECTIONS[section],
        _words(element, "Var"),
        _words(element, "Parent"),
    )
    parents = [] if parents == ["null"] else parents
    for tag, words, roles in (("Var", names or [""], (role,)), ("Parent", parents, parent_roles)):
        allowed = [name for name, each in variables.items() if each.role in roles]
        for word in words:
            if word not in allowed:
                choices = (
                    f"expected one of {', '.join(allowed[:12])}"
                    if word in variables
                    else suggest(word, allowed)
                )
                raise InputError(f"<{tag}> cannot be '{word}' here; {choices}")
    axes = parents + (names := [] if role == "reward" else names)
    if len(set(axes)) < len(axes) or len(axes) > _MOST_AXES:
        raise InputError(f"<Parent> and <Var> may name each variable once, and at most {_MOST_AXES} in all")
    if (kind := (parameter := _only(element, "Parameter")).get("type", "TBL").strip()) != "TBL":
        what = "decision diagrams (type DD)" if kind == "DD" else f"parameters of type '{kind}'"
        raise InputError(f"{what} are not read: give the <Parameter> as a table, of type TBL")
    check_size("its table", *(shape := [variables[name].size for name in axes]), limit=room)
    table, outcomes = np.zeros(shape), math.prod(shape[len(parents) :])
    for entry in _children(parameter, ["Entry"]):
        instance = _words(entry, "Instance")
        with _within(f"<Instance> {' '.join(instance)[:80]}"):
            if len(instance) != len(axes):
                raise InputError(f"it needs a value, * or - for each of: {' '.join(axes)}")
            where = tuple(
                _index(word, name, variables[name]) for word, name in zip(instance, axes, strict=True)
            )
            spans = [(word, size) for word, size in zip(instance, shape, strict=True) if word in ("*", "-")]
            values = _numbers(
                entry, role == "reward", [size for word, size in spans if word == "-"], outcomes
            )
            table[where] = values.reshape([size if word == "-" else 1 for word, size in spans])
    return Factor(place, tuple(parents), tuple(names), table)


def _index(word: str, name: str, variable: Variable) -> int | slice:
    if word in ("*", "-"):
        return slice(None)
    if word in variable.values:
        return variable.values[word]
    if variable.values:
        raise InputError(f"{name} has no value '{word[:40]}'; {suggest(word, variable.values)}")
    if is_index(number := word.removeprefix(variable.prefix)) and int(number) < variable.size:
        return int(number)
    first, last = variable.label(0), variable.label(variable.size - 1)
    raise InputError(f"{name} has no value '{word[:40]}': they run from {first} to {last}")


def _numbers(entry: Element, are_rewards: bool, shape: list[int], outcomes: int) -> np.ndarray:
    """An entry's numbers, with one for each combination of the values under its dashes."""
    _children(entry, ("Instance", tag := "ValueTable" if are_rewards else "ProbTable"))
    words = _words(entry, tag)
    if words == ["uniform"] and not are_rewards:
        return np.full(shape, 1 / outcomes)
    if words == ["identity"] and not are_rewards:
        if len(shape) != 2 or shape[0] != shape[1]:
            raise InputError("identity needs two dashes, for variables with equally many values")
        return np.eye(shape[0])
    for word in words:
        if not is_number(word):
            raise InputError(f"<{tag}> has '{word[:40]}', which is not a number")
    if len(values := np.array(words, float)) != math.prod(shape):
        raise InputError(f"<{tag}> has {len(values):,} numbers, and needs {math.prod(shape):,}")
    if are_rewards:
        for value in values[np.abs(values) > MAX_REWARD]:
            raise InputError(f"the reward is {value:g}; the limit is {MAX_REWARD:g} either way")
    else:
        for value in values[(values < 0) | (values > 1 + ROW_SUM_TOLERANCE)]:
            raise InputError(f"{value:g} is not a probability")
    return values
