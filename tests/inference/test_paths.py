import jax
import numpy as np

import omle_jax as om
from omle_jax.inference.chunks import expected_counts
from omle_jax.inference.paths import sampled_counts
from omle_jax.inference.tables import tables_of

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


def test_whole_paths_are_drawn_at_their_posterior_probabilities():
    """With tables for each step, one episode's counts spell out its path."""
    start, emission = np.array([0.6, 0.4]), np.array([[0.9, 0.1], [0.3, 0.7]])
    moves = np.array([[[0.7, 0.3], [0.2, 0.8]], [[0.1, 0.9], [0.6, 0.4]]])
    tables = om.POMDP.from_probs(start, moves[:, None], [emission] * 3, stationary=False).tables()
    data, keys = om.Episodes.from_lists([[0, 1, 1]]), jax.random.split(jax.random.key(0), COPIES)
    steps = jax.jit(jax.vmap(sampled_counts, (None, None, 0)))(tables, data, keys).transition[:, :, 0]
    paths = np.einsum("nij,njk->nijk", steps[:, 0], steps[:, 1])
    np.testing.assert_allclose(paths.max((1, 2, 3)), 1, rtol=1e-5)
    joint = np.einsum(
        "i,i,ij,j,jk,k->ijk", start, emission[:, 0], moves[0], emission[:, 1], moves[1], emission[:, 1]
    )
    np.testing.assert_allclose(paths.mean(0), joint / joint.sum(), atol=0.03)
