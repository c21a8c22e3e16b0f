"""The main programs lower for accelerators, with every product at full precision. No device is needed."""

import re

import equinox as eqx
import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.inference import layouts

KEY = jax.random.key(0)
MODEL = om.worlds.random(3, 2, 4, 0.3, KEY)


def gradient(horizon):
    data = om.Episodes.from_arrays(np.zeros((9, horizon + 1), int))
    return eqx.filter_grad(lambda model, data: om.log_likelihood(model, data).sum()), MODEL, data


def a_run():
    return om.train, om.Agent.of(MODEL, horizon=5, episodes=50, alpha=0.3), MODEL, KEY


@pytest.mark.parametrize(
    "program", [lambda: gradient(5), lambda: gradient(999), a_run], ids=["short", "long", "run"]
)
def test_a_program_lowers_for_cuda_and_tpu(program, monkeypatch):
    monkeypatch.setattr(layouts, "_machine", lambda: layouts._ACCELERATOR)
    function, *arguments = program()
    arrays, rest = eqx.partition(arguments, eqx.is_array)
    leaves, structure = jax.tree.flatten(arrays)

    @jax.jit
    def flat(leaves):
        return jax.tree.leaves(function(*eqx.combine(jax.tree.unflatten(structure, leaves), rest)))

    lowered = jax.export.export(flat, platforms=["cuda", "tpu"])(leaves).mlir_module()
    products = re.findall(r"stablehlo\.dot_general.*", lowered)
    assert products
    assert [product for product in products if "HIGHEST" not in product] == []
