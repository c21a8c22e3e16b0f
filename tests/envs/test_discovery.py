import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import omle_jax as om
from omle_jax.core.labels import OTHER, label_of, shortened
from omle_jax.envs.adapters import environment
from omle_jax.envs.walker import Walker

KEY = jax.random.key(0)


class Counter(gymnasium.Env):
    """It shows a function of the step and its generator, and pays the action."""

    action_space, max_steps = spaces.Discrete(3), 3

    def __init__(self, space, show):
        self.observation_space, self.show = space, show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.show(0, self.np_random), {}

    def step(self, action):
        self.t += 1
        return self.show(self.t, self.np_random), action, False, self.t == 3, {}


def thirds():
    return Counter(spaces.Box(0, 1, (1,)), lambda t, rng: np.float32([t / 3]))


def test_a_label_does_not_depend_on_how_the_numbers_are_held():
    values = [[-0.0, 1 / 3], [1, 0.1]]
    held = values, np.array(values), np.float32(values), jnp.array(values)
    assert set(map(label_of, held)) == {"((0, 0.33333334), (1, 0.1))"}
    assert label_of({"b": np.uint8([1]), "a": np.int64(2)}) == label_of({"a": 2.0, "b": [True]})
    assert label_of(np.zeros((1, 2))) != label_of(np.zeros((2, 1)))


def test_long_labels_stay_apart_in_print():
    labels = [label_of(row) for row in np.eye(100)]
    assert len(set(map(shortened, labels))) == 100
    with pytest.raises(om.InputError, match="has no observation") as refusal:
        om.Policy.reactive(dict.fromkeys(labels, 0), 1).start(np.zeros(100))
    assert len(str(refusal.value)) < 200


def test_values_that_recur_are_symbols_only_on_request():
    assert environment(thirds()).spec.dimensions == 1
    spec = environment(thirds(), may_discover=True).spec
    assert (spec.is_open, spec.dimensions, spec.horizon) == (True, None, 3)


@pytest.mark.parametrize(("rest", "paid"), [({}, [1, 0, 1]), ({OTHER: 2}, [1, 2, 1])])
def test_a_policy_is_played_by_its_own_labels(rest, paid):
    policy = om.Policy.reactive({"never": 2, label_of([2 / 3]): 1, "(0,)": 1} | rest, 3)
    data = environment(thirds(), may_discover=True).play(policy, 1, KEY)
    assert data.rewards.tolist() == [paid]
    seen = [data.names.observations[at] for at in data.observations[0].tolist()]
    assert seen == [label_of([t / 3]) for t in range(4)]


def test_an_unknown_observation_is_the_other_one_everywhere():
    policy = om.Policy.reactive({1: 1, 7: 0, OTHER: 2}, 3)
    shown = 1, 0, np.ones(3), "new", None
    assert [policy.act(policy.start(each)) for each in shown] == [1, 2, 2, 2, 0]
    assert jax.vmap(lambda x: policy.act(policy.start(x)))(jnp.array([1, 0, -1])).tolist() == [1, 2, 0]
    env = environment(Counter(spaces.Discrete(4), lambda t, rng: t), may_discover=True)
    assert not env.spec.is_open
    assert env.play(policy, 1, KEY).rewards.tolist() == [[2, 1, 2]]


def test_a_policy_without_labels_is_refused():
    with pytest.raises(om.InputError, match="the policy needs them too"):
        environment(thirds(), may_discover=True).play(om.Policy.reactive([0, 1], 3), 1, KEY)


def test_values_that_do_not_recur_are_vectors_or_refused():
    drawn_once = Counter(spaces.Box(0, 1, (2,)), lambda t, rng: rng.random(2) * (t < 2))
    assert environment(drawn_once, may_discover=True).spec.dimensions == 2
    image = Counter(spaces.Box(0, 255, (9, 9), np.uint8), lambda t, rng: rng.integers(255, size=(9, 9)))
    with pytest.raises(om.InputError, match="too many distinct observations"):
        environment(image, may_discover=True)


@pytest.mark.parametrize("is_box", [False, True])
def test_text_needs_no_wrapper(is_box):
    part = spaces.Box(0, 3, ()) if is_box else spaces.Discrete(4)
    raw = Counter(spaces.Dict(t=part, mission=spaces.Text(5)), lambda t, rng: {"t": t, "mission": "go"})
    env, policy = environment(raw), om.Policy.reactive([2, 1, 0, 0], 3)
    policy = policy.with_regions(np.arange(4)[:, None]) if is_box else policy.named(env.spec.names)
    assert env.play(policy, 1, KEY).rewards.tolist() == [[2, 1, 0]]
    assert policy.act(policy.start({"t": 1, "mission": "go"})) == 1


class PureThirds:
    """In the manner of gymnax, which hides an episode's last observation."""

    def action_space(self, params):
        return spaces.Discrete(3)

    def observation_space(self, params):
        return spaces.Box(0, 1, (1,))

    def reset(self, key, params):
        return jnp.zeros(1), jnp.int32(0)

    def step(self, key, t, action, params):
        return (t[None] + 1) % 3 / 3, t + 1, action, t == 2, {}


def test_a_functional_environment_has_symbols_too():
    policy = om.Policy.reactive({"(0,)": 1, OTHER: 2}, 5)
    data = environment(PureThirds(), may_discover=True).play(policy, 1, KEY)
    assert (data.rewards.tolist(), data.observations.tolist()) == ([[1, 2, 2]], [[0, 1, 2, -1]])
    assert data.terminated.all()


def test_a_walker_draws_as_the_live_policy_does():
    rules = om.Policy.reactive([[0.2, 0, 0.8], [0, 1, 0]], 9), om.Policy.uniform(3, 9)
    for policy in om.Policy.mixture(rules), om.Controller.random(3, 3, 2, KEY).policy_graph():
        walker = Walker(policy := jax.device_get(policy))
        for seed, seen in enumerate(np.random.default_rng(0).integers(-1, 2, (20, 9)).tolist()):
            memory = policy.start_from(seen[0], seed)
            walker.start(seen[0], seed)
            for each in seen[1:]:
                assert walker.act() == policy.act(memory)
                walker.update(walker.act(), each)
                memory = policy.update(memory, each)
