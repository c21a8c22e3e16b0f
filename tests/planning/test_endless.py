"""Bounds without a horizon, against long horizons, closed forms, simulation and SARSOP's figures."""

import csv
import signal

import jax
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import omle_jax as om
from omle_jax.planning import dynamics
from omle_jax.planning.endless.packing import packed
from tests.endless import TIGER, truncated_value

KEY = jax.random.key(0)
TIGER_VALUE = 19.3713684  # of listening until one side leads by two


def random_tables(seed, states=4, actions=3, observations=3):
    rng = np.random.default_rng(seed)

    def rows(*shape):
        weights = rng.dirichlet(np.full(shape[-1], 0.5), shape[:-1])
        weights[weights < 0.15 * weights.max(-1, keepdims=True)] = 0
        return weights / weights.sum(-1, keepdims=True)

    shown = rows(states, observations) if seed % 2 else rows(actions, states, observations)
    return rows(states), rows(actions, states, states), shown, rng.normal(size=(actions, states))


def random_model(seed, discount=0.5):
    *tables, paid = random_tables(seed)
    return om.POMDP.from_probs(*tables, state_reward=paid, reward=[0, 0.3, -1], discount=discount)


def by_forward_sum(model, policy, steps):
    nodes = np.eye(policy.action_probs.shape[1])
    tables = (
        nodes[policy.entries[0]],
        np.asarray(policy.action_probs[0]),
        nodes[policy.successors[0, :, :, :-1]],
    )
    return truncated_value(model, *tables, policy.discount, steps)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("limit", [{"seconds": 0}, {"sweeps": 1}, {"precision": 1e-6, "sweeps": 12}])
def test_the_bounds_hold_a_long_horizons_optimum_and_the_policy_earns_the_lower(seed, limit, float64):
    model = random_model(seed)
    found, long = om.plan(model, **limit), om.plan(model, 30, seconds=None, sweeps=8)
    assert found.value <= long.upper_bound + 1e-8
    assert found.upper_bound >= long.value - 1e-8
    assert found.policy.horizon is None
    assert -1e-9 < by_forward_sum(model, found.policy, 50) - found.value < 1e-4
    if "precision" in limit:
        assert found.upper_bound - found.value < 1e-4


def test_tiger_is_solved_by_five_alpha_vectors_and_repeats():
    found = om.plan(TIGER)
    assert found.value == pytest.approx(TIGER_VALUE, abs=1e-4)
    assert TIGER_VALUE - 1e-5 <= found.upper_bound <= found.value + 1e-3
    assert sorted(found.alpha_actions) == [0, 0, 0, 1, 2]
    assert np.max(found.alpha_vectors @ [0.5, 0.5]) == pytest.approx(found.value)
    assert np.max(found.alpha_vectors @ [1, 0]) == pytest.approx(10 + 0.95 * TIGER_VALUE, abs=1e-3)
    assert om.plan(TIGER, seconds=None, sweeps=3).value == om.plan(TIGER, seconds=None, sweeps=3).value


def test_a_live_policy_recovers_from_another_action_and_from_a_gap():
    policy = om.plan(TIGER).policy
    memory = policy.update(policy.update(policy.start(), "hear-left"), None)
    assert policy.act_label(sure := policy.update(memory, "hear-left")) == "open-right"
    assert policy.act_label(policy.update(sure, "hear-left", action="listen")) == "open-right"
    assert policy.act_label(policy.update(memory, "hear-left", action="open-left")) == "listen"


@pytest.mark.parametrize(("shift", "scale"), [(1e6, 1), (0, 1e-9), (-3e9, 1e6)])
def test_units_only_move_the_bounds(shift, scale, float64):
    paid = np.array([[-1, -1], [-100, 10], [10, -100]]) * scale + shift
    tables = [0.5, 0.5], *(np.asarray(each, float).round(6) for each in (TIGER.transition, TIGER.emission))
    found = om.plan(om.POMDP.from_probs(*tables, state_reward=paid, discount=0.95), seconds=2)
    bounds = (np.array([found.value, found.upper_bound]) - 20 * shift) / scale
    assert bounds[0] - 1e-4 <= TIGER_VALUE <= bounds[1] + 1e-4
    assert bounds[1] - bounds[0] < 0.15


