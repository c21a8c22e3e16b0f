"""The kernels in C against XLA's loops, which brute force vouches for elsewhere."""

import os
import shutil
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import omle_jax as om
from omle_jax.inference import chunks, native_normal
from omle_jax.inference.likelihood import _log_likelihood
from omle_jax.kernels import build
from omle_jax.kernels.build import kernel_for
from omle_jax.planning.point_based import plan_graph
from omle_jax.planning.value import _graph_value, graph_value
from tests.measured import arguments, episodes
from tests.oracles import SHAPES, A, H, O, Reference, shape_id

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu" or not shutil.which("cc") or "OMLE_JAX_KERNEL" in os.environ,
    reason="the kernel is for a CPU with a C compiler",
)


def problem(states, count=37, horizon=9):
    """With zeros, gaps, rewards between levels, weights of 0 and episodes of every length."""
    rng = np.random.default_rng(states)

    def rows(*shape):
        mass = rng.exponential(size=shape) * (rng.random(shape) > 0.3) + 1e-2 * (np.arange(shape[-1]) == 0)
        return mass / mass.sum(-1, keepdims=True)

    tables = rows(states), rows(2, states, states), rows(2, states, 3)
    model = om.POMDP.from_probs(*tables, reward_probs=rows(2, states, 3), reward_values=[0, 1, 2])
    seen = rng.integers(-1, 3, (count, horizon + 1))
    seen[:, 0] = -1
    data = om.Episodes.from_arrays(
        seen,
        rng.integers(2, size=(count, horizon)),
        lengths=np.arange(count) % (horizon + 1),
        rewards=rng.choice([0, 0, 0.3, 1, 1.5], (count, horizon)),
        weights=np.arange(count) % 4,
    )
    return replace(model, interpolates_rewards=True), data


def counted(model, data):
    return chunks.expected_counts(
        model.tables(), data, data.weights, chunks.Hints(has_zero_transitions=False)
    )


def assert_as_without(function, monkeypatch, tolerance, kernel="recursion"):
    lowered = jax.jit(lambda: function()).lower()
    assert f"omle_jax_{kernel}" in lowered.as_text()
    monkeypatch.setenv("OMLE_JAX_KERNEL", "0")
    for traced in (_graph_value, _log_likelihood):
        traced._cached.clear_cache()
    found, expected = (ravel_pytree(each)[0] for each in (lowered.compile()(), jax.jit(lambda: function())()))
    np.testing.assert_allclose(found, expected, rtol=10 * tolerance, atol=10 * tolerance)


@pytest.mark.parametrize(
    ("states", "tolerance"),
    [
        *((states, "float32") for states in (1, 2, 8, 17, 128)),
        *((states, "float64") for states in (5, 9, 33)),
    ],
    indirect=["tolerance"],
)
def test_any_number_of_states(states, tolerance, monkeypatch):
    assert_as_without(lambda: counted(*problem(states)), monkeypatch, tolerance)


def test_measurements_and_noisy_rewards(float64, monkeypatch):
    model = om.GaussianPOMDP.from_probs(**arguments("diagonal"), reward_noise=0.8)
    data = episodes(40, 14)
    assert_as_without(lambda: counted(model, data), monkeypatch, 1e-9)


def test_nested_vmaps_and_slices_for_several_threads(monkeypatch):
    model, data = problem(5, count=4000)
    moves, weights = jnp.array([0, 0.5, 1]), jnp.stack([data.weights, data.weights[::-1]])

    def of(move, weights):
        return counted(
            replace(model, logits=jax.tree.map(lambda x: move * x, model.logits)),
            replace(data, weights=weights),
        )

    assert_as_without(lambda: jax.vmap(jax.vmap(of, (0, None)), (None, 0))(moves, weights), monkeypatch, 2e-5)


def varied(model, count):
    """Stacked models. In the first, more episodes are impossible."""
    rng = np.random.default_rng(0)
    logits = jax.tree.map(lambda x: x + rng.normal(size=(count, *x.shape)).astype(x.dtype), model.logits)
    return logits._replace(emission=logits.emission.at[0, 0, :, 1].set(-np.inf))


@pytest.mark.parametrize(
    ("states", "models", "tolerance"), [(2, 19, "float32"), (5, 12, "float64")], indirect=["tolerance"]
)
def test_models_side_by_side(states, models, tolerance, monkeypatch):
    model, data = problem(states, count=700)

    def of(logits):
        own = replace(model, logits=logits)
        return counted(own, data), chunks.log_likelihoods(own.tables(), data)

    assert_as_without(lambda: jax.vmap(of)(varied(model, models)), monkeypatch, tolerance)


