import csv
import functools

import equinox as eqx
import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.planning.informed import informed_bound
from omle_jax.planning.point_based import plan_graph
from tests.oracles import SHAPES, TIGER_OPTIMUM, H, Reference

LISTEN, OPEN_LEFT, OPEN_RIGHT = range(3)
HEAR_LEFT, HEAR_RIGHT = range(2)


@pytest.mark.parametrize("discount", [1.0, 0.6, 0.0])
def test_plans_equal_the_optimum_by_enumeration(reference, discount, float64):
    found, optimum = om.plan(reference.model(), H, discount), reference.optimum(H, discount)
    assert found.value == pytest.approx(optimum, abs=1e-6)
    assert found.upper_bound == pytest.approx(optimum, abs=1e-6)
    assert om.value(reference.model(), found.policy) == pytest.approx(found.value, abs=1e-12)


@pytest.mark.parametrize("limit", [{"sweeps": 0}, {"sweeps": 1}, {"sweeps": 3}, {"seconds": 0}])
def test_an_unfinished_search_still_brackets_the_optimum(limit, float64):
    for seed in range(6):
        reference = Reference.random(SHAPES[seed % 3 * 2], seed)
        found = om.plan(reference.model(), 5, **limit)
        assert found.value - 1e-12 <= reference.optimum(5) <= found.upper_bound + 1e-12
        assert om.value(reference.model(), found.policy) == pytest.approx(found.value, abs=1e-12)


def test_the_compiled_planner_finds_the_optimum(reference):
    graph = eqx.filter_jit(plan_graph)(reference.model().tables(), H, 0.9, 16, 3)
    assert om.value(reference.model(), graph.policy) == pytest.approx(reference.optimum(H, 0.9), abs=1e-4)


def test_a_live_policy_listens_until_it_is_sure(tiger_file):
    found = om.plan(om.read_pomdp(tiger_file), 6, discount=1)
    assert found.value == pytest.approx(TIGER_OPTIMUM[6], abs=1e-5)
    policy = found.policy

    def next_action(*steps):
        memory = policy.start(None)
        for action, observation in steps:
            memory = policy.update(memory, observation, action=action)
        return policy.act(memory)

    assert next_action((None, HEAR_LEFT)) == LISTEN
    assert next_action((None, HEAR_LEFT), (None, HEAR_LEFT)) == OPEN_RIGHT
    assert next_action((None, HEAR_LEFT), (None, None)) == LISTEN
    # Opening a door against the plan hides the tiger anew, and the policy knows it.
    assert next_action((None, HEAR_LEFT), (OPEN_LEFT, HEAR_LEFT)) == LISTEN
    assert next_action((OPEN_LEFT, HEAR_LEFT), *[(LISTEN, HEAR_RIGHT)] * 4) == OPEN_LEFT


def test_an_observation_that_the_plan_ruled_out_is_believed():
    stay = [[1, 0], [0, 1]]
    model = om.POMDP.from_probs([1, 0], [stay, stay], emission=stay, state_reward=stay)
    policy = om.plan(model, 2).policy
    assert policy.act(policy.update(policy.start(0), 1)) == 1
    assert policy.act(policy.start(1)) == 1


def test_public_optima_lie_between_the_bounds(public_data):
    """With few sweeps, and no clock. benchmarks/planning.py measures how close the defaults come."""
    read = functools.cache(lambda name: om.read_pomdp(public_data / name))
    with open(public_data / "pomdp_values.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["horizon"] in ("3", "10")]
    assert len(rows) > 100
    for row in rows:
        short, optimum = row["horizon"] == "3", float(row["value"])
        found = om.plan(
            read(row["file"]),
            int(row["horizon"]),
            float(row["discount"]),
            seconds=None,
            sweeps=10 if short else 3,
        )
        slack = 1e-4 * max(1, abs(optimum))
        assert found.value - slack <= optimum <= found.upper_bound + slack, row
        assert not short or found.value == pytest.approx(optimum, abs=slack), row


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizon": 0}, "horizon"),
        ({"horizon": 10**9}, "10,000"),
        ({"horizon": 2, "discount": 1.1}, "discount"),
    ],
)
def test_bad_arguments_are_refused(tiger_file, arguments, message):
    with pytest.raises(om.InputError, match=message):
        om.plan(om.read_pomdp(tiger_file), **arguments)


def test_tables_for_each_step_give_the_horizon():
    found = om.plan(om.worlds.lock(3, 2, 0.5, jax.random.key(0)))
    assert (found.policy.horizon, found.value) == (3, pytest.approx(1))


def test_a_fixed_budget_traces_and_finds_the_optimum_under_a_sound_bound():
    references = [Reference.random((False, "by action, first", "both"), seed) for seed in range(3)]
    stack = jax.tree.map(lambda *leaves: np.stack(leaves), *(each.model() for each in references))
    plans = jax.jit(jax.vmap(lambda model: om.plan(model, discount=0.9, beliefs=32)))(stack)
    best = np.array([each.optimum(discount=0.9) for each in references])
    np.testing.assert_allclose(plans.value, best, atol=1e-5)
    np.testing.assert_allclose(jax.vmap(om.value)(stack, plans.policy), best, atol=1e-5)
    assert np.all(plans.upper_bound >= best - 1e-5)
    with pytest.raises(om.InputError, match="beliefs=64"):
        jax.vmap(om.plan)(stack)


def test_the_informed_bound_equals_that_of_the_host():
    model = Reference.random((True, "plain", "both")).model()
    expected = om.plan(model, 3, 0.9, sweeps=0).upper_bound
    assert jax.jit(informed_bound, static_argnums=(1, 2))(model.tables(), 3, 0.9) == pytest.approx(
        expected, abs=1e-5
    )
