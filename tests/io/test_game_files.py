import numpy as np
import pytest

import omle_jax as om

EFG = """EFG 2 R "An entry \\"fee\\"" { "Firm" "Rival" } "The comment
spans lines"
c "" 1 "" { "high" 1/4 "low" .75 } 1 "fee" { -1, 0 }
  p "" 1 1 "choice" { "in" "out" } 0
    p "" 2 7 "" { "fight" "yield" } 0
      t "" 2 "war" { -3 -3/2 }
      t "" 3 "peace" { 9 1 }
    t "" 0
  p "" 1 1 0
    p "" 2 7 0
      t "" 2
      t "" 4 "" { 5, 1 }
    t "" 0
"""

DPOMDP = """agents: ann bob
discount: 1
values: cost
states: 2
start: 1
actions:
stay go
3
observations:
2
dark light
T: * :
identity
T: go * : 1 :
0.25 0.75
T: 5
uniform
O: * : uniform
O: stay 0 : 1 :
0 0 0 0
O: stay 0 : 1 : * light : 0.5
R: * 1 : * : * : * : 2
R: go 0 : 1 : 0 : * : 8
"""


def read(text, tmp_path, name="game.txt"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return om.read_game(tmp_path / name)


@pytest.mark.parametrize("text", [EFG, "\ufeff" + EFG.replace("\n", "\r\n"), " ".join(EFG.split())])
def test_outcomes_add_up_along_a_path_and_may_be_named_by_number(text, tmp_path):
    found = om.plan(game := read(text, tmp_path))
    assert game.player_names == ("Firm", "Rival")
    assert found.values == pytest.approx((-1 + 9 / 4 + 5 * 3 / 4, 1))
    assert [found.policy.of(player).table for player in (0, 1)] == [
        {"choice": {"in": 1, "out": 0}},
        {"7": {"fight": 0, "yield": 1}},
    ]


def test_joint_indices_wildcards_and_rows(tmp_path):
    game = read(DPOMDP, tmp_path)
    assert (game.player_names, game.actions, game.observations) == (("ann", "bob"), (2, 3), (2, 2))
    assert np.asarray(game.joint.transition)[:, 1, 0] == pytest.approx([0, 0, 0, 0.25, 0.25, 0.5])
    assert np.asarray(game.joint.emission)[0, 1] == pytest.approx([0, 0.5, 0, 0.5])
    assert np.asarray(game.state_reward)[1, :, 1] == pytest.approx([0, -2, 0, -2, -2, 0])


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (EFG, ".75", ".7", "line 3: a chance node's probabilities must sum to 1; these sum to 0.95"),
        (EFG, "1/4", "1/0", "line 3: expected its probability, but found '1/0'"),
        (EFG, "{ 9 1 }", "{ 9 }", "line 7: there are 1 payoffs for 2 players"),
        (EFG, 'p "" 2 7 0', 'p "" 3 7 0', "line 10: there is no player 3"),
        (EFG, 'p "" 2 7 0', 'p "" 2 8 0', "line 10: the information set 8 is new"),
        (EFG, 'p "" 2 7 0', 'p "" 1 1 0', "line 10: the game lacks perfect recall"),
        (EFG, 't "" 4 ""', 't "" 3 ""', "line 12: the outcome 3 was given other payoffs"),
        (EFG, '1 }\n    t "" 0\n  p', "1 }\n  p", "perfect recall"),
        (EFG, '{ 5, 1 }\n    t "" 0', "{ 5, 1 }", "expected another node, but the file ends"),
        (EFG + 't "" 0', "", "", "line 14: the tree is complete before 't'"),
        (DPOMDP, "stay go\n", "", "line 7: 'actions:' needs a line for each of the 2 agents, and has 1"),
        (DPOMDP, "go * :", "go :", "line 14: expected an action for each of the 2 agents"),
        (DPOMDP, "* light", "* lihgt", "line 21: .*did you mean 'light'"),
        (DPOMDP, "light : 0.5", "light : 0.4", "line 21: the row 'O: stay 0 : 1' sums to 0.8"),
        (DPOMDP, "\n3\n", "\n3000000000\n", "line 8: .* the limit is"),
        (DPOMDP, "ann bob", "1000000000", "line 1: .* the limit is 16"),
    ],
    ids=lambda given: "" if len(given) > 25 else None,
)
def test_a_mistake_is_named_with_its_line(text, old, new, message, tmp_path):
    with pytest.raises(om.InputError, match=message):
        read(text.replace(old, new), tmp_path)


def test_the_public_dectiger_is_the_built_in_one_and_every_public_game_reads(public_data):
    games = {
        path.stem: om.read_game(path)
        for path in public_data.glob("*/*")
        if path.suffix in (".efg", ".dpomdp")
    }
    for ours, theirs in zip(om.worlds.dectiger().rules(), games["dectiger"].rules(), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-6)
    assert om.plan(games["selten_horse"]).equilibrium_gap < 1e-9
    assert len(games) >= 11
