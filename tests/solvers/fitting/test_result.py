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


@pytest.mark.parametrize(
    ("moves", "shows", "is_learned"),
    [(MOVES, SHOWS, True), ([np.eye(2)], SHOWS, True), (MOVES, np.eye(2), False)],
)
def test_a_learner_scores_rewards_that_no_zeros_tie_to_a_state(moves, shows, is_learned):
    init = om.POMDP.from_probs([0.5, 0.5], moves, shows, **REWARDS["known"])
    agent = om.Agent.of(init, horizon=1, episodes=9, init=init)
    assert agent.estimator.family.template.tables().rewards.is_evidence == is_learned


def test_such_rewards_are_refused_if_the_world_does_not_pay_them():
    init = om.POMDP.from_probs([0.5, 0.5], MOVES, SHOWS, **REWARDS["known"])
    with pytest.raises(om.InputError, match="nothing ties"):
        om.Agent.of(init.with_rewards(), horizon=1, episodes=9, init=init)
