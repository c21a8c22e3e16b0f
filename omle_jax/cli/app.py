"""The arguments of the `omle-jax` command. Each command imports its work, so that --help is quick."""

from pathlib import Path
from typing import Annotated

import typer

from omle_jax.cli import options
from omle_jax.core.defaults import PLANNING_SECONDS, VARIANCE_FLOOR

app = typer.Typer(
    help="Learn to act in partially observable worlds from few episodes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # loading rich would double the time of --help
)
_LOG = "A CSV, TSV, Excel or Parquet file with a row for each step."
_WORLD = "A .pomdp, .pomdpx, .dpomdp or .efg file, a saved model or game, or openspiel:NAME."


@app.callback()
def _shared(version: options.Version = False) -> None:
    pass


@app.command("run")
def run_command(
    source: options.Source,
    overrides: options.Overrides = None,
    out: options.Out = None,
    coordinator: options.Coordinator = None,
    processes: options.Processes = None,
    process: options.Process = None,
    tensorboard: options.Tensorboard = False,
    as_json: options.AsJson = False,
) -> None:
    """Learn a world from play alone, and score the learner. The same command resumes."""
    from omle_jax.cli.studies import run_config

    run_config(source, overrides or [], out, (coordinator, processes, process), tensorboard, as_json)


@app.command("sweep")
def sweep_command(
    source: options.Source,
    overrides: options.Overrides = None,
    out: options.Out = None,
    on: Annotated[
        options.Cluster | None,
        typer.Option(help="Run each cell as a job, through submitit.", show_default="in this process"),
    ] = None,
    job: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="For submitit, such as slurm_partition=gpu. Repeatable."),
    ] = None,
    coordinator: options.Coordinator = None,
    processes: options.Processes = None,
    process: options.Process = None,
    tensorboard: options.Tensorboard = False,
    as_json: options.AsJson = False,
) -> None:
    """Run every combination of the lists under a config's `sweep`. The same command resumes."""
    from omle_jax.cli.studies import sweep_grid

    sweep_grid(
        source, overrides or [], out, on, job or [], (coordinator, processes, process), tensorboard, as_json
    )


@app.command("report")
def report_command(
    folder: Annotated[Path, typer.Argument(help="The results of a run or a sweep, finished or not.")],
    statistic: Annotated[
        options.Statistic,
        typer.Option(help="The interquartile mean with its 95% interval, or the median with quartiles."),
    ] = options.Statistic.iqm,
    tensorboard: options.Tensorboard = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a results folder's tables and plots again. It runs nothing."""
    from omle_jax.cli.studies import report_folder

    report_folder(folder, statistic, tensorboard, as_json)


@app.command("fit")
@options.with_log_flags
def fit_command(
    log: Annotated[Path, typer.Argument(help=_LOG)],
    states: Annotated[
        str | None, typer.Option(help="The number of hidden states, a range such as 1-6, or auto.")
    ] = None,
    init: Annotated[
        Path | None, typer.Option(help="Start from this model, and keep its zeros and rewards.")
    ] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Write the model: .safetensors, .pomdp, .txt, or heat maps as .png or .svg. Repeatable.",
        ),
    ] = None,
    save_fit: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the model with its prior and α, for the intervals of --log."),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a page with the tables, their errors and checks."),
    ] = None,
    at: options.At = None,
    by: Annotated[
        options.Criterion, typer.Option(help="What picks from a range of states.")
    ] = options.Criterion.bic,
    alpha: Annotated[float, typer.Option(help="The least σ_S allowed.")] = 0.0,
    m: Annotated[int, typer.Option(help="The observations over which σ_S is measured.")] = 1,
    prior: Annotated[float | None, typer.Option(help="A pseudo-count for every cell.")] = None,
    stationary: Annotated[
        bool | None, typer.Option(help="Whether the steps share their tables.", show_default="they do")
    ] = None,
    components: Annotated[
        int | None, typer.Option(help="Normal densities for the states to share and mix.")
    ] = None,
    covariance: Annotated[
        options.Covariance | None, typer.Option(help="Of vector observations.", show_default="full")
    ] = None,
    variance_floor: Annotated[
        float, typer.Option(help="The least variance, as a share of its column's.")
    ] = VARIANCE_FLOOR,
    normal_rewards: Annotated[
        bool, typer.Option("--normal-rewards", help="Fit each reward as a mean plus normal noise.")
    ] = False,
    restarts: Annotated[int, typer.Option(help="New starts in each generation.")] = 12,
    seed: int = 0,
    *,
    columns: options.Columns,
    as_json: options.AsJson = False,
) -> None:
    """Fit a model to a log of episodes."""
    from omle_jax.cli.fitting import Outputs, fit_log

    settings = {
        "alpha": alpha,
        "m": m,
        "prior": prior,
        "restarts": restarts,
        "stationary": stationary,
        "components": components,
        "covariance": covariance and covariance.value,
        "variance_floor": variance_floor,
        "normal_rewards": normal_rewards,
    }
    fit_log(
        log,
        columns,
        states,
        init,
        by,
        seed,
        settings,
        Outputs(out or [], save_fit, report),
        at or [],
        as_json,
    )


