import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import omle_jax as om

KEY = jax.random.key(0)
START, MOVES = np.array([0.7, 0.3]), np.array([[[0.8, 0.2], [0.0, 1.0]], [[1.0, 0.0], [0.9, 0.1]]])
TEST, RATES, MEANS = (
    np.array([[0.8, 0.2, 0.0], [0.2, 0.5, 0.3]]),
    np.array([1.0, 4.0]),
    np.array([70.0, 76.0]),
)


def clinic(order=(0, 1, 2), **rest):
    parts = {
        "test": om.parts.categorical(TEST[:, order], [["neg", "pos", "odd"][at] for at in order]),
        "visits": om.parts.poisson(RATES),
        "weight": om.parts.normal(MEANS, [4, 5]),
    }
    given = {"state_reward": [[1, -1], [-0.5, -0.5]], "action_names": ["wait", "treat"]} | rest
    return om.MixedPOMDP.from_probs(
        START, MOVES, parts if order == (0, 1, 2) else dict(reversed(parts.items())), **given
    )


ROWS = [
    {"weight": 71.5, "test": "pos", "visits": 0},
    {"test": "odd", "visits": None},
    None,
    {"weight": 80, "visits": 21},
]


def evidence(row):
    row, found = row or {}, np.ones(2)
    if row.get("test") is not None:
        found *= TEST[:, ["neg", "pos", "odd"].index(row["test"])]
    if row.get("visits") is not None:
        found *= stats.poisson.pmf(row["visits"], RATES)
    return found * (stats.norm.pdf(row["weight"], MEANS, [4, 5]) if "weight" in row else 1)


def test_each_column_may_be_missing_by_itself():
    total = 0
    for path in itertools.product(range(2), repeat=4):
        moves = [
            MOVES[action, *pair] for action, pair in zip([0, 1, 0], itertools.pairwise(path), strict=True)
        ]
        total += (
            START[path[0]]
            * np.prod(moves)
            * np.prod([evidence(row)[s] for row, s in zip(ROWS, path, strict=True)])
        )
    data = om.Episodes.from_lists([ROWS], [["wait", "treat", "wait"]])
    assert om.log_likelihood(clinic(), data)[0] == pytest.approx(np.log(total), rel=1e-5)
    belief = START * evidence(ROWS[0])
    np.testing.assert_allclose(om.first_belief(clinic(), ROWS[0]), belief / belief.sum(), rtol=1e-4)
    found = om.forecast(clinic(), data, actions="treat")
    states = np.asarray(found.states[0, 0])
    np.testing.assert_allclose(found.observations["test"][0, 0], states @ TEST, rtol=1e-5)
    assert found.deviations["visits"][0, 0] ** 2 == pytest.approx(
        states @ (RATES + RATES**2) - (states @ RATES) ** 2, rel=1e-5
    )


@pytest.mark.parametrize("count", [0, 1, 15, 16, 17, 1000, 10**7])
def test_the_probability_of_a_count_keeps_its_digits(count):
    part = om.parts.poisson([count + 0.5, count + 2 * count**0.5 + 1])
    exact = stats.poisson.logpmf(count, np.exp(np.asarray(part.log_rates, float)))
    np.testing.assert_allclose(
        part.log_density(jnp.array([[count * 1.0]]))[0], exact, atol=1e-5 + 3e-6 * count**0.5
    )


def test_a_live_policy_takes_dicts_and_earns_its_planned_value(tmp_path):
    found = om.plan(clinic(), 4, seconds=None, sweeps=4)
    played = om.simulate(clinic(), found.policy, 20_000, KEY)
    assert played.rewards.sum(1).mean() == pytest.approx(found.value, abs=0.05)
    assert om.value(clinic((2, 0, 1)), found.policy) == pytest.approx(found.value, abs=0.03)
    om.export(found.policy, tmp_path / "policy.json")
    om.save(found.policy, tmp_path / "policy.safetensors")
    for policy in (found.policy, om.load(tmp_path / "policy.json"), om.load(tmp_path / "policy.safetensors")):
        for row, action in (
            ({"weight": 69, "test": "neg", "visits": 0, "name": "Ann"}, "wait"),
            ({"test": "odd", "visits": 6, "weight": None}, "treat"),
            ({"visits": 9}, "treat"),
            ({"test": "neg"}, "wait"),
        ):
            assert policy.act_label(policy.start(row)) == action
    for row, complaint in (
        ({"test": "nag"}, "did you mean 'neg'"),
        ({"visit": 1}, "did you mean 'visits'"),
        ({"visits": 0.5}, "one count"),
    ):
        with pytest.raises(om.InputError, match=complaint):
            found.policy.start(row)


class Exponential(eqx.Module):
    log_means: jax.Array

    def log_density(self, points):
        return -points / jnp.exp(self.log_means) - self.log_means

    def sample(self, key, count):
        return jax.random.exponential(key, (count, 1, 1)) * jnp.exp(self.log_means)[:, None]


def test_a_part_of_your_own_plugs_in_and_is_saved(tmp_path):
    parts = {"visits": om.parts.poisson(RATES), "stay": Exponential(jnp.log(jnp.array([1.0, 3.0])))}
    model = om.MixedPOMDP.from_probs(START, MOVES, parts)
    om.save(model, tmp_path / "model.safetensors")
    data = om.Episodes.from_lists([[{"stay": 2.0, "visits": None}], [{"stay": None, "visits": 3}]])
    exact = np.log([START @ stats.expon.pdf(2, scale=[1, 3]), START @ stats.poisson.pmf(3, RATES)])
    np.testing.assert_allclose(
        om.log_likelihood(om.load(tmp_path / "model.safetensors", model), data), exact, rtol=1e-5
    )


@pytest.mark.parametrize(
    ("point", "complaint"),
    [([0, -1, 70], r"'visits' of observations\[0, 0\] is -1"), ([3, 0, 70], "'test' .* from 0 to 2")],
)
def test_what_is_not_of_its_columns_kind_is_refused(point, complaint):
    with pytest.raises(om.InputError, match=complaint):
        om.log_likelihood(clinic(), om.Episodes.from_arrays([[point]]))


@pytest.mark.slow
def test_it_is_learned_from_play_and_a_log_of_it_gives_an_interval(tmp_path):
    best = om.plan(world := clinic(), 4, seconds=None, sweeps=4)
    run = om.learn(world, horizon=4, episodes=300, key=KEY, learner="greedy", growth=2)
    assert om.value(world, run.policy) > best.value - 0.1
    fit = om.fit(data := om.simulate(world, om.Policy.uniform(2, 4), 500, KEY), 2, key=KEY, restarts=2)
    low, high = om.value_interval(fit, data, best.policy)
    assert low < best.value < high < low + 0.8
