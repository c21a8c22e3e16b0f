"""What the command prints. Reports go to standard output, progress and warnings to standard error."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from omle_jax.cli.descriptions import Facts
from omle_jax.core.errors import InputError
from omle_jax.core.labels import shortened
from omle_jax.experiments.process import dropped_from_cache
from omle_jax.inference.tables import Model, built
from omle_jax.io.rows import Rows
from omle_jax.models.panels import printable
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.fitting.notes import UNCONVERGED

_NAMES_SHOWN = 12
_RUN_COLUMNS = {
    "seed": "",
    "regret": ".1f",
    "equilibrium_gap": ".4f",
    "values": ".4f",
    "final_value": ".4f",
    "mixture_value": ".4f",
    "seconds": ".1f",
}
_FIT_COLUMNS = {
    "states": "",
    "log_likelihood": ".2f",
    "parameters": "",
    "bic": ".2f",
    "held_out": ".2f",
    "converged": "",
}


def _console(stderr: bool = False) -> Console:
    # Names and paths are the user's text, never markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Bad input and warnings as one line each, with no traceback or source line."""

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if not dropped_from_cache(str(message)):
            warn(str(message))

    with warnings.catch_warnings():
        warnings.showwarning = show
        try:
            yield
        except InputError as error:
            typer.echo(f"error: {printable(str(error))}", err=True)
            raise typer.Exit(2) from None


@contextmanager
def progress(title: str, total: int, unit: str) -> Iterator[Callable[[int, str], None]]:
    """A bar, and the function that advances it and sets its status."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn(unit),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}"),
    )
    with Progress(*columns, console=_console(stderr=True)) as bar:
        task = bar.add_task(printable(title), total=total, status="compiling")
        try:
            yield lambda done, status: bar.update(task, advance=done, status=status)
        except ValueError:
            bar.remove_task(task)  # the error's message should stand alone
            raise


@contextmanager
def closing_gap(seconds: float) -> Iterator[Callable[[float, float], None]]:
    """A planner's bar, and the function that takes its bounds. Only a terminal shows it."""
    columns = TextColumn("planning"), BarColumn(), TimeElapsedColumn(), TextColumn("{task.fields[status]}")
    console = _console(stderr=True)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=seconds, status="")

        def update(lower: float, upper: float) -> None:
            status = f"{lower:.6g} to {upper:.6g}, gap {upper - lower:.3g}"
            bar.update(task, completed=min(bar.tasks[0].elapsed or 0, 0.999 * seconds), status=status)

        yield update


def warn(message: str) -> None:
    _console(stderr=True).print(f"warning: {printable(message)}", soft_wrap=True)


def warn_of_stop(message: str) -> None:
    """The process may end under a progress bar, which has hidden the cursor and taken over standard error."""
    console = _console(stderr=True)
    console.show_cursor()
    console.print(f"warning: {message}", soft_wrap=True)


def show(facts: Facts, as_json: bool) -> None:
    (show_json if as_json else _show_facts)(facts)


def show_json(facts: Facts) -> None:
    print(json.dumps(facts))


def show_tables(model: Model) -> None:
    show_text(str(built(model)))


def show_text(text: str) -> None:
    _console().print(f"\n{text}\n", soft_wrap=True)


def show_fit(facts: Facts, model: POMDP) -> None:
    if "fits" in facts:
        _show_rows(facts["fits"], _FIT_COLUMNS, bold=lambda row: row["bic"] == facts["bic"])
    show_tables(model)
    _show_facts({name: fact for name, fact in facts.items() if name != "fits"})
    if not facts["converged"]:
        warn(UNCONVERGED)


