"""The `omle-jax` command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import jax
import typer

from omle_jax.base.errors import InputError
from omle_jax.cli import reports
from omle_jax.experiments.config_file import read_config
from omle_jax.experiments.results import Results
from omle_jax.experiments.scoring import run_seeds, summarise
from omle_jax.io.saved import read_any, read_model, save
from omle_jax.planning.plan import DEFAULT_SECONDS, plan

app = typer.Typer(
    help="Learn to act in partially observable worlds from few episodes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of the report.")]


@contextmanager
def _refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None


@app.command("run")
def run_command(
    source: Annotated[
        Path, typer.Argument(metavar="CONFIG", help="A YAML config, or a model file to hide as the world.")
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Such as horizon=6, seeds=5, learner.name=greedy."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder for results.", show_default="runs/NAME")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Learn a world from play alone, and score the learner against the truth."""
    with _refusing_bad_input():
        config = read_config(source, overrides or ()).resolved()
        results = Results(config, out, source.stem)
        with reports.progress(config) as on_round:
            for outcome in run_seeds(config, on_round):
                results.add(outcome)
    facts = {**summarise(results.outcomes), "out": str(results.folder)}
    (reports.show_json if as_json else reports.show_run)(facts)


@app.command("plan")
def plan_command(
    model: Annotated[Path, typer.Argument(help="A .pomdp file or a saved model.")],
    horizon: Annotated[int, typer.Option(help="The number of actions.")],
    discount: Annotated[float, typer.Option(help="The file's own discount is not used.")] = 1.0,
    seconds: Annotated[
        float, typer.Option(help="How long to search if the bounds do not meet.")
    ] = DEFAULT_SECONDS,
    out: Annotated[Path | None, typer.Option(help="Save the policy here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find the best policy for a known model, with its value and an upper bound."""
    with _refusing_bad_input(), jax.enable_x64():
        found = plan(read_model(model), horizon, discount, seconds=seconds)
        if out is not None:
            save(found.policy, out)
    facts = {"value": found.value, "upper_bound": found.upper_bound, "horizon": horizon, "discount": discount}
    (reports.show_json if as_json else reports.show_facts)(facts | ({} if out is None else {"out": str(out)}))


@app.command("inspect")
def inspect_command(
    file: Annotated[Path, typer.Argument(help="A .pomdp file, a saved model or a saved policy.")],
    as_json: AsJson = False,
) -> None:
    """Show a file's sizes, and how well a model's observations reveal its states."""
    with _refusing_bad_input(), jax.enable_x64():
        facts = reports.describe(read_any(file))
    (reports.show_json if as_json else reports.show_facts)(facts)
