import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import omle_jax as om
from omle_jax.inference import logspace, scaled
from omle_jax.inference.layouts import IN_COLUMNS
from omle_jax.inference.symbols import encode
from tests.differences import differences, of_logits
from tests.oracles import Reference, as_data


def test_gradients_equal_finite_differences(reference):
    episodes = reference.episodes(8)
    # The weighted total takes a shortcut that other losses cannot, so both kinds are tried.
    mixes = np.array([np.arange(1.0, 9), np.cos(np.arange(8))])

    def losses():
        data = as_data(episodes, weights=mixes[0])
        return of_logits(
            reference.model(), lambda model: jnp.asarray(mixes.tolist()) @ om.log_likelihood(model, data)
        )

    def gradients(flat, function):
        pull = jax.jit(lambda cotangent: jax.vjp(function, flat)[1](cotangent)[0])
        return np.array([pull(row) for row in jnp.eye(2)]).T

    with jax.enable_x64():
        flat, function = losses()
        expected = differences(function, flat)
        np.testing.assert_allclose(gradients(flat, function), expected, atol=1e-6)
    np.testing.assert_allclose(gradients(*losses()), expected, atol=1e-4)


def test_float32_holds_over_many_episodes():
    reference, rng = Reference.random((True, "plain", "state"), zeros=False), np.random.default_rng(0)
    seen, taken = rng.integers(3, size=(65_536, 11)), rng.integers(2, size=(65_536, 10))

    def gradient():
        data = om.Episodes.from_arrays(seen, taken)
        flat, function = of_logits(reference.model(), lambda model: om.log_likelihood(model, data).sum())
        return np.asarray(jax.jit(jax.grad(function))(flat))

    with jax.enable_x64():
        exact = gradient()
    assert np.linalg.norm(gradient() - exact) < 1e-5 * np.linalg.norm(exact)


def test_memory_does_not_grow_with_episodes_times_states():
    states, horizon = 32, 20
    model = om.POMDP.from_probs(np.eye(states)[0], np.full((2, states, states), 1 / states), np.eye(states))

    def scratch(episodes):
        data = om.Episodes.from_arrays(np.zeros((episodes, horizon + 1), int))
        gradient = eqx.filter_grad(lambda model, data: om.log_likelihood(model, data).sum())
        return (
            jax.jit(lambda *args: gradient(*args))
            .lower(model, data)
            .compile()
            .memory_analysis()
            .temp_size_in_bytes
        )

    stored_beliefs = 4 * states * horizon
    assert (scratch(2**16) - scratch(2**12)) / (2**16 - 2**12) < stored_beliefs / 5


@pytest.mark.parametrize("shape", [(False, "by action, first", "distribution"), (True, "plain", "state")])
def test_the_log_space_path_agrees_with_the_scaled_one(shape, float64):
    reference = Reference.random(shape)

    @jax.jit
    def both(tables, data):
        probs, symbols = encode(tables, data)
        passed = IN_COLUMNS.forward(probs, symbols)
        fast = passed.log_likelihood, scaled.count(probs, symbols, passed, data.weights)
        safe = logspace.log_likelihood(probs, symbols), logspace.count(probs, symbols, data.weights)
        return (*fast, scaled.beliefs(probs, symbols, passed, True)), (
            *safe,
            logspace.beliefs(probs, symbols, True),
        )

    fast, safe = both(reference.model().tables(), as_data(reference.episodes(6), weights=np.arange(6)))
    np.testing.assert_allclose(ravel_pytree(fast)[0], ravel_pytree(safe)[0], atol=1e-10)
