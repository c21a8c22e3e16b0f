"""How much of optimism's bonus OMLE's search finds in the default confidence set, beside longer searches.

python benchmarks/search.py
"""

import jax
import numpy as np
from _shared import header, is_solved, row
from confidence_sets import ALPHA, HORIZON, WORLDS, set_by, value_by

import omle_jax as om
from omle_jax.agents.selectors.optimism import ValueSearch
from omle_jax.solvers.confidence.methods import DualAscent

METHODS = {
    "the default": DualAscent(),
    "finer last steps": DualAscent(aim=0.98, rates=(0.8, 0.02), dual_rate=0.25),
    "1.4 times as long": DualAscent(stages=14, aim=0.97),
    "6 times as long": DualAscent(stages=60),
}
SELECTORS = om.selectors.Greedy(), *(om.selectors.Optimism(ValueSearch(each)) for each in METHODS.values())
RUNS = (24, 60), (12, 200)  # in each world, with their episodes


def searches(make, every, episodes, seed):
    """The optimum, the fit's value and each search's, in rounds whose fit falls short."""
    world_key, key = jax.random.split(jax.random.key(seed))
    agent = om.Agent.of(world := make(world_key), episodes=200, horizon=HORIZON, alpha=ALPHA, learner="omle")
    state, optimum, rounds = agent.init(key), om.plan(world, HORIZON).value, 0
    while state.episodes < episodes:
        state, policy, info = agent.select(state, (keys := state.keys())[0])
        state = agent.update(state, om.simulate(world, policy, int(info.episodes), keys[1]), keys[2])
        confidence, rounds = set_by(agent, state, om.radii.Logarithmic()), rounds + 1
        values = (float(value_by(each, confidence, agent.task, key)) for each in SELECTORS)
        if rounds % every == 0 and not is_solved(greedy := next(values), optimum):
            yield optimum, greedy, *values


def main():
    header("World, rounds", "Search", "Reaches the optimum", "Share of the largest bonus")
    for (title, (make, every, _)), (runs, episodes) in zip(WORLDS.items(), RUNS, strict=True):
        found = [each for seed in range(runs) for each in searches(make, every, episodes, seed)]
        optimum, greedy, *values = np.transpose(found)
        for name, own in zip(METHODS, values, strict=True):
            share = np.mean((own - greedy) / np.maximum(np.max(values, 0) - greedy, 1e-9))
            row(f"{title}, {len(found)}", name, f"{np.mean(is_solved(own, optimum)):.0%}", f"{share:.1%}")


if __name__ == "__main__":
    main()
