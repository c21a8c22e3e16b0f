"""Whether JAX's default device gives the CPU's results, and how fast it is. Offline, in under 10 minutes.

    python benchmarks device

Without an accelerator, the check is of float32 against float64. dynamax is optional.
"""

import importlib.util
import sys
import time

import equinox as eqx
import jax
import numpy as np
from _shared import header, in_turns, one_lock, our_total, problem, row, with_gradient
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, PartitionSpec

import omle_jax as om
from omle_jax.experiments.process import configure_jax

SECONDS = 90  # after which a count of seeds starts no further batch
CPU_BATCH = 32


def results():
    """By name: a result, and the relative error to allow in it."""
    key, (model, data) = jax.random.key(0), problem(8, 3, 6, 20, 4096)
    world, gaussian = om.worlds.random(3, 2, 4, 0.4, key), om.worlds.gaussian_lock(4, 2, 0.7, key)
    rng = np.random.default_rng(0)
    points = om.Episodes.from_arrays(rng.normal(size=(256, 5, 1)), rng.integers(2, size=(256, 4)))
    chain = om.Episodes.from_arrays(np.cumsum(rng.random((500, 9)) < 0.2, axis=1) % 2)
    total, gradient = with_gradient(our_total)(model, data)
    return {
        "log-likelihood": (total, 1e-5),
        "its gradient": (ravel_pytree(gradient)[0], 1e-4),
        "with normal observations": (om.log_likelihood(gaussian, points), 1e-5),
        "smoothed beliefs": (om.beliefs(model, data[:256], smoothed=True), 1e-5),
        "a plan's value": (om.plan(world, 6, beliefs=64).value, 1e-4),
        "a fit's log-likelihood": (om.fit(chain, 2, key=key).log_likelihood, 1e-4),
    }


def check():
    found = jax.device_get(results())
    with jax.default_device(jax.devices("cpu")[0]), jax.enable_x64():
        exact = jax.device_get(results())
    header("Against the CPU in float64", "Relative error", "Allowed")
    errors = {
        name: np.linalg.norm(np.subtract(own, exact[name][0])) / np.linalg.norm(exact[name][0])
        for name, (own, _) in found.items()
    }
    for name, error in errors.items():
        row(name, f"{error:.0e}", f"{found[name][1]:.0e}")
    return all(error <= found[name][1] for name, error in errors.items())


@jax.jit
def locks(keys):
    """Sharded over the devices. Within one, a CPU takes its seeds in turn, and an accelerator at once."""

    def of_device(keys):
        return jax.lax.map(one_lock, keys) if jax.default_backend() == "cpu" else jax.vmap(one_lock)(keys)

    mesh, split = (
        Mesh(jax.devices()[: np.gcd(len(keys), jax.device_count())], "seeds"),
        PartitionSpec("seeds"),
    )
    return jax.shard_map(of_device, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)(keys)


def throughput():
    header("Lock seeds", "Run", "Compiling", "Seeds a minute", "Opened", "Median regret")
    programs, opened = {}, []
    for seeds in (1, 32, 1024):
        size = min(seeds, CPU_BATCH) if jax.default_backend() == "cpu" else seeds
        batches, began = jax.random.split(jax.random.key(seeds), (seeds // size, size)), time.perf_counter()
        if size not in programs:
            programs[size] = locks.lower(batches[0]).compile()
        compiled, found = time.perf_counter(), []
        while len(found) < len(batches) and time.perf_counter() < compiled + SECONDS:
            found.append(jax.device_get(programs[size](batches[len(found)])))
        taken, (values, regrets) = time.perf_counter() - compiled, np.concatenate(found, axis=1)
        opened += list(values > 0.99)
        rate = f"{60 * len(values) / taken:,.0f}"
        row(
            f"{seeds:,}",
            len(values),
            f"{compiled - began:.0f} s",
            rate,
            np.sum(values > 0.99),
            f"{np.median(regrets):.0f}",
        )
    return np.mean(opened) >= 0.95


def likelihood():
    model, data = problem(16, 4, 16, 20, 16_384)
    totals = {"omle-jax": our_total}
    if importlib.util.find_spec("dynamax"):
        totals["dynamax"] = importlib.import_module("likelihood").dynamax
    seconds = in_turns([eqx.Partial(with_gradient(total), model, data) for total in totals.values()], 3)[1]
    header("Likelihood with gradient, at S, A, O, H, N = 16, 4, 16, 20, 16384", "Time", "Ratio")
    for name, taken in zip(totals, seconds, strict=True):
        row(name, f"{taken * 1e3:,.1f} ms", f"{taken / seconds[0]:.1f}")
    if len(totals) == 1:
        row("dynamax", "not installed", "")


if __name__ == "__main__":
    configure_jax()
    jax.config.update("jax_enable_compilation_cache", False)
    agrees = check()
    print()
    opens = throughput()
    print()
    likelihood()
    sys.exit(None if agrees and opens else "the device's results are not the CPU's")
