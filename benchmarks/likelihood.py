"""Log-likelihood with its gradient, beside dynamax's filter and hmmlearn's, in float32.

python benchmarks/likelihood.py
"""

import statistics
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from _shared import header, in_turns, our_total, problem, row, with_gradient
from dynamax.hidden_markov_model import hmm_filter
from hmmlearn.hmm import CategoricalHMM
from jax.flatten_util import ravel_pytree

HEADLINE = [(4, 3, 6, 10, 65_536), (16, 4, 16, 20, 16_384), (64, 4, 64, 20, 4_096), (16, 1, 16, 20, 16_384)]
FURTHER = [
    (2, 2, 2, 20, 65_536),
    (2, 1, 2, 20, 65_536),
    (8, 32, 8, 20, 16_384),
    (32, 2, 8, 50, 4_096),
    (256, 2, 16, 10, 512),
    (256, 1, 16, 20, 2_048),
]


def dynamax(model, data):
    start, transition, log_emission = model.start, model.transition, jnp.log(model.emission)

    def of_episode(observations, actions):
        # With one action dynamax gets its faster form, a single matrix.
        matrices = transition[0] if model.actions == 1 else transition[actions]
        return hmm_filter(start, matrices, log_emission.T[observations]).marginal_loglik

    return jax.vmap(of_episode)(data.observations, data.actions).sum()


def gradient_error(model, data):
    """The relative distance from dynamax's gradient in float64, taken in pieces to bound its memory."""
    gradient = np.asarray(ravel_pytree(OURS(model, data)[1])[0])
    with jax.enable_x64():
        wide = jax.tree.map(lambda leaf: leaf.astype(float) if eqx.is_inexact_array(leaf) else leaf, model)
        pieces = (THEIRS(wide, data[i : i + 256])[1] for i in range(0, len(data), 256))
        exact = sum(np.asarray(ravel_pytree(piece)[0]) for piece in pieces)
    return np.linalg.norm(gradient - exact) / np.linalg.norm(exact)


def ratio_at(size):
    """The arithmetic counted is the least that will do: three S × S products for each step."""
    (model, data), square = problem(*size), jnp.ones((1024, 1024))
    functions = [partial(THEIRS, model, data), partial(OURS, model, data), partial(PRODUCT, square)]
    first, (theirs, ours, product) = in_turns(functions)
    share = (6 * size[0] ** 2 * size[3] * size[4] / ours) / (2 * len(square) ** 3 / product)
    times = (f"{time * 1e3:,.0f} ms" for time in (theirs, ours))
    firsts = f"{first[0]:.1f} s / {first[1]:.1f} s"
    error = f"{gradient_error(model, data):.0e}"
    row(", ".join(map(str, size)), *times, f"{theirs / ours:.1f}", f"{share:.0%}", firsts, error)
    return theirs / ours


def one_long_sequence():
    model, data = problem(4, 1, 4, 1_000_000, 1)
    peer, symbols = CategoricalHMM(4, n_features=4, implementation="scaling"), np.asarray(data.observations).T
    tables = (np.asarray(table, float) for table in (model.start, model.transition[0], model.emission))
    peer.startprob_, peer.transmat_, peer.emissionprob_ = (p / p.sum(-1, keepdims=True) for p in tables)
    tasks = {
        "likelihood": [
            *(partial(eqx.filter_jit(total), model, data) for total in (our_total, dynamax)),
            partial(peer.score, symbols),
        ],
        "with gradient, or posteriors": [
            *(partial(function, model, data) for function in (OURS, THEIRS)),
            partial(peer.score_samples, symbols),
        ],
    }
    header("A million steps, S = 4", "omle-jax", "dynamax (ratio)", "hmmlearn (ratio)")
    for name, functions in tasks.items():
        ours, *peers = in_turns(functions, 3)[1]
        row(name, f"{ours * 1e3:.0f} ms", *(f"{time * 1e3:,.0f} ms ({time / ours:.1f})" for time in peers))


OURS, THEIRS = with_gradient(our_total), with_gradient(dynamax)
PRODUCT = jax.jit(lambda square: jnp.dot(square, square, precision="highest"))

if __name__ == "__main__":
    header("S, A, O, H, N", "dynamax", "omle-jax", "Ratio", "Matmul share", "First call", "Gradient error")
    ratios = [ratio_at(size) for size in HEADLINE]
    row("geometric mean", "", "", f"**{statistics.geometric_mean(ratios):.1f}**", "", "", "")
    for size in FURTHER:
        ratio_at(size)
    print()
    one_long_sequence()
