import jax
import numpy as np

import omle_jax as om
from omle_jax.base.tables import tables_of
from omle_jax.inference.chunks import expected_counts
from omle_jax.inference.paths import sampled_counts

COPIES = 4000


def test_drawn_states_use_each_entry_as_often_as_expected(reference):
    seen, taken, paid = zip(*reference.episodes(8), strict=True)
    weights = COPIES * np.array([1, 0, 1, 0.50001, 1, 1, 2, 1])
    data = om.Episodes.from_lists(seen, taken, rewards=paid, weights=weights)
    tables = tables_of(reference.model())
    drawn = jax.jit(sampled_counts)(tables, data, jax.random.key(0))
    expected = jax.jit(expected_counts)(tables, data, data.weights)[1]
    for ours, mean in zip(jax.tree.leaves(drawn), jax.tree.leaves(expected), strict=True):
        assert np.all(np.abs(ours - mean) <= 6 * np.sqrt(mean) + 0.01)
        np.testing.assert_allclose(ours.sum(), mean.sum(), rtol=1e-4)
