"""`fit` inside a caller's program."""

import jax
import numpy as np
import pytest

import omle_jax as om

KEY = jax.random.key(0)
SIZES = {"states": 2, "actions": 2, "observations": 3, "restarts": 6}


def test_fit_under_jit_and_vmap_finds_what_it_finds_on_the_host():
    moves, shows = [[[0.9, 0.1], [0.2, 0.8]], [[0.3, 0.7], [0.6, 0.4]]], [[0.8, 0.1, 0.1], [0.1, 0.2, 0.7]]
    rewards = {"reward": [0, 1, 5]}, {"state_reward": [[0, 1], [2, 0]]}
    logs = [
        om.simulate(om.POMDP.from_probs([1, 0], moves, shows, **each), om.Policy.uniform(2, 4), 200, KEY)
        for each in rewards
    ]
    stacked = jax.tree.map(lambda *fields: np.stack(fields), *logs)
    traced = jax.jit(jax.vmap(lambda data: om.fit(data, key=KEY, **SIZES)))(stacked)
    for at, data in enumerate(logs):
        found, expected = jax.tree.map(lambda leaf, at=at: leaf[at], traced), om.fit(data, key=KEY, **SIZES)
        assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=0.02)
        assert found.log_likelihood == pytest.approx(
            float(om.log_likelihood(found.model, data).sum()), abs=0.01
        )
        assert (found.parameters, found.converged) == (expected.parameters, True)
        assert om.plan(found.model, 3).value == pytest.approx(om.plan(expected.model, 3).value, abs=0.02)


@pytest.mark.parametrize(
    ("vectors", "options"),
    [
        (False, {"alpha": 0.3, "stationary": False, **SIZES}),
        (False, {"init": om.worlds.random(2, 2, 3, 0, KEY), "pinned": {"start": True}, "prior": 0.5}),
        (False, {"init": om.KrausPSR.of(2, 2, 3, reward=[0, 0, 1])}),
        (True, {"states": 2, "actions": 2, "normal_rewards": True}),
    ],
    ids=["penalised", "pinned", "psr", "vectors"],
)
def test_each_kind_of_fit_traces(vectors, options):
    data = om.Episodes.from_arrays(np.zeros((5, 3, 2) if vectors else (5, 3)), rewards=np.eye(5, 2))
    assert (
        jax.eval_shape(lambda data, key: om.fit(data, key=key, **options), data, KEY).log_likelihood.shape
        == ()
    )


def test_traced_episodes_need_their_sizes():
    with pytest.raises(om.InputError, match="fit needs actions="):
        jax.jit(lambda data: om.fit(data, 2, key=KEY))(om.Episodes.from_lists([[0, 1]]))
