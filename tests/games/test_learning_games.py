import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.experiments.training import Training
from omle_jax.games.forms.seats import Seat
from omle_jax.games.learning.codebook import UNSEEN, Codebook
from omle_jax.games.learning.counts import LeafCounts
from omle_jax.games.learning.joint_estimate import explored
from omle_jax.games.solving.strategic import as_strategies, values
from tests.game_oracles import TinyGame, random_strategies

KEY = jax.random.key(0)
KUHN = om.from_openspiel("kuhn_poker")


def test_kuhn_poker_is_learned_where_greedy_play_fails():
    gaps = {
        learner: om.equilibrium_gap(
            KUHN, om.learn(KUHN, episodes=2000, key=KEY, growth=0.3, learner=learner).policy
        )
        for learner in ("omle_eq", "greedy")
    }
    assert gaps["omle_eq"] < 0.06 < gaps["greedy"]


@pytest.mark.parametrize("player", [0, 1])
def test_one_player_holds_its_value_against_best_responses(player):
    run = om.learn(KUHN, episodes=3000, key=KEY, learner="omle_adversary", player=player, growth=0.2)
    for policy in (run.policies[-1], run.policy):
        assert -om.best_response(KUHN, policy, 1 - player).value > (2 * player - 1) / 18 - 0.04


def test_an_opponent_of_the_users_own_sees_only_the_learners_policy():
    shown = []

    def always_bets(policy):
        shown.append(set(policy.table))
        return [KUHN.strategy(1, dict.fromkeys(KUHN.tree.menus[1].infosets, "Bet"))]

    run = om.learn(KUHN, episodes=30, key=KEY, learner="omle_adversary", opponent=always_bets)
    assert shown == [set(KUHN.tree.menus[0].infosets)] * len(run.history)


@pytest.mark.parametrize("best", [0, 1])
def test_a_leaf_never_seen_is_not_recommended_over_one_that_pays_the_top(best, tmp_path):
    leaves = ['t "" 1 "" { 5 1 }', 't "" 2 "" { 0 2 }'][:: 1 - 2 * best]
    (tmp_path / "x.efg").write_text(" ".join(['EFG 2 R "" { "A" "B" } p "" 1 1 "" { "l" "r" } 0', *leaves]))
    game = om.read_game(tmp_path / "x.efg")
    runs = [om.learn(game, episodes=10, key=jax.random.key(seed)) for seed in range(4)]
    assert [om.value(game, run.policy)[0] for run in runs] == [5] * 4


def test_a_trees_optimistic_values_bound_the_true_ones():
    game, rng = om.from_openspiel("first_sealed_auction(max_value=4)"), np.random.default_rng(0)
    uniform = om.JointPolicy.independent([game.strategy(player) for player in (0, 1)])
    blank, slack = LeafCounts.before_play(game.tree, (game.payoffs.min(), game.payoffs.max()), 3.0), []
    for episodes in (10, 300, 100_000):
        counts = blank.told(om.simulate(game, uniform, episodes, KEY))
        optimistic = counts.outlook([0, 1], uniform, episodes, KEY).strategic
        policies = [om.JointPolicy.independent(random_strategies(game, rng)) for _ in range(10)]
        slack.append(
            [values(optimistic, as_strategies(optimistic, each)) - om.value(game, each) for each in policies]
        )
    assert np.min(slack) > 0
    assert np.max(slack[-1]) < 0.1


def test_a_learner_of_a_tree_that_is_saved_goes_on_as_if_it_were_not(tmp_path):
    settings = {"learner": "omle_eq", "growth": 0.5, "reward_range": None, "equilibrium": "ce"}
    training, runs = Training.of(KUHN, 60, KEY, **settings), []
    while training.learner.episodes < 20:
        training.play_round()
    training.learner.ask()
    om.save(training.learner, tmp_path / "learner.safetensors")
    for each in (
        training,
        Training(training.env, om.load(tmp_path / "learner.safetensors"), 60, training.key),
    ):
        while each.run is None:
            each.play_round()
        runs.append(each.run)
    om.save(runs[1], tmp_path / "run.safetensors")
    assert om.load(tmp_path / "run.safetensors").policy.of(0).table == runs[0].policy.of(0).table
    assert runs[0].history[1:] == runs[1].history[1:]


