"""Log-likelihood with its gradient, beside dynamax's filter, in float32.

    python benchmarks/likelihood.py

The two are timed in turns in one process, so that a noisy machine slows both alike.
"""

import statistics
import time

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import hmm_filter
from jax.flatten_util import ravel_pytree

import omle_jax as om

SIZES = [(4, 3, 6, 10, 65_536), (16, 4, 16, 20, 16_384), (64, 4, 64, 20, 4_096), (16, 1, 16, 20, 16_384)]
REPEATS = 7


def ours(model, data):
    return om.log_likelihood(model, data).sum()


def dynamax(model, data):
    start, transition, log_emission = model.start, model.transition, jnp.log(model.emission)

    def of_episode(observations, actions):
        # With one action dynamax gets its faster form, a single matrix.
        matrices = transition[0] if model.actions == 1 else transition[actions]
        return hmm_filter(start, matrices, log_emission.T[observations]).marginal_loglik

    return jax.vmap(of_episode)(data.observations, data.actions).sum()


def problem(states, actions, observations, horizon, episodes):
    rng = np.random.default_rng(0)
    model = om.POMDP.from_probs(
        start=rng.dirichlet(np.ones(states)),
        transition=rng.dirichlet(np.ones(states), (actions, states)),
        emission=rng.dirichlet(np.ones(observations), states),
    )
    data = om.Episodes.from_arrays(
        rng.integers(observations, size=(episodes, horizon + 1)),
        rng.integers(actions, size=(episodes, horizon)),
    )
    return model, data


def seconds(function, *args):
    began = time.perf_counter()
    jax.block_until_ready(function(*args))
    return time.perf_counter() - began


def second_of_two(function, *args):
    """The first call also pays for freeing the other program's memory, so it is not counted."""
    seconds(function, *args)
    return seconds(function, *args)


def gradient_error(function, model, data):
    """The relative distance from dynamax's gradient in float64, taken in pieces to bound its memory."""
    gradient = np.asarray(ravel_pytree(function(model, data)[1])[0])
    with jax.enable_x64():
        wide = jax.tree.map(lambda leaf: leaf.astype(float) if eqx.is_inexact_array(leaf) else leaf, model)
        reference = eqx.filter_jit(eqx.filter_grad(dynamax))
        pieces = (reference(wide, data[i : i + 1024]) for i in range(0, len(data), 1024))
        exact = sum(np.asarray(ravel_pytree(piece)[0]) for piece in pieces)
    return np.linalg.norm(gradient - exact) / np.linalg.norm(exact)


def main():
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}; medians of {REPEATS}\n")
    print("| S, A, O, H, N | dynamax | omle-jax | Ratio | First call, dynamax / ours | Gradient error |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for size in SIZES:
        model, data = problem(*size)
        functions = [eqx.filter_jit(eqx.filter_value_and_grad(total)) for total in (dynamax, ours)]
        first = [seconds(function, model, data) for function in functions]
        turns = [[second_of_two(function, model, data) for function in functions] for _ in range(REPEATS)]
        theirs, mine = np.median(turns, axis=0)
        ratios.append(theirs / mine)
        print(
            f"| {', '.join(map(str, size))} | {theirs * 1e3:.0f} ms | {mine * 1e3:.0f} ms | {ratios[-1]:.1f}"
            f" | {first[0]:.1f} s / {first[1]:.1f} s | {gradient_error(functions[1], model, data):.0e} |"
        )
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f} times as fast")


if __name__ == "__main__":
    main()
