"""The policy files of pomdp-solve and SARSOP."""

import dataclasses
import re

import jax
import numpy as np
import pytest
from scipy import sparse

import omle_jax as om
from omle_jax.planning.dynamics import Dynamics
from omle_jax.planning.endless import greedy
from omle_jax.planning.endless.wiring import Wiring
from tests.cases import slow

TIGER = """discount: 0.95
values: reward
states: left right
actions: listen open-left open-right
observations: hear-left hear-right
T: * uniform
T: listen identity
O: * uniform
O: listen 0.85 0.15 0.15 0.85
R: listen : * : * : * -1
R: open-left : left : * : * -100
R: open-left : right : * : * 10
R: open-right : left : * : * 10
R: open-right : right : * : * -100
"""
BEST = 19.37137
PG = "0 1  2 2\n1 0  2 0\n2 0  3 1\n3 0  4 2\n4 2  2 2\n"
SUFFIXES = (".alpha", ".pg", ".policy")


def xml(vectors, length=2, groups=1):
    return (
        f'<?xml version="1.0"?>\n<Policy type="value">\n<AlphaVector vectorLength="{length}"'
        f' numObsValue="{groups}">\n{vectors}\n</AlphaVector></Policy>'
    )


def braces(*planes):
    parts = (
        f"{{ action => {action}, observed state val => {observed}, numEntries => {len(entries)},"
        f" entries => [{', '.join(f'{state}, {value}' for state, value in entries.items())}] }}"
        for action, observed, entries in planes
    )
    head = f'{{ policyType => "MaxPlanesLowerBoundWithObservedState", numPlanes => {len(planes)}, planes => ['
    return head + "\n" + ",\n".join(parts) + "\n] }"


@pytest.fixture(scope="module")
def tiger(tmp_path_factory):
    (path := tmp_path_factory.mktemp("models") / "tiger.pomdp").write_text(TIGER)
    return om.read_pomdp(path)


@pytest.fixture(scope="module")
def plan(tiger):
    return om.plan(tiger, seconds=None)


@pytest.fixture(scope="module")
def seen():
    """Two states that stay and are shown, even at the start. Action s pays in state s."""
    eye = np.eye(2)
    return om.POMDP.from_probs([0.3, 0.7], [eye, eye], eye, state_reward=eye, discount=0.5)


@pytest.fixture
def read(tmp_path, tiger):
    def read(name, text, model=tiger, **more):
        (tmp_path / name).write_text(text)
        return om.read_policy(tmp_path / name, model, **more)

    return read


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_plan_comes_back_with_its_numbers_and_its_value(plan, tiger, tmp_path, suffix):
    om.export(plan, path := tmp_path / f"tiger{suffix}")
    found = om.read_policy(path, tiger)
    assert found.value == pytest.approx(BEST, abs=1e-3)
    assert om.value(tiger, found.policy) == pytest.approx(found.value, abs=1e-3)
    if suffix != ".pg":
        assert np.array_equal(found.alpha_vectors, plan.alpha_vectors)
        assert np.array_equal(found.alpha_actions, plan.alpha_actions)
    memory = found.policy.update(found.policy.start(), "hear-left")
    assert found.policy.act_label(found.policy.update(memory, "hear-left")) == "open-right"


