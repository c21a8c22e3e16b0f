from pathlib import Path

import jax
import pytest

import omle_jax as om
from omle_jax.experiments.config.reading import read_config, read_grid
from omle_jax.experiments.config.worlds import File, Lock, RiverSwim
from omle_jax.experiments.folders import identity
from omle_jax.experiments.runs import training_for

KEY = jax.random.key(0)
LOCK = "env:\n  name: lock\n  length: 3\nlearner: {name: omle}\nepisodes: 50\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides):
        (tmp_path / "my.yaml").write_bytes(text.encode())
        return read_config(tmp_path / "my.yaml", overrides)

    return read


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[2] / "configs").rglob("*.yaml")), ids=lambda path: path.name
)
def test_every_bundled_config_gives_a_learner_and_reads_back_the_same(path, request, monkeypatch, read):
    if ".pomdp" in path.read_text():
        monkeypatch.chdir(request.getfixturevalue("public_data"))
    configs = (
        [config for _, config in read_grid(path).points]
        if "sweep:" in path.read_text()
        else [read_config(path)]
    )
    for config in (config.resolved() for config in configs):
        text = identity(config, Path("/out"))
        assert identity(read(text).resolved(), Path("/out")) == text
    if path.parent.name == "configs":  # the studies' worlds are among these
        if config.learner.name == "omle":  # the default learner has all of its parts
            config = read_config(path, ["learner=information_directed"]).resolved()
        assert training_for(config, config.world(KEY), KEY).learner.episodes == 0


def test_the_model_class_defaults_to_what_the_world_declares(read, tiger_file):
    def declared(config):
        learner = config.resolved().learner
        return learner.states, learner.alpha, learner.stationary

    assert declared(read(LOCK)) == (2, 0.3, False)
    assert declared(read(LOCK, "learner.alpha=0", "learner.states=3")) == (3, 0, False)
    assert declared(read_config(tiger_file, ["horizon=6"])) == (2, 0, True)


def test_overrides(read):
    config = read(LOCK, "env.alpha=1e-1", "seeds=[4, 2]", "learner=greedy", "episodes=1e3")
    assert (config.env, config.seed_list) == (Lock(3, 3, 0.1), [4, 2])
    assert (config.learner.name, config.episodes) == ("greedy", 1000)
    assert read(LOCK, "env={name: riverswim}", "seeds=3").seed_list == [0, 1, 2]
    assert read(LOCK, "env={name: riverswim}", "horizon=5").env == RiverSwim(5)


def test_a_path_is_found_beside_its_config(read, tiger_file):
    assert read("env: {name: file, path: tiger.pomdp, horizon: 2}").env == File(str(tiger_file), 2)


def test_a_windows_file_reads_the_same(read):
    assert read("\ufeff" + LOCK.replace("\n", "\r\n")) == read(LOCK)


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        (
            LOCK.replace("length", "lenght"),
            (),
            "my.yaml, line 3: unknown key 'env.lenght'; did you mean 'length'",
        ),
        (LOCK + "episode: 5", (), "line 6: unknown key 'episode'; did you mean 'episodes'"),
        (LOCK + "episodes: 5", (), "line 6: 'episodes' is given twice, first at .*line 5"),
        (LOCK.replace("3", "0"), (), "line 3: env.length cannot be 0"),
        (LOCK.replace("3", "yes"), (), "line 3: env.length cannot be True"),
        (LOCK.replace("lock", "lok"), (), "line 2: unknown env.name 'lok'; did you mean 'lock'"),
        (LOCK.replace("omle", "[ppo]"), (), "line 4: unknown learner.name"),
        (LOCK.replace("  length", "\tlength"), (), "line 3: this is not valid YAML"),
        (LOCK + "seeds: &a [*a]", (), "line 6: .*aliases"),
        (LOCK + "seeds: !!python/name:os.system ''", (), "line 6"),
        ("", (), "expected a config"),
        ("episodes: 3", (), "env.name is missing"),
        ("env: file", (), "missing required field `path`"),
        (LOCK, ["alpha=0.1"], "argument 'alpha=0.1': .*did you mean 'env.alpha or learner.alpha'"),
        (LOCK, ["env.alpha=.nan"], "env.alpha cannot be nan"),
        (LOCK, ["seeds=[1, -1]"], r"seeds cannot be \[1, -1\]"),
        (LOCK, ["episodes"], "expected KEY=VALUE"),
        (LOCK, ["learner.beta=wilk"], "argument 'learner.beta=wilk': .*did you mean 'wilks'"),
        (LOCK + "sweep:\n  seeds: [1]\n  seeds, discount: [[1, 1]]", (), "line 8: 'seeds' is swept twice"),
        (LOCK + "sweep:\n  seeds, discount: [[1, 1]]", ["sweep.seeds=[2]"], "'seeds' is swept twice"),
        (LOCK + "sweep:\n  seeds, seeds: [[1, 2]]", (), "'seeds' is swept twice"),
        (LOCK + "sweep:\n  [seeds, discount]: [[1, 1]]", (), "without brackets"),
    ],
)
def test_a_mistake_gets_its_place_and_cause(read, text, overrides, message):
    with pytest.raises(om.InputError, match=message):
        read(text, *overrides)


