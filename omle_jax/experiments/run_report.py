"""What a run writes at its end: a table of rounds, the summary and a plot."""

import json
from itertools import accumulate
from typing import Any

from omle_jax.experiments.plot import regret_plot
from omle_jax.experiments.results import Results
from omle_jax.experiments.scoring import Outcome
from omle_jax.io.files import write_whole
from omle_jax.io.tables import csv_text
from omle_jax.learning.records import Round


def write_run_report(results: Results, outcomes: list[Outcome]) -> None:
    if not outcomes:
        return
    header = ["seed", "round", *Round._fields, "value", "chosen_value", "episodes_so_far", "regret_so_far"]
    rows = [row for outcome in outcomes for row in _rounds(results, outcome)]
    write_whole(results.folder / "rounds.csv", csv_text([header, *rows]).encode())
    write_whole(results.folder / "summary.json", json.dumps(summarise(outcomes), indent=2).encode())
    write_whole(results.folder / "regret.png", regret_plot(results.config.title, outcomes))


def summarise(outcomes: list[Outcome]) -> dict[str, Any]:
    """The command's JSON object."""
    return {
        "optimal_value": outcomes[0].optimal_value,
        "optimal_upper_bound": outcomes[0].optimal_upper_bound,
        "runs": [outcome.summary() for outcome in outcomes],
    }


def _rounds(results: Results, outcome: Outcome) -> list[list[float]]:
    history = results.run(outcome.seed).history
    scores = zip(
        history,
        outcome.values,
        outcome.chosen_values,
        accumulate(outcome.episodes),
        outcome.cumulative_regret,
        strict=True,
    )
    return [[outcome.seed, number, *played, *scored] for number, (played, *scored) in enumerate(scores)]
