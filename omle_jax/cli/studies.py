"""What `omle-jax run`, `sweep` and `report` do."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import typer

from omle_jax.cli import options, reports
from omle_jax.core.errors import InputError
from omle_jax.experiments import folders, hosts, run_report, sweep, sweep_report, tensorboard
from omle_jax.experiments.cluster import run_as_jobs
from omle_jax.experiments.config.imports import unedited_while_loading
from omle_jax.experiments.config.reading import read_assignments, read_config, read_grid
from omle_jax.experiments.estimates import IQM, STATISTICS, Statistic
from omle_jax.experiments.interrupts import stopping_on_ctrl_c
from omle_jax.experiments.process import leave_devices_to_jobs
from omle_jax.experiments.results import Results, Stored
from omle_jax.experiments.runs import Advance, own_episodes, run_missing
from omle_jax.io.drawing import rehearsal

Hosts = tuple[str | None, int | None, int | None]  # the coordinator, the number of processes, and this one's


@contextmanager
def _resumable(is_prompt: bool = True) -> Iterator[list[Callable[[], None]]]:
    """Gives a list of what to do at the end, however that comes."""
    at_end: list[Callable[[], None]] = []

    def tidy() -> None:
        while at_end:
            at_end.pop()()

    def stop() -> None:
        tidy()
        reports.warn_of_stop("stopping; the same command resumes")

    try:
        with reports.plain_messages(), stopping_on_ctrl_c(stop) if is_prompt else nullcontext():
            yield at_end
    except KeyboardInterrupt:
        stop()
        raise
    finally:
        tidy()


@contextmanager
def _progress(title: str, studies: list[Results]) -> Iterator[Advance]:
    """Once rounds are running, Python is mostly idle, and gets ready to draw the report."""
    with rehearsal() as rehearse, reports.progress(title, own_episodes(studies), "episodes") as show:

        def advance(episodes: int, status: str) -> None:
            show(episodes, status)
            if hosts.writes_reports():
                rehearse()

        yield advance


def run_config(
    source: Path, overrides: list[str], out: Path | None, among: Hosts, to_tensorboard: bool, as_json: bool
) -> None:
    with _resumable() as at_end:
        followers = _followers(to_tensorboard)
        hosts.join(*among, out)
        with unedited_while_loading():
            config = read_config(source, overrides).resolved()
            fits = partial(folders.holds_part_of, config)
            folder = out or folders.first_free(source.stem.replace(":", "-"), fits)
            is_new, results = folders.text_in(folder) is None, Results(config, folder)
            if is_new:  # or its config may be the user's only copy
                at_end.append(partial(folders.release_if_unused, folder))
        with _progress(config.title, [results]) as advance:
            run_missing([results], advance, hosts.are_several(), followers)
        stored = Stored.whole(results.folder)
        outcomes = stored.outcomes()
        if hosts.writes_reports():
            run_report.write_run_report(stored, outcomes, IQM)
        for error in filter(None, map(results.error, config.seed_list)):
            raise InputError(error)
        facts = {**run_report.summarise(stored, outcomes), "out": str(results.folder)}
    (reports.show_json if as_json else reports.show_run)(facts)


def sweep_grid(
    source: Path,
    overrides: list[str],
    out: Path | None,
    on: options.Cluster | None,
    job: list[str],
    among: Hosts,
    to_tensorboard: bool,
    as_json: bool,
) -> None:
    with _resumable(is_prompt=not on):  # cancelling jobs must not be cut short
        if (job and not on) or (on and among[0]):
            raise InputError("--job needs --on, and --on does not go with --coordinator")
        followers = _followers(to_tensorboard)
        if on:
            leave_devices_to_jobs()
        hosts.join(*among, out)
        with unedited_while_loading():
            grid = read_grid(source, overrides)
            folder = out or folders.first_free(source.stem, partial(sweep.holds_part_of, grid))
            asked = sweep.open_cells(grid, folder)
        started = [cell.results for cell in asked if cell.results]
        with _progress(source.name, started) as advance:
            if on is None:
                run_missing(started, advance, keep_going=True, followers=followers)
            else:
                run_as_jobs(started, on.value, read_assignments(job), folder / "jobs", advance, followers)
        cells = sweep.read_cells(folder)
        if hosts.writes_reports():
            sweep_report.write_report(cells, folder, IQM)
        _show_sweep(cells, asked, folder, IQM, as_json)
    raise typer.Exit(1 if sweep_report.failures(asked) else 0)


def report_folder(folder: Path, statistic: options.Statistic, to_tensorboard: bool, as_json: bool) -> None:
    with reports.plain_messages():
        followers, chosen = _followers(to_tensorboard), STATISTICS[statistic]
        cells = sweep.read_cells(folder) if sweep.is_sweep(folder) else None
        held = [Stored.whole(folder)] if cells is None else [cell.results for cell in cells if cell.results]
        finished = [(stored, seed) for stored in held for seed in stored.finished()]
        if not finished:
            raise InputError(f"{folder} has no finished seed to report")
        for follower, (stored, seed) in itertools.product(followers, finished):
            follower(stored, seed).finish()
        if cells is not None:
            sweep_report.write_report(cells, folder, chosen)
            return _show_sweep(cells, cells, folder, chosen, as_json)
        outcomes = held[0].outcomes()
        run_report.write_run_report(held[0], outcomes, chosen)
        if as_json:
            reports.show_json({**run_report.summarise(held[0], outcomes), "out": str(folder)})
        else:
            reports.show_table(*run_report.table_of(held[0], outcomes, chosen), folder)


def _followers(to_tensorboard: bool) -> list[type[tensorboard.Board]]:
    if not to_tensorboard:
        return []
    tensorboard.library()  # so that its absence stops the command before any work
    return [tensorboard.Board]


def _show_sweep(
    cells: sweep_report.Cells, asked: sweep_report.Cells, folder: Path, statistic: Statistic, as_json: bool
) -> None:
    """The scores of all the folder's cells, and the failures of those that were asked for."""
    if as_json:
        runs, failures = sweep_report.each_run(cells), sweep_report.each_failure(asked)
        reports.show_json({"runs": runs, "failures": failures, "out": str(folder)})
    else:
        reports.show_table(*sweep_report.table_of(cells, statistic), folder)
    for cell, seeds, error in sweep_report.failures(asked):
        reports.warn(f"{cell} failed in {seeds} seeds: {error}")
