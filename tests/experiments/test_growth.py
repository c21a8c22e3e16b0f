"""Folders that take more seeds and cells. Nothing is run."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jax
import pytest

import omle_jax as om
from omle_jax.experiments import cluster, folders, sweep
from omle_jax.experiments.config.reading import read_config, read_grid
from omle_jax.experiments.results import Results, Stored

OUT = Path("out")


@pytest.fixture(autouse=True)
def files(command, tiger_file):
    Path("base.yaml").write_text("env: {name: file, path: tiger.pomdp, horizon: 2}\nseeds: 2\n")


def config(*words):
    return read_config("base.yaml", words).resolved()


def opened(*words):
    return [cell.name for cell in sweep.open_cells(read_grid("base.yaml", words), OUT)]


def begin(folder):
    (folder / "seed-0").mkdir()
    (folder / "seed-0" / "learner.safetensors").touch()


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
        fits = partial(folders.holds_part_of, config(f"seeds={seeds}"))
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
    begin(OUT / "cell-0")
    before = contents()
    with pytest.raises(om.InputError, match=r"now 'learner\.growth: 1'"):
        opened("sweep.episodes=[6]", "learner.growth=1")
    shutil.copy(tiger_file, OUT)  # the old cell would find this, and the new one the edited file
    before = contents()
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


WORLDS = "sweep.env=[{name: file, path: tiger.pomdp}, {name: tiger}]"


@pytest.mark.parametrize("swept", ["sweep.episodes=[5, 6]", "sweep.env.path=[tiger.pomdp]", WORLDS])
def test_a_project_that_is_copied_goes_on_with_its_own_file(swept, tmp_path, tmp_path_factory, monkeypatch):
    names = opened(swept, "horizon=2")
    begin(OUT / "cell-0")
    assert not any(str(tmp_path) in path.read_text() for path in OUT.rglob("*.*"))
    copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("colleague") / "a project")
    Path("tiger.pomdp").write_text("# another file of that name, in the current folder")
    assert Stored.whole(copy / "out/cell-0").config.env.path == str(copy / "tiger.pomdp")
    assert [cell.name for cell in sweep.open_cells(read_grid(copy / "out/config.yaml"), copy / OUT)] == names
    monkeypatch.chdir(copy)
    assert opened(swept, "horizon=2", "seeds=3") == names
    assert [cell.seeds for cell in sweep.read_cells(OUT)] == [[0, 1, 2]] * len(names)


@pytest.mark.parametrize("swept", ["sweep.episodes=[5, 6]", WORLDS])
def test_results_with_an_absolute_path_go_on_wherever_their_file_now_is(swept, tmp_path_factory, monkeypatch):
    far = tmp_path_factory.mktemp("scratch") / "out"
    names = [cell.name for cell in sweep.open_cells(read_grid("base.yaml", [swept, "horizon=2"]), far)]
    begin(far / "cell-0")
    for name in ("tiger.pomdp", "base.yaml"):
        shutil.move(name, far.parent)
    monkeypatch.chdir(far.parent)
    assert [cell.error for cell in sweep.open_cells(read_grid("out/config.yaml"), OUT)] == [None, None]
    assert opened(swept, "horizon=2") == list(held()) == names
    assert "  path: tiger.pomdp\n" in (OUT / "cell-0/config.yaml").read_text()


def test_a_path_that_the_user_wrote_into_a_folders_config_is_obeyed():
    Results(config(), OUT)
    Path("new").mkdir()
    Path("new/tiger.pomdp").write_text("# edited")
    (OUT / "config.yaml").write_text((OUT / "config.yaml").read_text().replace("tiger.p", "new/tiger.p"))
    assert Stored.whole(OUT).config.env.path == str(Path.cwd() / "new/tiger.pomdp")


def test_a_file_may_be_corrected_until_a_seed_has_used_it(tiger_file):
    grid = read_grid("base.yaml", ["sweep.episodes=[5]"])
    for edit in ("# once\n", "# twice\n"):
        tiger_file.write_text(tiger_file.read_text() + edit)
        sweep.open_cells(grid, OUT)
    begin(OUT / "cell-0")
    assert sweep.holds_part_of(grid, OUT)
    tiger_file.write_text(tiger_file.read_text() + "# too late\n")
    assert not sweep.holds_part_of(grid, OUT)
    with pytest.raises(om.InputError, match="the model file has changed"):
        sweep.open_cells(grid, OUT)


def test_cells_whose_file_is_elsewhere_do_not_stop_the_others(tiger_file):
    opened(WORLDS, "horizon=2")
    begin(OUT / "cell-0")
    tiger_file.unlink()
    assert opened("sweep.env=[{name: tiger}]", "horizon=2", "seeds=3") == ["cell-1"]


def test_sweeps_that_start_together_get_cells_of_their_own(monkeypatch):
    write = sweep.Index.write
    monkeypatch.setattr(sweep.Index, "write", lambda *words: (time.sleep(0.2), write(*words)))
    with ThreadPoolExecutor() as pool:
        names = list(pool.map(opened, ("sweep.episodes=[5]", "sweep.episodes=[6]")))
    assert sorted(names) == [["cell-0"], ["cell-1"]]
    found = {(cell.settings["episodes"], cell.results.config.episodes) for cell in sweep.read_cells(OUT)}
    assert found == {(5, 5), (6, 6)}


def test_a_file_that_is_edited_while_a_command_runs_stops_its_seeds_and_jobs(tiger_file, monkeypatch):
    monkeypatch.setattr(cluster, "configure_jax", lambda: None)
    monkeypatch.setattr(cluster, "run_missing", None)
    results = Results(config(), OUT)
    tiger_file.write_text(tiger_file.read_text().replace("-100", "-50"))
    for read in (partial(results.world, jax.random.key(0)), partial(cluster._CellJob({}), results)):
        with pytest.raises(om.InputError, match="model file has changed since the command began"):
            read()


def test_a_run_that_stops_early_takes_back_only_a_config_that_it_wrote(command, monkeypatch):
    def stopped(*_):
        raise om.InputError("stopped")

    monkeypatch.setattr("omle_jax.cli.studies.run_missing", stopped)
    command("run", "base.yaml", "--out", OUT)
    assert not any(OUT.iterdir())
    Results(config(), OUT)
    assert "stopped" in command("run", OUT / "config.yaml", "--out", OUT).stderr
    assert (OUT / "config.yaml").exists()
