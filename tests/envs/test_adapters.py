import dataclasses
import sys
from typing import NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import omle_jax as om
from omle_jax.core.labels import label_of
from omle_jax.envs.adapters import environment, make
from omle_jax.envs.spaces import Space

KEY = jax.random.key(0)
CODE = (6, 5, 7)


class Lock(gymnasium.Env):
    """A wrong digit ends the episode, and the last right one pays 2. The first digit may not be 5."""

    action_space = spaces.Discrete(3, start=5)
    observation_space = spaces.Tuple((spaces.Discrete(4, start=-1), spaces.Discrete(1)))
    episodes = 0

    def reset(self, *, seed=None, options=None):
        self.episodes, self.depth = self.episodes + 1, 0
        return (-1, 0), {"action_mask": np.array([0, 1, 1], np.int8)}

    def step(self, action):
        assert self.action_space.contains(action) and (self.depth, action) != (0, 5)
        right = action == CODE[self.depth]
        self.depth += right
        return (self.depth - 1, 0), 2.0 * (self.depth == 3), not right or self.depth == 3, False, {}


@pytest.mark.slow
def test_a_lock_known_only_as_a_simulator_is_opened_in_its_own_terms(tmp_path):
    env = Lock()
    run = om.learn(env, states=3, horizon=3, episodes=60, key=KEY)
    assert env.episodes == sum(played.episodes for played in run.history) == 60
    assert om.value(run.model, run.policy) == pytest.approx(2, abs=0.01)
    assert run.model.names.states[-1] == "(end)"

    om.save(run, tmp_path / "run")
    loaded = om.load(tmp_path / "run")
    np.testing.assert_array_equal(loaded.history, run.history)
    policy, (seen, info), taken = loaded.policy, env.reset(), []
    memory = policy.start(seen)
    for _ in CODE:
        taken.append(policy.act(memory, mask=info.get("action_mask")))
        seen, *_, info = env.step(taken[-1])
        memory = policy.update(memory, seen)
    assert tuple(taken) == CODE


def test_truncation_is_not_termination():
    data = environment(gymnasium.wrappers.TimeLimit(Lock(), 2)).play(om.Policy.fixed(["6", "5", "7"]), 2, KEY)
    assert (data.lengths.tolist(), data.terminated.tolist()) == ([2, 2], [False, False])


def test_a_time_limit_is_the_default_horizon():
    unregistered = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.wrappers.TimeLimit(Lock(), 2))
    ours = make("omle_jax.gym:omle_jax/RiverSwim-v0", {"horizon": 3})
    envs = Lock(), unregistered, make("FrozenLake-v1", {}), ours
    assert [environment(env).spec.horizon for env in envs] == [None, 2, 100, 3]


class Masked(gymnasium.Wrapper):
    """In the manner of sb3-contrib's ActionMasker."""

    def action_masks(self):
        return np.array([False, False, True, False])


def test_a_mask_is_found_between_wrappers():
    lake = gymnasium.wrappers.RecordEpisodeStatistics(Masked(make("FrozenLake-v1", {"is_slippery": False})))
    assert environment(lake).play(om.Policy.fixed([0, 0]), 1, KEY).observations.tolist() == [[0, 1, 2]]


def test_a_mask_for_each_part_of_an_action_is_not_taken_for_one_of_the_whole():
    lake = Masked(make("FrozenLake-v1", {}))
    lake.action_space = spaces.MultiDiscrete([2, 2])
    with pytest.raises(om.InputError, match="needs a Discrete action space"):
        environment(lake).play(om.Policy.uniform(4, 1), 1, KEY)


def test_a_choice_of_spaces_is_not_taken_for_a_tuple():
    with pytest.raises(om.InputError, match="not OneOf"):
        Space(spaces.OneOf([spaces.Discrete(5), spaces.Discrete(5)]), "action")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("FrozenLake-v1", {"max_episode_steps": 0}),
        ("omle_jax.gym:omle_jax/Tiger-v0", {"render_mode": "human"}),
    ],
)
def test_a_wrong_option_is_an_input_error(name, options):
    with pytest.raises(om.InputError, match=f"cannot make '{name}'.*{next(iter(options))}"):
        make(name, options)


def test_a_missing_extra_is_installed_from_the_clone(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    with pytest.raises(om.InputError, match=r"pip install 'omle-jax\[openspiel\]'"):
        om.from_openspiel("kuhn_poker")


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([2, 3], start=[1, 0]),
        spaces.MultiBinary(3),
        spaces.Dict(b=spaces.Discrete(2), a=spaces.Tuple((spaces.Discrete(2), spaces.MultiBinary(2)))),
    ],
)
def test_spaces_are_numbered_one_to_one(space):
    numbered = Space(space, "observation")
    values = [numbered.value(position) for position in range(numbered.count)]
    assert all(map(space.contains, values))
    assert [numbered.position(value) for value in values] == list(range(numbered.count))
    space.seed(0)
    assert {label_of(space.sample()) for _ in range(300)} == set(numbered.labels)


def test_continuous_actions_are_refused():
    with pytest.raises(om.InputError, match="action space must be discrete"):
        om.learn(gymnasium.make("Pendulum-v1"), states=2, episodes=1, key=KEY)


class PureCoin:
    """In the manner of gymnax: action 1 ends the episode half the time, and every step pays the parameter."""

    default_params = 0.5

    def __init__(self, flags):
        self.flags = flags

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Discrete(9, start=1)

    def reset(self, key, params):
        return jnp.int32(1), jnp.int32(1)

    def step(self, key, state, action, params):
        done = (action == 1) & jax.random.bernoulli(key)
        after = jnp.where(done, 1, state + 1)
        if self.flags == 1:
            return after, after, params, done, {}
        return after, after, params, done, False, {"final_observation": state + 1}


