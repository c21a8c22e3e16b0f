import sys
from pathlib import Path

import gymnasium
import pytest

from omle_jax.experiments.config.schema import Config
from omle_jax.experiments.config.worlds import Gymnasium
from omle_jax.experiments.fingerprints import code_digest, digests

MODULE = """
import numpy as np
from mine import helper

KINDS = {}
rng = np.random.default_rng(0)
NOISE = rng.random()

def register(function):
    KINDS[function.__name__] = function

def scale(x):
    return 2 * x

def world(size=3):
    return helper(scale(size), NOISE, KINDS)

def other():
    return 5
"""


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("    return 2 * x", '    """Twice."""\n    return (2*x)  # exactly', False),
        ("return 5", "return 6", False),
        ("import helper", "import helper, more\nimport os\nSECOND = more(np.ones(2), NOISE)", False),
        ("def other", "if __name__ == '__main__':\n    print(world())\ndef other", False),
        ("2 * x", "3 * x", True),
        ("2 * x", "2.0 * x", True),
        ("size=3", "size=4", True),
        ("default_rng(0)", "default_rng(1)", True),
        ("from mine", "from yours", True),
        ("NOISE = ", "FIRST = rng.random()\nNOISE = ", True),
        ("def other", "@register\ndef other", True),
        ("def other", "KINDS['a'] = 1\ndef other", True),
        ("def other", "np.random.seed(1)\ndef other", True),
    ],
)
def test_only_an_edit_that_a_name_may_depend_on_changes_its_digest(tmp_path, old, new, matters):
    assert (digest(tmp_path, MODULE.replace(old, new)) != digest(tmp_path, MODULE)) == matters


@pytest.mark.parametrize(
    "module",
    [MODULE.replace("KINDS)", "globals()['other'])"), MODULE.replace("def world", "def __getattr__")],
)
def test_all_of_a_module_counts_where_names_are_looked_up_as_it_runs(tmp_path, module):
    assert digest(tmp_path, module.replace("return 5", "return 6")) != digest(tmp_path, module)


def digest(folder, text):
    (path := folder / "module.py").write_text(text)
    return code_digest(str(path), "world")


def test_a_call_that_sets_up_the_module_counts_though_its_result_is_unused(tmp_path):
    def digest(rate):
        (file := tmp_path / "own.py").write_text(
            "RATES = {}\ndef set_up(rate): RATES['a'] = rate\n"
            f"_ = set_up({rate})\ndef world(): return RATES['a']\n"
        )
        return code_digest(str(file), "world")

    assert digest(1) != digest(2)


PROJECT = {
    "own_start.py": "import own_setup\nimport own_kit.side\nfrom own_tools import KINDS, register\n"
    "@register\ndef kind(): return 1\ndef spare(): return 2\n"
    "def world():\n    from own_space.kit.inner import RATE\n    return RATE, KINDS, own_kit.SIZE",
    "own_setup.py": "import os\nos.environ['NOISE'] = '3'",
    "own_tools.py": "KINDS = []\ndef register(function): KINDS.append(function)  # 4",
    "own_kit/__init__.py": "SIZE = 5",
    "own_kit/side.py": "import numpy\ntry: import absent\nexcept ImportError: pass",
    "own_space/kit/inner.py": "from .deep import RATE",
    "own_space/kit/deep.py": "RATE = 6",
    "own_unrelated.py": "RATE = 7",
}


@pytest.mark.parametrize("edited", "1234567")
def test_the_users_modules_that_it_leads_to_count(tmp_path, monkeypatch, edited):
    def digest(new):
        for name, text in PROJECT.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text.replace(edited, new))
        monkeypatch.syspath_prepend(tmp_path)
        return code_digest(str(tmp_path / "own_start.py"), "world")

    assert (digest(edited) != digest("9")) == (edited in "1356")


@pytest.mark.parametrize("name", ["own_gym:Own-v0", "own_gym:Own"])
def test_a_gymnasium_id_counts_the_users_module_and_its_entry_point(tmp_path, monkeypatch, name):
    def found(steps, reward):
        entry = f"'own_' + 'env:Own', max_episode_steps={steps}"
        Path("own_gym.py").write_text(f"import gymnasium\ngymnasium.register('Own-v0', {entry})")
        Path("own_env.py").write_text(f"class Own: reward = {reward}")
        return digests(Config(Gymnasium(name)))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert found(5, 1) == found(5, "1  # paid") != found(6, 1)
    assert found(5, 1) != found(5, 2)
    assert digests(Config(Gymnasium("FrozenLake-v1"))) == digests(Config(Gymnasium("gymnasium:Taxi"))) == {}
    del sys.modules["own_gym"], gymnasium.registry["Own-v0"]