def show_run(facts: Facts) -> None:
    runs, optimum, bound = facts["runs"], facts["optimal_value"], facts["optimal_upper_bound"]
    shown = {name: form for name, form in _RUN_COLUMNS.items() if runs[0].get(name) is not None}
    if is_game := "values" in shown:
        del shown["final_value"]
    if has_opponents := is_game and "regret" in shown:
        del shown["equilibrium_gap"]
    medians = {name: np.median([run[name] for run in runs], axis=0).tolist() for name in shown} | {
        "seed": "median"
    }
    _show_rows([*runs, medians] if len(runs) > 1 else runs, shown, bold=lambda row: row is medians)
    console = _console()
    if optimum is None and "equilibrium_gap" not in shown:
        console.print("The truth is unknown, so the values are estimated by play.")
    elif is_game and optimum is not None:
        console.print(f"{'Maximin value' if has_opponents else 'Value of the game'}: {optimum:.4f}")
    elif not is_game:
        solved = sum(run["final_value"] >= optimum - 0.01 * abs(optimum) - 1e-9 for run in runs)
        proof = "" if f"{bound:.4f}" == f"{optimum:.4f}" else f" (the best found; at most {bound:.4f})"
        console.print(f"Optimal value: {optimum:.4f}{proof}")
        console.print(
            f"Solved, to within 1%: {solved} of {len(runs)} {'seed' if len(runs) == 1 else 'seeds'}"
        )
    if cut_off := runs[0].get("cut_off"):
        best = runs[0]["cut_off_optimum"]
        scores = "The mixture value is" if best is None else "Regret and mixture value are"
        console.print(
            f"The final value has no horizon. {scores} of episodes cut off after {cut_off} actions"
            + ("." if best is None else f", whose optimum is {best:.4f}."),
            soft_wrap=True,
        )
    console.print(f"Results: {facts['out']}", soft_wrap=True)


def show_table(rows: Rows, caption: str, folder: Path) -> None:
    table = Table(
        *(Column(str(name), justify="right", overflow="fold") for name in rows[0]), box=box.SIMPLE_HEAD
    )
    for row in rows[1:]:
        table.add_row(*(printable(str(cell)) for cell in row))
    _console().print(table)
    _console().print(caption, soft_wrap=True)
    _console().print(f"Results: {folder}", soft_wrap=True)


def _show_rows(rows: list[Facts], columns: dict[str, str], bold: Callable[[Facts], bool]) -> None:
    table = Table(*(Column(name.replace("_", " "), justify="right") for name in columns), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(
            *(_worded(row[name], form) for name, form in columns.items()), style="bold" if bold(row) else None
        )
    _console().print(table)


def _show_facts(facts: Facts) -> None:
    table = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, fact in facts.items():
        if name not in ("notes", "by_m") and (text := _worded(fact, ".8g")):
            table.add_row(name.replace("_", " "), text)
    _console().print(table)
    if "by_m" in facts:
        _show_revealing(facts["by_m"])
    for note in facts.get("notes", ()):
        warn(note)


def _show_revealing(steps: list[Facts]) -> None:
    table = Table(
        "m", Column("σ_S", justify="right"), Column("confused states", overflow="fold"), box=box.SIMPLE_HEAD
    )
    for step in steps:
        groups = [f"{{{_worded(group, '')}}}" for group in step["confused"]]
        table.add_row(str(step["m"]), f"{step['sigma']:.4g}", _worded(groups, ""))
    _console().print(table)
    if not any(step["sigma"] > 0 for step in steps):
        _console().print(f"No m up to {len(steps)} reveals the states, and no larger one was tried.")


def _worded(fact: object, form: str) -> str:
    if isinstance(fact, bool):
        return "yes" if fact else "no"
    if isinstance(fact, float):
        return format(fact, form)
    if isinstance(fact, tuple | list):
        each = (printable(_worded(item, form)) for item in fact[:_NAMES_SHOWN])
        each = (shortened(text) if text.startswith(("(", "{")) else text for text in each)  # of grids
        return ", ".join(each) + (", ..." if len(fact) > _NAMES_SHOWN else "")
    return "" if fact is None else str(fact)
