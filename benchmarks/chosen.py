"""How often 95% intervals cover the truth for a policy that was chosen from the same log.

    python benchmarks/chosen.py [LOGS [FIRST_SEED]]

Every action is as good as every other, so whatever is chosen has the same true value, and won by luck.
"""

import sys

import jax
import numpy as np
from _shared import header, row

import omle_jax as om

KEY = jax.random.key(0)


def bandit(actions, seed):
    """Each action pays 1 with probability 0.5, and is tried 100 times."""
    taken = np.repeat(np.arange(actions), 100)[:, None]
    paid = np.random.default_rng(seed).integers(2, size=taken.shape)
    return om.Episodes.from_arrays(np.zeros((len(taken), 2), int), taken, rewards=paid), 1, 0.5


def hidden(actions, seed):
    """Two states behind noisy observations, for three steps."""
    moves = [[[0.7, 0.3], [0.4, 0.6]]] * actions
    world = om.POMDP.from_probs([0.5, 0.5], moves, [[0.8, 0.15, 0.05], [0.1, 0.2, 0.7]], reward=[0, 0, 1])
    data = om.simulate(world, policy := om.Policy.uniform(actions, 3), 100 * actions, jax.random.key(seed))
    return data, 2, float(om.value(world, policy))


def trial(data, states, truth):
    fit, horizon = om.fit(data, states, key=KEY, restarts=3), data.horizon
    low, high = om.value_interval(fit, data, om.plan(fit.model, horizon).policy)
    fixed = om.value_interval(fit, data, om.Policy.fixed([0] * horizon))
    is_safe = om.plan_pessimistic(fit, data, horizon).worst_value <= truth
    return low <= truth <= high, is_safe, high - low, fixed.high - fixed.low


def main(logs=400, first=2000):
    header("World", "Actions", "Covered: planned", "pessimistic", "Mean width: planned", "fixed in advance")
    for world, actions, count, least in (
        (bandit, 2, logs, first),
        (bandit, 10, logs, first),
        (bandit, 30, logs, first),
        (hidden, 5, logs // 4, first + 1000),  # the cautious radius was worked out on the first logs
    ):
        planned, safe, *widths = np.array([trial(*world(actions, least + seed)) for seed in range(count)]).T
        covered = (f"{each.sum():.0f} of {count}" for each in (planned, safe))
        row(world.__name__, actions, *covered, *(f"{each.mean():.3f}" for each in widths))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
