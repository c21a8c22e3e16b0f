"""Any damage to any file that we parse gives a sound result or our own error."""

import re
import time
import warnings

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.experiments.config.reading import read_grid
from omle_jax.io.archive.encoding import is_savable, taken_apart
from tests.cases import slow
from tests.io.test_game_files import DPOMDP, EFG
from tests.io.test_pomdpx_file import POMDPX
from tests.oracles import TIGER

LOG = """\
episode,step,action,observation,reward,weight,terminated
a,0,,dark,,2,
a,1,go,light,1.5,2,false
a,2,stay,dark,0,2,true
b,0,,light,,1,
b,1,go,,-1,1,false
"""
SWEEP = """\
env: {name: lock, length: 3}
learner:
  name: omle
  beta: 2.5
seeds: [0, 1]
sweep:
  env.alpha: [0.1, 0.3]
  env.actions, learner.m: [[2, 1], [3, 2]]
"""
ODD = ["", "-1", "0", "2", "1e39", "1e999", "nan", "null", "9" * 30, "²", "é", "\n", *'"{}[]:*,#&!', "reset"]


def written(path, text):
    path.write_text(text, encoding="utf-8")


READERS = {
    "model.pomdp": (om.read_pomdp, lambda path: written(path, TIGER)),
    "model.pomdpx": (om.read_pomdp, lambda path: written(path, POMDPX)),
    "game.dpomdp": (om.read_game, lambda path: written(path, DPOMDP)),
    "game.efg": (om.read_game, lambda path: written(path, EFG)),
    "log.csv": (om.read_log, lambda path: written(path, LOG)),
    "sweep.yaml": (read_grid, lambda path: written(path, SWEEP)),
    "policy.json": (om.load, lambda path: om.export(om.Policy.reactive([0, 1], 2), path)),
    "joint.json": (
        om.load,
        lambda path: om.export(om.JointPolicy.independent([om.Policy.fixed([0])] * 2), path),
    ),
    "policy.safetensors": (om.load, lambda path: om.save(om.Policy.reactive([0, 1], 2), path)),
}


def damaged(content, rng):
    pieces = re.findall(rb"[\w.-]+|.", content, re.DOTALL)
    for _ in range(rng.integers(1, 4)):
        at, other = rng.integers(len(pieces), size=2)
        new = [ODD[rng.integers(len(ODD))].encode(), pieces[other], rng.bytes(1)][rng.choice([0, 0, 1, 1, 2])]
        pieces[at : at + rng.choice([0, 1, 1, 1, 3])] = [new]
    return b"".join(pieces)[: rng.integers(len(content)) if rng.random() < 0.05 else None]


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("cases", [300, slow(10_000)])
@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_gives_a_result_or_our_error(name, cases, tmp_path):
    (read, write), path, rng = READERS[name], tmp_path / name, np.random.default_rng(cases)
    write(path)
    assert read(path) is not None
    whole, refused = path.read_bytes(), 0
    for _ in range(cases):
        path.write_bytes(damaged(whole, rng))
        began = time.process_time()
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                warnings.simplefilter("error", RuntimeWarning)
                found = read(path)
        except om.InputError as error:
            refused += 1
            assert name in str(error)
        else:
            arrays = taken_apart(found)[1] if is_savable(found) else {}
            assert not np.isinf(arrays.pop("observations", 0)).any()  # NaN is a missing measurement
            assert all(np.isfinite(array).all() for array in jax.tree.leaves(arrays))
        assert time.process_time() - began < 60, "it hangs"
    assert refused > cases / 4
