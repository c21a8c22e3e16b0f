import dataclasses
from collections import Counter

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.core import buffer
from omle_jax.core.buffer import Buffer, merge_identical


def drawn(seed, vectors=False):
    rng = np.random.default_rng(seed)
    seen = rng.choice([0.5, np.nan], (60, 3, 1)) if vectors else rng.integers(-1, 2, (60, 3))
    return om.Episodes.from_arrays(
        seen,
        rng.integers(1, size=(60, 2)),
        lengths=rng.integers(1, 3, 60),
        rewards=rng.choice([0, 0, 0, 0.25], (60, 2)),
        weights=rng.integers(3, size=60),
        terminated=rng.random(60) < 0.2,
    )


def counted(*batches):
    """By brute force, the total weight of each distinct episode."""
    totals = Counter()
    for data in map(jax.device_get, batches):
        for weight, *fields in zip(
            data.weights, data.observations, data.actions, data.rewards, data.terminated, strict=True
        ):
            totals[str([each.tolist() for each in fields])] += weight
    return +totals


@pytest.mark.parametrize("vectors", [False, True])
def test_a_buffer_holds_each_episode_once_with_the_longest_first(vectors):
    first, second, add = drawn(0, vectors), drawn(1, vectors), jax.jit(Buffer.add)
    filled = add(add(Buffer.empty(128, 2, 1 if vectors else None, float), first).settled(), second)
    assert counted(filled.episodes) == counted(first, second)
    assert counted(filled.recent_episodes) == counted(second)
    assert np.count_nonzero(filled.episodes.weights) == len(counted(first, second))
    assert np.all(np.diff(filled.episodes.lengths) <= 0)


def test_the_host_merges_alike():
    merged = merge_identical(data := drawn(2))
    assert counted(merged) == counted(data)
    assert len(merged) == len(counted(data))


def test_hashes_that_collide_mix_up_no_episodes(monkeypatch):
    monkeypatch.setattr(buffer, "_hashes", lambda fields: fields[0][:, 0] * 0)
    filled = jax.jit(lambda data: Buffer.empty(64, 2, None, float).add(data))(data := drawn(3))
    assert counted(filled.episodes) == counted(data)


def test_a_buffer_that_is_too_small_says_so():
    size, add = len(counted(data := drawn(4))), jax.jit(Buffer.add)
    assert not add(Buffer.empty(size, 2, None, float), data).has_overflowed
    assert add(add(Buffer.empty(size - 1, 2, None, float), data), data[:1]).has_overflowed


def test_a_weight_goes_on_growing_past_the_last_digit_of_float32():
    add, copies = jax.jit(Buffer.add), om.Episodes.from_arrays(np.zeros((65, 2)), rewards=np.zeros((65, 1)))
    full = add(
        Buffer.empty(4, 1, None, float), dataclasses.replace(copies, weights=2.0**24 * (np.arange(65) == 0))
    )
    assert (
        add(full, dataclasses.replace(copies, weights=1.0 * (np.arange(65) > 0))).episodes.weights[0]
        == 2**24 + 64
    )