def test_codes_are_exact_until_they_run_out_and_then_keep_the_mean():
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=500)
    rewards = np.where(
        actions[:, None], rng.normal(size=(500, 2)), rng.normal(size=(5, 2))[np.arange(500) % 5]
    )
    book, first = Codebook.empty(2, 2, (-9, 9)).coded(actions[:8], rewards[:8])
    book, later = book.coded(actions[8:], rewards[8:])
    decoded = book.expected()[actions, np.append(first, later)]
    assert decoded[actions == 0] == pytest.approx(rewards[actions == 0])
    assert decoded.mean(0) == pytest.approx(rewards.mean(0))
    assert later.max() == UNSEEN - 1
    assert (book.optimistic()[:, UNSEEN] == 9).all()


def test_the_code_of_an_ended_episode_pays_nothing_however_wide_the_range():
    rewards = np.append(np.arange(1, 40), 0.01)[:, None] * 1.0
    book, codes = Codebook.empty(1, 1, (-1e9, 1e9)).coded(np.zeros(40, int), rewards)
    assert len(set(codes)) == UNSEEN - 1
    assert book.expected()[0, 0] == 0


def test_multistep_exploration_turns_all_players_uniform_at_once():
    game = om.POMG.from_probs([1.0], np.ones((50, 50, 1, 1)), np.ones((1, 1, 1)))
    steady = om.JointPolicy.independent([om.Policy.fixed([49, 49, 49])] * 2)
    taken = om.simulate(
        game, explored(steady, [Seat("", 50, 1)] * 2, om.explorers.AfterPrefix(2)), 3000, KEY
    ).actions
    assert (taken == 49).mean(0) == pytest.approx(np.repeat([[2 / 3], [1 / 3], [0]], 2, axis=1), abs=0.05)
    assert np.mean((taken[..., 0] == 49) != (taken[..., 1] == 49)) < 0.05


def team_lock():
    """Only the joint actions (1, 0) and then (0, 1) lead to a reward. A cheap one tempts the team away."""
    transition = np.zeros((2, 2, 3, 3))
    transition[..., 2] = 1
    transition[1, 0, 0] = [0, 1, 0]
    emission = np.eye(4)[:3].reshape(3, 2, 2)
    paid = np.zeros((2, 2, 3))
    paid[0, 0, 0], paid[0, 1, 1] = 0.3, 1
    return om.POMG.from_probs([1, 0, 0], transition, emission, state_reward=[paid, paid])


def test_uniform_play_recovers_a_small_games_rewards():
    run = om.learn(game := team_lock(), horizon=2, episodes=300, key=KEY, learner="uniform", growth=9)
    assert om.value(game, run.policy) == pytest.approx([1, 1])
    assert om.value(run.model, run.policy) == pytest.approx([1, 1], abs=0.05)


def test_optimism_finds_what_needs_both_players_to_change(tmp_path):
    run = om.learn(game := team_lock(), horizon=2, episodes=80, key=KEY, growth=0.15)
    assert om.value(game, run.policy) == pytest.approx([1, 1])
    om.save(run, tmp_path / "run.safetensors")
    assert om.value(om.load(tmp_path / "run.safetensors").model, run.policy) == pytest.approx(
        [1, 1], abs=0.02
    )


@pytest.mark.slow
@pytest.mark.optimised
def test_a_team_learns_to_open_a_door_together():
    game = om.worlds.dectiger()  # about one seed in ten settles for 2.455
    runs = (om.learn(game, horizon=3, episodes=5000, key=jax.random.key(seed)) for seed in range(3))
    assert any(om.value(game, run.policy) == pytest.approx(5.1908, abs=1e-3) for run in runs)


def test_a_zero_sum_game_with_hidden_states_is_learned_against_an_adversary():
    game = TinyGame.random("two", 4, "opposed").game()
    run = om.learn(
        game, horizon=2, episodes=1000, key=KEY, growth=1, learner="omle_adversary", m=2, alpha=0.3
    )
    assert om.equilibrium_gap(game, run.policy) < 0.1


@pytest.mark.parametrize(
    ("world", "settings", "message"),
    [
        (KUHN, {"horizon": 3}, "a game tree takes no horizon"),
        (KUHN, {"learner": "oom_ucb"}, "not a learner of games"),
        (KUHN, {"learner": "omle_adversary", "player": 2}, "player must be a whole number from 0 to 1"),
        (KUHN, {"equilibrium": "nsah"}, "did you mean 'nash'"),
        (om.worlds.riverswim(), {"learner": "omle_eq"}, "this world has one agent"),
    ],
)
def test_settings_that_do_not_fit_the_world_are_refused(world, settings, message):
    with pytest.raises(om.InputError, match=message):
        om.learn(world, episodes=5, key=KEY, **settings)
