"""Each order of derivative against finite differences of the one before, along a line of models."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import omle_jax as om
from tests import measured
from tests.cases import slow
from tests.oracles import Reference, as_data

STEP = 1e-5


def along_a_line(model, function):
    numbers, rest = eqx.partition(model, eqx.is_inexact_array)
    flat, unravel = ravel_pytree(numbers)
    direction = np.random.default_rng(0).normal(size=len(flat)) / 4
    return lambda t: jnp.sum(jnp.sin(function(eqx.combine(unravel(flat + t * direction), rest))))


def assert_derivatives(function, modes):
    """`modes` has an f for each forward derivative and an r for each reverse one, innermost first."""
    for mode in modes[:-1]:
        function = (jax.jacfwd if mode == "f" else jax.grad)(function)

    def with_derivative(t):
        return jax.jvp(function, (t,), (1.0,)) if modes[-1] == "f" else jax.value_and_grad(function)(t)

    values, derivatives = np.asarray(jax.jit(jax.vmap(with_derivative))(np.array([-STEP, 0, STEP])))
    assert derivatives[1] != 0
    assert derivatives[1] == pytest.approx((values[2] - values[0]) / (2 * STEP), rel=1e-5)
    if len(modes) > 1:  # the values above came from the differentiated program, not from the fast one
        assert jax.jit(function)(0.0) == pytest.approx(values[1])


def symbols():
    reference = Reference.random((False, "by action, first", "distribution"))
    return reference.model(), as_data(reference.episodes(4))


def vectors():
    return om.GaussianPOMDP.from_probs(**measured.arguments("by step, noisy rewards")), measured.episodes()


def one_sided():
    """The second state's probability underflows before it turns out to be the true one."""
    model = om.POMDP.from_probs([0.5, 0.5], [np.eye(2)], [[0.999, 0.001, 0], [1e-9, 0.5, 0.5]])
    return model, om.Episodes.from_lists([[0] * 40 + [2], [1, 0]])


def predictive():
    reference = Reference.random((True, "plain", "observation"), zeros=False)
    return om.PSR.from_pomdp(reference.model()), as_data(reference.episodes(4))


@pytest.mark.parametrize(
    ("case", "modes"),
    [slow(symbols, "rrf"), (symbols, "ff"), (one_sided, "rr"), slow(vectors, "fr"), (predictive, "rr")],
)
def test_the_log_likelihood(case, modes, float64):
    model, data = case()
    assert_derivatives(along_a_line(model, lambda model: om.log_likelihood(model, data)), modes)


@pytest.mark.parametrize(("case", "modes"), [(symbols, "r"), (one_sided, "f"), (vectors, "f")])
def test_beliefs(case, modes, float64):
    model, data = case()

    def mixed(model):
        return om.beliefs(model, data, True)[..., 0] + om.beliefs(model, data)[..., 1]

    assert_derivatives(along_a_line(model, mixed), modes)


def test_the_value(float64):
    policy = om.Policy.reactive([0, 1, 0], 3)
    assert_derivatives(along_a_line(symbols()[0], lambda model: om.value(model, policy)), "rrf")


def test_a_vector_observation_has_a_gradient(float64):
    model, data = vectors()

    def shifted(t):
        return om.log_likelihood(
            model, eqx.tree_at(lambda d: d.observations, data, data.observations + t)
        ).sum()

    assert_derivatives(shifted, "r")
