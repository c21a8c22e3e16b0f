import collections

import jax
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
