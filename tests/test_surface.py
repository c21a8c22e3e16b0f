"""What releases promise: the interface page's names and signatures, the flags, and the config keys."""

import dataclasses
import inspect
import operator
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
import typer

import omle_jax as om
from omle_jax.cli.app import app
from omle_jax.core.labels import Names
from omle_jax.experiments.config.schema import Config, LearnerConfig
from omle_jax.experiments.config.worlds import Env
from omle_jax.games.forms.play import Paths, Plays
from omle_jax.games.learning.records import GameRound

ROOT = Path(__file__).parents[1]
CALLS, ATTRIBUTES = (ROOT / "docs" / "api.md").read_text(encoding="utf-8").split("## Attributes")
SIGNATURES = dict(re.findall(r"^\| `([\w.]+)(\(.*\))` \|", CALLS, re.MULTILINE))
MEMBERS = {
    name: re.findall(r"\w+", members)
    for name, members in re.findall(r"^\| `(\w+)` \| (.*)", ATTRIBUTES, re.MULTILINE)
}
OTHERS = ["InputError", "Selector", "Radius", "Explorer", "selectors", "radii", "explorers"]

COLUMNS = "episode step action observation numeric counts labels covariates reward weight terminated"
COLUMNS += " order gaps spacing missing dates decimal quotes case sheet"
HOSTS = "coordinator processes process"
FLAGS = {
    "run": f"out {HOSTS} tensorboard json",
    "sweep": f"out on job {HOSTS} tensorboard json",
    "report": "statistic tensorboard json",
    "fit": "states init out save-fit report at by alpha m prior stationary components covariance"
    f" variance-floor normal-rewards restarts seed {COLUMNS} json",
    "decode": f"out {COLUMNS} json",
    "plan": f"horizon equilibrium discount seconds precision nodes log level at out {COLUMNS} json",
    "evaluate": f"model log level at discount {COLUMNS} json",
    "inspect": f"tables {COLUMNS} json",
}
KEYS = {
    Config: "env learner episodes seeds discount",
    LearnerConfig: "name model states alpha stationary emits_by_action components covariance normal_rewards"
    " core_actions m beta delta operator_radius epsilon growth equilibrium player opponent",
    "lock": "length actions alpha",
    "multistep_lock": "length actions every",
    "gaussian_lock": "length actions noise bins",
    "riverswim": "horizon",
    "tiger": "theta horizon",
    "tmaze": "length",
    "rocksample": "size rocks horizon seed",
    "tag": "horizon",
    "random": "states actions observations alpha horizon seed",
    "factored_mdp": "factors actions horizon seed flat",
    "linear_mdp": "states actions features horizon seed flat",
    "sparse_bandit": "actions features sparsity seed flat",
    "file": "path horizon",
    "module:NAME": "id horizon reward_range options",
    "gymnasium": "id horizon options reward_range",
    "bsuite": "id horizon reward_range",
    "random_game": "players states actions observations alpha horizon seed",
    "dectiger": "horizon",
    "openspiel": "id",
    "pettingzoo": "id horizon options reward_range",
}


def bare_signature(name):
    signature = inspect.signature(operator.attrgetter(name)(om))
    kept = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return str(inspect.Signature(kept)).replace("<factory>", "...")


def test_the_page_has_every_public_name_with_its_signature():
    assert {name: bare_signature(name) for name in SIGNATURES} == SIGNATURES
    assert {name.partition(".")[0] for name in [*SIGNATURES, *MEMBERS, *OTHERS]} == set(om.__all__)
    assert {f"worlds.{name}" for name in om.worlds.__all__} <= set(SIGNATURES)


@pytest.mark.parametrize("name", MEMBERS)
def test_a_class_has_its_listed_attributes(name):
    kind = getattr(om, name)
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    assert set(MEMBERS[name]) <= {*fields, *dir(kind)}


def test_the_records_without_a_name_have_their_listed_attributes():
    rows = re.findall(r"^\| (?:any|from|in) .* \| (.*)", ATTRIBUTES, re.MULTILINE)
    for kind, row in zip((Names, Plays, Paths, GameRound), rows, strict=True):
        assert set(re.findall(r"`(\w+)`", row)) <= set(kind._fields)


def test_the_flags_are_these():
    found = {
        name: " ".join(flag[2:] for each in command.params for flag in each.opts if flag.startswith("--"))
        for name, command in typer.main.get_command(app).commands.items()
    }
    assert found == FLAGS


def test_the_config_keys_are_these():
    structs = {env.__struct_config__.tag: env for env in get_args(Env)}
    structs |= {Config: Config, LearnerConfig: LearnerConfig}
    assert {name: " ".join(struct.__struct_fields__) for name, struct in structs.items()} == KEYS


def test_help_does_not_wait_for_jax():
    words = [sys.executable, "-X", "importtime", "-m", "omle_jax", "run", "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "KEY=VALUE" in done.stdout
    assert not re.search(r"\| +(jax|numpy)$", done.stderr, re.MULTILINE)


@pytest.mark.parametrize("page", [ROOT / "README.md", *ROOT.glob("docs/**/*.md")], ids=lambda page: page.stem)
def test_the_links_of_the_manual_lead_somewhere(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (target := page.parent / (file or page.name)).exists()
        assert not anchor or anchor in anchors(target)