@pytest.mark.parametrize("shape", SHAPES, ids=shape_id)
def test_a_value_and_its_derivatives(shape, float64, monkeypatch):
    model, rng = Reference.random(shape).model(), np.random.default_rng(0)
    probs = rng.dirichlet(np.ones(A), (H, 5)) * (rng.random((H, 5, 1)) < 0.5)
    probs[..., 0] += 1 - probs.sum(-1)
    edges = rng.integers(4, size=(H, 5, A, O + 1)), rng.integers(5, size=(2, O + 1))
    policy = om.Policy(probs, *edges, np.array([0.3, 0.7]), discount=0.9)

    def of(scale, smoothing=0.0):
        own = replace(
            model, logits=jax.tree.map(lambda x: jnp.where(jnp.isfinite(x), x, 0) * scale, model.logits)
        )
        return om.value(own, policy.smoothed(smoothing))

    def derivatives():
        by_model = eqx.filter_value_and_grad(om.value)(model, policy)
        return by_model, jax.vmap(of)(jnp.arange(3.0)), jax.hessian(of)(1.0), jax.grad(of, 1)(1.0, 0.2)

    assert_as_without(derivatives, monkeypatch, 1e-10, "value")


@pytest.mark.parametrize(("shape", "width"), [(SHAPES[1], 3), (SHAPES[2], 11), (SHAPES[4], 4)])
def test_point_based_passes(shape, width, float64, monkeypatch):
    tables = Reference.random(shape, zeros=False).model().tables()

    def planned():
        graph = plan_graph(tables, H, 0.9, width, 2)
        return graph.values, graph.policy.action_probs, graph_value(tables, graph.policy)

    assert_as_without(planned, monkeypatch, 1e-9, "point_based")


def whole_vectors(count, horizon):
    """Some are missing, and none in part."""
    data = episodes(count, horizon)
    return replace(
        data,
        observations=np.where(np.isnan(data.observations[..., :1]), np.nan, np.nan_to_num(data.observations)),
    )


@pytest.mark.parametrize(
    ("form", "tolerance"), [("full", "float32"), ("diagonal", "float64")], indirect=["tolerance"]
)
def test_normal_vectors(form, tolerance, monkeypatch):
    model, data = om.GaussianPOMDP.from_probs(**arguments(form)), whole_vectors(600, 14)
    kernel = kernel_for("normal", model.states, model.tables().dtype)

    def results():
        return counted(model, data), eqx.filter_grad(lambda own: om.log_likelihood(own, data)[::2].sum())(
            model
        )

    assert np.isfinite(native_normal._run(kernel, model.tables(), data, None)[0]).all()
    assert_as_without(results, monkeypatch, tolerance, "normal")


@pytest.mark.parametrize("case", ["gaps", "underflow"])
def test_what_the_normal_kernel_declines(case, monkeypatch):
    model, data = om.GaussianPOMDP.from_probs(**arguments("full")), episodes(20, 5)
    if case == "underflow":  # the state that seems impossible at first is the likelier in the end
        model = om.GaussianPOMDP.from_probs([0.5, 0.5], [np.eye(2)], [[0], [20]], [[1], [1]])
        data = om.Episodes.from_arrays(np.tile([[0.0], [20], [20]], (20, 1, 1)))
    assert_as_without(lambda: chunks.log_likelihoods(model.tables(), data), monkeypatch, 1e-6, "normal")


def test_traced_episodes_may_outlast_the_tables(float64, monkeypatch):
    tables = Reference.random((False, "plain", "state"), zeros=False).model().tables()
    data = om.Episodes.from_arrays(np.ones((4, 5000), int), np.ones((4, 4999), int))
    assert_as_without(lambda: chunks.log_likelihoods(tables, data), monkeypatch, 1e-10)


def test_a_traced_policy_cannot_lead_outside_its_graph():
    model = om.worlds.riverswim()
    policy = om.plan(model, 3, beliefs=4).policy
    worth = jax.jit(lambda model, edges: graph_value(model.tables(), replace(policy, successors=edges)))
    assert worth(model, policy.successors + 10**9) == worth(model, policy.successors * 0 + 3)


def test_a_traced_action_cannot_lead_outside_a_model_of_nan():
    model, data = problem(2)
    data = replace(data, actions=np.where(data.actions > 0, 10**8, data.actions))

    def scores(factor):
        return counted(replace(model, logits=jax.tree.map(lambda x: factor * x, model.logits)), data)[0][-1]

    assert np.isnan(jax.jit(scores)(np.nan))
    assert np.isnan(jax.jit(jax.vmap(scores))(np.full(12, np.nan))).all()


def test_a_policy_whose_arrays_only_broadcast():
    model = om.worlds.riverswim()
    whole = om.plan(model, 8, beliefs=4).policy
    for policy in (
        replace(whole, successors=whole.successors[:1]),
        replace(whole, entries=whole.entries[:, :1]),
    ):
        assert float(jax.jit(om.value)(model, policy)) == pytest.approx(float(om.value(model, policy)))


def test_without_a_compiler_xla_does_the_work(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert kernel_for("recursion", 127, np.dtype("float32")) is None
    model = om.POMDP.from_probs(np.ones(127) / 127, [np.eye(127)], np.full((127, 2), 0.5))
    assert om.log_likelihood(model, om.Episodes.from_lists([[0, 1]]))[0] == pytest.approx(np.log(0.25))


def test_a_compiler_that_fails_is_reported(monkeypatch):
    monkeypatch.setenv("CC", "false")
    monkeypatch.setattr(build, "requested", set())
    with pytest.warns(UserWarning, match="could not be built"):
        assert kernel_for("recursion", 126, np.dtype("float32")) is None
