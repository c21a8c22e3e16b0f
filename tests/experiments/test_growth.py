"""Folders that take more seeds and cells. Nothing is run."""

from functools import partial
from pathlib import Path

import pytest

import omle_jax as om
from omle_jax.experiments import folders, sweep
from omle_jax.experiments.config.reading import read_config, read_grid
from omle_jax.experiments.results import Results, Stored, identity

OUT = Path("out")


@pytest.fixture(autouse=True)
def files(command, tiger_file):
    Path("base.yaml").write_text("env: {name: file, path: tiger.pomdp, horizon: 2}\nseeds: 2\n")


def config(*words):
    return read_config("base.yaml", words).resolved()


def opened(*words):
    return [cell.name for cell in sweep.open_cells(read_grid("base.yaml", words), OUT)]


def held():
    return {cell.name: (*cell.settings.values(), cell.seeds) for cell in sweep.read_cells(OUT)}


def test_a_run_keeps_every_seed_that_it_was_given():
    for seeds, kept in (
        ("2", [0, 1]),
        ("[7, 1]", [0, 1, 7]),
        ("1", [0, 1, 7]),
        ("[7, 2, 1, 0]", [7, 2, 1, 0]),
    ):
        Results(config(f"seeds={seeds}"), OUT)
        assert Stored.whole(OUT).config == config(f"seeds={kept}")
    path = OUT / "config.yaml"
    path.write_text(path.read_text().replace("seeds:\n- 7\n- 2\n- 1\n- 0", "seeds: 8  # was 4"))
    Results(config("seeds=[9]"), OUT)
    assert Stored.whole(OUT).config.seeds == [*range(8), 9]


def test_a_folder_is_chosen_unasked_only_if_it_would_report_nothing_else():
    Results(config(), Path("runs/a"))
    for seeds, name in (("3", "a"), ("1", "a-2"), ("[5]", "a-2")):
        fits = partial(folders.holds_part_of, identity(config(f"seeds={seeds}")))
        assert folders.first_free("a", fits).name == name
    opened("sweep.episodes=[5, 6]")
    for words, fits in (
        (["sweep.episodes=[4, 5, 6]", "seeds=3"], True),
        (["sweep.episodes=[5]"], False),
        (["sweep.episodes=[5, 6]", "seeds=1"], False),
        (["sweep.episodes=[5, 6]", "horizon=3"], False),
    ):
        assert sweep.holds_part_of(read_grid("base.yaml", words), OUT) == fits


def test_cells_keep_their_names_as_values_and_keys_are_added():
    assert opened("sweep.learner.beta=[1, 2]") == ["cell-0", "cell-1"]
    assert opened("sweep.learner.beta=[0.5, 2.0, 1]") == ["cell-2", "cell-1", "cell-0"]
    assert not list(OUT.glob("earlier*"))
    assert opened("learner.beta=2", "sweep.learner.growth=[0.07, 0.5]", "seeds=[4]") == ["cell-1", "cell-3"]
    assert held() == {
        "cell-2": (0.5, 0.07, [0, 1]),
        "cell-1": (2, 0.07, [0, 1, 4]),
        "cell-0": (1, 0.07, [0, 1]),
        "cell-3": (2, 0.5, [4]),
    }
    assert opened("sweep.learner.beta=[1]") == ["cell-0"]
    assert len(read_grid(OUT / "earlier-1.yaml").points) == 3


def test_a_fixed_world_becomes_one_of_several():
    opened("env={name: riverswim}", "horizon=2", "sweep.episodes=[5]")
    worlds = "sweep.env=[{name: tiger}, {name: riverswim}]"
    assert opened(worlds, "horizon=2", "sweep.episodes=[5]") == ["cell-1", "cell-0"]


def test_a_cell_that_could_not_start_is_forgotten_once_it_is_corrected():
    opened("sweep.env.path=[tiger.pomdp, absent.pomdp]")
    assert "No such file" in sweep.read_cells(OUT)[1].error
    opened("sweep.env.path=[tiger.pomdp]")
    assert list(held()) == ["cell-0"]


def test_cells_that_no_column_would_tell_apart_are_refused_and_change_nothing(tiger_file):
    def contents():
        return {path: path.read_bytes() for path in OUT.rglob("*.*")}

    opened("sweep.episodes=[5]")
    before = contents()
    with pytest.raises(om.InputError, match=r"now 'learner\.growth: 1'"):
        opened("sweep.episodes=[6]", "learner.growth=1")
    tiger_file.write_text(tiger_file.read_text() + "# edited\n")
    with pytest.raises(om.InputError, match="SHA-256"):
        opened("sweep.episodes=[6]")
    assert contents() == before


def test_a_config_of_the_users_own_is_not_replaced():
    OUT.mkdir()
    (OUT / "config.yaml").write_text(mine := "env: {name: lock}  # mine\nsweep:\n  episodes: [5]\n")
    with pytest.raises(om.InputError, match="would be lost"):
        sweep.open_cells(read_grid(OUT / "config.yaml"), OUT)
    assert (OUT / "config.yaml").read_text() == mine
