"""How often each confidence set holds the true model, and how often optimism in it reaches the optimum.

    python benchmarks/confidence_sets.py [RUNS]

Each run plays 200 episodes with the sequential set. Before each round, every set is formed on the same
episodes. In some of the rounds whose fit is worth less than the optimum, optimism searches them all.
"""

import dataclasses
import sys

import jax
import numpy as np
from _shared import header, is_solved, row

import omle_jax as om
from omle_jax.agents import selectors
from omle_jax.envs.simulated import Simulated

RULES = {
    "β = 3": 3.0,
    "theorem": "theorem",
    "Wilks": "wilks",
    "sequential": "sequential",
    "the default": None,
}
# The lock's optimum is the most that any model can pay. The other's is not. It gets a quarter of the runs.
WORLDS = {
    "`lock` 3, 2, 0.5": (lambda key: om.worlds.lock(3, 2, 0.5, key), 1, 1),
    "`random` 2, 2, 3, 0.5": (lambda key: om.worlds.random(2, 2, 3, 0.5, key), 4, 4),
}
EPISODES, HORIZON, ALPHA = 200, 3, 0.5


def set_by(learner, rule):
    estimate = dataclasses.replace(
        learner.estimate, settings=dataclasses.replace(learner.settings, beta=rule)
    )
    return learner.evidence.confidence_set(estimate, learner.episodes)


def one_run(make, search_every, seed):
    """By round and rule: the radius, whether it held the truth, and whether a search reached the optimum."""
    world_key, key, play_key = jax.random.split(jax.random.key(seed), 3)
    world = make(world_key)
    declared, optimum = Simulated(world).spec, om.plan(world, HORIZON).value
    learner = om.Learner.facing(declared, key, None, horizon=HORIZON, alpha=ALPHA, beta="sequential")
    true_likelihood, radii, gaps, reached = 0.0, [], [], []

    def reaches(select, plausible):
        return is_solved(
            float(select(plausible, learner.settings.task, learner.estimate.chosen, key).value), optimum
        )

    while learner.episodes < EPISODES:
        policy, count = learner.ask()
        count = min(count, EPISODES - learner.episodes)
        played = om.simulate(world, policy, count, jax.random.fold_in(play_key, learner.episodes))
        learner.tell(played)
        true_likelihood += float(np.sum(np.asarray(om.log_likelihood(world, played))))
        sets = [set_by(learner, rule) for rule in RULES.values()]
        radii.append([float(each.beta + each.lean.loss) for each in sets])
        gaps.append([float(learner.estimate.found.log_likelihood) - true_likelihood])
        if len(gaps) % search_every == 0 and not reaches(selectors.greedy, sets[0]):
            reached.append([reaches(selectors.optimistic, each) for each in sets])
    held = np.array(gaps) <= radii
    return [radii[-1], held.all(0), held.mean(0)], reached


def main(runs):
    for title, (make, search_every, fewer) in WORLDS.items():
        facts, searches = zip(
            *(one_run(make, search_every, seed) for seed in range(runs // fewer)), strict=True
        )
        reached = np.array([search for run in searches for search in run])
        print(f"\n{title}: {len(facts)} runs, {len(reached)} rounds searched\n")
        header("Set", "Last β, median", "Holds the truth: throughout", "in a round", "Reaches the optimum")
        for name, radii, *shares in zip(RULES, *np.transpose(facts, (1, 2, 0)), reached.T, strict=True):
            row(name, f"{np.median(radii):,.1f}", *(f"{np.mean(each):.1%}" for each in shares))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
