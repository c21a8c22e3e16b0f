"""The loop as pure functions."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents.schedule import Schedule

KEY = jax.random.key(0)
ALPHA, BETA, EPISODES = 0.5, 2.0, 150
LOCK = om.worlds.lock(4, 2, ALPHA, KEY)
SIMULATOR = om.to_gymnasium(LOCK)


def shapes(tree):
    return jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype, getattr(leaf, "weak_type", False)), tree)


def test_select_and_update_open_a_lock_and_every_chosen_model_is_in_the_set(compilations):
    agent = om.Agent.of(LOCK, episodes=EPISODES, alpha=ALPHA, beta=BETA, growth=0.1)
    first = state = agent.init(KEY)
    batches, multipliers = [], []
    with compilations() as compiled:
        while state.episodes < EPISODES:
            state, policy, info = agent.select(state, (keys := state.keys())[0])
            info = om.Round(*(each.item() for each in info))
            if batches:
                model = agent.confidence_set(state).model(state.estimate.chosen)
                chosen, true = (
                    sum(np.sum(np.asarray(om.log_likelihood(each, data))) for data in batches)
                    for each in (model, LOCK)
                )
                assert info.log_likelihood - chosen == pytest.approx(info.gap, abs=2e-3)
                assert info.log_likelihood >= true - 0.1
                assert 0 <= info.gap <= BETA
                assert np.linalg.svd(model.emission, compute_uv=False).min() == pytest.approx(
                    info.revealing, abs=1e-5
                )
                assert info.revealing >= ALPHA - 0.001
                assert info.optimistic_value == pytest.approx(float(om.value(model, policy)), abs=1e-5)
                multipliers.append(info.multiplier)
            batches.append(om.simulate(LOCK, policy, int(info.episodes), keys[1]))
            state = agent.update(state, batches[-1], keys[2])
            assert shapes(state) == shapes(first)
        assert om.value(LOCK, agent.recommend(state)) == pytest.approx(1)
    assert state.episodes == sum(map(len, batches)) == EPISODES
    assert max(multipliers) > 0
    names = [program["fun_name"] for program in compiled]
    assert (names.count("jit(_refit)"), names.count("jit(_select)")) == (
        1,
        2,
    )  # the uniform round has its own


HIDDEN = om.POMDP.from_probs([1, 0], [np.eye(2), 1 - np.eye(2)], np.eye(2), state_reward=[[0, 1], [2, 0]])


def test_a_users_scan_of_select_and_update_learns_a_bandit():
    bandit = om.POMDP.from_probs([1], np.ones((2, 1, 1)), [[1]], state_reward=[[-1], [3]])
    agent = om.Agent.of(bandit, horizon=1, episodes=24, learner="greedy")

    def one_round(state, key):
        state, policy, info = agent.select(state, key)
        return agent.update(state, om.simulate(bandit, policy, 8, key), key), info

    state, infos = jax.lax.scan(one_round, jax.jit(agent.init)(KEY), jax.random.split(KEY, 3))
    assert state.episodes == 24
    np.testing.assert_allclose(infos.optimistic_value, [np.nan, 3, 3], rtol=1e-5)
    np.testing.assert_allclose(agent.model(state).state_reward, bandit.state_reward, rtol=1e-5)


def test_more_episodes_than_there_is_room_for_are_refused():
    agent = om.Agent.of(HIDDEN, horizon=12, episodes=10, learner="uniform")
    with pytest.raises(om.InputError, match="no room"):
        agent.update(agent.init(KEY), om.simulate(HIDDEN, om.Policy.uniform(2, 12), 500, KEY), KEY)


def always_the_second(confidence, task, key):
    return confidence.choice(om.Policy.fixed([1] * task.horizon, discount=task.discount))


def test_a_learner_of_the_users_own_parts_runs_in_learn_and_is_saved(tmp_path):
    chex.clear_trace_counter()
    selector = chex.assert_max_traces(always_the_second, n=1)
    own = om.Algorithm(selector, lambda evidence: evidence.episodes / 2, lambda policy: policy.smoothed(0.5))
    run = om.learn(HIDDEN, horizon=1, episodes=64, key=KEY, learner=own, growth=1)
    assert [(each.episodes, each.beta) for each in run.history[1:]] == [(16, 8), (32, 16)]
    om.save(run, tmp_path / "run.safetensors")
    for each in (run, om.load(tmp_path / "run.safetensors")):
        assert [om.value(HIDDEN, policy) for policy in each.policies] == [1, 2, 2]
        assert [om.value(HIDDEN, policy) for policy in each.played] == [1, 1.5, 1.5]

    learner = om.Learner.start(
        actions=2, observations=2, states=2, horizon=1, key=KEY, learner=om.Algorithm(always_the_second)
    )
    om.save(learner, tmp_path / "learner.safetensors")
    with pytest.raises(om.InputError, match="learner=Algorithm"):
        om.load(tmp_path / "learner.safetensors")
    loaded = om.load(tmp_path / "learner.safetensors", learner=om.Algorithm(always_the_second))
    assert loaded.agent.algorithm.selector is always_the_second


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"selector": lambda confidence, task, key: om.Policy.fixed([0])}, "must return confidence.choice"),
        ({"selector": lambda confidence, *_: confidence.choice(om.Policy.fixed([0]))}, "the horizon 4"),
        ({"selector": om.selectors.Greedy}, r"make one, as Greedy\(...\)"),
        ({"selector": om.selectors.Uniform(), "radius": lambda evidence: jnp.ones(2)}, "one number"),
        ({"explorer": 0.1}, "must be a function"),
    ],
)
def test_a_part_that_breaks_its_protocol_is_named(parts, message):
    with pytest.raises(om.InputError, match=message):
        om.Agent.of(LOCK, episodes=10, learner=om.Algorithm(**parts)).init(KEY)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda key: om.learn(LOCK, episodes=5, key=key), "use Agent.of and train"),
        (
            lambda key: om.Learner.start(actions=2, observations=2, states=2, horizon=1, key=key),
            "use Agent.of",
        ),
        (
            lambda key: om.Agent.of(LOCK, episodes=5, discount=jax.random.uniform(key)),
            "discount cannot be traced",
        ),
        (lambda key: om.train(om.Agent.of(LOCK, episodes=5), SIMULATOR, key), "cannot be traced"),
    ],
)
def test_what_cannot_be_traced_says_so(call, message):
    with pytest.raises(om.InputError, match=message):
        jax.jit(call)(KEY)


@pytest.mark.parametrize("growth", [0, 0.003, 0.07, 1, 50])
@pytest.mark.parametrize("episodes", [1, 37, 1000, 10**5])
def test_no_run_has_more_rounds_than_the_bound(growth, episodes):
    schedule, played, rounds = Schedule(growth), 0, 0
    while growth and played < episodes:
        played, rounds = played + int(schedule.later_round(played, True)), rounds + 1
    assert (rounds or episodes) <= schedule.most_rounds(episodes, True) <= 2 * (rounds or episodes) + 2


AGENT = om.Agent.of(LOCK, episodes=40, learner="uniform")
BLIND = om.Policy.uniform(2, 4)
STACK = jax.tree.map(lambda leaf: jnp.stack([leaf] * 2), BLIND)


def played_with_other_rewards():
    world = LOCK.with_rewards(reward=LOCK.reward - 1)
    return om.simulate(world, om.Policy.uniform(LOCK.actions, LOCK.horizon), 8, KEY)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda: AGENT.select(KEY, KEY), "expected the state"),
        (lambda: AGENT.recommend(jax.eval_shape(jax.vmap(AGENT.init), KEY[None])), "stack of states"),
        (lambda: AGENT.update(AGENT.init(KEY), played_with_other_rewards(), KEY), "other rewards"),
        (lambda: om.value(LOCK, STACK), "stack of policies"),
        (lambda: om.plan(LOCK, beliefs=np.eye(3)), "beliefs must be a whole number"),
        (lambda: om.explorers.EpsilonGreedy(1.5), "epsilon must be"),
        (lambda: om.radii.Fixed(-1.0), "beta must be"),
        (lambda: om.radii.Wilks(2.0), "delta must"),
    ],
)
def test_a_common_slip_is_named(slip, message):
    with pytest.raises(om.InputError, match=message):
        slip()


def test_the_policy_of_a_failed_run_takes_no_action():
    failed = BLIND.smoothed(np.nan)
    memory = BLIND.start(0, key=KEY)
    assert jax.jit(om.Policy.act)(failed, memory) == -1
    assert np.isnan(jax.jit(lambda key: om.simulate(LOCK, failed, 2, key).rewards)(KEY)).all()
    for play in (lambda: failed.act(memory), lambda: om.simulate(LOCK, failed, 2, KEY)):
        with pytest.raises(om.InputError, match="NaN"):
            play()
