"""The default `fit` beside the EM of hmmlearn and of dynamax, each with 12 restarts.

    python benchmarks/fit_race.py [SECONDS]

A peer runs its restarts one after another, each until an iteration gains under 0.001 nats, and is stopped
after SECONDS in all. The log is found through OMLE_DATA.
"""

import os
import sys
import time
from pathlib import Path

import jax
import numpy as np
from dynamax.hidden_markov_model import CategoricalHMM as DynamaxHMM
from hmmlearn.hmm import CategoricalHMM
from timing import header, row

import omle_jax as om

RESTARTS, TOLERANCE, MOST_ITERATIONS, AT_ONCE = 12, 1e-3, 2000, 5


def panel():
    data = om.read_log(Path(os.environ.get("OMLE_DATA", "../shared/data"), "logs", "rlms.csv"))
    return "`rlms.csv`, S = 4", data, 4, 0.05


def long_sequence():
    rng = np.random.default_rng(0)
    sticky = 0.7 * np.eye(8) + 0.3 * rng.dirichlet(np.ones(8), 8)
    truth = om.POMDP.from_probs(np.full(8, 1 / 8), [sticky], rng.dirichlet(np.full(16, 0.5), 8))
    data = om.simulate(truth, om.Policy.uniform(1, 999_999), 1, jax.random.key(0))
    return "a million steps, S = 8", om.Episodes.from_arrays(data.observations), 8, 1.0


def hmmlearn_climb(sequences, states):
    def climb(seed):
        peer = CategoricalHMM(
            states, n_iter=AT_ONCE, tol=-np.inf, implementation="scaling", random_state=seed
        )
        while True:
            peer.fit(sequences.reshape(-1, 1), [sequences.shape[1]] * len(sequences))
            peer.init_params = ""
            yield peer.monitor_.history[-1]

    return climb


def dynamax_climb(sequences, states):
    """The step of its `fit_em`, compiled once for all restarts."""
    peer = DynamaxHMM(states, 1, int(sequences.max()) + 1, 1.0, 1.0, emission_prior_concentration=1.0)
    symbols, properties = jax.device_put(sequences[..., None]), peer.initialize(jax.random.key(0))[1]

    @jax.jit
    def step(params, symbols):
        counts, scores = jax.vmap(lambda sequence: peer.e_step(params, sequence, None))(symbols)
        return peer.m_step(params, properties, counts, peer.initialize_m_step_state(params, properties))[
            0
        ], scores

    def climb(seed):
        params = peer.initialize(jax.random.key(seed))[0]
        while True:
            for _ in range(AT_ONCE):
                params, scores = step(params, symbols)
            yield np.asarray(scores, float).sum()

    return climb


def raced(climb, goal, limit):
    """When a peer first reached the goal, and when it had finished all its restarts."""
    began, reached = time.perf_counter(), "never"
    for seed in range(RESTARTS):
        before = -np.inf
        for _, score in zip(range(MOST_ITERATIONS // AT_ONCE), climb(seed), strict=False):
            if reached == "never" and score >= goal:
                reached = f"{time.perf_counter() - began:.1f} s"
            if time.perf_counter() - began > limit:
                return f"{reached.replace('never', 'not yet')} / over {limit:.0f} s, in restart {seed + 1}"
            if not score - before >= TOLERANCE * AT_ONCE:
                break
            before = score
    return f"{reached} / {time.perf_counter() - began:.1f} s"


def timed_fit(data, states):
    began = time.perf_counter()
    return om.fit(data, states, key=jax.random.key(0), restarts=RESTARTS), time.perf_counter() - began


def main(limit):
    header("Data", "Our maximum", "`fit`: first / again", "hmmlearn: reached / all", "dynamax: reached / all")
    for name, data, states, slack in (panel(), long_sequence()):
        (_, first), (fit, again) = timed_fit(data, states), timed_fit(data, states)
        sequences = np.repeat(np.asarray(data.observations), np.asarray(data.weights, int), axis=0)
        climbs = (peer(sequences, states) for peer in (hmmlearn_climb, dynamax_climb))
        peers = (raced(climb, fit.log_likelihood - slack, limit) for climb in climbs)
        row(name, f"{fit.log_likelihood:.2f}", f"{first:.1f} s / {again:.1f} s", *peers)


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 300)
