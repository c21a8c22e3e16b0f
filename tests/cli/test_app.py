import csv
import json
import math
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import omle_jax as om
from tests.endless import TIGER as ENDLESS_TIGER
from tests.oracles import TIGER, TIGER_OPTIMUM


def test_run_reports_and_writes_everything(command, tiger_file):
    words = ("run", tiger_file, "horizon=3", "discount=1", "episodes=40", "seeds=[3, 1]")
    result = command(*words, "--json")
    facts, folder, tiger = json.loads(result.stdout), Path("runs/tiger"), om.read_pomdp(tiger_file)
    assert "80/80" in result.stderr
    assert facts["optimal_value"] == pytest.approx(TIGER_OPTIMUM[3], abs=1e-9)
    assert [run["seed"] for run in facts["runs"]] == [3, 1]
    with open(folder / "rounds.csv", newline="") as file:
        rounds = list(csv.DictReader(file))
    for run in facts["runs"]:
        own = folder / f"seed-{run['seed']}"
        for name, key in (("policy", "final_value"), ("mixture", "mixture_value")):
            policy, world = (om.load(own / f"{part}.safetensors") for part in (name, "world"))
            assert om.value(world, policy) == pytest.approx(run[key], abs=1e-3)
        assert om.load(own / "model.safetensors").names.actions == tiger.names.actions
        assert run["regret"] == pytest.approx(40 * (facts["optimal_value"] - run["mixture_value"]))
        last = [row for row in rounds if row["seed"] == str(run["seed"])][-1]
        assert (last["episodes_so_far"], float(last["regret_so_far"])) == ("40", pytest.approx(run["regret"]))
    assert (folder / "regret.png").read_bytes().startswith(b"\x89PNG")

    # The resolved config repeats the run, and no other config may write over it.
    table = (folder / "rounds.csv").read_text()
    report = command("run", folder / "config.yaml", "--out", "[b]again").stdout
    assert "median" in report
    assert "Results: [b]again" in report
    assert Path("[b]again/rounds.csv").read_text() == table
    assert "would be lost" in command(*words, "episodes=5", "--out", folder).stderr
    assert json.loads(command(*words, "episodes=5", "--json").stdout)["out"] == str(Path("runs/tiger-2"))
    assert (folder / "rounds.csv").read_text() == table
    assert json.loads(command(*words, "--json").stdout) == facts  # even its seconds: nothing ran again
    tiger_file.write_text(TIGER.replace("0.85 0.15", "0.8 0.2"))
    assert "the model file has changed" in command(*words, "--out", folder).stderr


def test_from_a_log_to_a_policy_with_an_interval(command):
    rows = [("steady", "win", 1, 600), ("steady", "loss", 0, 400), ("lucky", "win", 1, 3)]
    lines = [f"{at};0;{';'.join(map(str, row))}" for at, row in enumerate(rows)]
    Path("log.csv").write_text("\n".join(["Visit;step;Arm;observation;reward;weight", *lines]))
    columns = ("--episode", "visit", "--action", "arm")

    def facts(*words):
        return json.loads(command(*words, *columns, "--json").stdout)

    described = facts("inspect", "log.csv")
    assert [described[key] for key in ("episodes", "steps", "actions", "observations")] == [3, 3, 2, 2]
    fitted = facts("fit", "log.csv", "--states", 1, "--restarts", 1, "--out", "model.pomdp", "--out", "model")
    best = 600 * math.log(0.6) + 400 * math.log(0.4)
    assert (fitted["log_likelihood"], fitted["converged"]) == (pytest.approx(best, abs=1e-2), True)
    assert fitted["bic"] == pytest.approx(2 * math.log(1003) - 2 * best, abs=1e-2)
    assert (
        "emission on steady" in command("fit", "log.csv", "--init", "model", "--restarts", 1, *columns).stdout
    )

    assert facts("plan", "model.pomdp", "--horizon", 1)["value"] == pytest.approx(1)
    planned = facts("plan", "model", "--horizon", 1, "--log", "log.csv", "--out", "policy.json")
    judged = facts("evaluate", "policy.json", "--model", "model", "--log", "log.csv")
    assert [judged[key] for key in ("low", "value", "high")] == pytest.approx([0.5694, 0.6, 0.6301], abs=1e-3)
    # The arms' lower ends nearly tie, so choosing by them widens the set: at most to Bonferroni's for two.
    assert 0.5650 < planned["worst_value"] < judged["low"]


