"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of the report.")]
Level = Annotated[float, typer.Option(help="The confidence level, with --log.")]
Column = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The log's name for this column; '' if it has none."),
]
Numeric = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME,...", help="The columns of a vector observation. Repeatable."),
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
        from importlib import metadata  # slow to load

        typer.echo(f"omle-jax {metadata.version('omle-jax')}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")]


class Cluster(StrEnum):
    slurm = "slurm"
    local = "local"


class Covariance(StrEnum):
    full = "full"
    diagonal = "diagonal"


class Criterion(StrEnum):
    bic = "bic"
    held_out = "held-out"


def columns(context: typer.Context) -> dict[str, Any]:
    """The options on columns that were given, as `read_log` takes them."""
    from omle_jax.io.frames import ROLES  # slow to load

    given = {
        role: context.params[role] or None for role in ROLES if context.params[role] not in (None, (), [])
    }
    if len(given.get("numeric") or ()) == 1:
        given["numeric"] = given["numeric"][0]  # type: ignore[index]
    return given
