"""What the library does on an accelerator, as far as a CPU can show it."""

import math
import re
from contextlib import contextmanager

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

import omle_jax as om
from omle_jax.core import devices
from omle_jax.core.indexing import rows_at, sum_by_index
from omle_jax.inference import logspace, scaled
from omle_jax.inference.symbols import encode
from omle_jax.planning.value import value_function
from tests.cases import slow
from tests.kernels.test_kernels import counted, problem
from tests.measured import arguments, episodes

KEY = jax.random.key(0)
MODEL = om.worlds.random(3, 2, 4, 0.3, KEY)
VECTORS = om.worlds.gaussian_lock(3, 2, 0.7, KEY)


@contextmanager
def as_if_on(platform):
    # JAX keys its traces by the precision, so none is shared with the CPU's or the other platform's.
    precision = {"gpu": "tensorfloat32", "tpu": "bfloat16"}[platform]
    with pytest.MonkeyPatch.context() as patch, jax.default_matmul_precision(precision):
        patch.setattr(jax, "default_backend", lambda: platform)
        yield


def played(model, horizon):
    return om.simulate(model, om.Policy.uniform(2, horizon=horizon), episodes=9, key=KEY)


def gradient(horizon, model=MODEL):
    return (
        eqx.filter_grad(lambda model, data: om.log_likelihood(model, data).sum()),
        model,
        played(model, horizon),
    )


def of_value():
    policy = om.plan(MODEL, 3).policy
    return (
        eqx.filter_grad(lambda model, worth: worth(model) + om.value(model, policy)),
        MODEL,
        value_function(policy, MODEL),
    )


def a_run(world=MODEL, **settings):
    return om.train, om.Agent.of(world, episodes=50, **{"horizon": 5} | settings), world, KEY


PROGRAMS = {
    "short": lambda: gradient(5),
    "long": lambda: gradient(999),
    "value": of_value,
    "run": lambda: a_run(alpha=0.3, m=2, beta="sequential"),
    "wide": lambda: gradient(5, om.worlds.random(3, 2, 200, 0, KEY)),
    "psr": lambda: a_run(init=om.KrausPSR.of(size=2, actions=2, observations=4), learner="omle"),
    "gaussian": lambda: a_run(VECTORS, horizon=None, learner="omle", normal_rewards=True),
    "mixture": lambda: a_run(VECTORS, horizon=None, components=2, emits_by_action=True, learner="greedy"),
    "river": lambda: a_run(om.worlds.riverswim(), learner="minimax_regret", beta="wilks"),
    "own class": lambda: a_run(om.worlds.tiger(0.3), init=om.worlds.Tiger(), learner="omle", beta="theorem"),
    **{
        name: lambda name=name: a_run(learner=name)
        for name in ("oom_ucb", "posterior_sampling", "reward_free", "epsilon_greedy")
    },
}


def traced(program, platform):
    function, *arguments = program()
    arrays, rest = eqx.partition(arguments, eqx.is_array)
    with as_if_on(platform):
        return jax.jit(lambda arrays: jax.tree.leaves(function(*eqx.combine(arrays, rest)))).trace(arrays)


def colliding_sums(jaxpr):
    """Where real numbers are scattered to several places that may coincide."""
    for step in jaxpr.eqns:
        if step.primitive.name == "scatter-add" and not step.params["unique_indices"]:
            apart = step.params["dimension_numbers"].scatter_indices_batching_dims
            places = [size for axis, size in enumerate(step.invars[1].aval.shape[:-1]) if axis not in apart]
            if math.prod(places) > 1 and step.outvars[0].aval.dtype.kind == "f":
                frames = (each for each in step.source_info.traceback.frames if "omle_jax" in each.file_name)
                yield next((f"{each.file_name}:{each.line_num}" for each in frames), "")
        if step.params.get("name") != "diagonal":  # whose places differ, though JAX does not say so
            for inner in jaxprs_in_params(step.params):
                yield from colliding_sums(inner)


def assert_exact_products(lowered):
    products = re.findall(r"stablehlo\.dot_general.*", lowered)
    assert products
    assert [product for product in products if "HIGHEST" not in product] == []


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_lowers_whole_for_cuda_with_no_callback_and_no_sum_in_an_open_order(name):
    found = traced(PROGRAMS[name], "gpu")
    assert set(colliding_sums(found.jaxpr.jaxpr)) == set()
    assert_exact_products(lowered := found.lower(lowering_platforms=("cuda",)).as_text())
    assert "callback" not in lowered


