"""How often each confidence set holds the true model, and how often optimism in it reaches the optimum.

    python benchmarks/confidence_sets.py [RUNS]

Each run plays 200 episodes of a short lock with the sequential set. Before each round, every set is formed on
the same episodes. Optimism searches them all in every fifth round.
"""

import dataclasses
import sys

import jax
import numpy as np
from _shared import header, row

import omle_jax as om
from omle_jax.envs.simulated import Simulated

RULES = {
    "β = 3": 3.0,
    "theorem": "theorem",
    "Wilks": "wilks",
    "sequential": "sequential",
    "the default": None,
}
EPISODES, ALPHA, SEARCH_EVERY = 200, 0.5, 5


def with_rule(learner, beta):
    settings = dataclasses.replace(learner.settings, beta=beta)
    return dataclasses.replace(learner, estimate=learner.estimate._with(settings=settings))


def one_run(seed):
    """By rule: whether it always held the truth, how often, how often it reached 1, and its last radius."""
    world_key, learner_key, play_key = jax.random.split(jax.random.key(seed), 3)
    lock = om.worlds.lock(3, 2, ALPHA, world_key)
    learner = om.Learner.facing(
        Simulated(lock).declaration, learner_key, None, alpha=ALPHA, beta="sequential"
    )
    true_likelihood, held, reached = 0.0, [], []
    while learner.episodes < EPISODES:
        policy, count = learner.ask()
        count = min(count, EPISODES - learner.episodes)
        played = om.simulate(lock, policy, count, jax.random.fold_in(play_key, learner.episodes))
        learner.tell(played)
        true_likelihood += float(np.sum(np.asarray(om.log_likelihood(lock, played))))
        twins = [with_rule(learner, beta) for beta in RULES.values()]
        radii = [float(each.beta + each.lean.loss) for each in map(om.Learner._plausible, twins)]
        held.append(float(learner.estimate.found.log_likelihood) - true_likelihood <= np.array(radii))
        if len(learner.history) % SEARCH_EVERY == 1:
            reached.append([twin.ask() and twin.pending.record.optimistic_value >= 0.99 for twin in twins])
    return np.all(held, 0), np.mean(held, 0), np.mean(reached, 0), radii


def main(runs):
    throughout, rounds, reached, radii = np.transpose([one_run(seed) for seed in range(runs)], (1, 2, 0))
    header("Set", "Last β, median", "Holds the truth: throughout", "in a round", "Reaches the optimum")
    for name, *columns in zip(RULES, radii, throughout, rounds, reached, strict=True):
        row(name, f"{np.median(columns[0]):,.1f}", *(f"{np.mean(column):.1%}" for column in columns[1:]))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
