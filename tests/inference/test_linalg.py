import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import omle_jax
from omle_jax.inference import linalg


@pytest.mark.parametrize(
    ("ours", "theirs"), [(linalg.svdvals, jnp.linalg.svdvals), (linalg.inverse, jnp.linalg.inv)]
)
def test_a_batch_has_the_usual_gradient_with_no_batched_call_to_lapack(ours, theirs, float64):
    matrices = np.random.default_rng(0).normal(size=(3, 2, 4, 4))
    found, expected = (
        jax.jit(jax.vmap(jax.value_and_grad(lambda x, f=f: jnp.sin(f(x)).sum()))) for f in (ours, theirs)
    )
    for one, other in zip(found(matrices), expected(matrices), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-8)
    if jax.default_backend() == "cpu":
        batched = r"lapack.*\(tensor<\d+x\d+x\d+x"
        assert re.search(batched, expected.lower(matrices).as_text())
        assert not re.search(batched, found.lower(matrices).as_text())


def test_no_search_factorises_in_another_way():
    package = Path(omle_jax.__file__).parent
    sources = "".join(
        path.read_text() for part in ("solvers", "agents") for path in (package / part).rglob("*.py")
    )
    assert set(re.findall(r"(?:jnp|jax\.\w+)\.linalg\.(\w+)", sources)) == {"norm"}