@pytest.mark.parametrize(("flags", "last"), [(1, -1), (2, 2)])
def test_a_functional_environment_is_played_without_its_automatic_reset(flags, last):
    data = jax.device_get(environment(PureCoin(flags), 3.0).play(om.Policy.fixed([0, 1, 0]), 500, KEY))
    assert data.terminated.mean() == pytest.approx(0.5, abs=0.07)
    assert np.unique(data.observations[data.terminated], axis=0).tolist() == [[0, 1, last, -1]]
    assert np.unique(data.observations[~data.terminated], axis=0).tolist() == [[0, 1, 2, 3]]
    np.testing.assert_array_equal(data.rewards.sum(1), 3 * data.lengths)


def test_a_functional_environment_traces_in_its_parameters():
    env = PureCoin(2)
    assert jax.tree.structure(environment(env, 1.0)) == jax.tree.structure(environment(env, 2.0))
    paid = jax.jit(jax.vmap(lambda pay: environment(env, pay).play(om.Policy.fixed([0, 0]), 3, KEY).rewards))
    assert paid(jnp.array([1.0, 2.0])).sum((1, 2)).tolist() == [6, 12]


class Limit(NamedTuple):
    max_steps_in_episode: int


class TimedCoin(PureCoin):
    """As before gymnax 1, the one flag also rises at the time limit."""

    def step(self, key, state, action, params):
        after, _, reward, done, info = super().step(key, state, action, 0.0)
        return after, after, reward, done | (state >= params.max_steps_in_episode), info


def test_the_time_limit_of_an_older_gymnax_is_not_termination():
    data = jax.device_get(environment(TimedCoin(1), Limit(2)).play(om.Policy.fixed([1, 0]), 128, KEY))
    assert set(zip(data.lengths.tolist(), data.terminated.tolist(), strict=True)) == {(1, True), (2, False)}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["Lock", "RiverSwim", "Tiger", "TMaze", "Random"])
def test_our_worlds_pass_the_checker(name):
    env = gymnasium.make(f"omle_jax.gym:omle_jax/{name}-v0", render_mode=None).unwrapped
    check_env(env)
    assert env.observation_space.contains(env.reset(seed=0)[0])


def test_an_exposed_model_pays_its_value(tiger_file):
    tiger = om.read_pomdp(tiger_file)
    env, policy = om.to_gymnasium(tiger, 3), om.Policy.reactive([2, 1, 0], 3)
    paid = np.asarray(environment(env).play(policy, 3000, KEY).rewards).sum(1)
    expected = float(om.value(tiger, om.Policy.reactive([2, 1], 3, missing=0, discount=1)))
    assert paid.mean() == pytest.approx(expected, abs=4 * paid.std() / np.sqrt(len(paid)))


def test_a_class_or_an_older_interface_is_refused():
    class Older(Lock):
        def step(self, action):
            return (0, 0), 0.0, True, {}

    with pytest.raises(om.InputError, match="make one first"):
        environment(Lock)
    with pytest.raises(om.InputError, match=r"step must return \(observation, reward, terminated"):
        environment(Older()).play(om.Policy.fixed(["6"]), 1, KEY)


class Guarded:
    """Only action 2 is allowed, and a step pays its action."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict(observation=spaces.Discrete(1), action_mask=spaces.MultiBinary(3))

    def reset(self, seed=None):
        return {"observation": 0, "action_mask": np.array([0, 0, 1], np.int8)}, {}

    def step(self, action):
        return self.reset()[0], action, False, False, {}


class PureGuarded:
    def action_space(self, params):
        return Guarded.action_space

    def observation_space(self, params):
        return Guarded.observation_space

    def reset(self, key, params):
        return Guarded().reset()

    def step(self, key, state, action, params):
        return Guarded().reset()[0], state, action, False, False, {}


@pytest.mark.parametrize("env", [Guarded(), PureGuarded()])
def test_a_mask_in_a_dict_observation_is_obeyed(env):
    assert environment(env).play(om.Policy.fixed([0, 1]), 1, KEY).rewards.tolist() == [[2, 2]]


@pytest.mark.parametrize("name", ["_max_episode_steps", "max_episode_length", "max_steps"])
def test_the_smallest_time_limit_binds(name):
    setattr(env := Lock(), name, 4)
    limited = gymnasium.wrappers.TimeLimit
    envs = env, limited(env, 9), limited(limited(env, 2), 9), limited(limited(env, 9), 3)
    assert [environment(each).spec.horizon for each in envs] == [4, 4, 2, 3]


def test_a_placeholder_of_gymnax_is_no_horizon():
    def params(default):
        return dataclasses.make_dataclass("EnvParams", [("max_steps_in_episode", int, default)])

    (base := params(1)).__module__ = "gymnax.environments.environment"
    inheriting = dataclasses.make_dataclass("Own", [], bases=(base,))
    given = inheriting(), params(1000)(), inheriting(7), params(1)(), params(100)(1000)
    assert [environment(PureCoin(2), each).spec.horizon for each in given] == [None, None, 7, 1, 1000]


def test_a_part_that_is_neither_numbers_nor_text_is_refused():
    env = Lock()
    env.observation_space = spaces.Dict(
        image=spaces.Box(0, 1, (2,)), cards=spaces.Sequence(spaces.Discrete(2))
    )
    with pytest.raises(om.InputError, match="holds a Sequence"):
        environment(env)
