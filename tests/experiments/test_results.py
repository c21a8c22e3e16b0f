import sys
from pathlib import Path

import pytest

import omle_jax as om
from omle_jax.experiments.config.reading import read_config
from omle_jax.experiments.results import Results

MODULE = "import omle_jax as om\nMINE = om.Algorithm(explorer=om.explorers.EpsilonGreedy({}))\n"


def test_a_folder_is_refused_once_its_learners_code_changes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (source := tmp_path / "edited_learner.py").write_text(MODULE.format(0.2))
    (path := tmp_path / "lock.yaml").write_text("env: {name: lock}\nlearner: {name: 'edited_learner:MINE'}\n")
    config = read_config(path, ["episodes=40"]).resolved()
    Results(config, tmp_path / "out")
    (tmp_path / "out/seed-0").mkdir()
    (tmp_path / "out/seed-0/learner.safetensors").touch()
    source.write_text(f"# Mine.\n{MODULE.format(0.2)}SECOND = om.Algorithm()\n")
    Results(config, tmp_path / "out")
    source.write_text(MODULE.format(0.95))
    with pytest.raises(om.InputError, match="learner's code"):
        Results(config, tmp_path / "out")
    del sys.modules["edited_learner"]


@pytest.mark.parametrize("words", [["run"], ["sweep", "sweep.episodes=[5]"]])
def test_code_that_is_saved_while_it_loads_is_refused(command, monkeypatch, words):
    monkeypatch.setattr(sys, "path", list(sys.path))
    edit = "import pathlib, time\ntime.sleep(0.05)\npathlib.Path(__file__).write_text('MINE = 1')\n"
    Path("saved_learner.py").write_text(MODULE.format(0.2) + edit)
    Path("lock.yaml").write_text("env: {name: lock}\nlearner: {name: 'saved_learner:MINE'}\n")
    assert "changed while it was being loaded" in command(words[0], "lock.yaml", *words[1:]).stderr
    del sys.modules["saved_learner"]
