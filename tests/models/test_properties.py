"""What must hold of any member of any model class, tried on random ones."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.envs import structured

HORIZON, SEEDS = 2, range(4)


def shaken(model, key):
    noise = np.random.default_rng(jax.random.key_data(key).tolist())
    return jax.tree.map(
        lambda x: x + noise.normal(size=x.shape).astype(x.dtype) if x.dtype.kind == "f" else x, model
    )


def kraus(key):
    even = om.KrausPSR.of(2, 2, 3, reward=[0, 1, 3])
    return dataclasses.replace(shaken(even, key), reward=even.reward)


CLASSES = {
    "POMDP": lambda key: om.worlds.random(2, 2, 3, 0.1, key),
    "PSR": lambda key: om.PSR.from_pomdp(om.worlds.random(2, 2, 3, 0.1, key)),
    "KrausPSR": kraus,
    "FactoredMDP": lambda key: structured.factored_mdp(2, 2, key),
    "LinearMDP": lambda key: structured.linear_mdp(4, 2, 2, key),
    "SparseBandit": lambda key: structured.sparse_bandit(2, 3, 2, key),
}


def probabilities(model, sequences, actions):
    data = om.Episodes.from_arrays(sequences, np.tile(actions, (len(sequences), 1)))
    return np.exp(om.log_likelihood(model, data))


@pytest.mark.parametrize("name", CLASSES)
def test_probabilities_are_consistent_and_values_are_their_sums(name, tmp_path):
    for seed in SEEDS:
        om.save(CLASSES[name](jax.random.key(seed)), tmp_path / "model")
        model = om.load(tmp_path / "model")
        assert type(model).__name__ == name
        symbols = range(len(paid := rewards_of(model)))
        firsts = [-1] if name == "SparseBandit" else symbols
        sequences = np.array(list(itertools.product(firsts, *[symbols] * HORIZON)))
        unfinished = np.where(np.arange(HORIZON + 1) < HORIZON, sequences, -1)
        returns, found = np.append(paid, 0)[sequences].sum(1), om.plan(model, HORIZON)
        for actions in itertools.product(range(2), repeat=HORIZON):
            whole = probabilities(model, sequences, actions)
            assert whole.sum() == pytest.approx(1, abs=1e-5)
            marginal = probabilities(model, unfinished, actions)[:: len(symbols)]
            assert whole.reshape(-1, len(symbols)).sum(1) == pytest.approx(marginal, abs=1e-5)
            assert whole @ returns <= found.value + 1e-5 <= found.upper_bound + 2e-5
        assert om.value(model, om.Policy.fixed(actions)) == pytest.approx(whole @ returns, abs=1e-5)


def rewards_of(model):
    if isinstance(model, om.PSR):
        return model.operators.rewards.first
    return model.reward if isinstance(model, om.KrausPSR) else model.pomdp().reward


def test_a_gaussian_models_density_integrates_to_one():
    axis, width = np.linspace(-12, 12, 97, retstep=True)
    grid = np.array(list(itertools.product(axis, axis)))[..., None]
    for rng in map(np.random.default_rng, SEEDS):
        model = om.GaussianPOMDP.from_probs(
            rng.dirichlet([1, 1]),
            rng.dirichlet([1, 1], (2, 2)),
            means=rng.normal(size=(3, 1)),
            covariances=rng.uniform(0.3, 2, (3, 1)),
            weights=rng.dirichlet([1, 1, 1], 2),
        )
        assert probabilities(model, grid, [rng.integers(2)]).sum() * width**2 == pytest.approx(1, abs=1e-4)