def test_a_huge_penalty_forbids_an_action_and_changes_nothing_else():
    """Two steps to the right pay 1 and lead home. At home, `right` is fine and `jump` is forbidden."""
    moves = [np.roll(np.eye(3), 1, axis=1), np.eye(3)[[0, 0, 0]]]
    model = om.POMDP.from_probs(
        [1, 0, 0], moves, np.ones((2, 3, 1)), state_reward=[[0, 0, -1e20], [-1e20, 1, 0]], discount=0.9
    )
    found, optimum = om.plan(model), 0.9 / (1 - 0.81)
    np.testing.assert_allclose(
        [found.value, found.upper_bound, om.value(model, found.policy)], optimum, atol=1e-3
    )


def test_a_discount_near_one_is_closed_into_cycles():
    found = om.plan(TIGER, discount=0.9999, seconds=3)
    assert found.upper_bound - found.value < 1e-3 * found.value
    assert om.value(TIGER, found.policy) == pytest.approx(found.value, rel=1e-4)


def test_sparse_beliefs_give_the_dense_ones_answer(monkeypatch):
    start, moves, shown, paid = random_tables(0)
    model = om.SparsePOMDP.from_probs(
        start, list(map(sparse.csr_array, moves)), shown, state_reward=paid, discount=0.7
    )
    dense, short = om.plan(model), om.plan(model, 4).value
    monkeypatch.setattr(dynamics, "_LEAST_SPARSE_STATES", 1)
    monkeypatch.setattr(dynamics, "_MOST_FILLED", 1)
    found = om.plan(model)
    np.testing.assert_allclose([found.value, found.upper_bound], dense.value, atol=1e-3)
    assert om.plan(model, 4).value == pytest.approx(short)


def test_mixtures_fit_their_beliefs_and_lie_between_the_sawtooth_and_the_linear_program():
    rng = np.random.default_rng(0)
    beliefs, points, drops = rng.dirichlet(np.ones(6), 20), rng.dirichlet(np.full(6, 0.4), 40), rng.random(40)
    chosen, weights = packed(beliefs, points, drops)
    assert (np.einsum("nm,nms->ns", weights, points[chosen]) <= beliefs + 1e-12).all()
    found = np.sum(weights * drops[chosen], 1)
    best = np.array([-linprog(-drops, points.T, belief).fun for belief in beliefs])
    assert (found <= best + 1e-9).all()
    assert found.sum() > np.max(drops * np.min(beliefs[:, None] / points, 2), 1).sum()


@pytest.mark.parametrize("horizon", [None, 40])
def test_ctrl_c_keeps_the_best_plan_so_far(horizon):
    told = []

    def on_progress(*bounds):
        told.append(bounds)
        if len(told) == 3:
            signal.raise_signal(signal.SIGINT)

    found = om.plan(random_model(5, 0.99), horizon, seconds=None, precision=0, on_progress=on_progress)
    assert len(told) < 9
    assert told[0][0] < found.value <= found.upper_bound <= told[0][1]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_what_needs_a_horizon_says_so():
    with pytest.raises(om.InputError, match=r"give a horizon.* or a discount below 1"):
        om.plan(TIGER, discount=1)
    with pytest.raises(om.InputError, match="beliefs= needs a horizon"):
        om.plan(TIGER, beliefs=8)
    with pytest.raises(om.InputError, match="without a horizon"):
        om.compress(TIGER, om.plan(TIGER, 3))
    assert om.plan(om.worlds.lock(3, 2, 0.5, KEY), discount=0.9).policy.horizon == 3


def test_compression_says_what_it_loses(float64):
    model = random_model(3, 0.9)
    found = om.plan(model, seconds=None, sweeps=3)
    for nodes in (1, 3):
        small = om.compress(model, found, nodes)
        assert small.controller.nodes <= nodes
        assert small.value == pytest.approx(by_forward_sum(model, small.policy, 250), abs=1e-6)
        assert small.loss == pytest.approx(found.value - small.value)
    assert om.compress(TIGER, om.plan(TIGER), 1).value == pytest.approx(-20)
    assert om.compress(TIGER, om.plan(TIGER), 8).loss == pytest.approx(0, abs=1e-4)


