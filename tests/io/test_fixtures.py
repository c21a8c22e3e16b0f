"""What any format version saved still opens, whole."""

import json
import re
import shutil

import equinox as eqx
import msgspec
import numpy as np
import pytest
import safetensors

import omle_jax as om
from omle_jax.experiments.config.worlds import Env
from omle_jax.experiments.format_1 import as_drawn_then
from omle_jax.io.archive import format_1
from omle_jax.io.archive.schema import SCHEMAS
from omle_jax.io.saved import FORMAT_VERSION
from tests.cases import slow
from tests.io.fixtures import EPISODE, KEY, VERSIONS

CURRENT = VERSIONS / str(FORMAT_VERSION)
every_version = pytest.mark.parametrize("folder", sorted(VERSIONS.iterdir()), ids=lambda path: path.name)


def header(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata()["omle-jax"]


@pytest.mark.parametrize(("version", "kinds"), [(1, format_1.BUILDERS), (2, SCHEMAS)])
def test_the_fixtures_hold_every_kind_of_record(version, kinds):
    headers = "".join(map(header, (VERSIONS / str(version)).glob("*.safetensors")))
    assert set(re.findall(r'"kind":"(\w+)"', headers)) - {"array", "float", "custom"} == set(kinds)


def test_a_file_that_is_loaded_and_saved_is_the_same_file(tmp_path):
    """So no field was lost, and none was added without a new version."""
    for path in CURRENT.glob("*.safetensors"):
        om.save(om.load(path, om.worlds.Tiger() if path.stem == "custom" else None), tmp_path / "copy")
        assert header(tmp_path / "copy") == header(path), path.name


def test_a_saved_panel_still_means_the_same():
    model, log = (om.load(VERSIONS / "2" / f"{name}.safetensors") for name in ("mixed", "log"))
    assert om.log_likelihood(model, log)[0] == pytest.approx(np.log(0.06 / np.e + 0.28 / np.e**2))
    assert log.to_frame()[["episode", "step"]].values.tolist() == [["ann", 2024]]


@every_version
def test_what_was_saved_still_means_the_same(folder):
    old = {path.stem: om.load(path) for path in folder.glob("*.safetensors") if "learner" not in path.stem}
    for model in ("pomdp", "psr"):
        assert om.log_likelihood(old[model], old["episodes"]) == pytest.approx(-2.440331, abs=1e-5)
    for policy in (old["policy"], om.load(folder / "policy.json")):
        assert policy.act_label(policy.start("dark")) == "go"
    assert old["vector_policy"].act(old["vector_policy"].start([0.3])) == 1
    assert np.ravel(old["gaussian"].means) == pytest.approx([1, -1])
    assert om.value(old["tree"], old["joint_policy"]) == pytest.approx([5, 1])
    assert old["strategy"].table == {"choice": {"in": 1, "out": 0}}
    assert om.value(old["pomg"], old["pomg_run"].policy) == pytest.approx([1, 1])
    assert len(old["tree_run"].policies) == len(old["oom_ucb_run"].played) == 2


@every_version
@pytest.mark.parametrize("name", ["tree", "omle", "oom_ucb", slow("pomg")])
def test_a_saved_learner_goes_on(folder, name):
    learner = om.load(folder / f"{name}_learner.safetensors")
    if name in ("tree", "pomg"):
        learner.tell(om.simulate(om.load(folder / f"{name}.safetensors"), learner.ask().policy, 5, KEY))
    else:
        learner.tell(EPISODE)
    assert learner.ask().episodes > 0
    assert len(learner.result().history) == 3


@every_version
@pytest.mark.parametrize("name", ["results", "game_results"])
def test_a_results_folder_is_resumed_with_its_seeds_kept(folder, name, command):
    shutil.copytree(folder / name, "old")
    (run,) = json.loads(command("run", "old/config.yaml", "--out", "old", "--json").stdout)["runs"]
    assert run["seconds"] == json.loads((folder / name / "seed-0" / "scores.json").read_text())["seconds"]


# What release 0.1.0 itself reported of each learner: its episodes, its fit's log-likelihood and its request.
@pytest.mark.parametrize(
    ("name", "episodes", "log_likelihood", "asked"),
    [
        ("fresh", 0, 0, None),
        ("asked", 0, 0, 8),
        ("levels", 16, -39.970119, None),
        ("ending", 6, -3.819085, 6),
        ("gaussian", 16, -5.076662, 16),
        ("kraus", 16, -24.313643, 16),
        ("custom", 12, -26.356213, 12),
    ],
)
def test_a_learner_of_format_1_keeps_its_episodes_its_fit_and_its_request(
    name, episodes, log_likelihood, asked, tmp_path
):
    like = om.worlds.Tiger() if name == "custom" else None
    om.save(om.load(VERSIONS / "1" / f"{name}_learner.safetensors", like), tmp_path / "again.safetensors")
    learner = om.load(tmp_path / "again.safetensors", like)
    data, model = learner.state.estimate.buffer.episodes, learner.agent.model(learner.state)
    assert learner.episodes == data.weights.sum() == episodes
    assert data.weights @ learner.state.estimate.fit.log_probs == pytest.approx(log_likelihood, abs=1e-3)
    if episodes:
        assert data.weights @ om.log_likelihood(model, data) == pytest.approx(log_likelihood, abs=1e-3)
    if asked:
        assert learner.ask().episodes == asked


@pytest.mark.parametrize("name", ["killed", slow("killed_game")])
def test_a_run_that_was_killed_in_format_1_goes_on_in_its_own_world(name, command):
    shutil.copytree(VERSIONS / "1" / name, "old")
    kept = om.load("old/seed-0/learner.safetensors")
    facts = json.loads(command("run", "old/config.yaml", "--out", "old", "--json").stdout)
    history = om.load("old/seed-0/run.safetensors").history
    assert (history[0].episodes, history[0].mean_return) == (kept.episodes, kept.history[0].mean_return)
    assert sum(played.episodes for played in history) == 300
    assert facts["runs"][0]["final_value"] == pytest.approx(facts["optimal_value"])
    if name == "killed":
        data = kept.state.estimate.buffer.episodes
        assert np.isfinite(om.log_likelihood(om.load("old/seed-0/world.safetensors"), data)).all()


@pytest.mark.parametrize("name", ["lock", "multistep_lock", "gaussian_lock", "random", "random_game"])
def test_the_worlds_of_format_1_are_drawn_as_that_release_drew_them(name):
    env = msgspec.convert({"name": name}, Env)
    drawn = as_drawn_then(env, env.world(KEY), KEY).env
    assert eqx.tree_equal(drawn, om.load(VERSIONS / "1" / "worlds" / f"{name}.safetensors"), atol=1e-6)
