"""Learning a discounted world that has no horizon."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents import endless
from omle_jax.agents.recommendation import Recommender, Tried
from omle_jax.inference.tables import policy_for

KEY = jax.random.key(0)
BANDIT = (
    "discount: 0.5\nstates: 1\nactions: 2\nobservations: 1\nT: *\nidentity\nO: *\nuniform\nR: 1:*:*:* 1\n"
)


@pytest.mark.parametrize(("discount", "steps"), [(0, 8), (0.5, 8), (0.9, 16), (0.95, 32), (0.999, 64)])
def test_the_effective_horizon_follows_from_the_discount(discount, steps):
    assert endless.effective_horizon(discount) == steps


@pytest.mark.parametrize(("played", "arms"), [(0, [0]), (1, [1]), (2, [0, 1])])
def test_a_tie_goes_to_the_action_that_was_taken(played, arms):
    bandit = om.POMDP.from_probs([1], [[[1]]] * 3, [[1]], state_reward=[[1], [1], [0.9]])
    policy = policy_for(om.Policy.fixed([played] * 2, discount=0.9), bandit.tables())
    tried = jax.tree.map(lambda leaf: leaf[None], Tried(policy, jnp.int32(9)))
    policy = endless.recommend(bandit, 0.9, tried, Recommender())
    assert policy.horizon is None
    assert policy.act(policy.start(0)) in arms


def test_a_long_episode_is_refused_and_padding_is_cut_off():
    data = om.Episodes.from_lists(
        [[0] * 5, [0] * 3], [[0] * 4, [0] * 2], rewards=[[1] * 4, [1] * 2], terminated=[True, True]
    )
    with pytest.raises(om.InputError, match="episodes of 3 actions, and these have up to 4"):
        endless.cut_off(data, 3)
    cut = endless.cut_off(data[1], 3)
    assert (cut.horizon, cut.lengths.tolist(), cut.terminated.tolist()) == (3, [2], [True])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discount": 1}, "horizon=.*or a discount below 1"),
        ({"discount": 2}, "discount"),
        ({"stationary": False}, "each step needs horizon="),
        ({"init": om.KrausPSR.of(2, 3, 2)}, "PSR needs horizon="),
    ],
)
def test_what_needs_a_horizon_says_so(settings, message):
    with pytest.raises(om.InputError, match=message):
        om.learn(om.worlds.tiger(0.3), episodes=5, key=KEY, **{"discount": 0.9} | settings)


def test_agents_and_games_need_a_horizon():
    with pytest.raises(om.InputError, match="give horizon=16 and then call plan"):
        om.Agent.of(om.worlds.riverswim(), episodes=5, discount=0.9)
    with pytest.raises(om.InputError, match="a game needs horizon="):
        om.learn(om.worlds.dectiger(), episodes=5, key=KEY, discount=0.9)


def test_the_command_scores_like_with_like_and_resumes(command):
    Path("bandit.pomdp").write_text(BANDIT)
    words = "run", "bandit.pomdp", "learner=uniform", "learner.growth=1", "episodes=12", "--out", "out"
    facts = json.loads(command(*words, "--json").stdout)
    (run,), of_episode = facts["runs"], 2 - 0.5**7
    assert [facts["optimal_value"], run["final_value"]] == pytest.approx([2, 2], abs=1e-3)
    assert [run["cut_off"], run["cut_off_optimum"]] == pytest.approx([8, of_episode])
    assert [run["mixture_value"], run["regret"]] == pytest.approx([of_episode / 2, 6 * of_episode])
    saved = om.load("out/seed-0/run.safetensors")
    assert saved.settings.is_endless
    assert (saved.policy.horizon, saved.mixture.horizon) == (None, 8)
    assert "cut off after 8 actions" in command(*words).stdout
    assert "or a discount below 1" in command(*words[:-2], "discount=1").stderr


@pytest.mark.slow
def test_a_learner_takes_a_log_with_an_end_and_stays_endless_when_saved(tmp_path):
    """Staying pays 1 for ever, which is worth 10. Leaving pays 3 and ends the episode."""
    learner = om.Learner.start(
        actions=["stay", "leave"], observations=1, states=1, discount=0.9, learner="greedy", key=KEY
    )

    def log(steps):
        return om.Episodes.from_lists(
            [[0] * (steps + 1), [0] * 3],
            [["stay"] * steps, ["stay", "leave"]],
            rewards=[[1] * steps, [1, 3]],
            terminated=[False, True],
        )

    with pytest.raises(om.InputError, match="episodes of 16 actions"):
        learner.tell(log(20))
    assert learner.episodes == 0
    learner.tell(log(16))
    om.save(learner, tmp_path / "learner.safetensors")
    run, again = learner.result(), om.load(tmp_path / "learner.safetensors").result()
    assert (learner.ask().policy.horizon, again.policy.horizon) == (16, None)
    assert om.value(run.model, run.policy) == pytest.approx(10, rel=1e-2)
    assert np.array_equal(run.policy.action_probs, again.policy.action_probs)


def test_a_sweep_learns_a_simulator_without_a_time_limit(command):
    gymnasium = pytest.importorskip("gymnasium")

    class Bandit(gymnasium.Env):
        action_space, observation_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            return 0, float(action), False, False, {}

    gymnasium.register("EndlessBandit-v0", Bandit)
    Path("sweep.yaml").write_text(
        "env: {name: gymnasium, id: EndlessBandit-v0}\nlearner: {name: uniform, growth: 1}\nepisodes: 8\n"
        "sweep: {discount: [0.5, 1]}"
    )
    facts = json.loads(command("sweep", "sweep.yaml", "--out", "out", "--json").stdout)
    assert facts["runs"][0]["final_value"] == pytest.approx(2, rel=2e-3)
    assert "or a discount below 1" in facts["failures"][0]["error"]
    assert "episodes cut off" in Path("out/report.md").read_text()
