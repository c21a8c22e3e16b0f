import csv
import itertools

import equinox as eqx
import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.games.solving import equilibrium
from tests.game_oracles import GAME_SHAPES, HORIZON, TinyGame

KEY = jax.random.key(0)


@pytest.fixture(params=["unrolled", "by graphs"])
def either_way(request, monkeypatch, float64):
    if request.param == "by graphs":
        monkeypatch.setattr(equilibrium, "is_short", lambda *_: False)


def reactive_draws(tiny, count, rng):
    def one(actions, observations):
        table = np.eye(actions)[rng.integers(actions, size=observations)]
        return om.Policy.reactive(table, HORIZON, missing=int(rng.integers(actions)), discount=tiny.discount)

    profiles = [list(map(one, tiny.actions, tiny.observations)) for _ in range(count)]
    return om.JointPolicy.mixture(profiles, rng.random(count))


@pytest.mark.parametrize("shape", GAME_SHAPES)
def test_the_coarse_gap_equals_brute_force(shape, either_way):
    tiny = TinyGame.random(shape, 0)
    policy = reactive_draws(tiny, 2, np.random.default_rng(1))
    assert om.equilibrium_gap(tiny.game(), policy, "cce") == pytest.approx(tiny.gap(policy, False), abs=1e-9)


def test_a_player_learns_only_from_what_it_is_told_to_play(either_way):
    tiny = TinyGame.random("three", 2)
    a, b = (om.Policy.fixed(actions, discount=tiny.discount) for actions in ([0, 1], [1, 0]))
    draws = om.JointPolicy(
        ((a, b),) * 3, np.array([[0, 0, 1], [0, 1, 0], [1, 1, 1]]), np.array([0.5, 0.2, 0.3])
    )
    repeated = om.JointPolicy.mixture(list(map(draws.members, draws.profiles)), draws.weights)
    gaps = {notion: om.equilibrium_gap(tiny.game(), repeated, notion) for notion in ("nash", "ce", "cce")}
    assert gaps["ce"] == pytest.approx(tiny.gap(draws, True))
    assert gaps["nash"] == pytest.approx(tiny.gap(draws.uncorrelated(), False))
    assert gaps["ce"] > gaps["cce"] + 0.01


@pytest.mark.parametrize(
    ("shape", "notion"), [("uneven, by step and action", "nash"), ("three", "ce"), ("three", "cce")]
)
def test_a_planned_equilibrium_has_no_gap_by_brute_force(shape, notion, either_way):
    tiny = TinyGame.random(shape, 3)
    found = om.plan(tiny.game(), HORIZON, tiny.discount, equilibrium=notion, seconds=None)
    assert tiny.gap(found.policy, notion == "ce") < 1e-6
    assert found.equilibrium_gap < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_a_team_gets_the_best_of_all_its_pure_policies(seed, float64):
    tiny = TinyGame.random("three", seed, "common")
    best = max(tiny.values(rules)[0] for rules in itertools.product(*map(tiny.pure_rules, range(3))))
    found = om.plan(tiny.game(), HORIZON, tiny.discount)
    assert (found.value, found.upper_bound) == pytest.approx((best, best))


def test_both_ways_give_a_zero_sum_game_one_value(monkeypatch, float64):
    game = TinyGame.random("two", 4, "opposed").game()
    by_program = om.plan(game, 3)
    monkeypatch.setattr(equilibrium, "is_short", lambda *_: False)
    assert om.plan(game, 3, seconds=None).value == pytest.approx(by_program.value, abs=1e-6)
    assert om.equilibrium_gap(game, by_program.policy) < 1e-6


def test_the_published_values_are_met(public_data, float64):
    with open(public_data / "game_values.csv", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["horizon"] != "4"]
    for row in rows:
        found = om.plan(om.read_game(public_data / row["file"]), int(row["horizon"] or 0) or None, discount=1)
        assert (found.value, found.upper_bound) == pytest.approx([float(row["value"])] * 2, abs=1e-5), row
    assert len(rows) >= 13


@pytest.mark.parametrize("shape", ["two", "uneven, by step and action"])
def test_play_earns_the_values_and_has_the_joint_likelihood(shape):
    tiny = TinyGame.random(shape, 5)
    game, policy = tiny.game(), reactive_draws(tiny, 3, np.random.default_rng(0))
    plays = om.simulate(game, policy, 40_000, KEY)
    returns = np.einsum("nhp,h->np", plays.rewards, tiny.discount ** np.arange(HORIZON))
    if not tiny.by_action:
        returns += np.column_stack(
            [own[seen] for own, seen in zip(tiny.given["reward"], plays.observations[:, 0].T, strict=True)]
        )
    assert returns.mean(0) == pytest.approx(om.value(game, policy), abs=0.04)
    rival = TinyGame.random(shape, 6).game()
    assert (
        om.log_likelihood(game, plays.joint[:500]).sum() > om.log_likelihood(rival, plays.joint[:500]).sum()
    )


