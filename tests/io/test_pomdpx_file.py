import itertools

import equinox as eqx
import numpy as np
import pytest

import omle_jax as om


def table(name, parents, *entries, tag="CondProb"):
    numbers = "ProbTable" if tag == "CondProb" else "ValueTable"
    rows = "\n".join(
        f"<Entry><Instance>{at}</Instance><{numbers}>{x}</{numbers}></Entry>" for at, x in entries
    )
    parameter = f'<Parameter type="TBL">\n{rows}</Parameter>'
    return f"<{tag}><Var>{name}</Var><Parent>{parents}</Parent>{parameter}</{tag}>"


# The observed variable is declared last, and a table comes before that of its parent.
POMDPX = f"""<?xml version="1.0" encoding="ISO-8859-1"?>
<pomdpx version="1.0"><Discount>0.9</Discount><Variable>
<StateVar vnamePrev="y0" vnameCurr="y1"><NumValues>3</NumValues></StateVar>
<StateVar vnamePrev="x0" vnameCurr="x1" fullyObs="true"><ValueEnum>in out</ValueEnum></StateVar>
<ObsVar vname="o"><ValueEnum>dim lit</ValueEnum></ObsVar><ObsVar vname="p"><NumValues>2</NumValues></ObsVar>
<ActionVar vname="a"><ValueEnum>stay go</ValueEnum></ActionVar>
<ActionVar vname="b"><NumValues>2</NumValues></ActionVar>
<RewardVar vname="r"/><RewardVar vname="q"/></Variable>
<InitialStateBelief>
{table("y0", "x0", ("in -", "uniform"), ("out s2", "1"))}
{table("x0", "null", ("-", "0.25 0.75"))}
</InitialStateBelief><StateTransitionFunction>
{table("y1", "x1 y0", ("* - -", "identity"), ("out * -", "0.5 0.3 0.2"))}
{table("x1", "a x0", ("stay - -", "identity"), ("go - -", "0.1 0.9 0.6 0.4"))}
</StateTransitionFunction><ObsFunction>
{table("o", "y1", ("- -", "1 0 0.3 0.7 0 1"))}
{table("p", "b o", ("* * *", "0.5"), ("a1 - -", "identity"))}
</ObsFunction><RewardFunction>
{table("r", "b x0", ("a1 *", "-1"), ("a1 out", "-2"), tag="Func")}
{table("q", "y1 p", ("- o1", "1 2 4"), tag="Func")}
</RewardFunction></pomdpx>
"""


