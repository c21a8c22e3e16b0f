"""What the command prints. Reports go to standard output, progress to standard error."""

import json
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from omle_jax.base.policy import Policy
from omle_jax.experiments.config import Config
from omle_jax.learning.loop import Round
from omle_jax.models.pomdp import POMDP
from omle_jax.models.revealing import revealing

_NAMES_SHOWN = 12
_RUN_COLUMNS = {"regret": ".1f", "final_value": ".4f", "mixture_value": ".4f", "seconds": ".1f"}


def _console(stderr: bool = False) -> Console:
    # Names and paths are the user's text, never markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def progress(config: Config) -> Iterator[Callable[[Round], None]]:
    """A bar over all seeds' episodes, and the function that advances it."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("episodes"),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}"),
    )
    with Progress(*columns, console=_console(stderr=True)) as bar:
        task = bar.add_task(config.title, total=config.episodes * len(config.seed_list), status="compiling")
        try:
            yield lambda played: bar.update(
                task, advance=played.episodes, status=f"return {played.mean_return:.3g}"
            )
        except ValueError:
            bar.remove_task(task)  # the error's message should stand alone
            raise


def describe(found: POMDP | Policy) -> dict[str, Any]:
    """What `inspect` says of a model or a policy."""
    sizes = {"actions": found.actions, "observations": found.observations, "horizon": found.horizon}
    if isinstance(found, Policy):
        return {
            "kind": "policy",
            **sizes,
            "discount": found.discount,
            "nodes_per_step": found.action_probs.shape[1],
        }
    return {
        "kind": "model",
        "states": found.states,
        **sizes,
        "revealing": float(revealing(found)),
        "stationary": found.stationary,
        "emits_by_action": found.emits_by_action,
        **{f"{kind[:-1]}_names": names for kind, names in found.names._asdict().items()},
    }


def show_json(facts: dict[str, Any]) -> None:
    print(json.dumps(facts))


def show_facts(facts: dict[str, Any]) -> None:
    table = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, fact in facts.items():
        if fact is not None:
            table.add_row(name.replace("_", " "), _worded(fact))
    _console().print(table)


def show_run(facts: dict[str, Any]) -> None:
    runs, optimum, bound = facts["runs"], facts["optimal_value"], facts["optimal_upper_bound"]
    headers = (Column(name.replace("_", " "), justify="right") for name in ("seed", *_RUN_COLUMNS))
    table = Table(*headers, box=box.SIMPLE_HEAD)
    medians = {"seed": "median"} | {
        name: statistics.median(run[name] for run in runs) for name in _RUN_COLUMNS
    }
    for row in [*runs, medians] if len(runs) > 1 else runs:
        cells = (format(row[name], form) for name, form in _RUN_COLUMNS.items())
        table.add_row(str(row["seed"]), *cells, style="bold" if row is medians else None)
    solved = sum(run["final_value"] >= optimum - 0.01 * abs(optimum) - 1e-9 for run in runs)
    proven = f"{bound:.4f}" == f"{optimum:.4f}"
    console = _console()
    console.print(table)
    console.print(
        f"Optimal value: {optimum:.4f}" + ("" if proven else f" (the best found; at most {bound:.4f})")
    )
    console.print(f"Solved, to within 1%: {solved} of {len(runs)} {'seed' if len(runs) == 1 else 'seeds'}")
    console.print(f"Results: {facts['out']}", soft_wrap=True)


def _worded(fact: Any) -> str:
    if isinstance(fact, bool):
        return "yes" if fact else "no"
    if isinstance(fact, float):
        return f"{fact:.7g}"
    if isinstance(fact, tuple):
        return ", ".join(fact[:_NAMES_SHOWN]) + (", ..." if len(fact) > _NAMES_SHOWN else "")
    return str(fact)
