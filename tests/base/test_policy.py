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
