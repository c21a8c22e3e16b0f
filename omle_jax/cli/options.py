"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from omle_jax.core.version import VERSION

Columns = dict[str, Any]  # the keywords of `read_log`

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of the report.")]
Level = Annotated[float, typer.Option(help="The confidence level, with --log.")]
At = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="The value of a model's covariate. Repeatable.")
]
Source = Annotated[
    Path,
    typer.Argument(
        metavar="CONFIG",
        help="A YAML config, a bundled one's name such as lock (a wrong one lists all),"
        " or a model or game to hide as the world.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Such as horizon=6, seeds=5, learner.name=greedy."),
]
Out = Annotated[Path | None, typer.Option(help="The folder for results.", show_default="runs/NAME")]
Tensorboard = Annotated[
    bool, typer.Option("--tensorboard", help="Write each round's metrics for TensorBoard, in the folder.")
]

Coordinator = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        help="Share the work and the folder with other processes: the address of process 0.",
    ),
]
Processes = Annotated[int | None, typer.Option(help="With --coordinator, how many processes there are.")]
Process = Annotated[int | None, typer.Option(help="With --coordinator, this one's number, from 0.")]


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"omle-jax {VERSION}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")]


class Cluster(StrEnum):
    slurm = "slurm"
    local = "local"


class Statistic(StrEnum):
    iqm = "iqm"
    median = "median"


class Covariance(StrEnum):
    full = "full"
    diagonal = "diagonal"


class Criterion(StrEnum):
    bic = "bic"
    held_out = "held-out"


def _flag(kind: Any, metavar: str, text: str) -> Any:
    return Annotated[kind | None, typer.Option(metavar=metavar, help=text)]


_COLUMN = _flag(str, "NAME", "The log's name for this column; '' if it has none.")
_LOG_FLAGS = {
    **dict.fromkeys(("episode", "step", "action"), _COLUMN),
    "observation": _flag(list[str], "NAME,...", "The observed column, or several of labels. Repeatable."),
    "numeric": _flag(list[str], "NAME,...", "Observed columns of measurements. Repeatable."),
    "counts": _flag(list[str], "NAME,...", "Observed columns of counts. Repeatable."),
    "labels": _flag(list[str], "NAME,...", "Columns that together make one label. Repeatable."),
    "covariates": _flag(list[str], "NAME,...", "Columns that bear on the start and the moves. Repeatable."),
    **dict.fromkeys(("reward", "weight", "terminated"), _COLUMN),
    "order": _flag(str, "WHICH", "action-first or observation-first: which came first in a row."),
    "gaps": _flag(str, "HOW", "missing or ignore: whether a skipped step or time is a step unobserved."),
    "spacing": _flag(str, "N", "How far apart the numbers of a panel's waves lie, such as 2 years."),
    "missing": _flag(list[str], "TEXT", "What marks a missing value; '' for only an empty cell. Repeatable."),
    "dates": _flag(str, "WHICH", "day-first, month-first or year-first."),
    "decimal": _flag(str, "MARK", "point or comma."),
    "quotes": _flag(str, "HOW", "enclose or literal: whether quote marks enclose cells or are plain text."),
    "case": _flag(str, "HOW", "ignore or keep: whether labels such as Yes and yes are one or two."),
    "sheet": _flag(str, "NAME", "The workbook's sheet that holds the log."),
}


def with_log_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Put the flags on logs in place of the parameter `columns`, which gets them as `read_log` takes them."""

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        given = {name: value for name in _LOG_FLAGS if (value := arguments.pop(name)) not in (None, [])}
        for name in ("observation", "numeric", "counts", "labels", "covariates"):
            if len(given.get(name, ())) == 1:  # a list with commas
                given[name] = given[name][0]
        command(**arguments, columns={name: value or None for name, value in given.items()})

    parameters = list(inspect.signature(command).parameters.values())
    at = [each.name for each in parameters].index("columns")
    parameters[at : at + 1] = (
        parameters[at].replace(name=name, annotation=flag, default=None) for name, flag in _LOG_FLAGS.items()
    )
    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_flags
