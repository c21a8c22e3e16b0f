"""What a run writes at its end: its rounds, the summary, a table and a plot."""

import json
from collections.abc import Iterator
from typing import Any

from omle_jax.experiments.estimates import Statistic
from omle_jax.experiments.plot import progress_plot
from omle_jax.experiments.results import Scores, Stored
from omle_jax.experiments.tables import Table
from omle_jax.io.drawing import rendered
from omle_jax.io.files import write_whole
from omle_jax.io.ownership import write_unless_foreign
from omle_jax.io.rows import csv_lines, spread_out


def write_run_report(
    results: Stored, outcomes: list[Scores], statistic: Statistic, has_pdf: bool = True
) -> None:
    """A PDF for each cell would slow a sweep's report, so only one that is there is drawn again."""
    if not outcomes:
        return
    folder, name = results.folder, outcomes[0].trace().name
    write_whole(folder / "rounds.csv", csv_lines(rounds(results, outcomes)))
    write_whole(folder / "summary.json", json.dumps(summarise(results, outcomes), indent=2).encode())
    table_of(results, outcomes, statistic).write(folder)
    figure = progress_plot(results.config.title, outcomes, statistic)
    write_whole(folder / f"{name}.png", rendered(figure, "png"))
    if (pdf := folder / f"{name}.pdf").exists() or has_pdf:
        write_unless_foreign(pdf, rendered(figure, "pdf"))


def table_of(results: Stored, outcomes: list[Scores], statistic: Statistic) -> Table:
    return Table.of([["run"], [results.config.title]], [outcomes], statistic)


def summarise(results: Stored, outcomes: list[Scores]) -> dict[str, Any]:
    """The command's JSON object."""
    bounds = {name: getattr(outcomes[0], name, None) for name in ("optimal_value", "optimal_upper_bound")}
    return bounds | {"runs": list(map(results.summary, outcomes))}


def rounds(results: Stored, outcomes: list[Scores]) -> Iterator[dict[str, Any]]:
    return (row for outcome in outcomes for row in _rounds(results, outcome))


def _rounds(results: Stored, outcome: Scores) -> list[dict[str, Any]]:
    scores = outcome.by_round()
    return [
        spread_out(
            {
                "seed": outcome.seed,
                "round": at,
                **played._asdict(),
                **{name: scores[name][at] for name in scores},
            }
        )
        for at, played in enumerate(results.run(outcome.seed).history)
    ]
