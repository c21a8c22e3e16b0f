import collections
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import chisquare

import omle_jax as om
from tests.oracles import O, model_m

KEY = jax.random.key(0)


def test_episodes_follow_the_enumerated_distribution(reference):
    actions, count = [1, 0, 1], 40_000
    data = om.simulate(reference.model(), om.Policy.fixed(actions), count, KEY)
    seen = collections.Counter(map(tuple, np.asarray(data.observations).tolist()))
    probabilities = {
        (-1 if first is None else first, *rest): reference.paths([first, *rest], actions).sum()
        for first, _ in reference.openings()
        for rest in np.ndindex(O, O, O)
    }
    possible = [episode for episode, probability in probabilities.items() if probability > 0]
    assert set(seen) <= set(possible)
    assert chisquare([seen[e] for e in possible], [count * probabilities[e] for e in possible]).pvalue > 1e-4


def test_rewards_average_to_the_value(reference):
    data = om.simulate(reference.model(), om.Policy.uniform(2, 3), 40_000, KEY)
    opening = sum(mass.sum() * reference.bonus(0, o) for o, mass in reference.openings())
    returns = np.asarray(data.rewards).sum(1) + opening
    assert returns.mean() == pytest.approx(
        reference.value(lambda _, worths: worths.mean()), abs=returns.std() / 50
    )


def test_the_key_alone_decides_the_episodes():
    def seen(key):
        return om.simulate(model_m(), om.Policy.uniform(2, 5), 30, key).observations

    np.testing.assert_array_equal(seen(KEY), seen(jax.random.PRNGKey(0)))
    np.testing.assert_array_equal(jax.jit(jax.vmap(seen))(KEY[None])[0], seen(KEY))
    assert np.any(seen(KEY) != seen(jax.random.key(1)))
    with pytest.raises(om.InputError, match=r"jax\.random\.key"):
        seen(0)


def test_kept_states_and_random_actions_follow_their_joint_distribution():
    model, count = model_m(), 40_000
    data = om.simulate(model, om.Policy.uniform(2, 2), count, KEY, keep_states=True)
    cells = np.ravel_multi_index(
        (*np.transpose(data.states), *np.transpose(data.actions), data.observations[:, 2]), (2,) * 6
    )
    tables = model.start, model.transition, model.transition, model.emission
    joint = np.einsum("s,asu,buv,vo->suvabo", *(np.asarray(each, float) for each in tables)).ravel()
    assert chisquare(np.bincount(cells, minlength=64), count * joint / joint.sum()).pvalue > 1e-4
    np.testing.assert_array_equal(data[5:7].states, np.asarray(data.states)[5:7])


def test_kept_states_stop_where_the_episode_does():
    names = {"state_names": ["on", "(end)"], "observation_names": ["on", "(end)"]}
    model = om.POMDP.from_probs([1, 0], [[[0, 1], [0, 1]]], np.eye(2), **names)
    assert om.simulate(model, om.Policy.fixed([0] * 3), 1, KEY, True).states.tolist() == [[0, 1, -1, -1]]


@dataclasses.dataclass
class Parity:
    """Neither a pytree nor hashable."""

    offset: int

    def start(self, observation):
        return observation

    def act(self, memory):
        return memory % 2 + self.offset

    def update(self, memory, observation):
        return memory + observation


def test_a_policy_of_the_users_own_is_played():
    data = om.simulate(model_m(), policy := Parity(0), 50, KEY, horizon=4)
    np.testing.assert_array_equal(data.actions, np.cumsum(data.observations, axis=1)[:, :-1] % 2)
    with pytest.raises(om.InputError, match="give horizon="):
        om.simulate(model_m(), policy, 50, KEY)
    policy.offset = 1
    with pytest.raises(om.InputError, match="took the action 2"):
        om.simulate(model_m(), policy, 50, KEY, horizon=4)
    policy.act = int
    with pytest.raises(om.InputError, match=r"jax\.numpy"):
        om.simulate(model_m(), policy, 50, KEY, horizon=4)


def test_a_pytree_policy_gets_keys_and_compiles_once(compilations):
    class Coin(collections.namedtuple("Coin", "bias")):
        horizon = 2

        def start(self, observation, *, key):
            return jax.random.bernoulli(key, self.bias)

        def act(self, memory):
            return memory

        def update(self, memory, observation):
            return memory

    model, fair, biased = model_m(), Coin(jnp.float32(0.5)), Coin(jnp.float32(0.9))
    om.simulate(model, fair, 1000, KEY)
    with compilations() as compiled:
        data = om.simulate(model, biased, 1000, KEY)
    assert not compiled
    assert np.asarray(data.actions).mean() == pytest.approx(0.9, abs=0.04)
