import itertools

import jax
import numpy as np
import pytest
from scipy.stats import dirichlet_multinomial, multinomial

import omle_jax as om
from omle_jax.core.termination import Termination
from omle_jax.solvers.families import clones
from omle_jax.solvers.families.scores import occam
from omle_jax.solvers.fitting.histories import Histories
from tests.cases import slow

KEY = jax.random.key(0)


def corridor(length, episodes, seed):
    """A cue, then symbols that say nothing, then a junction at which the cued action pays."""
    rng = np.random.default_rng(seed)
    seen, taken = rng.integers(2, 4, (episodes, length + 2)), rng.integers(2, size=(episodes, length + 1))
    seen[:, 0], seen[:, length] = rng.integers(2, size=episodes), 4
    paid = np.zeros(taken.shape)
    paid[:, -1] = taken[:, -1] == seen[:, 0]
    return om.Episodes.from_arrays(seen, taken, rewards=paid)


def share_right(policy, data):
    right = []
    for seen in np.asarray(data.observations).tolist():
        memory = policy.start(seen[0])
        for symbol in seen[1:-1]:
            memory = policy.update(memory, symbol)
        right.append(policy.act(memory) == seen[0])
    return np.mean(right)


@pytest.mark.optimised
def test_a_cue_is_carried_although_counting_steps_would_be_likelier():
    model = om.fit(corridor(25, 300, 0), "auto", key=KEY).model
    assert share_right(om.plan(model, 26, sweeps=6).policy, corridor(25, 20, 1)) == 1


@pytest.mark.optimised
def test_a_fit_of_a_given_size_has_a_start_that_carries_it():
    moves = np.kron(np.eye(2), [[0, 1, 0, 0], [0, 0.97, 0.03, 0], [0, 0, 0, 1], [0, 0, 0, 1]])
    shows = np.tile([[0, 0, 0, 0, 0], [0, 0, 0.5, 0.5, 0], [0, 0, 0, 0, 1], [0, 0, 0.5, 0.5, 0]], (2, 1))
    shows[[0, 4], [0, 1]] = 1
    paid = np.eye(8)[[2, 6]]
    world = om.POMDP.from_probs(np.eye(8)[[0, 4]].mean(0), [moves] * 2, shows, state_reward=paid)
    data = om.simulate(world, om.Policy.uniform(2, 80), 300, KEY)
    found = om.plan(om.fit(data, 10, key=KEY).model, 80, sweeps=6).policy
    assert om.value(world, found) > 0.95 * om.plan(world, 80, sweeps=6).value


@pytest.mark.optimised
@pytest.mark.parametrize("states", [slow(1), 3])
def test_the_number_of_hidden_states_is_found(states):
    moves = [0.8 * np.roll(np.eye(states), shift, 1) + 0.2 / states for shift in (0, 1)]
    world = om.POMDP.from_probs(np.ones(states) / states, moves, 0.6 * np.eye(states, 4) + 0.1)
    data = om.simulate(world, om.Policy.uniform(2, 10), 1000, KEY)
    fit = om.fit(data, "auto", key=KEY)
    assert fit.model.states == states
    assert fit.log_likelihood == pytest.approx(float(om.log_likelihood(fit.model, data).sum()), rel=1e-5)
    assert fit.log_likelihood > om.log_likelihood(world, data).sum()


@pytest.mark.optimised
@pytest.mark.slow
def test_so_it_is_for_measurements():
    rng = np.random.default_rng(0)
    readings = 4 * rng.integers(3, size=(200, 1, 1)) + rng.normal(size=(200, 8, 1))
    assert om.fit(om.Episodes.from_arrays(readings), "auto", key=KEY).model.states == 3


@pytest.mark.parametrize(
    ("asked", "cause"),
    [({"states": "many"}, "whole number or 'auto'"), ({"states": "auto", "init": om.worlds.Tiger()}, "init")],
)
def test_what_cannot_be_sized_is_refused(asked, cause):
    with pytest.raises(om.InputError, match=cause):
        om.fit(corridor(2, 5, 0), key=KEY, **asked)


def test_the_occam_factor_is_that_of_a_dirichlet_prior():
    rows = np.array([[5, 0, 2], [0, 0, 9]])
    expected = sum(
        multinomial.logpmf(row, row.sum(), row / row.sum())
        - dirichlet_multinomial.logpmf(row, np.full(3, 0.5 / 3), row.sum())
        for row in rows
    )
    assert occam([rows]) == pytest.approx(expected)


@pytest.mark.parametrize(("stationary", "by_action"), list(itertools.product([True, False], repeat=2)))
def test_histories_are_counted_in_any_form_and_a_merge_undoes_a_clone(stationary, by_action):
    data, steps = corridor(2, 50, 0), () if stationary else (3,)
    emitters = (*steps, 2) if by_action else tuple(each + 1 for each in steps)
    template = om.POMDP.from_probs(
        [1.0],
        np.ones((*steps, 2, 1, 1)),
        np.full((*emitters, 1, 5), 0.2),
        first_emission=np.full((1, 5), 0.2) if by_action else None,
        stationary=stationary,
    )
    histories = Histories(data, Termination())
    counts = histories.counted(histories.product(histories.lagged(0)), template)
    seen, taken, moves = np.asarray(data.observations), np.asarray(data.actions), np.zeros((3, 2, 5, 5))
    np.add.at(moves, (np.arange(3), taken, seen[:, :-1], seen[:, 1:]), 1)
    np.testing.assert_allclose(counts.transition, moves.sum(0) if stationary else moves, atol=0.01)
    shown = sum(each.reshape(-1, 5, 5).sum(0) for each in counts[2:4] if each is not None)
    np.testing.assert_allclose(shown, np.diag(np.bincount(seen.ravel())), atol=0.01)

    twinned = clones.cloned(counts, 0, 1, np.random.default_rng(0))
    twin = np.argmax(twinned.emission.reshape(-1, 6, 5).sum(0)[5])
    others = np.arange(5) != twin
    np.testing.assert_allclose(
        clones.merged(twinned, 5, twin).transition[..., others, :], counts.transition[..., others, :]
    )
