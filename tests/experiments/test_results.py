import sys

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
    for _ in range(2):
        Results(config, tmp_path / "out")
    source.write_text(MODULE.format(0.95))
    with pytest.raises(om.InputError, match="learner's module"):
        Results(config, tmp_path / "out")
    del sys.modules["edited_learner"]
