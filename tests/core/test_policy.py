import json

import jax
import numpy as np
import pytest

import omle_jax as om

Policy = om.Policy


def actions_along(policy, observations, **start):
    memory, taken = policy.start(observations[0], **start), []
    for observation in observations[1:]:
        taken.append(policy.act(memory))
        memory = policy.update(memory, observation)
    return taken


def test_a_fixed_sequence_ignores_observations():
    assert actions_along(Policy.fixed([2, 0, 1]), [None, 5, None, 0]) == [2, 0, 1]


def test_a_reactive_policy_follows_the_last_observation():
    assert actions_along(Policy.reactive([1, 0], 4, missing=2), [None, 0, 1, None, 0]) == [2, 1, 0, 2]


def test_a_mixture_draws_one_policy_for_the_whole_episode():
    mixture = Policy.mixture([Policy.fixed([0, 0]), Policy.reactive([1, 2], 2)], weights=[1, 3])
    played = [
        tuple(actions_along(mixture, [0, 1, 0], key=key)) for key in jax.random.split(jax.random.key(0), 400)
    ]
    assert set(played) == {(0, 0), (1, 2)}
    assert played.count((1, 2)) / 400 == pytest.approx(0.75, abs=0.07)


def test_a_random_policy_needs_a_key_and_then_acts_repeatably():
    policy = Policy.uniform(50, 1)
    with pytest.raises(om.InputError, match="key="):
        policy.start(None)
    memory = policy.start(None, key=jax.random.key(1))
    assert isinstance(policy.act(memory), int)
    assert len({policy.act(memory) for _ in range(5)}) == 1


def test_misuse_is_refused():
    policy = Policy.reactive([0, 1], 1)
    with pytest.raises(om.InputError, match="observation must be"):
        policy.start(2)
    with pytest.raises(om.InputError, match="all 1 of its actions"):
        policy.act(policy.update(policy.start(0), 1))
    with pytest.raises(om.InputError, match="same horizon"):
        Policy.mixture([policy, Policy.uniform(2, 3)])
    with pytest.raises(om.InputError, match=r"sums to 0\.9"):
        Policy.reactive(np.array([[0.5, 0.4]]), 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: om.Policy.uniform(2, 1).start(key=0), "key must be one JAX key"),
        (lambda: om.worlds.random(2, 2, 2, 0, key=0), "key must be one JAX key"),
        (lambda: om.worlds.lock(2, 2, 0.5, key=0), "key must be one JAX key"),
        (lambda: om.Policy.mixture([om.Plan(None, 0, 0)]), "expected a Policy"),
        (lambda: om.Policy.fixed([0]).act("quiet"), "expected the memory"),
        (lambda: om.Policy.fixed([0]).update(1, om.Policy.fixed([0]).start()), "expected the memory"),
        (lambda: (rule := om.Policy.fixed([1])).act(rule.start(), mask=["1", "0"]), "entries of 0 or 1"),
        (lambda: (rule := om.Policy.fixed([2])).act(rule.start(), mask=[0, 1, 2]), "entries of 0 or 1"),
        (lambda: om.JointPolicy.independent([]), "a list of the players' policies"),
        (lambda: om.JointPolicy.independent(["a"]), "not a str"),
    ],
)
def test_an_argument_of_the_wrong_type_is_our_error(call, message):
    with pytest.raises(om.InputError, match=message):
        call()


def test_a_memory_may_be_kept_as_json_between_steps():
    policy = om.Policy.reactive([[0.5, 0.5, 0], [0, 0, 1]], 2)
    memory = policy.start(0, key=jax.random.key(0))
    stored = json.loads(json.dumps(memory))
    assert policy.act(stored) == policy.act(memory)
    assert policy.act(json.loads(json.dumps(policy.update(stored, 1)))) == 2


def test_a_value_has_a_gradient_in_a_reactive_table():
    model = om.POMDP.from_probs([1], [[[1]], [[1]]], [[0.25, 0.75]], state_reward=[[1], [3]])
    gradient = jax.grad(lambda table: om.value(model, om.Policy.reactive(table, 1)))(np.full((2, 2), 0.5))
    assert gradient @ np.array([-1, 1]) == pytest.approx([0.25 * 2, 0.75 * 2])