def test_a_radius_with_an_exponent_is_a_number(read):
    assert read(LOCK, "learner.beta=1e3").learner.beta == 1000


def test_quoted_text_that_looks_like_a_number_stays_text(tmp_path):
    (path := tmp_path / "my.yaml").write_text("env: 'mine:world'\nsweep: {env.label: ['1e3', 1e3]}")
    assert [settings["env.label"] for settings, _ in read_grid(path).points] == ["1e3", 1000]


def test_keys_can_be_swept_together(tmp_path):
    (path := tmp_path / "my.yaml").write_text(f"{LOCK}sweep:\n  env.length,learner.m: [[2, 1], [4, 3]]")
    grid = read_grid(path)
    assert [(config.env.length, config.learner.m) for _, config in grid.points] == [(2, 1), (4, 3)]
    with pytest.raises(om.InputError, match="swept together"):
        read_grid(path, ["learner.m=2"])
    with pytest.raises(om.InputError, match="a list of 2 values"):
        read_grid(path, ["sweep.episodes,seeds=[[5, 1], [6]]"])
    nested = read_grid(path, ["sweep.learner={'beta, delta': [[wilks, 0.1]]}"]).points[0][1].learner
    assert (nested.beta, nested.delta) == ("wilks", 0.1)
    path.write_text(grid.text)
    assert read_grid(path) == grid


def test_a_world_that_is_swept_with_another_key_finds_its_file_beside_the_config(tmp_path, tiger_file):
    pairs = "[[{name: file, path: tiger.pomdp, horizon: 2}, 5], [{name: riverswim}, 7]]"
    (tmp_path / "my.yaml").write_text(f"{LOCK}sweep:\n  env, episodes: {pairs}")
    found = [(config.env, config.episodes) for _, config in read_grid(tmp_path / "my.yaml").points]
    assert found == [(File(str(tiger_file), 2), 5), (RiverSwim(), 7)]


def test_a_sweep_is_the_product_of_its_lists(tmp_path, tiger_file):
    worlds = "[{name: riverswim}, {name: file, path: tiger.pomdp}]"
    (tmp_path / "my.yaml").write_text(
        f"{LOCK}sweep:\n  horizon: [2, 3]\n  env: {worlds}\n  learner: {{beta: [1e-1]}}"
    )
    points = read_grid(tmp_path / "my.yaml").points
    tiger = str(tiger_file)
    assert [config.env for _, config in points] == [
        RiverSwim(2),
        File(tiger, 2),
        RiverSwim(3),
        File(tiger, 3),
    ]
    assert points[0][0] == {"env.horizon": 2, "env": {"name": "riverswim"}, "learner.beta": 0.1}
    fixed = read_grid(tmp_path / "my.yaml", ["horizon=5"])
    assert [config.env for _, config in fixed.points] == [RiverSwim(5), File(tiger, 5)]
    (tmp_path / "again.yaml").write_text(fixed.text)
    assert read_grid(tmp_path / "again.yaml") == fixed
    assert [
        config.env for _, config in read_grid(tmp_path / "my.yaml", ["env={name: riverswim}"]).points
    ] == [
        RiverSwim(2),
        RiverSwim(3),
    ]
    with pytest.raises(om.InputError, match=r"unknown key 'env\.bogus'"):
        read_grid(tmp_path / "my.yaml", ["env.bogus=1"])
