"""SARSOP's .policy file: vectors in XML, each for one value of the fully observed variables."""

from collections.abc import Iterator
from xml.parsers import expat

import numpy as np
from jaxtyping import Float, Int

from omle_jax.core.errors import InputError
from omle_jax.core.limits import check_size
from omle_jax.io.ownership import SIGNATURE
from omle_jax.io.solver_policies.fields import LineError, Sizes, index, numbers, spelled
from omle_jax.io.tokens import is_index
from omle_jax.planning.endless.vectors import Vectors

_CHILDREN = {
    "": ("Policy",),
    "Policy": ("AlphaVector",),
    "AlphaVector": ("Vector", "SparseVector"),
    "SparseVector": ("Entry",),
}


def xml_lines(actions: Int[np.ndarray, " K"], vectors: Float[np.ndarray, "K S"]) -> Iterator[bytes]:
    yield b'<?xml version="1.0" encoding="ISO-8859-1"?>\n<!-- %b -->\n' % SIGNATURE.encode()
    yield b'<Policy version="0.1" type="value">\n'
    yield b'<AlphaVector vectorLength="%d" numObsValue="1" numVectors="%d">\n' % vectors.shape[::-1]
    for action, vector in zip(actions, vectors, strict=True):
        yield b'<Vector action="%d" obsValue="0">%b</Vector>\n' % (action, spelled(vector))
    yield b"</AlphaVector> </Policy>\n"


def parse_xml(text: str, sizes: Sizes) -> Vectors:
    reader, parser = _Reader(sizes), expat.ParserCreate()  # ElementTree keeps no lines
    parser.StartElementHandler, parser.EndElementHandler = reader.opened, reader.closed
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = reader.text.append, _refuse_doctype
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise LineError(
            error.lineno, f"this is not well-formed XML: {expat.ErrorString(error.code)}"
        ) from None
    except InputError as error:
        raise LineError(parser.CurrentLineNumber, error) from None
    if not reader.vectors:
        raise InputError("the file has no vectors")
    return Vectors(np.array(reader.actions), np.array(reader.vectors), np.array(reader.observed))


def _refuse_doctype(*_: object) -> None:
    raise InputError("a DOCTYPE is refused, as its entities may be of any size: delete it")


class _Reader:
    def __init__(self, sizes: Sizes) -> None:
        self.sizes, self.open, self.width = sizes, [""], 0
        self.promised: int | None = None
        self.text: list[str] = []
        self.actions: list[int] = []
        self.observed: list[int] = []
        self.vectors: list[np.ndarray] = []

    def opened(self, tag: str, attributes: dict[str, str]) -> None:
        def count(name: str) -> int:
            if not is_index(word := attributes.get(name, "").strip()):
                raise InputError(f"<{tag}> needs a whole number as its {name}, not '{word[:40]}'")
            return int(word)

        if tag not in (known := _CHILDREN.get(self.open[-1], ())):
            raise InputError(
                f"expected {' or '.join(f'<{each}>' for each in known) or 'numbers'}, not <{tag}>"
            )
        self._words(self.open[-1])
        self.open.append(tag)
        if tag == "Policy" and attributes.get("type", "value") != "value":
            raise InputError(f"only the type 'value' is read, not '{attributes['type'][:40]}'")
        if tag == "AlphaVector":
            if self.width:
                raise InputError("<Policy> can hold only one <AlphaVector>")
            self.width, groups = count("vectorLength"), count("numObsValue")
            self.promised = count("numVectors") if "numVectors" in attributes else None
            if self.width * groups != self.sizes.states:
                raise InputError(
                    f"vectorLength × numObsValue is {self.width * groups:,}, but the model has"
                    f" {self.sizes.states:,} states"
                )
        if tag in _CHILDREN["AlphaVector"]:
            groups = self.sizes.states // self.width
            self.actions.append(self.sizes.action(str(count("action"))))
            self.observed.append(index(str(count("obsValue")), "obsValue", groups, "the file"))
            check_size("the vectors", len(self.actions), self.width)
            self.vectors.append(np.zeros(self.width))

    def closed(self, tag: str) -> None:
        words = self._words(self.open.pop())
        if tag == "Vector":
            self.vectors[-1] = numbers(words)
            if len(words) != self.width:
                raise InputError(f"the vector has {len(words):,} entries, but vectorLength is {self.width:,}")
        if tag == "Entry":
            if len(words) != 2:
                raise InputError(f"an <Entry> holds a state and a number, not '{' '.join(words)[:40]}'")
            self.vectors[-1][index(words[0], "state", self.width, "a vector")] = numbers(words[1:])[0]
        if tag == "AlphaVector" and self.promised not in (None, len(self.vectors)):
            raise InputError(f"numVectors is {self.promised:,}, but the file has {len(self.vectors):,}")

    def _words(self, holder: str) -> list[str]:
        words = "".join(self.text).split()
        self.text.clear()
        if words and holder in _CHILDREN:
            raise InputError(f"<{holder}> holds elements only, not '{words[0][:40]}'")
        return words