def test_a_gpus_log_space_counts_are_the_cpus():
    tables = MODEL.tables()
    given = *encode(tables, played(MODEL, 5)), np.ones(9)
    plain = jax.jit(lambda: logspace.count(*given))()
    with as_if_on("gpu"):
        assert eqx.tree_equal(jax.jit(lambda: logspace.count(*given))(), plain, rtol=1e-4, atol=1e-6)


def test_the_gradient_of_a_plain_gather_is_such_a_sum():
    plain = jax.make_jaxpr(jax.grad(lambda table, index: table[index].sum()))(np.ones(3), np.zeros(2, int))
    assert list(colliding_sums(plain.jaxpr))


@pytest.mark.parametrize("name", ["short", "long", slow("run")])
def test_a_program_lowers_for_tpu_in_float32_with_fine_logarithms(name):
    lowered = traced(PROGRAMS[name], "tpu").lower(lowering_platforms=("tpu",)).as_text()
    assert_exact_products(lowered)
    assert "f64" not in lowered
    assert re.search(r"stablehlo\.log .*HIGHEST", lowered)


def test_float64_leaves_a_tpu_for_its_host():
    with as_if_on("tpu"):
        assert devices.backend() == "tpu"
        with devices.double_precision():
            assert (devices.backend(), jnp.zeros(()).dtype) == ("cpu", np.float64)


@pytest.mark.parametrize(("count", "most_compared"), [(1, 0), (37, 0), (37, 6)])
def test_a_gpus_sums_and_gathers_are_the_plain_ones(count, most_compared, monkeypatch):
    monkeypatch.setattr("omle_jax.core.indexing._MOST_COMPARED", most_compared)
    rng = np.random.default_rng(0)
    terms, index, table = rng.random((count, 2)), rng.integers(-1, 7, count), rng.random((6, 2))

    def results():
        def cubes(table):
            return (rows_at(table, index.clip(max=5)) ** 3 * terms).sum()

        return jax.jit(
            lambda: (sum_by_index(terms, index, 6), jax.grad(cubes)(table), jax.hessian(cubes)(table))
        )()

    plain = results()
    with as_if_on("gpu"):
        assert eqx.tree_equal(results(), plain, rtol=1e-5)


@pytest.mark.parametrize("form", ["rewards between levels", "measurements"])
def test_an_accelerators_counts_are_the_cpus(form, float64):
    model, data = problem(17, count=64)
    if form == "measurements":
        model, data = om.GaussianPOMDP.from_probs(**arguments("by step, noisy rewards")), episodes()
    plain = jax.jit(lambda: counted(model, data))()
    with as_if_on("gpu"):
        assert eqx.tree_equal(jax.jit(lambda: counted(model, data))(), plain, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("platform", "name"), [("gpu", "short"), ("gpu", "value"), ("tpu", "long")])
def test_an_accelerators_gradient_is_the_cpus(platform, name):
    function, *arguments = PROGRAMS[name]()
    plain = (function := eqx.filter_jit(function))(*arguments)
    with as_if_on(platform):
        assert eqx.tree_equal(function(*arguments), plain, rtol=1e-3, atol=1e-3)


@pytest.mark.slow
def test_a_fit_converges_even_with_a_coarse_logarithm(monkeypatch):
    data = om.simulate(MODEL, om.Policy.uniform(2, horizon=9), episodes=2000, key=KEY)
    plain = om.fit(data, states=3, key=KEY)
    monkeypatch.setattr(scaled, "fine_log", lambda x: jnp.log(x) * (1 + 2e-4 * jnp.sin(1e5 * x)))
    with as_if_on("tpu"):
        coarse = om.fit(data, states=3, key=KEY)
    jax.clear_caches()
    assert coarse.converged
    assert om.log_likelihood(coarse.model, data).sum() > plain.log_likelihood - 1


@pytest.mark.slow
def test_locks_are_learned_side_by_side_by_a_gpus_branches():
    def one_seed(key):
        world = om.worlds.lock(3, 2, 0.5, key)
        run = om.train(om.Agent.of(world, episodes=60, learner="omle", growth=0.3), world, key)
        return om.value(world, run.policy), jnp.nansum(run.history.episodes * (1 - run.history.mean_return))

    with as_if_on("gpu"):
        values, failures = jax.jit(jax.vmap(one_seed))(jax.random.split(KEY, 3))
    assert np.median(values) == pytest.approx(1)
    assert np.median(failures) < 60 * 7 / 8 / 2  # half of uniform play's
