import numpy as np
import pytest
from scipy import stats

from omle_jax.experiments.estimates import interquartile_mean


def trimmed(values, axis=0):
    return stats.trim_mean(values, 0.25, axis)


@pytest.mark.parametrize("seeds", [2, 5, 12, 31, 500])
def test_the_interquartile_mean_and_its_interval_are_scipys(seeds):
    samples = np.random.default_rng(seeds).lognormal(size=(seeds, 2))
    centre, *ends = found = interquartile_mean(samples)
    assert centre == pytest.approx(trimmed(samples))
    for column, (low, high) in zip(samples.T, np.transpose(ends), strict=True):
        resampled = stats.bootstrap(
            (column,), trimmed, n_resamples=20_000, method="percentile", random_state=0
        )
        means = resampled.bootstrap_distribution
        for end, share in ((low, 0.025), (high, 0.975)):  # by rank, as few seeds give few distinct means
            assert np.mean(means < end - 1e-9) - 0.008 <= share <= np.mean(means <= end + 1e-9) + 0.008
    assert interquartile_mean(samples[::-1, 0]) == pytest.approx(found[:, 0])


def test_one_seed_is_its_own_mean():
    assert interquartile_mean(np.array([3.0])).tolist() == [3, 3, 3]
