"""The folder of one config: each seed's checkpoint or results, and the reports on them."""

import hashlib
import json
from itertools import accumulate
from pathlib import Path

import jax
import msgspec

from omle_jax.base.errors import InputError
from omle_jax.base.tables import Model
from omle_jax.experiments import folders
from omle_jax.experiments.config import Config, File
from omle_jax.experiments.plot import regret_plot
from omle_jax.experiments.scoring import Outcome, summarise
from omle_jax.io.files import complaints_about, read_text, write_whole
from omle_jax.io.saved import SUFFIX, load, save
from omle_jax.io.tables import csv_text
from omle_jax.learning.loop import Learner
from omle_jax.learning.records import Round, Run

_LEARNER, _SECONDS, _SCORES, _ERROR = f"learner{SUFFIX}", "seconds.json", "scores.json", "error.txt"


def identity(config: Config) -> str:
    """The config, and as comments what else its results depend on."""
    text = folders.as_yaml(msgspec.to_builtins(config))
    if isinstance(config.env, File):
        with complaints_about(config.env.path), open(config.env.path, "rb") as file:
            text += f"# SHA-256 of the model file: {hashlib.file_digest(file, 'sha256').hexdigest()}\n"
    return text + "# in float64\n" * jax.config.read("jax_enable_x64")


class Results:
    """A seed is finished once its scores are there, which are written last."""

    def __init__(self, config: Config, folder: Path) -> None:
        self.config, self.folder, self._text = config, folder, identity(config)
        folders.check_free(folder, self._text, "summary.json", "rounds.csv", "regret.png", "seed-*")

    def outcome(self, seed: int) -> Outcome | None:
        if not (path := self._path(seed, _SCORES)).exists():
            return None
        try:
            return msgspec.json.decode(read_text(path), type=Outcome)
        except msgspec.DecodeError as error:
            raise InputError(f"{path}: {error}. Delete it to run that seed again.") from None

    def outcomes(self) -> list[Outcome]:
        return [outcome for outcome in map(self.outcome, self.config.seed_list) if outcome is not None]

    def error(self, seed: int) -> str | None:
        return read_text(path) if (path := self._path(seed, _ERROR)).exists() else None

    def is_settled(self, seed: int) -> bool:
        """Whether the seed has finished or failed."""
        return bool(self.outcome(seed) or self.error(seed))

    def checkpoint(self, seed: int, like: Model | None) -> tuple[Learner, float] | None:
        """The learner as it was last kept, and the seconds that it had used."""
        if not (path := self._path(seed, _LEARNER)).exists():
            return None
        return load(path, like), json.loads(read_text(self._path(seed, _SECONDS)))

    def keep(self, seed: int, learner: Learner, seconds: float) -> None:
        write_whole(self._new(seed, _SECONDS), json.dumps(seconds).encode())
        save(learner, self._new(seed, _LEARNER))

    def finish(self, run: Run, outcome: Outcome) -> None:
        for name, part in {
            "run": run,
            "model": run.model,
            "policy": run.policy,
            "mixture": run.mixture,
        }.items():
            save(part, self._new(outcome.seed, f"{name}{SUFFIX}"))
        write_whole(self._new(outcome.seed, _SCORES), msgspec.json.encode(outcome))
        for name in (_LEARNER, _SECONDS):
            self._path(outcome.seed, name).unlink(missing_ok=True)

    def fail(self, seed: int, message: str) -> None:
        write_whole(self._new(seed, _ERROR), message.encode())

    def forget_error(self, seed: int) -> None:
        self._path(seed, _ERROR).unlink(missing_ok=True)

    def report(self) -> None:
        """Write the table, the summary and the plot of the seeds that are finished."""
        if not (outcomes := self.outcomes()):
            return
        header = ["seed", "round", *Round._fields, "value", "episodes_so_far", "regret_so_far"]
        rows = [row for outcome in outcomes for row in self._rounds(outcome)]
        write_whole(self.folder / "rounds.csv", csv_text([header, *rows]).encode())
        write_whole(self.folder / "summary.json", json.dumps(summarise(outcomes), indent=2).encode())
        write_whole(self.folder / "regret.png", regret_plot(self.config.title, outcomes))

    def _rounds(self, outcome: Outcome) -> list[list[float]]:
        history = load(self._path(outcome.seed, f"run{SUFFIX}")).history
        scores = zip(
            history, outcome.values, accumulate(outcome.episodes), outcome.cumulative_regret, strict=True
        )
        return [[outcome.seed, number, *played, *scored] for number, (played, *scored) in enumerate(scores)]

    def _path(self, seed: int, name: str) -> Path:
        return self.folder / f"seed-{seed}" / name

    def _new(self, seed: int, name: str) -> Path:
        folders.claim(self.folder, self._text)
        path = self._path(seed, name)
        with complaints_about(path.parent):
            path.parent.mkdir(exist_ok=True)
        return path