def test_a_saved_fit_keeps_its_prior_for_an_interval(command):
    Path("log.csv").write_text(
        "episode,step,action,observation,reward\n0,0,go,win,1\n1,0,go,loss,0\n2,0,go,win,1"
    )
    command("fit", "log.csv", "--states", 1, "--prior", 5, "--out", "model", "--save-fit", "fit")
    om.save(om.Policy.fixed(["go"]), "policy")
    for model, expected in (("model", 2 / 3), ("fit", 7 / 13)):
        judged = command("evaluate", "policy", "--model", model, "--log", "log.csv", "--json")
        assert json.loads(judged.stdout)["fitted_value"] == pytest.approx(expected, abs=1e-3)


def test_a_log_is_read_as_one_whatever_its_title(command):
    Path("log.csv").write_text("values: mg/dL\nepisode,step,observation\n0,0,high\n0,1,low\n")
    assert json.loads(command("inspect", "log.csv", "--json").stdout)["steps"] == 2


def test_a_simulator_has_values_by_play_and_no_regret(command):
    Path("lock.yaml").write_text(
        "env: {name: gymnasium, id: 'omle_jax.gym:omle_jax/Lock-v0', horizon: 1, options: {length: 1}}"
    )
    facts = json.loads(
        command("run", "lock.yaml", "learner=uniform", "learner.states=2", "episodes=30", "--json").stdout
    )
    assert (facts["optimal_value"], facts["runs"][0]["regret"], facts["runs"][0]["final_value"]) == (
        None,
        None,
        1,
    )


def test_inspect_names_the_states_that_each_m_confuses(command):
    # A corridor of four rooms, of which only the last looks different.
    walk = np.eye(4)[[1, 2, 3, 3]]
    om.save(
        om.POMDP.from_probs(np.eye(4)[0], [walk], np.eye(2)[[0, 0, 0, 1]], state_names=list("abcd")),
        "corridor",
    )
    facts = json.loads(command("inspect", "corridor", "--json").stdout)
    assert [(step["sigma"], step["confused"]) for step in facts["by_m"]] == [
        (0, [["a", "b", "c"]]),
        (0, [["a", "b"]]),
        (pytest.approx(1), []),
    ]
    assert facts["least_revealing_m"] == 3
    assert "{a, b, c}" in command("inspect", "corridor").stdout


