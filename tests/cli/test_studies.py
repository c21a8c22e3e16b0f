"""Sweeps, resuming, and several processes. The world is mostly a bandit, whose regret has a closed form."""

import csv
import json
import os
import random
import shutil
import socket
import time
from importlib import metadata
from pathlib import Path

import jax
import msgspec
import pytest

import omle_jax as om
from omle_jax.experiments import folders
from omle_jax.experiments.config.reading import read_config, read_grid
from omle_jax.experiments.results import Results
from omle_jax.experiments.sweep import open_cells

BANDIT = "states: 1\nactions: 2\nobservations: 1\nT: *\nidentity\nO: *\nuniform\nR: 1:*:*:* 1\n"
SWEEP = """
env: {name: file, path: bandit.pomdp, horizon: 2}
learner: {name: greedy, growth: 0.5}
episodes: 12
seeds: 2
sweep:
  episodes: [12, 20]
  learner.name: [uniform, greedy]
"""
EAGER = "from omle_jax.experiments import runs; runs._CHECKPOINT_SECONDS, runs._CHECKPOINT_SHARE = 0, 9;"
EAGER += "from functools import partial; runs.Pace = partial(runs.Pace, 0, 1);"
MAIN = "from omle_jax.__main__ import main; main()"


@pytest.fixture(autouse=True)
def files(command):
    Path("bandit.pomdp").write_text(BANDIT)
    Path("sweep.yaml").write_text(SWEEP)


def rounds(folder):
    return [path.read_text() for path in sorted(Path(folder).glob("**/rounds.csv"))]


def test_a_sweep_reports_every_cell_and_resumes(command):
    facts = json.loads(command("sweep", "sweep.yaml", "--out", "out", "--json").stdout)
    assert [(*run["settings"].values(), run["seed"]) for run in facts["runs"]] == [
        (episodes, name, seed) for episodes in (12, 20) for name in ("uniform", "greedy") for seed in (0, 1)
    ]
    with open("out/results.csv", newline="") as file:
        table = list(csv.DictReader(file))
    for run, row in zip(facts["runs"], table, strict=True):
        assert (row["learner.name"], float(row["regret"])) == (run["settings"]["learner.name"], run["regret"])
        if row["learner.name"] == "uniform":  # half of each episode's two pulls miss
            assert run["regret"] == run["settings"]["episodes"]
    assert (
        "| cell-2 | 20 | uniform | 2 | 20.0 (20.0 to 20.0) | 2.00 (2.00 to 2.00) |"
        in Path("out/report.md").read_text()
    )
    assert all(Path("out", name).read_bytes().startswith(b"\x89PNG") for name in ("regret.png", "scores.png"))
    assert Path("out/regret.pdf").read_bytes().startswith(b"%PDF")
    with open("out/rounds.csv", newline="") as file:
        last = list(csv.DictReader(file))[-1]
    assert [last[key] for key in ("config.episodes", "episodes_so_far", "learner.name")] == [
        "20",
        "20",
        "greedy",
    ]

    assert json.loads(command("sweep", "out/config.yaml", "--out", "out", "--json").stdout) == facts
    refused = command("sweep", "sweep.yaml", "horizon=3", "--out", "out")
    assert "there 'env.horizon: 2', now 'env.horizon: 3'" in refused.stderr
    command("run", "out/cell-3/config.yaml", "--out", "single")
    assert rounds("single") == rounds("out/cell-3")

    before = Path("out/results.csv").read_text()
    Path("bandit.pomdp").write_text(BANDIT.replace("* 1\n", "* 2\n"))
    assert "SHA-256" in command("sweep", "sweep.yaml", "--out", "out").stderr
    assert Path("out/results.csv").read_text() == before


