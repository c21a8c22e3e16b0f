import json

import equinox as eqx
import gymnasium
import jax
import numpy as np
import pytest
from typer.testing import CliRunner

import omle_jax as om
from omle_jax.cli.app import app
from omle_jax.envs.adapters import environment
from tests.endless import TIGER, tiger_graph, truncated_value
from tests.planning.test_chain import brute, graph, world

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
START, ACTION, SUCCESSOR = (
    RNG.dirichlet([1] * 3, 4),
    RNG.dirichlet([1] * 2, 3),
    RNG.dirichlet([0.3] * 3, (3, 2, 3)),
)
CONTROLLER = om.Controller.from_probs(START, ACTION, SUCCESSOR)


def test_its_value_is_the_limit_of_the_truncated_sum_and_the_mean_of_its_returns():
    model = world()
    found = om.value(model, CONTROLLER)
    assert found == pytest.approx(truncated_value(model, START, ACTION, SUCCESSOR, 0.8, 120), abs=2e-5)
    data = jax.device_get(om.simulate(model, CONTROLLER, 8000, KEY, horizon=40))
    returns = data.rewards @ 0.8 ** np.arange(40) + np.asarray(model.reward)[data.observations[:, 0]]
    assert abs(returns.mean() - found) < 4 * returns.std() / np.sqrt(8000)


def test_its_gradient_matches_differences_of_the_truncated_sum():
    model, tables = world(), (START, ACTION, SUCCESSOR)
    slopes = eqx.filter_jit(eqx.filter_grad(lambda each: om.value(model, each)))(CONTROLLER).logits
    ways = [RNG.normal(size=table.shape) for table in tables]

    def moved(by):
        weights = (table * np.exp(by * way) for table, way in zip(tables, ways, strict=True))
        return truncated_value(model, *(w / w.sum(-1, keepdims=True) for w in weights), 0.8, 120)

    found = sum(map(np.vdot, slopes._replace(successor=slopes.successor[:, :, :-1]), ways))
    assert found == pytest.approx((moved(1e-5) - moved(-1e-5)) / 2e-5, rel=1e-3)


def test_it_runs_alike_on_the_host_and_under_a_trace():
    seen = RNG.integers(-1, 3, 40)

    def step(memory, observation):
        return CONTROLLER.update(memory, observation), (CONTROLLER.act(memory), memory.node)

    run = jax.jit(lambda seen: jax.lax.scan(step, CONTROLLER.start(seen[0], key=KEY), seen)[1])
    memory = CONTROLLER.start(seen[0], key=KEY)
    for observation, expected in zip(seen, np.transpose(run(seen)).tolist(), strict=True):
        memory, found = step(memory, observation)
        assert json.loads(json.dumps(found)) == expected
        assert observation >= 0 or memory.node == found[1]
    assert run(np.full(40, 7))[0].tolist() == [-1] * 40


def test_a_policy_converts_with_its_entries_and_missing_slots():
    policy = graph(4)
    controller = om.Controller.from_policy(policy)
    assert om.value(world(), controller) == pytest.approx(brute(world(), policy), abs=2e-5)
    for seen in (None, 0, 1, 2):
        assert controller.update(controller.start(seen), None) == policy.update(policy.start(seen), None)
    assert all(np.isfinite(each).all() for each in controller.logits)
    assert set(np.unique(controller.successor_probs)) == {0, 1}


def test_it_is_matched_by_labels():
    own = om.Controller.from_policy(tiger_graph())
    turned = om.Controller.from_probs(
        own.start_probs,
        np.flip(own.action_probs, 1),
        np.flip(own.successor_probs, (1, 2)),
        action_names=TIGER.names.actions[::-1],
        observation_names=TIGER.names.observations[::-1],
    )
    assert om.value(TIGER, turned) == pytest.approx(19.3714, abs=1e-3)
    assert turned.act_label(turned.start(), mask=[1, 0, 0]) == "open-right"


def test_it_plays_in_gymnasium():
    lake = gymnasium.make("FrozenLake-v1", max_episode_steps=2)
    assert environment(lake).play(om.Controller.random(2, 4, 16, KEY), 3, KEY).horizon == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: om.Controller.from_probs([1, 0], ACTION, SUCCESSOR), r"start must have the shape \[3\] or"),
        (lambda: om.Controller.from_probs(START, ACTION, SUCCESSOR[0]), r"shape \[N, A, O, N\]"),
        (lambda: om.Controller.from_probs(START, 2 * ACTION, SUCCESSOR), r"action\[0\] sums to 2"),
        (lambda: om.Controller.from_policy(om.Policy.uniform(2, 3)), "without a horizon"),
        (lambda: CONTROLLER.start(), "needs key="),
        (lambda: om.value(TIGER, CONTROLLER), "has 2 actions, but the model has 3"),
        (lambda: om.value(TIGER, om.Controller.random(2, 3, 3, KEY)), "has 3 observations"),
        (lambda: om.value(TIGER, om.Controller.random(2, ["lsten"], 2, KEY)), "did you mean 'listen'"),
        (lambda: om.simulate(world(), CONTROLLER, 1, KEY), "give horizon="),
        (lambda: om.Policy.mixture([CONTROLLER]), "not Controller"),
        (lambda: om.value(om.worlds.dectiger(), [CONTROLLER] * 2), "not a Controller"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(om.InputError, match=message):
        call()


@pytest.mark.parametrize(("name", "write"), [("c.json", om.export), ("c.safetensors", om.save)])
def test_it_comes_back_from_a_file(name, write, tmp_path):
    for controller in (
        CONTROLLER,
        *map(om.Controller.from_policy, (tiger_graph(), om.Policy.uniform(2, None))),
    ):
        write(controller, tmp_path / name)
        graphs = om.load(tmp_path / name).policy_graph(), controller.policy_graph()
        assert jax.tree.all(jax.tree.map(lambda a, b: np.allclose(a, b, atol=1e-6), *graphs))


def test_it_is_printed_and_drawn(tmp_path):
    controller = om.Controller.from_policy(tiger_graph())
    assert "node 1: listen\n  hear-left -> node 3\n  hear-right -> node 0\n" in str(controller)
    assert "%" in str(CONTROLLER)
    for each in (controller, tiger_graph()):
        om.export(each, tmp_path / "c.dot")
        assert (tmp_path / "c.dot").read_text().count("->") == 9
    om.export(om.Controller.random(2, ["$\\bad{$", "b\n"], 2, KEY), tmp_path / "c.svg")


def test_the_command_inspects_and_evaluates_it(tmp_path):
    om.save(om.Controller.from_policy(tiger_graph()), saved := str(tmp_path / "c.safetensors"))
    om.write_pomdp(TIGER, model := str(tmp_path / "tiger.pomdp"))

    def run(*words):
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    assert json.loads(run("inspect", saved, "--json"))["kind"] == "controller"
    assert "node 3: open-right" in run("inspect", saved, "--tables")
    facts = json.loads(run("evaluate", saved, "--model", model, "--json"))
    assert facts == {"value": pytest.approx(19.3714, abs=1e-3), "horizon": None, "discount": 0.95}
