"""The main programs lower for accelerators, with every product at full precision. No device is needed."""

import re

import equinox as eqx
import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents.selectors import optimistic
from omle_jax.agents.settings import Task
from omle_jax.inference import layouts
from omle_jax.solvers.confidence.sets import LikelySet
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.fitting.maximum import posed
from omle_jax.solvers.fitting.search import Effort, generation

KEY = jax.random.key(0)
MODEL, POLICY = om.worlds.random(3, 2, 4, 0.3, KEY), om.Policy.uniform(2, 5)


def gradient(horizon):
    data = om.Episodes.from_arrays(np.zeros((9, horizon + 1), int))
    return eqx.filter_grad(lambda model, data: om.log_likelihood(model, data).sum()), MODEL, data


def a_round():
    problem, _ = posed(MODEL, om.simulate(MODEL, POLICY, 9, KEY), Assumptions(0.3))

    def fit_choose_and_play(problem, guess, key):
        fit = generation(problem, guess[None], guess, 2, Effort(5, 5, 1), key).best
        choice = optimistic(LikelySet.around(problem, fit, 2), Task(5, 1.0), guess, key)
        return om.simulate(MODEL, choice.policy, 9, key)

    return fit_choose_and_play, problem, problem.family.guess(), KEY


@pytest.mark.parametrize(
    "program", [lambda: gradient(5), lambda: gradient(999), a_round], ids=["short", "long", "round"]
)
def test_a_program_lowers_for_cuda_and_tpu(program, monkeypatch):
    monkeypatch.setattr(layouts, "_machine", lambda: layouts._ACCELERATOR)
    function, *arguments = program()
    arrays, rest = eqx.partition(arguments, eqx.is_array)
    leaves, structure = jax.tree.flatten(arrays)

    @jax.jit
    def flat(leaves):
        return jax.tree.leaves(function(*eqx.combine(jax.tree.unflatten(structure, leaves), rest)))

    assert jax.export.export(flat, platforms=["tpu"])(leaves).platforms == ("tpu",)
    products = re.findall(
        r"stablehlo\.dot_general.*", jax.export.export(flat, platforms=["cuda"])(leaves).mlir_module()
    )
    assert products
    assert [product for product in products if "HIGHEST" not in product] == []
