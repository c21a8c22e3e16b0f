"""Shifting or scaling the payoffs shifts or scales the answers, and nothing else."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omle_jax as om
from omle_jax.games.learning.codebook import Codebook

KEY = jax.random.key(0)
KUHN = om.from_openspiel("kuhn_poker")
quickly = settings(max_examples=25, deadline=None, derandomize=True, database=None)
scales = st.sampled_from([1e-9, 1e-3, 1.0, 1e5])
shifts = st.tuples(*[st.sampled_from([0, 30, -1e4, 1e9])] * 2).map(np.array)  # for each player, in ranges
interests, notions = st.sampled_from(["common", "opposed", "mixed"]), st.sampled_from(["nash", "ce", "cce"])


def payoffs(rng, shape, kind):
    first, other = rng.integers(2**10, size=(2, *shape)) / 2**10
    return np.stack([first, {"common": first, "opposed": -first, "mixed": other}[kind]], axis=-1)


def markov_game(seed, paid):
    rng = np.random.default_rng(seed)
    moves, shows = rng.dirichlet([1, 1], (2, 2, 2)), rng.dirichlet([1] * 4, 2).reshape(2, 2, 2)
    return om.POMG.from_probs([0.4, 0.6], moves, shows, state_reward=np.moveaxis(paid, -1, 0))


def assert_same_answers(plain, moved, horizon, notion, scale, shift):
    expected, found = (om.plan(game, horizon, equilibrium=notion) for game in (plain, moved))
    assert np.array(found.values) / scale - shift * (horizon or 1) == pytest.approx(expected.values, abs=1e-4)
    assert found.equilibrium_gap / scale == pytest.approx(expected.equilibrium_gap, abs=1e-4)
    assert om.equilibrium_gap(plain, found.policy, notion) == pytest.approx(
        expected.equilibrium_gap, abs=1e-4
    )


@quickly
@given(st.integers(0, 99), interests, notions, scales, shifts)
def test_a_trees_equilibrium(seed, kind, notion, scale, shift):
    paid = payoffs(np.random.default_rng(seed), KUHN.payoffs.shape[:1], kind)
    games = (replace(KUHN, payoffs=each) for each in (paid, scale * (paid + shift)))
    assert_same_answers(*games, None, notion, scale, shift)


@quickly
@given(st.integers(0, 99), interests, notions, scales, shifts)
def test_a_markov_games_equilibrium(seed, kind, notion, scale, shift):
    paid = payoffs(np.random.default_rng(seed), (2, 2, 2), kind)
    with jax.enable_x64():
        games = (markov_game(seed, each) for each in (paid, scale * (paid + shift)))
        assert_same_answers(*games, 2, notion, scale, shift)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e3, 1e9)])
def test_kuhn_poker_is_learned_in_any_units(scale, shift):
    moved = replace(KUHN, payoffs=scale * (KUHN.payoffs + shift))
    assert om.equilibrium_gap(KUHN, om.learn(moved, episodes=2000, key=KEY, growth=0.3).policy) < 0.08


@pytest.mark.slow
def test_a_markov_game_is_learned_alike_in_any_units():
    paid = payoffs(np.random.default_rng(0), (2, 2, 2), "mixed")
    plain, moved = (
        om.learn(markov_game(0, each), horizon=2, episodes=100, key=KEY, growth=1)
        for each in (paid + 1, (paid + 4096) / 2**20)
    )
    worth = [om.value(markov_game(0, paid), run.mixture) for run in (plain, moved)]
    assert worth[1] == pytest.approx(worth[0], abs=0.01)


def test_rewards_far_from_zero_keep_their_own_codes():
    rewards = 1e7 + np.array([[0.0], [1], [2], [1]])
    _, codes = Codebook.empty(1, 1, (1e7, 1e7 + 2)).coded(np.zeros(4, int), rewards)
    assert len(set(codes)) == 3
    assert codes[1] == codes[3]
