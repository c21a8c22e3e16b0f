"""Against the real POPGym, bsuite, dm_env and MiniGrid."""

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.core.labels import OTHER, label_of
from omle_jax.envs.adapters import environment, make, make_bsuite
from omle_jax.experiments.config.worlds import Bsuite, TMaze

KEY = jax.random.key(0)
pytestmark = pytest.mark.filterwarnings("ignore:.*share an object")


def needs(package):
    return pytest.importorskip(package, reason=f"{package} is not installed")


def lengths(data):
    return set((np.asarray(data.actions) >= 0).sum(1).tolist())


def assert_horizon_is_exact(env, horizon):
    data = env.play(om.Policy.uniform(env.spec.actions, horizon + 5), 2, KEY)
    assert {env.spec.horizon} == lengths(data) == {horizon}
    assert np.all(data.terminated)


@pytest.mark.parametrize(
    ("name", "horizon"),
    [("FirstEasy", 51), ("FirstMedium", 415), ("PreviousEasy", 51), ("PreviousMedium", 103)],
)
def test_popgym_has_its_horizon(name, horizon):
    needs("popgym")
    assert_horizon_is_exact(environment(make(f"popgym-Repeat{name}-v0", {}), may_discover=True), horizon)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("ConcentrationEasy", "too many distinct"),
        ("PositionOnlyPendulumEasy", "action space must be discrete"),
    ],
)
def test_a_task_out_of_reach_is_refused(name, reason):
    needs("popgym")
    with pytest.raises(om.InputError, match=reason):
        environment(make(f"popgym-{name}-v0", {}), may_discover=True)


@pytest.mark.parametrize(
    ("name", "horizon", "is_open"),
    [
        ("memory_len/9", 11, True),
        ("deep_sea/5", 20, True),
        ("catch_noise/0", 9, True),
        ("discounting_chain/0", 100, True),
        ("bandit/0", 1, True),
        ("umbrella_length/3", 4, False),
    ],
)
def test_bsuite_has_its_horizon(name, horizon, is_open):
    env = environment(needs("bsuite").load_from_id(name), may_discover=True)
    assert env.spec.is_open == is_open
    assert_horizon_is_exact(env, horizon)


def test_a_probe_leaves_bsuite_and_its_records_alone(tmp_path):
    logged = needs("bsuite").load_and_record_to_csv("memory_len/0", str(tmp_path))
    environment(logged, may_discover=True)
    assert logged.bsuite_info() == {"total_perfect": 0, "total_regret": 0}
    assert not list(tmp_path.iterdir())


def test_a_policy_remembers_in_bsuite_both_played_and_live():
    needs("bsuite")
    raw = make_bsuite("memory_len/0", 0)
    policy = om.Policy.reactive({label_of([[1, 0, 1]]): 1, OTHER: 0}, 2)
    assert np.all(environment(raw, may_discover=True).play(policy, 20, KEY).rewards[:, -1] == 1)
    for _ in range(10):
        memory = policy.start(raw.reset())
        memory = policy.update(memory, raw.step(policy.act(memory)).observation)
        assert raw.step(policy.act(memory)).reward == 1


def test_a_config_seeds_bsuite():
    needs("bsuite")

    def cues(seed):
        env = Bsuite("memory_len/0").world(jax.random.key(seed)).env
        return [env.reset().observation[0, 2] for _ in range(30)]

    assert cues(0) == cues(0) != cues(1)
    with pytest.raises(om.InputError, match="did you mean 'deep_sea/0'"):
        make_bsuite("deepsea/0", 0)


def test_a_dm_env_of_ones_own_is_read_from_its_specs():
    dm_env = needs("dm_env")
    from dm_env import specs

    class Walk(dm_env.Environment):
        """Action -1 terminates, and the third step is truncated."""

        def action_spec(self):
            return specs.BoundedArray((), int, -1, 1)

        def observation_spec(self):
            return {"t": specs.DiscreteArray(4), "note": specs.StringArray(())}

        def reset(self):
            self.t = 0
            return dm_env.restart({"t": 0, "note": "go"})

        def step(self, action):
            self.t += 1
            make = (
                dm_env.termination if action < 0 else dm_env.truncation if self.t == 3 else dm_env.transition
            )
            return make(None, {"t": self.t, "note": "go"})

    env = environment(Walk())
    assert (env.spec.horizon, env.spec.observations) == (None, 4)
    for action, length, terminated in ("-1", 1, True), ("1", 3, False):
        data = env.play(om.Policy.fixed([action] * 5), 1, KEY)
        assert (lengths(data), data.terminated.tolist()) == ({length}, [terminated])
        assert not np.any(data.rewards)


def test_minigrid_is_played_and_run_live():
    needs("minigrid")
    raw, route = make("MiniGrid-Empty-5x5-v0", {}), [2, 2, 1, 2, 2]
    env = environment(raw, may_discover=True)
    data = env.play(om.Policy.fixed(route), 1, KEY)
    assert env.spec.horizon == 100 and data.terminated[0] and data.rewards[0, -1] > 0.9
    policy = om.Policy.reactive(dict(zip(data.names.observations, route, strict=False)) | {OTHER: 6}, 100)
    memory = policy.start(raw.reset(seed=1)[0])
    for action in route:
        assert policy.act(memory) == action
        memory = policy.update(memory, raw.step(action)[0])
    assert policy.act(memory) == 6
    assert environment(raw).play(om.Policy.fixed(route), 1, KEY).dimensions == 148


@pytest.mark.parametrize("length", [1, 4])
def test_the_t_maze_pays_one_for_memory_and_half_without(length):
    maze, horizon, *_ = TMaze(length).world(KEY)
    assert om.plan(maze, horizon).value == pytest.approx(1)
    guess, idle = ["forward"] * length + ["up"], ["back"] * horizon
    assert om.value(maze, om.Policy.fixed(guess)) == pytest.approx(0.5)
    assert om.value(maze, om.Policy.fixed(idle)) == pytest.approx(-horizon / length)


@pytest.mark.parametrize("code", [0, 17, 49])
def test_a_world_in_which_random_play_dies_at_once_gets_no_horizon(code):
    dm_env = needs("dm_env")

    class Lock(dm_env.Environment):
        def action_spec(self):
            return dm_env.specs.DiscreteArray(50)

        def observation_spec(self):
            return dm_env.specs.DiscreteArray(1)

        def reset(self):
            return dm_env.restart(0)

        def step(self, action):
            return (dm_env.transition if action == code else dm_env.termination)(0.0, 0)

    assert environment(Lock()).spec.horizon is None
