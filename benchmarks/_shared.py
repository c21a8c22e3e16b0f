"""What the benchmarks share: public data, random problems, timing in turns, and table rows."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import omle_jax as om
from omle_jax.experiments.config.reading import read_config
from omle_jax.experiments.process import configure_jax
from omle_jax.experiments.results import Results
from omle_jax.experiments.runs import run_missing

CONFIGS = Path(__file__).resolve().parents[1] / "configs"
DATA = Path(os.environ.get("OMLE_DATA", "../shared/data"))


def random_model(states, actions, observations, rng):
    return om.POMDP.from_probs(
        start=rng.dirichlet(np.ones(states)),
        transition=rng.dirichlet(np.ones(states), (actions, states)),
        emission=rng.dirichlet(np.ones(observations), states),
    )


def problem(states, actions, observations, horizon, episodes, lengths=None):
    rng = np.random.default_rng(0)
    data = om.Episodes.from_arrays(
        rng.integers(observations, size=(episodes, horizon + 1), dtype=np.int32),
        rng.integers(actions, size=(episodes, horizon), dtype=np.int32),
        lengths=lengths,
    )
    return random_model(states, actions, observations, rng), data


def with_gradient(total):
    return eqx.filter_jit(eqx.filter_value_and_grad(total))


def our_total(model, data):
    return om.log_likelihood(model, data).sum()


def seconds(function):
    began = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - began


def in_turns(functions, repeats=5):
    """Each function's first time and its median one. Taking turns lets a noisy machine slow all alike."""

    def second_of_two(function):
        # The first also pays for freeing the memory of the function before.
        seconds(function)
        return seconds(function)

    first = [seconds(function) for function in functions]
    turns = [[second_of_two(function) for function in functions] for _ in range(repeats)]
    return first, [statistics.median(times) for times in zip(*turns, strict=True)]


def finished(name, *overrides):
    """Each seed's outcome and run, for a bundled config."""
    configure_jax()
    with tempfile.TemporaryDirectory() as folder:
        results = Results(read_config(CONFIGS / f"{name}.yaml", overrides).resolved(), Path(folder))
        run_missing([results])
        return [(outcome, results.run(outcome.seed)) for outcome in results.outcomes()]


def command(python, cache, *words):
    """The JSON of `omle-jax run`, its seconds and its peak GiB. It runs where no checkout can be imported."""
    began, settings = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    line = [python, "-m", "omle_jax", "run", *words, "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, env=settings, cwd=tempfile.gettempdir()) as child:
        facts, usage = json.load(child.stdout), os.wait4(child.pid, 0)[2]
    return facts, time.perf_counter() - began, usage.ru_maxrss / 2**20


def one_lock(key):
    """The final value of a whole run on a lock of its own, and the episodes that it failed to open it in."""
    world = om.worlds.lock(7, 3, 0.3, key)
    run = om.train(om.Agent.of(world, horizon=7, episodes=1000, learner="omle"), world, key)
    return om.value(world, run.policy), jnp.nansum(run.history.episodes * (1 - run.history.mean_return))


def names_and_seeds():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first", type=int, default=100)
    return parser.parse_args()


def is_solved(value, optimum):
    return value >= optimum - 0.01 * abs(optimum)


def header(*names):
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
