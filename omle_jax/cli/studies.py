"""What `omle-jax run` and `omle-jax sweep` do."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from omle_jax.cli import options, reports
from omle_jax.core.errors import InputError
from omle_jax.experiments import hosts, sweep_report
from omle_jax.experiments.cluster import run_as_jobs
from omle_jax.experiments.config.reading import read_assignments, read_config, read_grid
from omle_jax.experiments.folders import first_free, released_if_unused
from omle_jax.experiments.process import leave_devices_to_jobs
from omle_jax.experiments.results import Results, identity
from omle_jax.experiments.run_report import summarise, write_run_report
from omle_jax.experiments.runs import own_episodes, run_missing
from omle_jax.experiments.sweep import open_cells

Hosts = tuple[str | None, int | None, int | None]  # the coordinator, the number of processes, and this one's


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        with reports.plain_messages():
            yield
    except KeyboardInterrupt:
        reports.warn("stopping; the same command resumes")
        raise


def run_config(source: Path, overrides: list[str], out: Path | None, among: Hosts, as_json: bool) -> None:
    with _resumable():
        hosts.join(*among, out)
        config = read_config(source, overrides).resolved()
        results = Results(config, out or first_free(source.stem.replace(":", "-"), identity(config)))
        bar = reports.progress(config.title, own_episodes([results]), "episodes")
        with released_if_unused(results.folder), bar as advance:
            run_missing([results], advance, keep_going=hosts.are_several())
        outcomes = results.outcomes()
        if hosts.writes_reports():
            write_run_report(results, outcomes)
        for error in filter(None, map(results.error, config.seed_list)):
            raise InputError(error)
    facts = {**summarise(outcomes), "out": str(results.folder)}
    (reports.show_json if as_json else reports.show_run)(facts)


def sweep_grid(
    source: Path,
    overrides: list[str],
    out: Path | None,
    on: options.Cluster | None,
    job: list[str],
    among: Hosts,
    as_json: bool,
) -> None:
    with _resumable():
        if (job and not on) or (on and among[0]):
            raise InputError("--job needs --on, and --on does not go with --coordinator")
        if on:
            leave_devices_to_jobs()
        hosts.join(*among, out)
        grid = read_grid(source, overrides)
        folder = out or first_free(source.stem, grid.text)
        cells = open_cells(grid, folder)
        started = [cell.results for cell in cells if cell.results]
        with reports.progress(source.name, own_episodes(started), "episodes") as advance:
            if on is None:
                run_missing(started, advance, keep_going=True)
            else:
                run_as_jobs(started, on.value, read_assignments(job), folder / "jobs", advance)
        if hosts.writes_reports():
            sweep_report.write_report(cells, folder)
    facts = {**sweep_report.summarise_cells(cells), "out": str(folder)}
    if as_json:
        reports.show_json(facts)
    else:
        reports.show_sweep(sweep_report.medians(cells), sweep_report.notes(cells), folder)
    for cell, seeds, error in sweep_report.failures(cells):
        reports.warn(f"{cell} failed in {seeds} seeds: {error}")
    raise typer.Exit(1 if facts["failures"] else 0)
