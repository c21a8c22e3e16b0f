"""A model keeps its file's discount, and whatever takes a discount defaults to it."""

import json
from pathlib import Path

import equinox as eqx
import jax
import pytest

import omle_jax as om
from omle_jax.experiments.config.reading import read_config
from omle_jax.experiments.training import Training

KEY = jax.random.key(0)
INVEST = """discount: 0.5
states: poor rich
actions: spend invest
observations: o
start: poor
T: spend identity
T: invest : * : rich 1
O: * uniform
R: spend : poor : * : * 1
R: * : rich : * : * 1.5
"""
TEAM = "agents: 2\ndiscount: 0.5\nstates: 1\nactions:\n1\n1\nobservations:\n1\n1\n"
TEAM += "T: * :\nidentity\nO: * :\nuniform\nR: * : * : * : * : 1\n"


class Own(eqx.Module):
    inner: om.POMDP

    def pomdp(self):
        return self.inner


@pytest.fixture
def model(command):
    Path("invest.pomdp").write_text(INVEST)
    return om.read_pomdp("invest.pomdp")


def test_plans_and_values(model):
    assert om.plan(model, 30).value == om.plan(Own(model), 30).value == pytest.approx(2)
    assert om.plan(model, 30, discount=1).value == pytest.approx(43.5)
    spend, myopic = om.Policy.fixed([0, 0]), om.Policy.fixed([0, 0], discount=0)
    policies = spend, om.Policy.mixture([spend, spend]), myopic, om.Policy.mixture([spend, myopic])
    assert [om.value(model, policy) for policy in policies] == pytest.approx([1.5, 1.5, 1, 1])


def test_what_is_made_of_a_model_keeps_it(model):
    om.write_pomdp(model, "copy.pomdp")
    made = [om.read_pomdp("copy.pomdp"), model.with_rewards([1]), om.align(model, model)]
    for each in (
        model,
        om.PSR.from_pomdp(model),
        om.GaussianPOMDP.from_probs([1], [[[1]]], [[0]], [[1]], discount=0.5),
    ):
        om.save(each, "saved")
        made.append(om.load("saved"))
    assert {each.discount for each in made} == {0.5}


def test_the_command(model, command):
    planned = json.loads(command("plan", "invest.pomdp", "--horizon", 30, "--json").stdout)
    assert (planned["value"], planned["discount"]) == pytest.approx((2, 0.5))
    om.export(om.Policy.fixed([0, 0]), "rule.json")
    valued = json.loads(command("evaluate", "rule.json", "--model", "invest.pomdp", "--json").stdout)
    assert (valued["value"], valued["discount"]) == pytest.approx((1.5, 0.5))
    assert read_config("invest.pomdp", ["horizon=2"]).resolved().discount == 0.5


@pytest.mark.parametrize(("asked", "expected"), [(None, 0.5), (1, 1)])
def test_learners(model, asked, expected):
    agent = om.Agent.of(model, horizon=2, episodes=5, discount=asked)
    assert agent.task.discount == agent.estimator.family.template.discount == expected
    agent = om.Agent.of(om.to_gymnasium(model, 2), init=model, episodes=5, discount=asked)
    assert agent.task.discount == expected


def test_games(command):
    Path("team.dpomdp").write_text(TEAM)
    game, idle = om.read_game("team.dpomdp"), om.Policy.fixed([0, 0])
    assert om.plan(game, 2).values == pytest.approx([1.5, 1.5])
    assert om.value(game, [idle, idle]) == pytest.approx([1.5, 1.5])
    assert om.value(game, [idle, om.Policy.fixed([0, 0], discount=1)]) == pytest.approx([2, 2])
    for asked, expected in ((None, 0.5), (1, 1)):
        settings = {"learner": "omle", "growth": 0.1, "reward_range": None, "horizon": 2, "discount": asked}
        assert Training.of(game, 5, KEY, **settings).learner.knowledge.task.discount == expected
