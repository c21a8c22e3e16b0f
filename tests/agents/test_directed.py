import equinox as eqx
import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents.selectors.selector import Task
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.families.rows import pack
from omle_jax.solvers.fitting.problem import pose

KEY = jax.random.key(0)
BANDIT = om.POMDP.from_probs([1], np.ones((2, 1, 1)), np.full((2, 1, 2), 0.5), reward=[0, 1])


def after(*losses_and_wins):
    weights = np.array(losses_and_wins, float)
    data = om.Episodes.from_lists([[None, 0], [None, 1]] * 2, [[0], [0], [1], [1]], weights=weights.ravel())
    problem = pose(BANDIT, data, Assumptions(), chunk=4)
    fit = problem.evaluate(problem.family.member(pack(BANDIT.probs._replace(emission=weights[:, None]))))
    return ConfidenceSet.around(problem, fit, 2.0)


def arm(selector, confidence):
    policy = eqx.filter_jit(selector)(confidence, Task(1, 1.0), KEY).policy
    return policy.act(policy.start(None))


def test_it_tries_an_arm_that_minimax_regret_has_given_up_but_not_one_that_is_ruled_out():
    directed, unlucky = om.selectors.InformationDirected(), after((400, 600), (3, 1))
    assert arm(om.selectors.MinimaxRegret(), unlucky) == 0
    assert arm(directed, unlucky) == 1
    assert arm(directed, after((400, 600), (75, 25))) == 0


def test_its_information_is_le_cams_divergence_of_what_the_policy_shows():
    one, other = after((4, 6), (3, 1)), after((9, 1), (3, 1))
    models, selector = (
        np.stack([one.fit.params, other.fit.params]),
        om.selectors.InformationDirected(episodes=4000),
    )
    p, q = np.array([0.4, 0.6]), np.array([0.9, 0.1])
    for action, expected in ((0, np.sum((p - q) ** 2 / (p + q))), (1, 0)):
        found = eqx.filter_jit(selector._information)(one, om.Policy.fixed([action]), models[0], models, KEY)
        assert found.tolist() == pytest.approx([0, expected], abs=0.02)
