"""Rows of results as CSV, Markdown or LaTeX, in which a user's text stays text."""

import csv
import io
import json
import math
import re
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

Rows = Sequence[Sequence[object]]  # the first is the header

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"  # which pdfLaTeX has only in mathematics
_IN_LATEX = {sign: f"\\{sign}" for sign in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # which the end of the row before would take for its argument, as it would a star
    "*": "{*}",
    **{
        sign: f"${name}$"
        for sign, name in zip("≤≥≠≈∞−", [r"\le", r"\ge", r"\ne", r"\approx", r"\infty", r"-"], strict=True)
    },
}


def spread_out(row: Mapping[str, object]) -> dict[str, object]:
    """With a column for each number of a list, such as value_0 and value_1 for two players."""
    cells: dict[str, object] = {}
    for name, cell in row.items():
        if isinstance(cell, list | tuple):
            cells |= {f"{name}_{at}": each for at, each in enumerate(cell)}
        else:
            cells[name] = cell
    return cells


def csv_lines(records: Iterable[Mapping[str, object]]) -> Iterator[bytes]:
    """Under one header. That is known only after the last record, and till then they wait on disk."""
    header: dict[str, None] = {}
    with tempfile.TemporaryFile("w+", encoding="utf-8") as waiting:
        for record in records:
            header |= dict.fromkeys(record)
            print(json.dumps(record), file=waiting)
        waiting.seek(0)
        yield csv_text([list(header)]).encode()
        yield from (csv_text([list(map(json.loads(line).get, header))]).encode() for line in waiting)


def csv_text(rows: Rows) -> str:
    def cell(value: object) -> str:
        is_formula = isinstance(value, str) and value.startswith(_FORMULA_STARTS)
        return "'" * is_formula + _worded(value, ".9g")

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()


def markdown_text(rows: Rows) -> str:
    def line(row: Sequence[object]) -> str:
        cells = (" ".join(_worded(value, ".4g").split()) for value in row)
        return "| " + " | ".join(re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", cell) for cell in cells) + " |\n"

    return line(rows[0]) + "|---" * len(rows[0]) + "|\n" + "".join(map(line, rows[1:]))


def latex_text(rows: Rows, caption: str) -> str:
    """A table with the rules of booktabs. Columns of text are flush left."""

    def line(row: Sequence[object]) -> str:
        return " & ".join(_as_latex(_worded(value, ".4g")) for value in row) + r" \\"

    columns = ([_worded(value, "") for value in column[1:]] for column in zip(*rows, strict=True))
    sides = "".join("r" if all(re.match(r"-?\d|$", cell) for cell in each) else "l" for each in columns)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{_as_latex(caption)}}}"]
    lines += [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", line(rows[0]), r"\midrule", *map(line, rows[1:])]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def _as_latex(text: str) -> str:
    def spelled(sign: str) -> str:
        if sign in _GREEK:
            name = unicodedata.name(sign).split()[-1].replace("LAMDA", "LAMBDA")
            return rf"$\{name.title() if sign.isupper() else name.lower()}$"
        return _IN_LATEX.get(sign, sign if sign.isprintable() else "?")

    escaped = "".join(map(spelled, " ".join(text.split())))
    return re.sub(r"(?<![^ (])-(?=\d)", "$-$", re.sub("-(?=-)", "-{}", escaped))


def _worded(value: object, form: str) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else format(value, form)
    return "" if value is None else str(value)
