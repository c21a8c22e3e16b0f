import itertools

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents.algorithms import algorithm_for
from omle_jax.agents.settings import Settings
from omle_jax.solvers.confidence.operators import entry_posterior

LOCK = om.worlds.lock(4, 3, 0.5, jax.random.key(0))


def explorer(learner, **settings):
    return algorithm_for(Settings(2, 4, False, learner, **settings)).explorer


@pytest.mark.parametrize(
    ("learner", "settings", "probability"),
    [
        ("omle", {}, 1),
        ("omle", {"m": 3}, (3**-4 + 3**-3 + 3**-2) / 3),  # prefixes of 0, 1 and 2 actions
        ("omle", {"m": 5}, 3**-4),
        ("oom_ucb", {}, (1 / 3 + 3 / 9) / 4),
        ("epsilon_greedy", {"epsilon": 0.3}, 0.8**4),
    ],
)
def test_the_probability_that_exploring_still_opens_the_lock(learner, settings, probability):
    assert om.value(LOCK, explorer(learner, **settings)(om.plan(LOCK, 4).policy)) == pytest.approx(
        probability
    )


def test_the_probability_that_a_step_was_forced_follows_bayes_rule():
    actions = np.array(list(itertools.product(range(3), repeat=4)))
    seen = np.random.default_rng(0).integers(3, size=(len(actions), 5))
    found = entry_posterior(
        explorer("oom_ucb")(om.Policy.reactive([2, 0, 1], 4)), om.Episodes.from_arrays(seen, actions)
    )
    obeyed = actions == np.array([2, 0, 1])[seen[:, :-1]]
    forced = [[0], [0, 1], [1, 2], [2, 3]]
    odds = np.transpose([np.delete(obeyed, steps, 1).all(1) / 3 ** len(steps) for steps in forced])
    np.testing.assert_allclose(found, odds / np.maximum(odds.sum(1, keepdims=True), 1e-9), atol=1e-6)


def test_core_tests_follow_each_prefix_and_one_uniform_action():
    played = om.simulate(
        LOCK, om.explorers.CoreTests(((0,), (1, 1)))(om.Policy.fixed([2, 2, 2])), 500, jax.random.key(0)
    )
    expected = {each for a in range(3) for each in [(a, 0, 2), (a, 1, 1), (2, a, 0), (2, a, 1), (2, 2, a)]}
    assert set(map(tuple, played.actions.tolist())) == expected
