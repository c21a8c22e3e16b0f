"""The folder that a run writes."""

import csv
import io
import itertools
import json
import math
from pathlib import Path

import msgspec
import yaml

from omle_jax.base.errors import InputError
from omle_jax.experiments.config import Config
from omle_jax.experiments.plot import regret_plot
from omle_jax.experiments.scoring import Outcome, summarise
from omle_jax.io.files import complaints_about, read_text, write_whole
from omle_jax.io.saved import SUFFIX, save
from omle_jax.learning.records import Round


class Results:
    """A folder claimed for one config. It is brought up to date after each seed."""

    def __init__(self, config: Config, folder: Path | None, name: str) -> None:
        """Without a `folder`, the first of runs/NAME, runs/NAME-2, ... that no other config has used."""
        self.config, self.outcomes = config, list[Outcome]()
        self.text = yaml.safe_dump(msgspec.to_builtins(config), sort_keys=False, allow_unicode=True)
        numbered = (
            Path("runs", name if number == 1 else f"{name}-{number}") for number in itertools.count(1)
        )
        self.folder = folder or next(filter(self._is_free, numbered))
        if not self._is_free(self.folder):
            raise InputError(
                f"{self.folder} holds another config.yaml, whose results would be lost: choose another --out"
            )
        with complaints_about(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)

    def _is_free(self, folder: Path) -> bool:
        return not (folder / "config.yaml").exists() or read_text(folder / "config.yaml") == self.text

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        write_whole(self.folder / "config.yaml", self.text.encode())
        own = self.folder / f"seed-{outcome.seed}"
        with complaints_about(own):
            own.mkdir(exist_ok=True)
        for name in ("model", "policy", "mixture"):
            save(getattr(outcome.run, name), own / f"{name}{SUFFIX}")
        save(outcome.run, own / f"run{SUFFIX}")
        write_whole(self.folder / "rounds.csv", _rounds_table(self.outcomes).encode())
        write_whole(self.folder / "summary.json", json.dumps(summarise(self.outcomes), indent=2).encode())
        write_whole(self.folder / "regret.png", regret_plot(self.config, self.outcomes))


def _rounds_table(outcomes: list[Outcome]) -> str:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["seed", "round", *Round._fields, "value", "episodes_so_far", "regret_so_far"])
    for outcome in outcomes:
        scores = zip(outcome.values, outcome.episodes.cumsum(), outcome.cumulative_regret, strict=True)
        for number, (played, scored) in enumerate(zip(outcome.run.history, scores, strict=True)):
            table.writerow(
                [outcome.seed, number, *("" if math.isnan(x) else f"{x:.9g}" for x in (*played, *scored))]
            )
    return text.getvalue()
