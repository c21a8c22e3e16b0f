import itertools

import equinox as eqx
import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents.selectors.disagreement import guessing_game
from tests.oracles import A, H, O, Reference

KEY = jax.random.key(0)


class Built(eqx.Module):
    built: object

    def pomdp(self):
        return self

    def tables(self):
        return self.built


@pytest.mark.parametrize("stationary", [True, False])
def test_the_guessing_game_is_worth_the_largest_total_variation(stationary, float64):
    one, other = (Reference.random((stationary, "plain", "observation"), seed=seed) for seed in (1, 2))

    def farthest(seen, taken):
        if len(taken) == H:
            return abs(one.paths(seen, taken).sum() - other.paths(seen, taken).sum()) / 2
        return max(sum(farthest([*seen, o], [*taken, a]) for o in range(O)) for a in range(A))

    game = Built(guessing_game(H, one.model().tables(), other.model().tables()))
    assert om.plan(game, H + 1).value == pytest.approx(sum(farthest([o], []) for o in range(O)), abs=1e-6)


def test_one_exploration_without_rewards_serves_every_reward():
    lock = om.worlds.lock(2, 2, 0.5, KEY)
    learner = om.Learner.start(
        actions=2, observations=lock.names.observations, states=2, horizon=2, key=KEY,
        learner="reward_free", stationary=False, alpha=0.5, growth=0.3,
    )  # fmt: skip
    for number in itertools.takewhile(lambda _: learner.episodes < 300, itertools.count()):
        played = om.simulate(lock, *learner.ask(), jax.random.key(number))
        learner.tell(eqx.tree_at(lambda data: data.rewards, played, None))
    run = learner.result()
    assert run.history[1].optimistic_value > 2 * run.history[-1].optimistic_value > 0
    for reward in (lock.reward, *np.random.default_rng(0).random((3, 3, 3))):
        truth = lock.with_rewards(reward)
        found = om.value(truth, om.plan(run.model.with_rewards(reward), 2).policy)
        assert found == pytest.approx(om.plan(truth, 2).value, abs=0.05)
