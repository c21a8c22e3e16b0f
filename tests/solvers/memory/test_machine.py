from dataclasses import replace

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents.remembering import planned
from omle_jax.agents.selectors.selector import Task
from omle_jax.core.labels import Names
from omle_jax.models.form import Form
from omle_jax.solvers.families import templates
from omle_jax.solvers.fitting.sizing import remembered
from omle_jax.solvers.memory.machine import Machine
from omle_jax.solvers.memory.tables import as_pomdp

HORIZON = 6


def fitted(paid, episodes=400, seed=0):
    """Three symbols at random, two actions at random, and rewards that `paid` makes of them."""
    rng = np.random.default_rng(seed)
    seen, taken = rng.integers(3, size=(episodes, HORIZON + 1)), rng.integers(2, size=(episodes, HORIZON))
    data = om.Episodes.from_arrays(seen, taken, rewards=paid(seen[:, :-1], taken, rng).astype(float))
    return data, Machine.of(jax.device_get(data), 2, 3, HORIZON, True)


RULES = {  # with the states that each needs, and its optimum
    "the first": (lambda seen, taken, _: taken == seen[:, :1] % 2, 9, HORIZON),
    "the one before": (
        lambda seen, taken, _: (taken == np.roll(seen, 1, 1) % 2) & (np.arange(HORIZON) > 0),
        12,
        HORIZON - 1,
    ),
    "the step": (lambda seen, taken, _: taken == (np.arange(HORIZON) > 2), 3, HORIZON),
    "the latest": (lambda seen, taken, _: taken == seen % 2, 3, HORIZON),
}


@pytest.mark.parametrize("rule", RULES)
def test_it_remembers_what_the_rewards_depend_on_and_no_more(rule):
    paid, states, optimum = RULES[rule]
    data, machine = fitted(paid)
    model, merit, *_ = as_pomdp(machine, Names())
    found = planned(machine, Task(HORIZON, 1.0), 0, None)
    assert model.states == states
    assert machine.is_complete == (rule != "the latest")
    assert merit.log_likelihood == pytest.approx(float(om.log_likelihood(model, data).sum()), rel=1e-5)
    assert (found.value, om.value(model, found.policy)) == pytest.approx((optimum, optimum), abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_noise_earns_no_memory(seed):
    assert len(fitted(lambda seen, _, rng: rng.random(seen.shape) < 0.5, seed=seed)[1].states) == 3


def test_optimism_and_pessimism_enclose_the_plan_and_close_in():
    widths = []
    for episodes in (50, 5000):
        machine = fitted(lambda seen, taken, rng: rng.random(seen.shape) < 0.3 + 0.4 * taken, episodes)[1]
        low, high = (planned(machine, Task(HORIZON, 1.0), 2, top).value for top in (None, 1))
        assert low < om.plan(as_pomdp(machine, Names()).model, HORIZON).value < high
        widths.append(high - low)
    assert widths[1] < widths[0] / 5


def test_an_untried_action_earns_nothing_for_ever():
    data = om.Episodes.from_arrays(
        np.zeros((2, 2), int), [[0], [1]], rewards=[[1], [2]], terminated=[True] * 2
    )
    model = as_pomdp(Machine.of(jax.device_get(data), 3, 1, 1, False), Names()).model
    assert om.plan(model, 20).value == pytest.approx(2)


@pytest.mark.parametrize("ends", [False, True])
def test_a_fit_by_counting_has_the_likelihood_that_it_reports_and_rules_nothing_out(ends):
    data = replace(fitted(RULES["the first"][0])[0], terminated=np.full(400, ends))
    found = remembered(data, templates.for_data(data, Form(1, observations=4)))
    total = float(om.log_likelihood(found.model, data).sum())
    assert found.merit.log_likelihood == pytest.approx(total, rel=1e-5)
    assert np.isfinite(om.log_likelihood(found.model, om.Episodes.from_arrays([[3, 3]], [[0]])))
    gappy = replace(data, observations=data.observations.at[::2, 0].set(-1))
    assert remembered(gappy, templates.for_data(gappy, Form(1))) is None
