"""From a table to a page, and to a row for each of its rows."""

import json
import os
import re
import shutil
import subprocess

import jax
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from typer.testing import CliRunner

import omle_jax as om
from omle_jax.cli.app import app
from omle_jax.planning.outline import listed, observation_labels
from omle_jax.planning.rules import rules_of

KEY = jax.random.key(0)
HOSTILE = "<script>document.title='run'</script>$_"
FLAGS = ["--episode", "pump", "--step", "day"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    parts = {
        "sound": om.parts.categorical([[0.9, 0.1], [0.3, 0.7]], ["quiet", HOSTILE]),
        "heat": om.parts.normal([50, 60], [3, 3]),
    }
    world = om.MixedPOMDP.from_probs(
        [0.8, 0.2],
        [[[0.8, 0.2], [0, 1]], [[1, 0], [1, 0]]],
        parts,
        state_reward=[[1, -1], [0, 0]],
        action_names=["run", "=fix"],
    )
    frame = om.simulate(world, om.Policy.uniform(2, 5), 150, KEY).to_frame().rename(columns={"step": "day"})
    frame.insert(0, "pump", "<b>" + frame.pop("episode").astype(str))
    folder = tmp_path_factory.mktemp("pumps")
    frame.sample(frac=1, random_state=0).to_csv(folder / "log.csv", index=False)
    words = [
        "fit",
        folder / "log.csv",
        *FLAGS,
        "--observation",
        "sound",
        "--numeric",
        "heat",
        "--states",
        2,
        "--restarts",
        3,
    ]
    words += ["--out", folder / "model.safetensors", "--report", folder / "page.html"]
    assert CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).exit_code == 0
    return folder


def test_the_page_is_whole_in_itself_and_escapes_its_labels(folder):
    page = BeautifulSoup((folder / "page.html").read_text(encoding="utf-8"), "html.parser")
    headings = [
        "Notes",
        "The number of states",
        "Estimates",
        "Observed against expected",
        "Sample paths",
        "Policy",
    ]
    assert [each.text for each in page.find_all("h2")] == headings
    assert not page.find_all(["script", "link", "a"]) and HOSTILE in page.text
    assert all(image["src"].startswith("data:") for image in page.find_all("img"))
    assert "boundary" in [each.text for each in page.select("td small")]
    assert re.search(r"the latest heat is above 5\d[^\n]*=fix", page.text)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_shows_the_page_and_runs_nothing(folder):
    words = ["chromium", "--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    words += [
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={folder / 'browser'}",
        "--dump-dom",
    ]
    words += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shown = subprocess.run(
        [*words, (folder / "page.html").as_uri()], capture_output=True, text=True, check=True
    ).stdout
    assert "<title>log.csv</title>" in shown and "<script" not in shown


def test_decode_writes_each_row_under_its_own_id_and_step(folder, command):
    result = command(
        "decode", folder / "model.safetensors", folder / "log.csv", *FLAGS, "--out", "rows.csv", "--json"
    )
    log, rows = pd.read_csv(folder / "log.csv"), pd.read_csv("rows.csv")
    assert json.loads(result.stdout)["rows"] == 900 and rows[["pump", "day"]].equals(log[["pump", "day"]])
    np.testing.assert_allclose(rows.filter(like="p_state").sum(axis=1), 1, atol=1e-5)
    assert np.mean((log.heat > 55) == (rows.state == rows.state[log.heat.idxmax()])) > 0.9
    assert abs(rows.residual_heat.std() - 1) < 0.1
    for out, complaint in ((folder / "log.csv", "is an input"), ("rows.txt", ".csv or .parquet")):
        refused = command("decode", folder / "model.safetensors", folder / "log.csv", *FLAGS, "--out", out)
        assert refused.exit_code == 2 and complaint in refused.stderr


def test_a_plan_takes_the_covariates_values(command):
    model = om.POMDP.from_probs([0.5, 0.5], [np.eye(2)], np.eye(2), state_reward=[[0, 1]])
    om.save(model.with_effects(start={"age": [0, 1]}), "model.safetensors")
    assert "--at NAME=VALUE" in command("plan", "model.safetensors", "--horizon", 1).stderr
    found = command("plan", "model.safetensors", "--horizon", 1, "--at", f"age={np.log(3)}", "--json")
    assert json.loads(found.stdout)["value"] == pytest.approx(0.75)


def test_a_threshold_is_read_as_one():
    policy = om.Policy.reactive([0, 0, 1], 3).with_regions([[-1.0], [1.0], [2.0]])
    labels = list(observation_labels(policy).values())
    assert (listed(labels[:2]), listed(labels[::2])) == ("x ≤ 1.5", "x ≤ 0, x > 1.5")
    seen = np.random.default_rng(0).normal(1, 1, (500, 4, 1))
    above, below = rules_of(om.Episodes.from_arrays(seen, seen[:, :-1, 0] > 1.5), ("wait", "act"))
    assert above.conditions == ("the latest reading 0 is above 1.5",)
    assert (above.action, below.action, above.agreement, below.agreement) == ("act", "wait", 1, 1)


def test_the_page_shows_actions_and_names_rewards_by_their_values(folder):
    page = BeautifulSoup((folder / "page.html").read_text(encoding="utf-8"), "html.parser")
    rows = [th.text for th in page.select(".path")[0].select("th[scope=row]")]
    assert rows == ["action", "sound", "heat", "reward", "state"]
    chances = next(x for x in page.select("table") if x.caption and "each reward" in x.caption.text)
    assert [th.text for th in chances.select("th[scope=col]")] == ["-1", "0", "1"]


def test_regions_of_several_columns_have_short_labels_and_a_legend(tmp_path):
    policy = om.Policy.reactive([0, 1, 1], 2).with_regions([[0.0, 1.5], [2.0, 3.0], [4.0, 3.0]])
    om.export(policy, tmp_path / "policy.dot")
    om.export(policy, tmp_path / "policy.png")
    text = (tmp_path / "policy.dot").read_text(encoding="utf-8")
    assert '[label="r2"]' in text and "r1: near 0, 1.5" in text
    labels = list(observation_labels(policy).values())
    assert (listed(labels), listed(labels[::2])) == ("r1–3", "r1, r3")
