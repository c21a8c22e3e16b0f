import pytest

from omle_jax.experiments.provenance import Compiler
from omle_jax.kernels import build


def test_a_kernel_that_failed_to_build_is_not_recorded_as_used(monkeypatch):
    monkeypatch.setenv("CC", "false")
    monkeypatch.delenv("OMLE_JAX_KERNEL", raising=False)
    monkeypatch.setattr(build, "requested", set())
    assert Compiler.here().kernel
    with pytest.warns(UserWarning, match="could not be built"):
        build.is_loaded(build.Kernel("recursion", 125, "float32"))
    assert Compiler.here().as_variables()["OMLE_JAX_KERNEL"] == "0"