def test_plan_and_inspect(command, tiger_file):
    planned = json.loads(
        command("plan", tiger_file, "--horizon", 6, "--discount", 1, "--out", "policy", "--json").stdout
    )
    assert (planned["value"], planned["upper_bound"]) == pytest.approx((TIGER_OPTIMUM[6],) * 2, abs=1e-6)
    assert json.loads(command("inspect", "policy", "--json").stdout)["horizon"] == 6
    om.save(om.read_pomdp(tiger_file), "model")
    for file in (tiger_file, "model"):
        facts = json.loads(command("inspect", file, "--json").stdout)
        assert [facts[key] for key in ("states", "actions", "observations", "revealing")] == pytest.approx(
            [2, 3, 2, 0.7]
        )
    assert "listen, open-left, open-right" in command("inspect", tiger_file).stdout
    assert "a model or a game is needed" in command("plan", "policy", "--horizon", 2).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["inspect", "absent.pomdp"], "absent.pomdp: No such file"),
        (["inspect", "."], "Is a directory"),
        (["plan", "bad.pomdp", "--horizon", "2"], "bad.pomdp, line 17"),
        (["plan", "tiger.pomdp", "--horizon", "0"], "horizon must be"),
        (["fit", "log.csv", "--states", "6-1"], "rising range"),
        (["fit", "log.csv", "--states", "2", "--out", "absent/model"], "its folder does not exist"),
        (["fit", "log.csv", "--states", "2", "--out", "other.csv"], "a model is exported as"),
        (["fit", "log", "--states", "2", "--out", "./log"], "this file is an input"),
        (["fit", "model", "--states", "2", "--out", "model"], "this file is an input"),
        (["run", "tiger.pomdp", "discount=1"], "or a discount below 1"),
        (["run", "tiger.pomdp", "horizon=2", "epsiodes=3"], "did you mean 'episodes'"),
        (["run", "tiger.pomdp", "horizon=2", "learner.states=9", "learner.alpha=0.1"], "cannot hold"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(command, tiger_file, words, message):
    Path("bad.pomdp").write_text(TIGER.replace("0.15 0.85", "0.15 0.8"))
    result = command(*words, "--json")
    assert (result.exit_code, result.stdout, result.stderr.strip().count("\n")) == (2, "", 0)
    assert message in result.stderr


def test_a_folder_of_other_files_is_not_written_over(command, tiger_file):
    Path("summary.json").write_text("mine")
    assert "would be lost" in command("run", tiger_file, "horizon=2", "--out", ".").stderr
    assert Path("summary.json").read_text() == "mine"


def test_a_model_without_rewards_is_worth_nothing_aloud(command):
    om.save(om.POMDP.from_probs([1], [[[1]]], [[1]]), "model")
    assert "has no rewards" in command("plan", "model", "--horizon", 1).stderr


def test_the_version(command):
    assert command("--version").stdout.split() == ["omle-jax", metadata.version("omle-jax")]


def test_the_module_runs_as_a_command(tiger_file):
    words = [sys.executable, "-m", "omle_jax", "plan", tiger_file, "--horizon=3", "--discount=1", "--json"]
    assert json.loads(subprocess.check_output(words))["value"] == pytest.approx(TIGER_OPTIMUM[3])


def test_vectors_and_psrs_are_described(command, tmp_path):
    (tmp_path / "log.csv").write_text('episode,step,"x, m",y\n0,0,1.5,\n0,1,2,3\n')
    facts = json.loads(command("inspect", "log.csv", "--numeric", "x, m", "--numeric", "y", "--json").stdout)
    assert (facts["column_names"], facts["observations"], facts["observations_with_gaps"]) == (
        ["x, m", "y"],
        None,
        1,
    )
    om.save(om.PSR.from_pomdp(om.worlds.tiger(0.3)), tmp_path / "psr")
    assert "listen → treasure" in command("inspect", "psr", "--tables").stdout


def test_the_flags_on_logs_choose_a_reading(command):
    Path("log.csv").write_text("episode,step,observation,action\n1,0,NA,go\n1,1,EU,stay\n")
    assert "--missing ''" in command("inspect", "log.csv").stderr
    assert "--order observation-first" in command("inspect", "log.csv", "--missing", "").stderr
    result = command("inspect", "log.csv", "--missing", "", "--order", "observation-first", "--json")
    assert json.loads(result.stdout)["observations"] == 2


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("notes.md", ".md is not one of omle-jax's suffixes"),
        ("data.xlsx", "a model is exported as"),
        ("locked/model", "its folder cannot be written to"),
        ("model.pomdp", "before the first action"),
    ],
)
def test_a_bad_destination_is_refused_before_the_fit(command, monkeypatch, out, message):
    Path("log.csv").write_text("episode,step,action,observation,reward\n1,0,,a,\n1,1,go,b,1\n1,2,stay,a,0\n")
    Path("notes.md").write_text("mine")
    Path("locked").mkdir(0o555)
    monkeypatch.setattr("omle_jax.cli.fitting.fit", None)
    result = command("fit", "log.csv", "--states", 2, "--out", out)
    assert result.exit_code == 2 and message in result.stderr


def test_a_file_is_planned_without_a_horizon_and_its_exports_are_evaluated(command, tmp_path):
    om.write_pomdp(ENDLESS_TIGER, tmp_path / "tiger.pomdp")
    names = "t.alpha", "t.pg", "t.policy", "t.json", "t.safetensors"
    facts = json.loads(command("plan", "tiger.pomdp", "--json", *(f"--out={name}" for name in names)).stdout)
    assert facts["value"] == pytest.approx(19.3714, abs=1e-3)
    assert 0 <= facts["upper_bound"] - facts["value"] <= 1e-3
    assert om.load(tmp_path / "t.safetensors").horizon is None
    for name in names:
        found = json.loads(command("evaluate", name, "--model", "tiger.pomdp", "--json").stdout)
        assert found["value"] == pytest.approx(facts["value"], abs=1e-4)
    assert "node 0: listen" in command("plan", "tiger.pomdp", "--nodes", 1).stdout
    refused = command("plan", "tiger.pomdp", "--discount", 1)
    assert (refused.exit_code, "give a horizon" in refused.stderr) == (2, True)