def test_values_have_gradients_in_the_tables(float64):
    tiny = TinyGame.random("two", 7)
    game, policy = tiny.game(), reactive_draws(tiny, 1, np.random.default_rng(0))
    gradient = eqx.filter_jit(eqx.filter_grad(lambda game: om.value(game, policy)[1]))(game)

    def nudged(by):
        logits = np.array(game.joint.logits.emission)
        logits[0, 1] += by
        return om.value(eqx.tree_at(lambda game: game.joint.logits.emission, game, logits), policy)[1]

    assert gradient.joint.logits.emission[0, 1] == pytest.approx(
        (nudged(1e-6) - nudged(-1e-6)) / 2e-6, abs=1e-7
    )


def test_only_the_joint_observation_needs_to_reveal():
    """Each player sees a fair coin, and the state is whether the coins agree."""
    emission = np.array([np.eye(2), 1 - np.eye(2)]) / 2
    game = om.POMG.from_probs([0.5, 0.5], np.full((2, 2, 2, 2), 0.5), emission)
    assert om.revealing(game) == pytest.approx(0.5**0.5)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"transition": np.eye(2)}, "an action axis for each player"),
        ({"emission": np.full((2, 4), 0.25)}, r"emission must have shape \[2, O1, O2\]"),
        ({"reward": [[0, 1]]}, "each of the 2 players"),
        ({"state_reward": np.zeros((2, 2, 2))}, r"state_reward must have shape \[2, 2, 2, 2\]"),
        ({"reward": [[0, 1], [0, np.nan]]}, r"reward\[1\]\[1\] is nan"),
    ],
)
def test_wrong_tables_are_named(changed, message):
    with pytest.raises(om.InputError, match=message):
        om.POMG.from_probs(**TinyGame.random("two", 0).given | changed)


def test_wrong_policies_are_named():
    game, policy = om.worlds.dectiger(), om.Policy.uniform(3, 2)
    for wrong, message in [
        (policy, "a JointPolicy, or a list"),
        ([policy], "policies for 1"),
        ([policy, om.Policy.uniform(3, 3)], "needs the horizon 2"),
        ([policy, om.Policy.fixed(["listen", "shout"])], "no action 'shout'"),
    ]:
        with pytest.raises(om.InputError, match=message):
            om.value(game, wrong)


def matrix_game(first, second):
    shape = np.shape(first)
    paid = np.array([first, second], float)[..., None]
    return om.POMG.from_probs([1.0], np.ones((*shape, 1, 1)), np.ones((1, 1, 1)), state_reward=paid)


def test_one_huge_payoff_does_not_make_a_dilemma_look_like_teamwork():
    dilemma = np.array([[3, 0, -1e8], [5, 1, -1e8], [-1e8, -1e8, -1e8]])
    found = om.plan(matrix_game(dilemma, dilemma.T), 1)
    assert found.values == pytest.approx((1, 1))


@pytest.mark.parametrize("notion", ["nash", "ce"])
def test_an_offset_does_not_make_a_game_look_constant_sum(notion):
    game = matrix_game(1e6 + np.array([[3, 0], [0, 1]]), 1e6 + np.array([[0, 1], [2, 0]]))
    found = om.plan(game, 1, equilibrium=notion)
    assert np.array(found.values) - 1e6 == pytest.approx([3 / 4, 2 / 3], abs=1e-4)


def test_a_reward_that_float32_would_lose_is_refused():
    with pytest.raises(om.InputError, match="the limit is 1e"):
        matrix_game([[1e39]], [[0]])


def test_what_would_drop_the_players_rewards_refuses_a_game(tmp_path):
    game = matrix_game([[1]], [[2]])
    for call in (lambda g: om.write_pomdp(g, tmp_path / "x"), om.to_gymnasium, om.PSR.from_pomdp):
        with pytest.raises(om.InputError, match=r"one agent, not a POMG.*game\.joint"):
            call(game)
    with pytest.raises(om.InputError, match="close over them"):
        eqx.filter_jit(om.value)(game, [om.Policy.uniform(1, 2)] * 2)