def test_a_grown_sweep_runs_only_what_is_new_and_is_reported_again_from_its_folder(command):
    def runs(*words):
        result = command("sweep", "sweep.yaml", "learner=greedy", *words, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)["runs"]

    first = runs("sweep.episodes=[20]", "seeds=1")
    grown = runs()
    assert [(run["cell"], run["seed"]) for run in grown] == [(f"cell-{n}", s) for n in (1, 0) for s in (0, 1)]
    assert grown[2] == first[0]  # even its seconds
    assert (first[0]["version"], first[0]["device"]) == (
        metadata.version("omle-jax"),
        jax.devices()[0].device_kind,
    )
    record = Path("runs/sweep/cell-0/seed-1/provenance.json").read_text()
    assert json.loads(record)["config"]["learner"]["delta"] == 0.05
    assert str(Path.cwd()) not in record
    assert socket.gethostname() not in record

    written = {
        name: Path("runs/sweep", name).read_bytes() for name in ("table.tex", "rounds.csv", "regret.png")
    }
    for path in (Path("bandit.pomdp"), *(Path("runs/sweep", name) for name in written)):
        path.unlink()
    Path("runs/sweep").rename("moved")
    assert json.loads(command("report", "moved", "--json").stdout)["runs"] == grown
    assert {name: Path("moved", name).read_bytes() for name in written} == written
    assert "median over seeds" in command("report", "moved/cell-0", "--statistic", "median").stdout


@pytest.mark.slow
def test_a_report_keeps_no_picture_or_row_of_what_the_folder_no_longer_has(command):
    words = ("sweep", "sweep.yaml", "learner=greedy", "episodes=20", "seeds=1", "--out", "out")
    assert "layout" not in command(*words, "sweep.learner.beta=[1, 2]").stderr  # no warning of the rehearsal
    assert Path("out/scores.pdf").exists()
    command(*words, "sweep.learner.beta=[wilks]")
    assert not list(Path("out").glob("scores.*"))
    shutil.rmtree("out/cell-0")
    result = command("report", "out")
    assert ("cell-0" in result.stdout, "cell-1" in result.stdout, result.stderr) == (False, True, "")


def test_a_folder_is_taken_before_its_first_result_and_freed_if_there_is_none(command):
    config = read_config("bandit.pomdp", ["horizon=2"]).resolved()
    Results(config, Path("taken"))
    assert "would be lost" in command("run", "bandit.pomdp", "horizon=3", "--out", "taken").stderr
    with jax.enable_x64(), pytest.raises(om.InputError, match="float64"):
        Results(config, Path("taken"))
    assert (
        "cannot hold"
        in command("run", "bandit.pomdp", "horizon=2", "learner.alpha=5", "--out", "free").stderr
    )
    assert not list(Path("free").iterdir())