@pytest.fixture
def read(tmp_path):
    def read(text, name="model.pomdpx"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return om.read_pomdp(tmp_path / name)

    return read


def test_the_flat_tables_are_products_of_the_factors(read):
    x_moves, sensor = [np.eye(2), [[0.1, 0.9], [0.6, 0.4]]], [[1, 0], [0.3, 0.7], [0, 1]]
    moves, shows, paid = np.zeros((2, 2, 2, 3, 2, 3)), np.zeros((2, 2, 2, 3, 2, 2, 2)), np.zeros((2, 2, 2, 3))
    for a, b, x0, y0, x1, y1, o, p in itertools.product(*map(range, (2, 2, 2, 3, 2, 3, 2, 2))):
        move = moves[a, b, x0, y0, x1, y1] = x_moves[a][x0][x1] * ([0.5, 0.3, 0.2][y1] if x1 else y0 == y1)
        show = shows[a, b, x1, y1, x1, o, p] = sensor[y1][o] * (o == p if b else 0.5)
        paid[a, b, x0, y0] += move * show * (p * 2**y1 - b * (1 + x0))
    model = read(POMDPX)
    np.testing.assert_allclose(model.start, [1 / 12] * 3 + [0, 0, 0.75], rtol=1e-6)
    np.testing.assert_allclose(model.transition, moves.reshape(4, 6, 6), rtol=1e-6)
    np.testing.assert_allclose(model.emission, shows.reshape(4, 6, 8), rtol=1e-6)
    np.testing.assert_allclose(model.state_reward, paid.reshape(4, 6), atol=1e-6)
    np.testing.assert_array_equal(model.first_emission, np.eye(8)[[0, 0, 0, 4, 4, 4]])
    assert [labels[3] for labels in model.names[:3]] == ["out s0", "go a1", "in lit o1"]
    assert model.discount == 0.9


@pytest.mark.parametrize(
    ("start", "move", "observations", "has_first"),
    [("0 1", "0 1 1 0", 4, False), ("0 1", "0.5 0.5 1 0", 8, False), ("0.5 0.5", "0 1 1 0", 8, True)],
)
def test_an_observed_variable_shows_unless_it_is_determined(read, start, move, observations, has_first):
    model = read(POMDPX.replace("0.25 0.75", start).replace("0.1 0.9 0.6 0.4", move))
    assert (model.observations, model.first_emission is not None) == (observations, has_first)


def test_a_file_is_known_by_its_content_however_it_is_saved(read, command):
    spaced = POMDPX.replace("<pomdpx ", '<pomdpx xmlns="urn:example" ').replace("0.25 ", "0.25 <!-- é -->")
    for saved in (POMDPX.encode("utf-16"), POMDPX.replace("\n", "\r\n").encode("utf-8-sig"), spaced):
        assert eqx.tree_equal(read(saved, "model.xml"), read(POMDPX))
    assert "in lit o1" in command("inspect", "model.xml", "--json").stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<pomdpx ", '<!DOCTYPE pomdpx [<!ENTITY a "b">]><pomdpx ', "DOCTYPE is refused"),
        ("</pomdpx>", "", "not well-formed XML: .* line"),
        ('type="TBL"', 'type="DD"', "<CondProb> of y0: decision diagrams"),
        ("0.25 0.75", "0.25 0.7", "<CondProb> of x0: the probabilities sum to 0.95"),
        ("0.6 0.4", "0.6 0.3", "of x1: the probabilities given a = go, x0 = out sum to 0.9,"),
        ("0.25 0.75", "0,25 0,75", "<Instance> -: <ProbTable> has '0,25'"),
        ("0.25 0.75", "1", "has 1 numbers, and needs 2"),
        ("0.25 0.75", "-1 2", "-1 is not a probability"),
        ("stay - -", "stai - -", "a has no value 'stai'; did you mean 'stay'"),
        ("stay - -", "stay * -", "identity needs two dashes"),
        ("stay - -", "- -", "for each of: a x0 x1"),
        ("out s2", "out s3", "they run from s0 to s2"),
        ("<Parent>y1<", "<Parent>y0<", "<CondProb> of o: <Parent> cannot be 'y0'"),
        ("<Parent>y1<", "<Parent>p y1<", "for each of: p y1 o"),
        (
            table("x0", "null", ("-", "0.25 0.75")),
            table("x0", "y0", ("* -", "uniform")),
            "x0, y0 form a cycle",
        ),
        (table("x0", "null", ("-", "0.25 0.75")), "", "needs one <CondProb> of x0, and has 0"),
        ("fullyObs", "fullyobs", "did you mean 'fullyObs'"),
        ("ObsFunction", "ObsFunctions", "did you mean 'ObsFunction'"),
        (">0.9<", ">9<", "<Discount> must be"),
        (">3<", ">1000000000<", "<StateVar> y0: .* the limit"),
    ],
)
def test_a_malformed_file_gets_its_element_and_cause(read, old, new, message):
    with pytest.raises(om.InputError, match=rf"model\.pomdpx: .*{message}"):
        read(POMDPX.replace(old, new))


@pytest.mark.parametrize(("name", "twin"), [("tiger", "tiger.95"), ("hallway", "hallway")])
def test_a_public_file_is_its_pomdp_twin(public_data, name, twin):
    one, other = (
        om.read_pomdp(public_data / path) for path in (f"pomdpx/{name}.pomdpx", f"pomdp/{twin}.pomdp")
    )
    for field in ("start", "transition", "emission", "state_reward", "discount"):
        np.testing.assert_allclose(getattr(one, field), getattr(other, field), atol=1e-6)
