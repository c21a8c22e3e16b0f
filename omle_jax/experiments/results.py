"""The folder of one config: each seed's checkpoint, results or error."""

import json
import time
from pathlib import Path
from typing import Any

import msgspec
from jaxtyping import PRNGKeyArray

from omle_jax.agents.auto import AutoLearner
from omle_jax.agents.learner import Learner
from omle_jax.agents.records import Run
from omle_jax.core.errors import InputError
from omle_jax.experiments import folders
from omle_jax.experiments.config.imports import imported_learner
from omle_jax.experiments.config.reading import read_config
from omle_jax.experiments.config.schema import Config
from omle_jax.experiments.config.worlds import World
from omle_jax.experiments.fingerprints import file_digests
from omle_jax.experiments.format_1 import as_drawn_then
from omle_jax.experiments.game_scoring import GameOutcome
from omle_jax.experiments.provenance import Platform, Provenance
from omle_jax.experiments.scoring import Outcome
from omle_jax.games.learning.learner import GameLearner
from omle_jax.games.learning.records import GameRun
from omle_jax.inference.tables import Model
from omle_jax.io.archive.encoding import is_savable
from omle_jax.io.files import complaints_about, read_text, write_whole
from omle_jax.io.saved import SUFFIX, load, save

_LEARNER, _SECONDS, _SCORES, _ERROR = f"learner{SUFFIX}", "seconds.json", "scores.json", "error.txt"
_PROVENANCE, _PLATFORMS = "provenance.json", "platforms.json"
_DISPENSABLE = "Delete it to go on without it."
PLOTS = ("regret", "gap", "payoff")  # the names of the traces

AnyLearner = Learner | AutoLearner | GameLearner
Scores = Outcome | GameOutcome


class Stored:
    """What a folder holds of a config's seeds. Reading it needs none of the files that the config names.

    A seed is finished once its scores are there, which are written last.
    """

    def __init__(self, config: Config, folder: Path) -> None:
        self.config, self.folder = config, folder

    @staticmethod
    def whole(folder: Path) -> "Stored":
        """With every seed that the folder was ever given."""
        return Stored(read_config(folder / folders.CONFIG), folder)

    def world(self, key: PRNGKeyArray) -> World:
        world = self.config.world(key)
        return as_drawn_then(self.config.env, world, key) if folders.is_format_1(self.folder) else world

    def outcome(self, seed: int) -> Scores | None:
        return self._decoded(seed, _SCORES, Scores, "Delete it to run that seed again.")

    def provenance(self, seed: int) -> Provenance | None:
        """Format 1 has none."""
        return self._decoded(seed, _PROVENANCE, Provenance, _DISPENSABLE)

    def outcomes(self) -> list[Scores]:
        return [outcome for outcome in map(self.outcome, self.config.seed_list) if outcome is not None]

    def run(self, seed: int) -> Any:
        return load(self._path(seed, f"run{SUFFIX}"))

    def finished(self) -> list[int]:
        return [seed for seed in self.config.seed_list if self._path(seed, _SCORES).exists()]

    def unfinished(self) -> list[int]:
        return [seed for seed in self.config.seed_list if not self._path(seed, _SCORES).exists()]

    def error(self, seed: int) -> str | None:
        return read_text(path) if (path := self._path(seed, _ERROR)).exists() else None

    def is_settled(self, seed: int) -> bool:
        """Whether the seed has finished or failed."""
        return any(self._path(seed, name).exists() for name in (_SCORES, _ERROR))

    def summary(self, outcome: Scores) -> dict[str, Any]:
        """With the release and the device that made it."""
        made = (record := self.provenance(outcome.seed)) and record.platform
        return outcome.summary() | {
            "version": made and made.versions["omle-jax"],
            "device": made and made.device,
        }

    def seed_folder(self, seed: int) -> Path:
        return self.folder / f"seed-{seed}"

    def _path(self, seed: int, name: str) -> Path:
        return self.seed_folder(seed) / name

    def _decoded(self, seed: int, name: str, kind: Any, advice: str) -> Any:
        if not (path := self._path(seed, name)).exists():
            return None
        try:
            return msgspec.json.decode(read_text(path), type=kind)
        except msgspec.DecodeError as error:
            raise InputError(f"{path}: {error}. {advice}") from None


class Results(Stored):
    """A folder that has been claimed for a resolved config, to write its seeds to."""

    def __init__(self, config: Config, folder: Path) -> None:
        super().__init__(config, folder)
        self._text = folders.identity(config, folder)
        self._digests = folders.digests_in(self._text)
        self.seconds_to_keep = 0.0  # that the last checkpoint took
        plots = (f"{name}.png" for name in PLOTS)
        folders.claim(folder, self._text, "summary.json", "rounds.csv", *plots, "seed-*")

    def world(self, key: PRNGKeyArray) -> World:
        world = super().world(key)
        self.check_unchanged(file_digests(self.config))
        return world

    def check_unchanged(self, present: dict[str, str]) -> None:
        """Each seed reads the model file again, and each job the user's code."""
        for what in folders.changed_files(self._digests, present):
            raise InputError(f"the {what} has changed since the command began: undo that, and it resumes")

    def checkpoint(self, seed: int, like: Model | None) -> tuple[AnyLearner, float] | None:
        """The learner as it was last kept, and the seconds that it had used."""
        if not (path := self._path(seed, _LEARNER)).exists():
            return None
        own: Any = imported_learner(self.config.learner.name)
        return load(path, like, own), json.loads(read_text(self._path(seed, _SECONDS)))

    def keep(self, seed: int, learner: AnyLearner, seconds: float) -> None:
        began, own = time.perf_counter(), self._writable(seed)
        if Platform.here() not in (platforms := self._platforms(seed)):
            write_whole(own / _PLATFORMS, msgspec.json.encode([*platforms, Platform.here()]))
        write_whole(own / _SECONDS, json.dumps(seconds).encode())
        save(learner, own / _LEARNER)
        self.seconds_to_keep = time.perf_counter() - began

    def finish(self, run: Run | GameRun, outcome: Scores, world: object, lanes: int) -> None:
        own = self._writable(seed := outcome.seed)
        for name, part in {
            **({"world": world} if is_savable(world) else {}),  # a simulator is not
            "run": run,
            "model": run.model,
            "policy": run.policy,
            **({"mixture": run.mixture} if run.policies else {}),
        }.items():
            save(part, own / f"{name}{SUFFIX}")
        record = Provenance.of(self.config, seed, run, lanes, self._digests, self._platforms(seed))
        write_whole(own / _PROVENANCE, msgspec.json.format(msgspec.json.encode(record)))
        write_whole(own / _SCORES, msgspec.json.encode(outcome))
        for name in (_LEARNER, _SECONDS, _PLATFORMS):
            (own / name).unlink(missing_ok=True)

    def fail(self, seed: int, message: str) -> None:
        write_whole(self._writable(seed) / _ERROR, message.encode())

    def forget_error(self, seed: int) -> None:
        self._path(seed, _ERROR).unlink(missing_ok=True)

    def _platforms(self, seed: int) -> list[Platform]:
        """Those that have written the seed's checkpoints."""
        return self._decoded(seed, _PLATFORMS, list[Platform], _DISPENSABLE) or []

    def _writable(self, seed: int) -> Path:
        # Two commands that started at once may both have taken the folder.
        folders.claim(self.folder, self._text)
        with complaints_about(own := self.seed_folder(seed)):
            own.mkdir(exist_ok=True)
        return own
