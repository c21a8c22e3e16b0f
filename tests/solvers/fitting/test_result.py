import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.fitting.maximum import posed
from omle_jax.solvers.fitting.result import presented

SHOWS, MOVES = np.array([[0.9, 0.1], [0.2, 0.8]]), [[[0.8, 0.2], [0.2, 0.8]]]
REWARDS = {
    "known": {"state_reward": [[1, 0]]},
    "levels": {"reward_probs": [[[0.1, 0.9], [0.7, 0.3]]], "reward_values": [0, 1]},
    "normal": {"state_reward": [[1, 0]], "reward_noise": 0.5},
}


@pytest.mark.parametrize(("kind", "paid"), [("known", [[1]]), *((kind, None) for kind in REWARDS)])
def test_unscored_rewards_stay_with_their_states_when_the_search_swaps_those(kind, paid):
    init, swapped = (om.POMDP.from_probs([0.5, 0.5], MOVES, x, **REWARDS[kind]) for x in (SHOWS, SHOWS[::-1]))
    data = om.Episodes.from_lists([[0, 1]], [[0]], rewards=paid)
    problem, other = (posed(model, data, Assumptions())[0] for model in (init, swapped))
    best = jax.device_get(jax.jit(lambda params: problem.evaluate(params))(other.family.guess()))
    model = presented(problem, best, keeps_order=True)[0]
    np.testing.assert_allclose(model.emission, SHOWS, atol=1e-6)
    np.testing.assert_allclose(model.state_reward, init.state_reward, atol=1e-6)


def test_a_learner_is_warned_of_rewards_that_nothing_ties_to_a_state():
    init = om.POMDP.from_probs([0.5, 0.5], MOVES, SHOWS, **REWARDS["known"])
    with pytest.warns(UserWarning, match="may pay the wrong ones"):
        om.Learner.start(actions=1, observations=2, horizon=1, init=init, key=jax.random.key(0))
