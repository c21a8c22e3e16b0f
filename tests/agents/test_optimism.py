import equinox as eqx
import jax
import numpy as np
import pytest
from scipy.optimize import brentq

import omle_jax as om
from omle_jax.agents.selectors.selector import Task
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.families.rows import pack
from omle_jax.solvers.fitting.problem import pose


@pytest.mark.parametrize(
    ("wins", "pulls", "arm"),
    [((600, 2), (1000, 5), 1), ((600, 100), (1000, 300), 0), ((30, 0), (100, 3), 1)],
)
def test_optimism_in_a_bandit_reaches_the_kl_upper_bound(wins, pulls, arm):
    """With one state and one step, the confidence set's best arm has a closed form: KL-UCB."""
    beta, wins, pulls = 3.0, np.array(wins), np.array(pulls)
    template = om.POMDP.from_probs([1], np.ones((2, 1, 1)), np.full((2, 1, 2), 0.5), reward=[0, 1])
    weights = np.stack([pulls - wins, wins], axis=1)
    data = om.Episodes.from_lists([[None, 0], [None, 1]] * 2, [[0], [0], [1], [1]], weights=weights.ravel())
    problem = pose(template, data, Assumptions(), chunk=4)
    fit = problem.evaluate(problem.family.member(pack(template.probs._replace(emission=weights[:, None]))))
    confidence = ConfidenceSet.around(problem, fit, beta)
    choice = eqx.filter_jit(om.selectors.Optimism())(confidence, Task(1, 1.0), jax.random.key(0))

    def cost(p):
        counts, rate = weights[arm], wins[arm] / pulls[arm]
        return counts @ (np.log(np.maximum([1 - rate, rate], 1e-300)) - np.log([1 - p, p]))

    bound = brentq(lambda p: cost(p) - beta, wins[arm] / pulls[arm] + 1e-9, 1 - 1e-9)
    bonus = bound - wins[arm] / pulls[arm]
    assert choice.policy.act(choice.policy.start(None)) == arm
    assert bound - 0.1 * bonus <= choice.value <= bound + 1e-4
    assert cost(float(choice.value)) - 1e-2 <= choice.gap <= beta