def test_a_submission_that_slurm_refuses_is_a_plain_error(started, monkeypatch, capfd):
    for name in ("sbatch", "srun"):
        Path(name).write_text("#!/bin/sh\necho 'invalid partition' >&2\nexit 1\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    assert started("-m", "omle_jax", "sweep", "sweep.yaml", "--on", "slurm").wait(400) == 2
    assert "slurm refused the jobs: invalid partition" in capfd.readouterr().err


def test_failed_cells_are_reported_and_stop_nothing(command):
    swept = ["sweep.env.path=[bandit.pomdp, absent.pomdp]", "sweep.learner.alpha=[5, 0]"]
    result = command("sweep", "sweep.yaml", "episodes=12", "learner=uniform", *swept, "--json")
    facts = json.loads(result.stdout)
    assert (result.exit_code, len(facts["runs"]), len(facts["failures"])) == (1, 2, 6)
    for text in (
        result.stderr,
        *(Path("runs/sweep", name).read_text() for name in ("report.md", "results.csv")),
    ):
        assert "cannot hold" in text
        assert "No such file" in text


@pytest.mark.slow
def test_a_sweep_killed_at_random_moments_gives_the_same_numbers(started):
    lock = (
        "env={name: lock, length: 2, actions: 2}",
        "learner=omle",
        "sweep.episodes=[60]",
        "learner.growth=0.1",
    )
    words = ("-c", EAGER + MAIN, "sweep", "sweep.yaml", *lock, "--out")
    assert started(*words, "whole").wait(400) == 0
    rng, resumed = random.Random(0), 0
    for _ in range(2):
        began, process = time.time(), started(*words, "killed")
        while process.poll() is None and not any(written_since(began)):
            time.sleep(0.02)
        time.sleep(0.3 * rng.random())
        process.kill()
        process.wait()
        resumed += any(Path("killed").glob("*/*/learner.safetensors"))
    assert started(*words, "killed").wait(400) == 0
    assert resumed
    assert rounds("killed") == rounds("whole") != []


def test_ctrl_c_ends_a_sweep_quietly_and_keeps_what_had_finished(command, monkeypatch):
    finish = Results.finish

    def then_interrupted(*arguments):
        finish(*arguments)
        raise KeyboardInterrupt

    words = ("sweep", "sweep.yaml", "learner=uniform", "--out")
    with monkeypatch.context() as patch:
        patch.setattr(Results, "finish", then_interrupted)
        stopped = command(*words, "stopped")
    assert (stopped.exit_code, "the same command resumes" in stopped.stderr) == (130, True)
    kept = {path: path.read_bytes() for path in Path("stopped").glob("*/*/scores.json")}
    assert 0 < len(kept) < 4
    assert [command(*words, folder).exit_code for folder in ("stopped", "whole")] == [0, 0]
    assert {path: path.read_bytes() for path in kept} == kept
    assert rounds("stopped") == rounds("whole")


def written_since(moment):
    return (folder.stat().st_mtime > moment for folder in Path("killed").glob("*/seed-*"))


@pytest.mark.slow
def test_jobs_devices_and_processes_give_the_numbers_of_one(command, started, coordinator, monkeypatch):
    words = ("-m", "omle_jax", "sweep", "sweep.yaml", "learner=greedy", "--out")
    assert command(*words[2:], "one").exit_code == 0
    assert started(*words, "jobs", "--on", "local", "--job", "minutes=6").wait(400) == 2
    assert started(*words, "jobs", "--on", "local", "--job", "timeout_min=6").wait(400) == 0
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    shared = (*words, "hosts", "--json", "--coordinator", coordinator, "--processes", 2, "--process")
    for process in [started(*shared, number) for number in range(2)]:
        assert len(json.loads(process.communicate(timeout=400)[0])["runs"]) == 4
    assert rounds("jobs") == rounds("hosts") == rounds("one") != []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "sweep.yaml"], "line 7: a config with a sweep is run by 'omle-jax sweep'"),
        (["sweep", "bandit.pomdp", "horizon=2"], "nothing to sweep"),
        (["sweep", "sweep.yaml", "sweep.episode=[1]"], "did you mean 'episodes'"),
        (["sweep", "sweep.yaml", "sweep.episodes=[5, 0]"], "episodes cannot be 0"),
        (["sweep", "sweep.yaml", "sweep.episodes=5"], "needs a list"),
        (
            ["sweep", "sweep.yaml", f"sweep.seeds={[1] * 99}", f"sweep.horizon={[1] * 99}"],
            "the limit is 10,000",
        ),
        (["sweep", "sweep.yaml", "env={name: 'math:sqr'}"], "did you mean 'sqrt'"),
        (["sweep", "sweep.yaml", "env={name: 'math:sqrt', y: 1}"], "has no argument 'y'"),
        (["sweep", "sweep.yaml", "sweep.learner.name=[greedy, 'math:pi']"], "must be an omle_jax.Algorithm"),
        (["sweep", "sweep.yaml", "--processes", "2"], "need --coordinator"),
        (["sweep", "sweep.yaml", "--coordinator", "127.0.0.1:1"], "need --out"),
        (["report", "."], "not a folder of results"),
    ],
)
def test_a_mistake_stops_a_sweep_before_it_starts(command, words, message):
    result = command(*words)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_sweep_of_format_1_resumes_with_its_own_defaults(command, tiger_file):
    grid = read_grid(tiger_file, ["horizon=2", "sweep.learner.states=[2]"])
    begun = read_config(tiger_file, ["horizon=2", "discount=1", "learner=omle"]).resolved()
    Path("old/cell-0").mkdir(parents=True)
    Path("old/config.yaml").write_text(grid.text)
    Path("old/cell-0/config.yaml").write_text(
        folders.identity(begun, Path("/old")).removesuffix(folders.FORMAT)
    )
    more_seeds = read_grid("old/config.yaml", ["seeds=2"])
    for asked, seeds in ((grid, [0]), (more_seeds, [0, 1])):
        with pytest.warns(UserWarning, match="goes on with discount 1, learner.name omle"):
            config = open_cells(asked, Path("old"))[0].results.config
        assert config == msgspec.structs.replace(begun, seeds=seeds)
    assert folders.is_format_1(Path("old/cell-0"))
    with pytest.raises(om.InputError, match="more cells need another --out"):
        open_cells(read_grid("old/config.yaml", ["sweep.learner.states=[2, 3]"]), Path("old"))
    assert open_cells(grid, Path("new"))[0].results.config.discount == 0.95
