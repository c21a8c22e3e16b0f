"""Programs that are kept on disk, against the same functions run directly."""

import functools
import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents import kept


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "programs_folder", lambda: tmp_path)
    yield tmp_path
    kept.release_programs()


def in_a_new_process(traces):
    def scored(model, data, power):
        traces.append(power)
        return data, om.log_likelihood(model, data) ** power

    kept.release_programs()
    return kept.kept(scored)


MODEL, DATA = om.worlds.riverswim(), om.Episodes.from_lists([[0, 1]], [[1]])


def test_a_program_is_traced_once_and_again_if_its_file_is_damaged(folder):
    traces, expected = [], om.log_likelihood(MODEL, DATA)
    for damage in (False, True, False):
        data, found = in_a_new_process(traces)(MODEL, DATA, 1)
        np.testing.assert_allclose(found, expected, rtol=1e-6)
        assert eqx.tree_equal(jax.device_get(data.actions), np.asarray(DATA.actions))
        (file,) = folder.iterdir()
        if damage:
            assert traces == [1]
            file.write_bytes(file.read_bytes()[:-9])
    assert traces == [1, 1]


def test_whatever_is_compiled_in_tells_programs_apart(folder, monkeypatch):
    def names():
        yield from (
            kept._name((x,)) for x in (1, 1.0, True, "1", np.ones(1), np.ones(2), np.ones(1, int), MODEL)
        )
        yield kept._name((om.POMDP.from_probs([1], [[[1]]], [[1]], discount=0.5),))
        yield kept._name((om.POMDP.from_probs([1], [[[1]]], [[1]], discount=0.6),))
        with jax.default_matmul_precision("bfloat16"):
            yield kept._name((1,))
        monkeypatch.setenv("XLA_FLAGS", "--another")
        yield kept._name((1,))

    assert len(set(names()) - {None}) == 12


class Own(eqx.Module):
    factor: jax.Array


@functools.cache
def cached():
    pass


def test_a_users_code_is_never_kept(folder):
    assert kept.kept(lambda own: 2 * own.factor)(Own(jnp.ones(()))) == 2
    assert kept.kept(lambda function: function(jnp.ones(())))(lambda x: x + 2) == 3
    assert kept._name((cached,)) is None
    assert list(folder.iterdir()) == []


SCRIPT = """
import jax, numpy as np
from omle_jax.agents.kept import kept
from omle_jax.core.cache import keep_programs

def values(matrix):
    print("traced")
    return jax.numpy.linalg.svdvals(matrix)

keep_programs()
print(kept(values)(np.diag([1.0, 3.0])))
"""


def test_a_new_process_can_run_a_kept_call_of_lapack(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    assert [subprocess.check_output([sys.executable, "-c", SCRIPT]) for _ in range(2)] == [
        b"traced\n[3. 1.]\n",
        b"[3. 1.]\n",
    ]
