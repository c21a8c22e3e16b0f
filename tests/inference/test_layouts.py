"""Every way of running the recursion against the one on logarithms, which shares none of their arithmetic."""

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import omle_jax as om
from omle_jax.inference import chunks, layouts, logspace
from omle_jax.inference.symbols import encode
from tests.oracles import LEVELS, A, O, Reference


def ragged(episodes, horizon, shows_first=True):
    """Random symbols, some missing. With a model's zeros, some episodes are impossible."""
    rng = np.random.default_rng(0)
    seen = rng.integers(-1, O, size=(episodes, horizon + 1))
    seen[:, 0] = np.where(shows_first, seen[:, 0], -1)
    return om.Episodes.from_arrays(
        seen,
        rng.integers(A, size=(episodes, horizon)),
        lengths=np.arange(episodes) % (horizon + 1),
        rewards=rng.choice(LEVELS, (episodes, horizon)),
        weights=rng.random(episodes),
    )


@jax.jit
def in_log_space(tables, data):
    symbols = encode(tables, data)[1]
    scores = logspace.log_likelihood(tables.probs, symbols)
    return scores, logspace.count(tables.probs, symbols, data.weights)[0]


def assert_agree(found, expected):
    np.testing.assert_allclose(ravel_pytree(found)[0], ravel_pytree(expected)[0], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "shape", "horizon"),
    [
        ("the kernel", (False, "by action, first", "distribution"), 3),
        ("the kernel", (True, "plain", "state"), 14),
        ("IN_COLUMNS", (False, "by action, first", "distribution"), 3),
        ("IN_GROUPS", (False, "by action, first", "distribution"), 3),
        ("IN_GROUPS", (True, "plain", "state"), 14),
        ("STACKED", (False, "by action, first", "distribution"), 3),
        ("STACKED", (True, "plain", "state"), 14),
        ("IN_SEGMENTS", (True, "plain", "state"), 14),
        ("IN_SEGMENTS", (True, "by action", "distribution"), 14),
    ],
)
def test_each_recursion_over_ragged_chunks(name, shape, horizon, monkeypatch, float64):
    if name != "the kernel":
        monkeypatch.setattr(chunks, "chunks_for", lambda *_: (40, getattr(layouts, name)))
    tables, data = Reference.random(shape).model().tables(), ragged(150, horizon, shape[1] != "by action")
    found = jax.jit(
        lambda: chunks.expected_counts(
            tables, data, data.weights, chunks.Hints(40, has_zero_transitions=False)
        )
    )()
    assert np.isfinite(found[0]).mean() > 0.1
    assert_agree(found, in_log_space(tables, data))


@pytest.mark.parametrize("name", ["IN_GROUPS", "IN_SEGMENTS"])
def test_each_recursion_has_the_derivatives_that_a_hessian_needs(name, float64):
    tables, data = Reference.random((True, "plain", "state")).model().tables(), ragged(30, 14)

    def derivative(recursion):
        def counts(probs):
            symbols = encode(tables, data)[1]
            return recursion.counted(probs, symbols, data.weights)[1][0]

        return jax.jit(lambda probs: jax.jvp(counts, [probs], [jax.tree.map(lambda p: p**2, probs)]))(
            tables.probs
        )

    assert_agree(derivative(getattr(layouts, name)), derivative(layouts.IN_COLUMNS))


def test_a_long_episode_keeps_its_digits_in_float32():
    reference, rng = Reference.random((True, "plain", "state"), zeros=False), np.random.default_rng(0)
    seen, taken = rng.integers(O, size=(1, 100_001)), rng.integers(A, size=(1, 100_000))

    def counted(method):
        return jax.device_get(method(reference.model().tables(), om.Episodes.from_arrays(seen, taken)))

    with jax.enable_x64():
        exact = ravel_pytree(counted(in_log_space))[0]
    found = counted(jax.jit(lambda tables, data: chunks.expected_counts(tables, data, data.weights)))
    np.testing.assert_allclose(ravel_pytree(found)[0], exact, rtol=2e-5)


@pytest.mark.parametrize(
    ("states", "actions", "episodes", "horizon", "name"),
    [(4, 1, 1, 10**6, "IN_SEGMENTS"), (4, 3, 1024, 1000, "IN_COLUMNS"), (64, 4, 1024, 20, "IN_GROUPS")],
)
def test_the_shapes_choose(states, actions, episodes, horizon, name):
    eye = np.eye(states)
    tables = om.POMDP.from_probs(eye[0], [eye] * actions, eye).tables()
    assert layouts.recursion_for(tables, episodes, horizon) is getattr(layouts, name)
