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


def scanned(policy, memory, observations, masks=None):
    def step(memory, inputs):
        action = policy.act(memory, mask=inputs[1])
        return policy.update(memory, inputs[0], action=action), action

    return jax.lax.scan(step, memory, (observations, masks))[1]


def test_a_traced_policy_acts_as_it_does_on_the_host():
    rng = np.random.default_rng(0)
    policy = Policy.mixture([Policy.reactive(rng.dirichlet(np.ones(3), 2), 5) for _ in range(2)])
    keys, seen = jax.random.split(jax.random.key(0), 20), rng.integers(-1, 2, (20, 6))

    def play(policy, key, seen):
        return scanned(policy, policy.start(seen[0], key=key), seen[1:])

    expected = [actions_along(policy, row, key=key) for row, key in zip(seen, keys, strict=True)]
    assert jax.jit(jax.vmap(play, (None, 0, 0)))(policy, keys, seen).tolist() == expected


def test_a_scan_takes_a_memory_from_the_host_and_masks_and_whole_number_labels():
    policy = Policy.reactive({"7": "5", "3": "9"}, 3)
    masks = np.array([[1, 1], [1, 1], [0, 1]])
    assert scanned(policy, policy.start(3), np.array([7, 7, 3]), masks).tolist() == [9, 5, 9]


def test_bad_traced_input_gives_no_action():
    rule = Policy.reactive([1, 0], 3)
    assert scanned(rule, rule.start(0), np.array([1, 2, 0])).tolist() == [1, 0, -1]
    assert scanned(rule, rule.start(0), np.zeros(4, int)).tolist() == [1, 1, 1, -1]
    assert jax.jit(lambda mask: rule.act(rule.start(0), mask=mask))(np.zeros(2)) == -1
    assert jax.jit(lambda policy: policy.act(policy.start()))(Policy.uniform(2, 1)) == -1


def test_a_traced_vector_with_gaps_finds_the_nearest_centre():
    rng = np.random.default_rng(0)
    centres, points = (
        rng.normal(size=(4, 3)),
        np.where(rng.random((30, 3)) < 0.4, np.nan, rng.normal(size=(30, 3))),
    )
    policy = Policy.reactive([0, 1, 2, 3], 1, missing=4).with_regions(centres)
    nearest = np.where(np.isnan(points).all(1), 4, np.nansum((points[:, None] - centres) ** 2, -1).argmin(1))
    assert (
        jax.jit(jax.vmap(lambda point: policy.act(policy.start(point))))(points).tolist() == nearest.tolist()
    )
    assert [policy.act(policy.start(point)) for point in points] == nearest.tolist()
