"""One sweep over a user's own world and learner: its programs, its events, and its replay."""

import csv
import json
import re
import shutil
import socket
import sys
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

import omle_jax as om
from omle_jax.agents import lanes
from omle_jax.cli.app import app
from omle_jax.experiments import programs, provenance, runs
from omle_jax.experiments.config.reading import read_config, read_grid
from omle_jax.experiments.results import Stored
from omle_jax.experiments.tensorboard import Board
from tests.cases import slow

MODULE = """
import jax
import omle_jax as om

def bandit(key, best=0.9, arms=2):
    wins = [0.5 * float(jax.random.uniform(key))] * (arms - 1) + [best]
    return om.POMDP.from_probs([1], [[[1]]] * arms, [[[p, 1 - p]] for p in wins], reward=[1, 0])

def broken():
    return 1 / 0

FIXED = om.POMDP.from_probs([1], [[[1]]], [[1]], discount=0.5)
LEARNER = om.Algorithm(om.selectors.Greedy(), explorer=om.explorers.EpsilonGreedy(0.2))
"""
SWEEP = """
env: {name: "own_parts:bandit", horizon: 1}
learner: {name: "own_parts:LEARNER", growth: 0.5}
episodes: 30
seeds: 2
sweep: {env.best: [0.6, 0.8]}
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("own"))
        patch.setattr(sys, "path", list(sys.path))
        Path("own_parts.py").write_text(MODULE)
        Path("sweep.yaml").write_text(SWEEP)
        yield patch
    del sys.modules["own_parts"]


@pytest.fixture(scope="module")
def swept(home):
    jax.config.update("jax_disable_most_optimizations", True)  # as in the tests themselves
    result = CliRunner().invoke(app, ["sweep", "sweep.yaml", "--out", "out", "--tensorboard", "--json"])
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)["runs"]


def config(*words):
    Path("one.yaml").write_text("episodes: 5")
    return read_config("one.yaml", words)


def scalars(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_a_seed_is_scored_in_the_world_that_it_played(swept):
    assert [run["optimal_value"] for run in swept] == pytest.approx([0.6, 0.6, 0.8, 0.8])
    for run in swept:
        own = Path("out", run["cell"], f"seed-{run['seed']}")
        world, mixture = (om.load(own / f"{name}.safetensors") for name in ("world", "mixture"))
        assert om.value(world, mixture) == pytest.approx(run["mixture_value"], abs=1e-5)
    record = json.loads((own / "provenance.json").read_text())
    assert (record["config"]["env"]["arms"], len(record["sha256"])) == (2, 2)


def test_a_world_may_be_an_object_and_brings_its_discount(home):
    assert config("env=own_parts:FIXED").resolved().discount == 0.5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["env=own_part:bandit"], "world 'own_part:bandit' cannot be imported: ModuleNotFoundError"),
        (["env=own_parts:bandit", "env.bets=1"], "no argument 'bets'; did you mean 'best'"),
        (["env=own_parts:FIXED", "env.size=1"], "no argument 'size'; it takes none"),
        (["env=own_parts:broken"], r"ZeroDivisionError: division by zero \(own_parts.py, line 10\)"),
        (["env=own_parts:LEARNER"], "env must be a POMDP"),
        (["env=own_parts:bandit", "horizon=0"], "env.horizon cannot be 0"),
        (["env=own_parts:FIXED", "learner=own_parts:FIXED"], "must be an omle_jax.Algorithm"),
    ],
)
def test_a_mistake_in_a_path_or_its_code_is_named(home, words, message):
    with pytest.raises(om.InputError, match=message):
        config(*words).resolved()


def test_other_numbers_compile_nothing(swept, compilations, monkeypatch):
    monkeypatch.setattr(programs, "mappings", lambda: 0)  # earlier tests' programs would count
    CliRunner().invoke(app, ["run", "out/cell-0/config.yaml", "--out", "warm"])
    more = ["sweep.env.best=[0.7]", "sweep.learner.growth=[0.4, 0.6]", "seeds=[5, 6]"]
    with compilations() as compiled:
        assert CliRunner().invoke(app, ["sweep", "sweep.yaml", *more, "--out", "more"]).exit_code == 0
    assert compiled == []
    assert len({point[1].resolved().shape for point in read_grid("sweep.yaml", more).points}) == 1


def test_the_events_are_the_rounds_each_once_whether_written_live_or_later(swept):
    with open("out/cell-1/rounds.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["seed"] == "1"]
    live = scalars(folder := Path("out/cell-1/seed-1"))
    Board(Stored.whole(folder.parent), 1).finish()
    (path,) = folder.glob("*tfevents*")
    assert socket.gethostname() not in path.name
    for found in (live, scalars(folder)):
        assert {"regret_so_far", "value", "mean_return", "beta"} <= set(found)
        for tag, points in found.items():
            expected = [(int(row["episodes_so_far"]), float(row[tag])) for row in rows if row[tag]]
            assert np.array(points) == pytest.approx(np.array(expected), abs=1e-5)


def test_a_seed_that_two_commands_follow_has_each_round_once(swept):
    stored = Stored.whole(shutil.copytree("out/cell-1", Path("twice")))
    first, second = Board(stored, 1), Board(stored, 1)
    for board in (first, second, first):
        board.finish()
    assert scalars("twice/seed-1")["regret_so_far"] == scalars("out/cell-1/seed-1")["regret_so_far"]
    assert len(list(Path("twice/seed-1").glob("*tfevents*"))) == 1


def test_regret_reaches_tensorboard_before_the_seed_ends(swept, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(runs.Results, "finish", interrupted)
    CliRunner().invoke(app, ["run", "out/cell-0/config.yaml", "--out", "cut", "--tensorboard"])
    early = scalars("cut/seed-0")["regret_so_far"]
    assert early == scalars("out/cell-0/seed-0")["regret_so_far"][: len(early)] != []


def test_a_seed_that_is_resumed_on_another_processor_records_both(swept, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    words = ["run", "out/cell-0/config.yaml", "seeds=1", "--out", "moved"]
    with monkeypatch.context() as patch:
        patch.setattr(provenance, "_processor", lambda: "an older one")
        patch.setattr(runs, "_CHECKPOINT_SECONDS", 0)
        patch.setattr(runs, "Pace", partial(runs.Pace, 0, 1))
        patch.setattr(runs.Results, "finish", interrupted)
        CliRunner().invoke(app, words)
    CliRunner().invoke(app, words)
    record = Stored.whole(Path("moved")).provenance(0)
    (change,) = record.platform.differences(*record.begun_on)
    assert change.startswith("processor was 'an older one' and is ")
    assert Stored.whole(Path("out/cell-0")).provenance(0).begun_on == []


def test_the_absent_extra_is_named_before_any_work(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX.record_writer", None)
    result = CliRunner().invoke(app, ["sweep", "sweep.yaml", "--out", "none", "--tensorboard"])
    assert "omle-jax[tensorboard]" in result.stderr
    assert not Path("none").exists()


@pytest.mark.filterwarnings("error:the replay")
@pytest.mark.parametrize("flags", [None, slow("")], ids=["here", "apart"])
def test_a_replay_gives_the_same_numbers(swept, monkeypatch, flags):
    if flags is not None:
        monkeypatch.setenv("XLA_FLAGS", flags)
    again, kept = om.replay("out/cell-1", seed=1), om.load("out/cell-1/seed-1/run.safetensors")
    np.testing.assert_array_equal(again.history, kept.history)
    np.testing.assert_array_equal(again.model.emission, kept.model.emission)


def test_a_seed_that_ran_under_vmap_is_replayed_in_as_many_lanes(home, monkeypatch):
    monkeypatch.setattr(lanes, "backend", lambda: "gpu")
    CliRunner().invoke(app, ["sweep", "sweep.yaml", "--out", "wide"])
    stored = Stored.whole(Path("wide/cell-1"))
    assert stored.provenance(1).lanes > 1
    np.testing.assert_array_equal(om.replay(stored.folder, 1).history, stored.run(1).history)


def test_a_replay_says_what_keeps_it_from_the_same_numbers(swept):
    for folder, seed, message in (("out", 0, "give one of its cells"), ("out/cell-0", 2, "it has 0, 1")):
        with pytest.raises(om.InputError, match=message):
            om.replay(folder, seed)
    copy = shutil.copytree("out/cell-0", Path("copy"))
    shutil.copy(copy / "seed-1/run.safetensors", copy / "seed-0")
    with pytest.warns(UserWarning, match="rounds differ"):
        om.replay(copy)
    (copy / "config.yaml").write_text(re.sub("code: .", "code: x", (copy / "config.yaml").read_text()))
    with pytest.raises(om.InputError, match="world's code has changed"):
        om.replay(copy)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the mappings")
@pytest.mark.parametrize(("held", "is_released"), [(10, False), (40_000, True)])
def test_programs_are_let_go_only_when_their_mappings_near_the_limit(swept, monkeypatch, held, is_released):
    released = []
    monkeypatch.setattr(programs, "mappings", lambda: held)
    monkeypatch.setattr(jax, "clear_caches", lambda: released.append(True))
    runs.run_missing([runs.Results(Stored.whole(Path("out/cell-0")).config, Path("out/cell-0"))])
    assert bool(released) == is_released
