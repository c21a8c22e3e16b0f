import equinox as eqx
import jax
import numpy as np
import pytest

import omle_jax as om
from tests.differences import differences, of_logits
from tests.oracles import Reference


@pytest.mark.parametrize("m", [1, 3])
def test_sigma_equals_that_of_the_matrix_written_out(reference, m, tolerance):
    assert om.revealing(reference.model(), m) == pytest.approx(reference.revealing(m), abs=tolerance)


@pytest.mark.parametrize("m", [1, 3])
def test_gradients_equal_finite_differences(m, float64):
    model = Reference.random((False, "by action", "state"), zeros=False).model()
    flat, function = of_logits(model, lambda model: om.revealing(model, m))
    np.testing.assert_allclose(
        jax.vmap(jax.grad(function))(flat[None])[0], differences(function, flat), atol=1e-7
    )


@pytest.mark.parametrize("emission", [np.eye(3), np.full((3, 3), 1 / 3), np.eye(2)[[0, 1, 1]]])
def test_gradients_are_finite_where_singular_values_coincide_or_vanish(emission):
    model = om.POMDP.from_probs(np.eye(3)[0], np.full((2, 3, 3), 1 / 3), emission)
    gradient = eqx.filter_grad(lambda model: om.revealing(model, 3))(model)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


@pytest.mark.parametrize("name", ["tiger.95", "cheese.95", "4x3.95", "paint.95"])
def test_public_files_agree_with_the_recursion_on_gram_matrices(public_data, name, float64):
    model = om.read_pomdp(public_data / "pomdp" / f"{name}.pomdp")
    tables = list(zip(np.asarray(model.transition), np.asarray(model.emission), strict=True))
    gram = np.ones((model.states, model.states))
    for m in (1, 2, 3):
        gram = sum(moves @ (shows @ shows.T * gram) @ moves.T for moves, shows in tables)
        assert float(om.revealing(model, m)) ** 2 == pytest.approx(np.linalg.eigvalsh(gram)[0], abs=1e-12)
