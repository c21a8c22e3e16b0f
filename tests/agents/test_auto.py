import json

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents.auto import Hidden
from omle_jax.agents.records import Round
from omle_jax.envs.adapters import environment, make, make_bsuite
from omle_jax.solvers.fitting.growth import Growth

KEY = jax.random.key(0)
MAZE = om.worlds.tmaze(4)


def played(learner, world, episodes):
    while learner.episodes < episodes:
        learner.tell(om.simulate(world, *learner.ask(), jax.random.key(learner.episodes)))
    return learner


def started(**settings):
    labels = {"actions": MAZE.names.actions, "observations": MAZE.names.observations}
    return om.Learner.start(**labels, horizon=5, key=KEY, growth=0.3, **settings)


@pytest.mark.parametrize(
    ("package", "world", "episodes", "least"),
    [
        ("popgym", lambda: make("popgym-RepeatFirstEasy-v0", {}), 30, 0.95),
        ("popgym", lambda: make("popgym-RepeatPreviousEasy-v0", {}), 100, 0.9),
        ("bsuite", lambda: make_bsuite("memory_len/9", 0), 100, 0.95),
        ("bsuite", lambda: make_bsuite("deep_sea/5", 0), 400, 0.95),
        ("minigrid", lambda: make("MiniGrid-Empty-5x5-v0", {}), 100, 0.9),
    ],
)
def test_a_benchmark_is_solved_with_no_states_and_few_compilations(
    package, world, episodes, least, compilations
):
    pytest.importorskip(package)
    with compilations() as compiled:
        run = om.learn(env := world(), episodes=episodes, key=KEY)
    assert len(compiled) < 16
    assert environment(env, may_discover=True).play(run.policy, 20, KEY).rewards.sum() / 20 >= least
    assert sum(each.episodes for each in run.history) == episodes
    assert run.mixture.horizon == run.policy.horizon


@pytest.mark.optimised
def test_hints_that_must_be_added_up_get_hidden_states_whose_plan_has_played(tiger_file, monkeypatch):
    tiger, grown_from, grow = om.read_pomdp(tiger_file), [], Growth.__call__

    def noted(growth, cues):
        grown_from.append(growth.all.weights.sum())
        return grow(growth, cues)

    monkeypatch.setattr(Growth, "__call__", noted)
    run = om.learn(tiger, states="auto", horizon=8, episodes=1000, key=KEY, growth=0.3)
    assert 500 <= grown_from[-1] < 1000
    best, least = om.plan(tiger, 8).value, -8
    assert run.model.states == 2
    assert om.value(tiger, run.policy) > least + 0.7 * (best - least)


@pytest.mark.parametrize(
    ("episodes", "mean_return", "is_kept"),
    [(40, 0.5, True), (40, 0.48, True), (40, 0.1, False), (2, 1, False)],
)
def test_new_hidden_states_must_hold_their_own_in_play(episodes, mean_return, is_kept):
    learner, policy = started(), om.Policy.uniform(MAZE.actions, 5)
    learner.tell(om.simulate(MAZE, policy, 200, KEY))
    rounds = (40, 0.5), (40, -5), (episodes, mean_return)  # the second is of a plan that was dropped
    learner.history, learner.turns = tuple(Round(*each, *[0] * 6) for each in rounds), ("hidden",) * 3
    learner.former, learner.hidden = Hidden(policy, 50, None, 0, 1), Hidden(policy, 200, None, 2)
    assert learner._proven() is (learner.hidden if is_kept else learner.former)