@app.command("decode")
@options.with_log_flags
def decode_command(
    model: Annotated[Path, typer.Argument(help="A saved model or fit, or a .pomdp file.")],
    log: Annotated[Path, typer.Argument(help=_LOG)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The table to write: .csv or .parquet.")],
    *,
    columns: options.Columns,
    as_json: options.AsJson = False,
) -> None:
    """Write each row's state, its probabilities, the forecast of the row and its residual."""
    from omle_jax.cli.decoding import decode_log

    decode_log(model, log, columns, out, as_json)


@app.command("plan")
@options.with_log_flags
def plan_command(
    model: Annotated[Path, typer.Argument(help=_WORLD)],
    horizon: Annotated[
        int | None,
        typer.Option(help="The number of actions.", show_default="no end, if the discount is below 1"),
    ] = None,
    equilibrium: Annotated[
        str | None, typer.Option(help="For a game: nash, ce or cce.", show_default="nash")
    ] = None,
    discount: Annotated[
        float | None,
        typer.Option(help="The weight of each reward against the last.", show_default="the model's"),
    ] = None,
    seconds: Annotated[
        float, typer.Option(help="How long to search if the bounds do not meet.")
    ] = PLANNING_SECONDS,
    precision: Annotated[
        float | None,
        typer.Option(
            help="The gap between the bounds at which to stop.", show_default="0.001 with no horizon"
        ),
    ] = None,
    nodes: Annotated[
        int | None, typer.Option(help="Compress a plan with no horizon to this many nodes, and print them.")
    ] = None,
    log: Annotated[
        Path | None,
        typer.Option(help="Plan for the worst of the models with MODEL's form that this log allows."),
    ] = None,
    level: options.Level = 0.95,
    at: options.At = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Write the policy: .safetensors, .json, its graph as .dot, .png or .svg, or with no horizon"
            " .alpha, .pg or .policy. Repeatable.",
        ),
    ] = None,
    *,
    columns: options.Columns,
    as_json: options.AsJson = False,
) -> None:
    """Find a model's best policy, or a game's equilibrium. With --log, find the safest policy.

    Ctrl-C ends the search for one agent, and keeps the best plan so far.
    """
    from omle_jax.cli.policies import plan_model

    search = {"seconds": seconds, "precision": precision, "equilibrium": equilibrium}
    plan_model(model, at or [], horizon, discount, search, nodes, log, columns, level, out or [], as_json)


@app.command("evaluate")
@options.with_log_flags
def evaluate_command(
    policy: Annotated[
        Path,
        typer.Argument(help="A saved policy or run, a policy's JSON, or an .alpha, .pg or .policy file."),
    ],
    model: Annotated[Path, typer.Option(help=_WORLD)],
    log: Annotated[
        Path | None,
        typer.Option(help="Also give the range over the models with MODEL's form that this log allows."),
    ] = None,
    level: options.Level = 0.95,
    at: options.At = None,
    discount: Annotated[
        float | None, typer.Option(help="For an .alpha, .pg or .policy file.", show_default="the model's")
    ] = None,
    *,
    columns: options.Columns,
    as_json: options.AsJson = False,
) -> None:
    """Give a policy's value in a model. With --log, give a confidence interval too."""
    from omle_jax.cli.policies import evaluate_policy

    evaluate_policy(policy, model, at or [], discount, log, columns, level, as_json)


@app.command("inspect")
@options.with_log_flags
def inspect_command(
    file: Annotated[Path, typer.Argument(help="A log, a model, a game, or anything saved.")],
    tables: Annotated[bool, typer.Option("--tables", help="Print a model's tables too.")] = False,
    *,
    columns: options.Columns,
    as_json: options.AsJson = False,
) -> None:
    """Describe a file. For a model, say how well its observations reveal its states."""
    from omle_jax.cli.inspection import inspect_file

    inspect_file(file, columns, tables, as_json)
