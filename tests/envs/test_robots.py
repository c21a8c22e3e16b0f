import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.experiments.config.worlds import RockSample


def assert_alike(one, other, *fields):
    for field in ("start", "emission", "state_reward", "discount", *fields):
        np.testing.assert_allclose(getattr(one, field), getattr(other, field), atol=1e-5, err_msg=field)


def test_rocksample_is_the_public_file(public_data):
    public = om.read_pomdp(public_data / "pomdpx" / "rocksample_7_8.pomdpx")
    assert (public.states, public.actions, public.observations, public.first_emission) == (
        12_800,
        13,
        2,
        None,
    )
    assert_alike(om.worlds.rocksample(7, 8), public, "arrivals", "arrival_probs")


@pytest.mark.slow
def test_tag_is_the_public_file_but_for_its_four_irregular_states(public_data):
    own, public = om.worlds.tag(), om.read_pomdp(public_data / "pomdp" / "tagavoid.pomdp")
    assert_alike(own, public)
    errors = np.abs(np.subtract(own.transition, public.transition)).max((0, 2))
    assert np.flatnonzero(errors > 1e-4).tolist() == [589, 773, 834, 837]
    for move in range(4):
        policy = om.Policy.reactive([move] * 29 + [4], 20)
        np.testing.assert_allclose(om.value(own, policy), om.value(public, policy), atol=0.02)


def test_one_rock_underfoot_is_checked_and_sampled_if_good():
    world = om.worlds.rocksample(1, 1, jax.random.key(0))
    assert om.plan(world, 3).value == pytest.approx(0.95 * 10 + 0.5 * 0.95**2 * 10)


def test_sizes_that_cannot_be_built_or_learned_are_refused():
    with pytest.raises(om.InputError, match="needs a key"):
        om.worlds.rocksample(3, 2)
    with pytest.raises(om.InputError, match="the limit"):
        om.worlds.rocksample(20, 30, jax.random.key(0))
    with pytest.raises(om.InputError, match="12,800 states, too many to learn"):
        RockSample(size=7, rocks=8).world(jax.random.key(0))


def test_rocksample_is_written_and_read_back(tmp_path):
    om.write_pomdp(world := om.worlds.rocksample(7, 8), tmp_path / "rocks.pomdp")
    assert_alike(world, om.read_pomdp(tmp_path / "rocks.pomdp"), "arrivals", "arrival_probs")
