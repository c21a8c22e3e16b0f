"""How often each confidence set holds the true model, and how often optimism in it reaches the optimum.

    python benchmarks/confidence_sets.py [RUNS]

Each run plays 200 episodes with the sequential set. Before each round, every set is formed on the same
episodes. In some of the rounds whose fit is worth less than the optimum, optimism searches them all.
"""

import dataclasses
import sys

import equinox as eqx
import jax
import numpy as np
from _shared import header, is_solved, row

import omle_jax as om

RULES = {
    "β = 3": om.radii.Fixed(3),
    "theorem": om.radii.Theorem(),
    "Wilks": om.radii.Wilks(),
    "sequential": om.radii.Sequential(),
    "the default": om.radii.Logarithmic(),
}
# The lock's optimum is the most that any model can pay. The other's is not. It gets a quarter of the runs.
WORLDS = {
    "`lock` 3, 2, 0.5": (lambda key: om.worlds.lock(3, 2, 0.5, key), 1, 1),
    "`random` 2, 2, 3, 0.5": (lambda key: om.worlds.random(2, 2, 3, 0.5, key), 4, 4),
}
EPISODES, HORIZON, ALPHA = 200, 3, 0.5


@eqx.filter_jit
def set_by(agent, state, radius):
    return dataclasses.replace(agent, algorithm=om.Algorithm(radius=radius)).confidence_set(state)


@eqx.filter_jit
def value_by(selector, confidence, task, key):
    return selector(confidence, task, key).value


def one_run(make, search_every, seed):
    """By round and rule: the radius, whether it held the truth, and whether a search reached the optimum."""
    world_key, key = jax.random.split(jax.random.key(seed))
    world = make(world_key)
    agent = om.Agent.of(
        world, episodes=EPISODES, horizon=HORIZON, alpha=ALPHA, beta="sequential", learner="omle"
    )
    state, optimum = agent.init(key), om.plan(world, HORIZON).value
    true_likelihood, radii, gaps, reached = 0.0, [], [], []

    def reaches(selector, confidence):
        return is_solved(float(value_by(selector, confidence, agent.task, key)), optimum)

    while state.episodes < EPISODES:
        state, policy, info = agent.select(state, (keys := state.keys())[0])
        state = agent.update(
            state, played := om.simulate(world, policy, int(info.episodes), keys[1]), keys[2]
        )
        true_likelihood += float(np.sum(np.asarray(om.log_likelihood(world, played))))
        sets = [set_by(agent, state, radius) for radius in RULES.values()]
        radii.append([float(each.beta + each.merged.loss) for each in sets])
        gaps.append([float(sets[0].problem.total(sets[0].fit.log_probs)) - true_likelihood])
        if len(gaps) % search_every == 0 and not reaches(om.selectors.Greedy(), sets[0]):
            reached.append([reaches(om.selectors.Optimism(), each) for each in sets])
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
