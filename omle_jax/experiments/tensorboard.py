"""Each round's metrics as TensorBoard's events, in the seed's own folder."""

import math
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from omle_jax.agents.learner import Learner
from omle_jax.core.errors import imported
from omle_jax.experiments.provenance import settings_of
from omle_jax.experiments.results import Stored
from omle_jax.experiments.run_report import rounds
from omle_jax.experiments.scoring import RunningRegret
from omle_jax.io.files import complaints_about
from omle_jax.io.rows import spread_out
from omle_jax.io.yaml_text import as_yaml
from omle_jax.models.pomdp import POMDP

_FILE = "events.out.tfevents.{}.omle-jax"  # the library's own would name the host
_STEP, _NO_METRICS = "episodes_so_far", ("seed", "round")


def library(module: str = "record_writer") -> ModuleType:
    return imported(f"tensorboardX.{module}", "tensorboard")


class Board:
    """One seed's events, against its episodes. They replace any earlier ones, so no round shows twice."""

    def __init__(self, stored: Stored, seed: int) -> None:
        self.stored, self.seed = stored, seed
        self._rounds = self._episodes = 0  # that have been written
        self._early: set[str] = set()  # the metrics that those have
        self._regret: RunningRegret | None = None

    def update(self, learner: Any, truth: Callable[[], object]) -> None:
        """Write the new rounds. Those of a `Learner` in a known model can be scored already."""
        if not (new := learner.history[self._rounds :]):
            return
        if not self._rounds and isinstance(learner, Learner) and isinstance(model := truth(), POMDP):
            self._regret = RunningRegret(model, learner.setup.settings)
        rows = []
        for at, played in enumerate(new, start=self._rounds):
            self._episodes += played.episodes
            scores = self._regret.after(played.episodes, learner.policies[at]) if self._regret else {}
            rows.append(spread_out({_STEP: self._episodes, **played._asdict(), **scores}))
        self._write(rows)
        self._rounds, self._early = len(learner.history), set(rows[0]) - {_STEP}

    def finish(self) -> None:
        """Write what the events still lack of the finished seed's rows in `rounds.csv`."""
        outcome = self.stored.outcome(self.seed)
        self._write(
            {name: each for name, each in row.items() if at >= self._rounds or name not in self._early}
            for at, row in enumerate(rounds(self.stored, [outcome] if outcome else []))
        )

    def _write(self, rows: Iterable[dict[str, Any]]) -> None:
        def summary(row: dict[str, Any]) -> dict[str, Any]:
            metrics = ((name, each) for name, each in row.items() if name not in (_STEP, *_NO_METRICS))
            known = ((name, each) for name, each in metrics if each is not None and not math.isnan(each))
            return {"value": [{"tag": name, "simple_value": each} for name, each in known]}

        if self._path.exists():  # or another command has taken the seed over, and writes all its rounds
            _append(self._path, [{"step": row[_STEP], "summary": summary(row)} for row in rows])

    @cached_property
    def _path(self) -> Path:
        with complaints_about(folder := self.stored.seed_folder(self.seed)):
            folder.mkdir(exist_ok=True)
            for earlier in folder.glob(_FILE.format("*")):
                earlier.unlink()
        settings = as_yaml(settings_of(self.stored.config, self.seed))
        text = library("summary").text("config", textwrap.indent(settings, "    "))  # as Markdown's code
        _append(
            path := folder / _FILE.format(time.time_ns()),
            [{"file_version": "brain.Event:2"}, {"summary": text}],
        )
        return path


def _append(path: Path, events: list[dict[str, Any]]) -> None:
    """The library's writer cannot append, and a thousand lanes cannot each keep a file open."""
    event = library("proto.event_pb2").Event
    with tempfile.TemporaryDirectory() as scratch, complaints_about(path):
        writer = library().RecordWriter(str(records := Path(scratch, "records")))
        for fields in events:
            writer.write(event(wall_time=time.time(), **fields).SerializeToString())
        writer.close()
        with path.open("ab") as file:
            file.write(records.read_bytes())
