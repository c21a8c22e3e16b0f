import itertools

import jax
import numpy as np
import pytest

import omle_jax as om

KEY = jax.random.key(0)


def test_exactly_one_code_opens_the_lock():
    lock = om.worlds.lock(3, 2, 0.3, KEY)
    values = sorted(
        float(om.value(lock, om.Policy.fixed(code))) for code in itertools.product(range(2), repeat=3)
    )
    assert values == [0] * 7 + [1]
    assert om.revealing(lock) == pytest.approx(0.3)


@pytest.mark.parametrize(("length", "every"), [(4, 2), (6, 3), (5, 3)])
def test_a_multistep_lock_reveals_in_its_steps_and_no_fewer(length, every):
    lock = om.worlds.multistep_lock(length, 2, every, KEY)
    assert [om.revealing(lock, m) for m in (every - 1, every)] == pytest.approx([0, 1], abs=1e-5)
    assert om.value(lock, om.Policy.uniform(2, length)) == pytest.approx(2**-length)


def test_the_code_follows_the_key():
    codes = {om.worlds.lock(7, 3, 0.3, jax.random.key(seed)).transition.tobytes() for seed in (0, 1, 2, 0)}
    assert len(codes) == 3


def test_always_swimming_right_has_its_known_value():
    assert om.value(om.worlds.riverswim(), om.Policy.fixed([1] * 39)) == pytest.approx(11.38796, abs=1e-4)


@pytest.mark.parametrize("alpha", [0.2, 0.7, 1.0])
def test_a_random_world_is_revealing(alpha):
    emission = om.worlds.random(4, 2, 5, alpha, KEY).emission
    assert np.linalg.svd(emission, compute_uv=False)[-1] >= alpha - 1e-6


def test_impossible_worlds_are_refused():
    with pytest.raises(om.InputError, match="observations=4"):
        om.worlds.random(4, 2, 3, 0.1, KEY)
    with pytest.raises(om.InputError, match="limit"):
        om.worlds.random(10**6, 2, 3, 0, KEY)


@pytest.mark.parametrize(
    "build",
    [
        lambda number, key: om.worlds.lock(4, 3, number, key),
        lambda number, key: om.worlds.multistep_lock(4, 3, 2, key),
        lambda number, key: om.worlds.gaussian_lock(4, 3, number, key),
        lambda number, key: om.worlds.tiger(number),
        lambda number, key: om.worlds.random(3, 2, 4, number, key),
        lambda number, key: om.worlds.random_game(2, 3, 2, 2, number, key),
    ],
)
def test_a_key_gives_one_world_however_it_is_built(build):
    numbers, keys = np.array([0.1, 0.4]), jax.random.split(KEY)
    second = jax.tree.map(lambda stack: np.asarray(stack)[1], jax.jit(jax.vmap(build))(numbers, keys))
    with jax.enable_x64():
        precise = build(0.4, keys[1])
    assert {leaf.dtype.name for leaf in jax.tree.leaves(precise)} == {"float64", "bool"}
    for world in (build(0.4, keys[1]), precise):
        jax.tree.map(lambda *both: np.testing.assert_allclose(*both, atol=1e-5), second, world)
