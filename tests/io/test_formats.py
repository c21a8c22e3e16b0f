import json
from contextlib import nullcontext

import equinox as eqx
import numpy as np
import pytest

import omle_jax as om
from tests.cases import slow
from tests.io.test_game_files import EFG

AWKWARD = ['say "$x$": \\ #1', "uniform"]


def assert_same_model(found, model):
    for table in ("start", "transition", "emission"):
        np.testing.assert_allclose(
            *np.broadcast_arrays(getattr(found, table), getattr(model, table)), atol=1e-7
        )
    np.testing.assert_allclose(
        found.tables().step_reward(), model.tables().step_reward(), rtol=1e-6, atol=1e-7
    )
    assert found.names == model.names


@pytest.mark.parametrize("part", [0, *map(slow, range(1, 5))])
def test_public_models_survive_writing_and_reading(public_data, tmp_path, part):
    paths = sorted((public_data / "pomdp").iterdir())
    for path in paths[part::5]:
        model = om.read_pomdp(path)
        om.write_pomdp(model, tmp_path / "copy.pomdp")
        assert_same_model(om.read_pomdp(tmp_path / "copy.pomdp"), model)
    assert len(paths) >= 45


def test_any_labels_and_both_kinds_of_reward_survive(tmp_path):
    model = om.POMDP.from_probs(
        [0.6, 0.4],
        [[[0.7, 0.3], [1e-9, 1 - 1e-9]], [[0, 1], [0.6, 0.4]]],
        [[[0.9, 0.1], [0.3, 0.7]]] * 2,
        reward=[0.25, -2],
        state_reward=[[0, 1], [3, 0]],
        state_names=["a", "b"],
        action_names=AWKWARD,
        observation_names=[2, 1],
    )
    om.write_pomdp(model, tmp_path / "model.pomdp")
    assert_same_model(om.read_pomdp(tmp_path / "model.pomdp"), model)


@pytest.mark.parametrize(
    ("start", "rewards", "is_written"),
    [
        ([0.5, 0.5], {"state_reward": np.eye(2)}, False),
        ([1, 0], {"reward": [1, 0]}, False),
        ([1, 0], {"reward": [0, 1], "state_reward": np.eye(2)}, True),
    ],
)
def test_no_file_is_written_if_values_depend_on_the_first_observation(tmp_path, start, rewards, is_written):
    model, path = om.POMDP.from_probs(start, [np.eye(2)] * 2, np.eye(2), **rewards), tmp_path / "model.pomdp"
    with nullcontext() if is_written else pytest.raises(om.InputError, match="before the first action"):
        om.write_pomdp(model, path)
    assert path.exists() == is_written


def test_a_joint_policy_as_json_comes_back(tmp_path):
    (tmp_path / "game.efg").write_text(EFG)
    tree, path = om.read_game(tmp_path / "game.efg"), tmp_path / "joint.json"
    own = [tree.strategy(player) for player in range(tree.players)]
    om.export(om.JointPolicy.mixture([own, own], [1, 3]), path)
    assert om.value(tree, found := om.load(path)) == pytest.approx(om.value(tree, own))
    assert found.weights.tolist() == [0.25, 0.75]
    assert found.of(0).reach.tolist() == own[0].reach.tolist()

    rules = [om.Policy.fixed(["listen", "open-left"]), om.Policy.uniform(3, 2)]
    om.export(om.JointPolicy.independent(rules), path)
    assert eqx.tree_equal(om.load(path).pools, tuple((rule,) for rule in rules))
    path.write_text(path.read_text().replace('"policies":[0,0]', '"policies":[0,1]'))
    with pytest.raises(om.InputError, match="not a position"):
        om.load(path)


def test_a_policy_as_json_runs_without_the_library_and_comes_back(tiger_file, tmp_path):
    policy = om.plan(om.read_pomdp(tiger_file), 3).policy
    om.export(policy, tmp_path / "policy.json")
    assert eqx.tree_equal(om.load(tmp_path / "policy.json"), policy)

    document, taken = json.loads((tmp_path / "policy.json").read_text()), []
    node = document["entries"][0]["node"][-1]
    for layer in document["steps"]:
        taken.append(np.argmax(layer[node]["action_probs"]))
        node = layer[node]["next"][taken[-1]][0]
    assert taken == [0, 0, 2]

    document["steps"][0][0]["next"][0][0] = 99
    (tmp_path / "policy.json").write_text(json.dumps(document))
    with pytest.raises(om.InputError, match=r"next\[0, 0, 0, 0\] is 99, which is not a node"):
        om.load(tmp_path / "policy.json")


def test_pictures_and_text_keep_labels_as_text(tmp_path):
    model = om.POMDP.from_probs(
        [0.5, 0.5],
        [np.eye(2)] * 2,
        np.eye(2),
        state_reward=np.eye(2),
        action_names=AWKWARD,
        observation_names=["$\\x{$", "\x1b[2J"],
    )
    policy = om.plan(model, 2).policy
    for obj, name in ((model, "m.svg"), (model, "m.txt"), (policy, "p.svg"), (policy, "p.dot")):
        om.export(obj, tmp_path / name)
        text = (tmp_path / name).read_text()
        assert "$x$" in text
        assert "\x1b" not in text
    assert (tmp_path / "p.dot").read_text().count(r'[label="say \"$x$\": \\ #1"]') == 2
    assert f"{model}\n" == (tmp_path / "m.txt").read_text()
    with pytest.raises(om.InputError, match=r"a model is exported as \.pomdp"):
        om.export(model, tmp_path / "m.json")