def test_vectors_are_planned_by_their_regions():
    tables = [0.5, 0.5], TIGER.transition[:1].repeat(2, 0) * 0.8 + 0.1, [[-1.0], [1.0]], [[1.0], [1.0]]
    model = om.GaussianPOMDP.from_probs(*tables, state_reward=[[1, -1], [-1, 1]], discount=0.8)
    found = om.plan(model, seconds=None, sweeps=2)
    returns = om.simulate(model, found.policy, 4000, KEY, horizon=40).rewards @ 0.8 ** np.arange(40)
    assert returns.mean() == pytest.approx(found.value, abs=4 * float(returns.std()) / 4000**0.5)
    assert found.upper_bound == pytest.approx(5, abs=2e-3)


def test_public_files_close_the_gap_where_sarsop_does_and_agree_with_it_elsewhere(public_data):
    with open(public_data / "discounted_values.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        lower, upper = float(row["lower"]), float(row["upper"])
        if (path := public_data / row["file"]).stat().st_size < 60_000:
            found = om.plan(om.read_pomdp(path), seconds=None, sweeps=30 if upper - lower < 1.1e-3 else 2)
            rounding = 2e-5 * max(abs(upper), 1)
            assert found.value <= upper + rounding, row
            assert found.upper_bound >= lower - rounding, row
            assert upper - lower > 1.1e-3 or found.upper_bound - found.value <= 1e-3, row


def test_intervals_and_pessimism_need_no_horizon():
    """One state, so the value is a binomial rate over 1 - discount."""
    data = om.Episodes.from_lists([[None, 1], [None, 0]] * 2, [[0], [0], [1], [1]], weights=[600, 400, 3, 0])
    init = om.POMDP.from_probs([1], np.ones((2, 1, 1)), np.full((2, 1, 2), 0.5), reward=[0, 1], discount=0.9)
    fit = om.fit(data, init=init, key=KEY, restarts=0)
    safest = om.plan_pessimistic(fit, data)
    assert safest.policy.horizon is None
    assert 5.62 < safest.worst_value < 6 <= safest.value + 1e-3
    steady = om.Policy.reactive([0, 0], None)
    np.testing.assert_allclose(om.value_interval(fit, data, steady), [5.694, 6.301], atol=5e-3)
    # Three of three lead by over two standard errors. That is no tie, so the end is where p³ falls by χ² / 2.
    clear = om.value_interval(fit, data, om.plan(fit.model).policy)
    assert clear.low == pytest.approx(10 * np.exp(-(1.96**2) / 6), abs=5e-3)
    # A thin arm that ties adds half of the other's misses to its own, so its quantile is that of 0.025 / 1.5.
    data = om.Episodes.from_arrays(data.observations, data.actions, weights=[600, 400, 2, 1])
    fit = om.fit(data, init=init, key=KEY, restarts=0)
    rate = om.value_interval(fit, data, om.plan(fit.model).policy).low / 10
    assert np.sqrt(2 * np.log(4 / 27 / (rate**2 * (1 - rate)))) == pytest.approx(2.128, abs=0.08)


def test_a_huge_penalty_that_is_risked_at_long_odds_counts_for_that_much():
    risky = TIGER.with_rewards(state_reward=[[-1, -1], [-1e20, 10], [10, -1e20]])
    found = om.plan(risky, seconds=None, sweeps=6)
    assert om.value(risky, found.policy) == pytest.approx(by_forward_sum(risky, found.policy, 2000), abs=1e-3)


def test_a_plan_for_another_model_is_valued_anew_before_it_is_compressed():
    small = om.compress(TIGER.with_rewards(state_reward=2 * TIGER.state_reward), om.plan(TIGER), 5)
    assert (small.value, small.loss) == pytest.approx((2 * TIGER_VALUE, 0), abs=1e-3)
    assert str(small.controller).startswith("start\n  always -> node 0")


def test_a_large_model_whose_beliefs_are_wide_is_planned():
    rng, states = np.random.default_rng(0), 3000
    rows = np.repeat(np.arange(states), 4)
    moves = [
        sparse.csr_array(
            (np.full(len(rows), 0.25), (rows, rng.integers(states, size=len(rows)))), (states, states)
        )
        for _ in range(3)
    ]
    tables = np.full(states, 1 / states), moves, rng.dirichlet(np.ones(4), (3, states))
    model = om.SparsePOMDP.from_probs(*tables, state_reward=rng.normal(size=(3, states)), discount=0.8)
    found = om.plan(model, seconds=None, sweeps=2)
    assert found.value - 1e-4 <= om.value(model, found.policy) <= found.upper_bound
