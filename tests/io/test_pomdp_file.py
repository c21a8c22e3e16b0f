import csv

import equinox as eqx
import numpy as np
import pytest

import omle_jax as om
from tests.oracles import TIGER

HEAD = "discount: 1\nvalues: reward\nstates: a b c\nactions: 2\nobservations: x y\n"
TABLES = "T: * identity\nO: * uniform\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "model.pomdp"

    def read(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return om.read_pomdp(path)

    return read


def test_tiger(read):
    model = read(TIGER)
    np.testing.assert_allclose(model.state_reward, [[-1, -1], [-100, 10], [10, -100]])
    np.testing.assert_allclose(model.emission[0], [[0.85, 0.15], [0.15, 0.85]], rtol=1e-6)
    assert model.names.actions == ("listen", "open-left", "open-right")
    assert model.first_emission is None


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("", [1, 1, 1]),
        ("start: uniform", [1, 1, 1]),
        ("start: 0.25 0 .75", [1, 0, 3]),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: a c", [1, 0, 1]),
        ("start include: 0 b", [1, 1, 0]),
        ("start exclude: a", [0, 1, 1]),
    ],
)
def test_every_form_of_start(read, statement, expected):
    np.testing.assert_allclose(
        read(f"{HEAD}{statement}\n{TABLES}").start, np.divide(expected, sum(expected)), rtol=1e-6
    )


def test_entries_rows_and_matrices_where_the_last_statement_wins(read):
    model = read(
        f"{HEAD}start: c\n{TABLES}T:0:a:a 0 T:0:a:1 1e0\nT: 0 : b reset\nT: 0 : c uniform\n"
        "T: 1\n0 1 0 0\n0 1 1 0 0\nO: 1 : * 0.25 0.75\nO: * : c : x 1 O: * : c : y 0"
    )
    expected = [[[0, 1, 0], [0, 0, 1], [1 / 3] * 3], [[0, 1, 0], [0, 0, 1], [1, 0, 0]]]
    np.testing.assert_allclose(model.transition, expected, rtol=1e-6)
    np.testing.assert_allclose(model.emission[1], [[0.25, 0.75], [0.25, 0.75], [1, 0]], rtol=1e-6)


def test_rewards_are_expectations_over_end_state_and_observation(read):
    text = (
        f"{HEAD}{TABLES}R: * : * : * : * 1\nR: 0 : a : a : y 5\nR: 0 : b : b 2 6\nR: 1 : c\n9 9\n9 9\n-2 -4\n"
    )
    np.testing.assert_allclose(read(text).state_reward, [[3, 4, 1], [1, 1, -3]])
    np.testing.assert_allclose(read(text.replace("reward", "cost")).state_reward, [[-3, -4, -1], [-1, -1, 3]])


@pytest.mark.parametrize(
    "saved",
    [
        TIGER.encode("utf-8-sig"),
        TIGER.replace("\n", "\r\n").encode(),
        TIGER.replace("\n", "\r").encode(),
        TIGER.replace(" ", "\t").rstrip().encode(),
        ("# modèle\n" + TIGER).encode("cp1252"),
        TIGER.encode("utf-16"),
        TIGER.replace(" -100", " - 100").replace(" 10\n", " +\n10\n").encode(),
        ("values: cost\ndiscount: 0.1\n" + TIGER).encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_model(read, saved):
    assert eqx.tree_equal(read(saved), read(TIGER))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TIGER.replace("0.15 0.85", "0.15 0.8"), r"line 17: the row 'O: listen : right' sums to 0.95"),
        (
            TIGER.replace("T: open-left", "T: open-lift"),
            "line 10: unknown action 'open-lift'; did you mean 'open-left'",
        ),
        (TIGER.replace("0.85 0.15", "0,85 0,15"), "line 16: .* found '0,85'"),
        (TIGER.replace("0.85 0.15", "0.85 nan"), "line 16: .* found 'nan'"),
        (TIGER.replace("0.15 0.85", "0.15 0.85 0"), "line 17: .* one too many"),
        (TIGER.replace("T: open-right\nuniform", ""), "without giving the row 'T: open-right : left'"),
        (TIGER.replace("values: reward", "values: rewards"), "line 3: values must be"),
        (HEAD + TABLES + "T: 2 identity", "line 8: there is no action 2"),
        ("states: 1000000000\nactions: 2\nobservations: 2\n" + TABLES, "line 1: .* the limit"),
        ("", "'states:' must come"),
        (TIGER.encode("utf-16-le"), "byte-order mark"),
    ],
)
def test_a_malformed_file_gets_its_place_and_cause(read, text, message):
    with pytest.raises(om.InputError, match=rf"model\.pomdp.*{message}"):
        read(text)


def test_the_sparse_reading_of_any_statements_is_the_dense_one(read, monkeypatch):
    rng = np.random.default_rng(0)
    statements = [
        *("T: {a} identity", "T: {a} uniform", "T: {a} 0 1 0 0 0 1 .5 .5 0", "T: {a} reset"),
        *("T: {a} : {s} reset", "T: {a} : {s} 0 .2 .8", "T: {a} : {s} : * 0 T: {a} : {s} : b 1"),
        *("T: {a} : {s} : a .5 T: {a} : {s} : b 0 T: {a} : {s} : c .5", "T: {a} : {s} : * 0.333333"),
        *("R: {a} : {s} : b : * 3", "R: {a} : {s} : * : y 5", "R: {a} : {s} 1 2 3 4 5 6"),
    ]
    for _ in range(20):
        chosen = (
            x.format(a=rng.choice([*"01*"]), s=rng.choice([*"abc*"])) for x in rng.choice(statements, 6)
        )
        dense = read(text := f"{HEAD}start: a c\n{TABLES}" + "\n".join(chosen))
        with monkeypatch.context() as patch:
            patch.setattr("omle_jax.io.pomdp_file.MAX_TABLE_ENTRIES", 0)
            sparse = read(text)
        np.testing.assert_allclose(
            [each.toarray() for each in sparse.transition], dense.transition, rtol=1e-6
        )
        np.testing.assert_array_equal(sparse.state_reward, dense.state_reward)


def test_a_large_file_is_sparse_unless_a_row_is_not(read):
    text = "states: 12800\nactions: stay go\nobservations: 2\nT: * uniform\n" + TABLES
    assert read(text).arrivals.shape == (2, 12_800, 1)
    with pytest.raises(om.InputError, match=r"model\.pomdp.*action go in state 5 can lead to 12,800 states"):
        read(text + "T: go : 5 reset")


def test_a_huge_penalty_forbids_an_action_and_harms_no_other_value(read):
    model = read(f"{HEAD}{TABLES}R: 0 : * : * : * 1\nR: 1 : * : * : * 2\nR: 1 : a : * : * -1e20")
    np.testing.assert_allclose(model.state_reward, [[1, 1, 1], [-1e20, 2, 2]], rtol=1e-6)
    assert om.plan(model, 3).value == pytest.approx(3)


def test_every_public_file_has_its_listed_sizes(public_data):
    with open(public_data / "pomdp_values.csv", newline="") as file:
        listed = {
            row["file"]: [int(row[k]) for k in ("states", "actions", "observations")]
            for row in csv.DictReader(file)
        }
    models = {f"pomdp/{path.name}": om.read_pomdp(path) for path in (public_data / "pomdp").iterdir()}
    assert {
        name: [model.states, model.actions, model.observations] for name, model in models.items()
    } == listed