def test_it_hopes_for_a_state_that_only_a_detour_shows():
    """Asking costs a step and seems to lead nowhere, but its answer tells which of two guesses will pay."""
    moves, (left, right, told_left, told_right, won, lost) = np.zeros((3, 6, 6)), range(6)
    moves[0, [left, right, told_left, told_right], [told_left, told_right, left, right]] = 1
    moves[1:, [told_left, told_right], lost] = moves[:, won, won] = moves[:, lost, lost] = 1
    moves[1, [left, right], [won, lost]] = moves[2, [left, right], [lost, won]] = 1
    world = om.POMDP.from_probs(
        [0.5, 0.5, 0, 0, 0, 0], moves, np.eye(5)[[0, 0, 1, 2, 3, 4]], reward=np.eye(5)[3], discount=1
    )
    run = om.learn(world, states="auto", horizon=10, episodes=120, key=KEY)
    assert om.value(world, run.policy) == pytest.approx(om.plan(world, 10).value)


def test_a_saved_learner_goes_on_as_it_would_have(tmp_path, command):
    (learner := played(started(), MAZE, 30)).ask()
    om.save(learner, path := tmp_path / "learner.safetensors")
    runs = [played(each, MAZE, 60).result() for each in (learner, om.load(path))]
    np.testing.assert_equal(*(np.array(run.history) for run in runs))
    assert om.value(MAZE, runs[0].policy) == om.value(MAZE, runs[1].policy)
    assert json.loads(command("inspect", path, "--json").stdout)["states"] == "auto"


def test_a_refused_batch_changes_nothing():
    learner = played(started(), MAZE, 4)
    asked = learner.ask()
    with pytest.raises(om.InputError, match="the horizon is 5"):
        learner.tell(
            om.Episodes.from_arrays(np.zeros((1, 8), int), np.zeros((1, 7), int), rewards=np.ones((1, 7)))
        )
    assert (learner.episodes, learner.ask()) == (4, asked)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"alpha": 0.3}, "alpha"),
        ({"learner": "oom_ucb"}, "the learner 'oom_ucb'"),
        ({"beta": "wilks"}, "beta"),
    ],
)
def test_a_setting_that_needs_a_size_is_refused(settings, cause):
    with pytest.raises(om.InputError, match=f"{cause} .*needs states="):
        started(states="auto", **settings)


def test_a_config_finds_its_states_and_its_folder_runs_again(command):
    words = (
        "lock",
        "env={name: tmaze, length: 3}",
        "learner.states=auto",
        "episodes=100",
        "--out",
        "o",
        "--json",
    )
    first = json.loads(command("run", *words).stdout)
    again = json.loads(command("run", "o/config.yaml", "--out", "o", "--json").stdout)
    assert first["runs"] == again["runs"]
    assert first["runs"][0]["final_value"] == pytest.approx(1)


@pytest.mark.parametrize("stationary", [None, True])
def test_the_step_is_read_unless_the_tables_are_to_be_tied(stationary):
    learner = om.Learner.start(
        actions=2, observations=1, horizon=3, key=KEY, stationary=stationary, learner="greedy"
    )
    taken = np.random.default_rng(0).integers(2, size=(60, 3))
    learner.tell(om.Episodes.from_arrays(np.zeros((60, 4), int), taken, rewards=1.0 * (taken == [0, 0, 1])))
    run = learner.result()
    assert run.model.stationary == run.settings.stationary == bool(stationary)


def test_policies_that_outgrow_their_room_are_dropped_and_the_command_goes_on(command, monkeypatch):
    monkeypatch.setattr("omle_jax.agents.auto._MOST_POLICY_BYTES", 10_000)
    words = (
        "lock",
        "env={name: tmaze, length: 3}",
        "learner.states=auto",
        "episodes=20",
        "--out",
        "o",
        "--json",
    )
    assert np.isfinite(json.loads(command("run", *words).stdout)["runs"][0]["regret"])
    with pytest.raises(om.InputError, match="too large to keep"):
        assert om.load("o/seed-0/run.safetensors").mixture


def test_a_cliff_does_not_scare_it_off_a_path_that_has_always_been_safe():
    run = om.learn(env := make("CliffWalking-v1", {}), horizon=30, episodes=150, key=KEY)
    assert environment(env).play(run.policy, 1, KEY).rewards.sum() == -13