def test_each_vector_is_the_backup_of_its_nodes_edges(plan, tiger, tmp_path):
    for suffix in (".alpha", ".pg"):
        om.export(plan, tmp_path / f"x{suffix}")
    vectors = np.array((tmp_path / "x.alpha").read_text().split(), float).reshape(-1, 3)
    graph, step = np.loadtxt(tmp_path / "x.pg", int), Dynamics.of(tiger.tables(), 1, 0.95).steps[0]
    for node, action, *edges in graph:
        later = (vectors[edges, 1:] * step.emission[action]).sum(0)
        assert vectors[node] == pytest.approx([action, *step.backed_up(action, later)], abs=1e-3)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_only_our_own_files_are_replaced(plan, tmp_path, suffix):
    for _ in range(2):
        om.export(plan, path := tmp_path / f"x{suffix}")
    path.write_text(re.sub("\t|<!--.*\n", "", path.read_text()))
    with pytest.raises(om.InputError, match="not marked as omle-jax's"):
        om.export(plan, path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_horizon_is_refused_and_a_model_is_asked_for(plan, tmp_path, command, suffix):
    with pytest.raises(om.InputError, match=f"{suffix} files hold policies without a horizon"):
        om.export(om.Plan(om.Policy.reactive([0, 1], 3), 0, 0), tmp_path / f"x{suffix}")
    om.export(plan, path := tmp_path / f"x{suffix}")
    with pytest.raises(om.InputError, match=r"read_policy\(path, model\)"):
        om.load(path)
    assert "--model" in command("inspect", path).output


def test_a_plan_is_saved_whole_and_exported_as_its_policy(plan, tiger, tmp_path, command):
    om.save(plan, path := tmp_path / "plan.safetensors")
    loaded = om.load(path)
    assert all(map(np.array_equal, jax.tree.leaves(loaded), jax.tree.leaves(plan)))
    assert loaded.alpha_vectors.dtype == np.float64
    assert "plan" in command("inspect", path).output
    om.export(plan, tmp_path / "plan.json")
    for each in (path.rename(tmp_path / "saved.policy"), tmp_path / "plan.json"):
        assert om.read_policy(each, tiger).value == pytest.approx(BEST, abs=1e-3)


def test_a_graph_starts_at_its_best_node_and_comes_from_a_controller(read, tmp_path):
    found = read("a.pg", "".join(PG.splitlines(keepends=True)[::-1]))
    assert (found.value, found.policy.start().node) == (pytest.approx(BEST, abs=1e-3), 2)
    om.export(om.Controller.from_policy(found.policy), tmp_path / "b.pg")
    assert (tmp_path / "b.pg").read_text().split() == PG.split()


@pytest.mark.parametrize(
    ("make", "suffix", "cause"),
    [
        (lambda: om.Policy.reactive([0, 1], None), ".alpha", "this Policy has none"),
        (lambda: om.Policy.reactive([0, 1], None).smoothed(0.1), ".pg", "draws its actions"),
        (
            lambda: om.Controller.from_probs([1, 0], np.ones((2, 1)), np.full((2, 1, 2, 2), 0.5)),
            ".pg",
            "draws its nodes",
        ),
        (lambda: om.Policy.uniform(1, None), ".pg", "ignores observations"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, make, suffix, cause):
    with pytest.raises(om.InputError, match=cause):
        om.export(make(), tmp_path / f"x{suffix}")


def test_marks_stand_for_observations_that_do_not_occur(read, seen):
    assert read("x.pg", "0 0 0 X\n1 1 - 1\n", seen).value == pytest.approx(2)
    assert read("x.pg", "0 0 0 X\n1 1 - 1\n", seen, discount=0.9).value == pytest.approx(10)


def test_vectors_apply_to_their_observed_value_or_their_entries(read, seen):
    dense = '<Vector action="0" obsValue="0">-5</Vector><Vector action="1" obsValue="1">-7</Vector>'
    for text in (
        xml(dense, 1, 2),
        braces((0, 0, {0: -5}), (1, 1, {0: -7})),
        braces((0, 0, {0: -5}), (1, 0, {1: -7})),
    ):
        found = read("x.policy", text, seen)
        assert found.value == pytest.approx(2)
        assert found.alpha_vectors.tolist() == [[-5, -np.inf], [-np.inf, -7]]


def test_a_sparse_vector_is_zero_elsewhere(read):
    text = xml('<SparseVector action="0" obsValue="0"><Entry>1 -2.5</Entry></SparseVector>')
    assert (found := read("x.policy", text)).alpha_vectors.tolist() == [[0, -2.5]]
    assert found.value == pytest.approx(-20)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("x.alpha", "0\n1 2\n\n0\n1 2 3\n", "line 5: the vector has 3 entries, but the model 2"),
        ("x.alpha", "3\n1 2\n", "line 1: there is no action 3"),
        ("x.alpha", "0\n1 nan\n", "line 2: expected a finite number, but found 'nan'"),
        ("x.alpha", "0\n1,5 2\n", "line 2: .*'1,5'"),
        ("x.alpha", "0\n1 2\n1\n", "line 3: the file ends"),
        ("x.alpha", "", "no vectors"),
        ("x.pg", "0 0 0 0 0\n", "line 1: .*2 observations"),
        ("x.pg", "0 0 0 0\n1 0 2 0\n", "line 2: there is no node 2.*converged"),
        ("x.pg", "0 0 0 0\n0 0 0 0\n", "line 2: node 0 was already given"),
        ("x.pg", "0 listen 0 0\n", "line 1: .*'listen'"),
        ("x.pg", "\n0 0 0 X\n", "line 2: observation 1 has no edge"),
        ("x.policy", xml("", 3), "line 3: .* is 3, but the model has 2 states"),
        ("x.policy", xml('<Vector action="0" obsValue="1">1 2</Vector>'), "line 4: there is no obsValue 1"),
        ("x.policy", xml('<Vector action="0" obsValue="0">1 inf</Vector>'), "line 4: .*'inf'"),
        ("x.policy", xml('<Vector obsValue="0">1 2</Vector>'), "line 4: .*its action"),
        ("x.policy", xml("")[:-4], "line 5: this is not well-formed"),
        ("x.policy", "<!DOCTYPE x><Policy/>", "DOCTYPE"),
        ("x.policy", braces((0, 0, {0: 1, 2: 1})), "line 2: there is no state 2"),
        ("x.policy", braces((0, 0, {0: 1, 1: "nan"})), "line 2: .*'nan'"),
        ("x.policy", braces((0, 0, {0: 1})), "states 0, 1, and no vector"),
        ("x.policy", braces((0, 0, {0: 1}))[:-3], "the file ends"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_with_its_line(read, name, text, cause):
    with pytest.raises(om.InputError, match=f"{name}.*{cause}"):
        read(name, text)


def test_an_undiscounted_model_is_refused(read, tiger):
    with pytest.raises(om.InputError, match="discount below 1"):
        read("x.pg", PG, dataclasses.replace(tiger, discount=1.0))


def test_past_the_cap_the_vectors_are_nodes(plan, tiger, tmp_path, monkeypatch):
    monkeypatch.setattr(greedy, "MOST_BELIEFS", 1)
    om.export(plan, tmp_path / "x.alpha")
    assert om.read_policy(tmp_path / "x.alpha", tiger).value == pytest.approx(BEST, abs=1e-3)


def test_values_over_the_pairs_reached_are_those_over_all(tiger):
    step, rng = Dynamics.of(tiger.tables(), 1, 0.95).steps[0], np.random.default_rng(0)
    wiring, beliefs = Wiring(rng.integers(3, size=9), rng.integers(9, size=(9, 2))), np.array([[1.0, 0]])
    dense, few = (
        wiring.values_at(step, np.array([4, 1]), each) for each in (beliefs, sparse.csr_array(beliefs))
    )
    assert few == pytest.approx(dense)


def test_sarsops_own_file(public_data):
    model = om.read_pomdp(public_data / "pomdpx" / "tiger.pomdpx")
    assert om.read_policy(public_data / "pomdpx" / "tiger.policy", model).value == pytest.approx(
        BEST, abs=1e-3
    )


@pytest.mark.parametrize("name", ["pomdp/hallway.pomdp", slow("pomdpx/rocksample_7_8.pomdpx")])
def test_little_is_lost_where_beliefs_are_many(public_data, tmp_path, monkeypatch, name):
    monkeypatch.setattr(greedy, "MOST_BELIEFS", 64)
    plan = om.plan(model := om.read_pomdp(public_data / name), seconds=None, sweeps=4)
    om.export(plan, tmp_path / "x.alpha")
    assert om.read_policy(tmp_path / "x.alpha", model).value > 0.99 * plan.value
