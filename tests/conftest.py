import os
from contextlib import contextmanager
from pathlib import Path

import jax
import pytest

from tests.oracles import SHAPES, TIGER, Reference, shape_id


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("OMLE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "pomdp").is_dir():
        pytest.skip("the public model files are absent: set OMLE_DATA to their folder")
    return folder


@pytest.fixture(params=SHAPES, ids=shape_id)
def reference(request):
    return Reference.random(request.param, seed=SHAPES.index(request.param))


@pytest.fixture(params=["float32", "float64"])
def tolerance(request):
    """Runs a test in each precision, and gives the error to allow."""
    with jax.enable_x64(request.param == "float64"):
        yield 1e-10 if request.param == "float64" else 2e-5


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture
def tiger_file(tmp_path):
    (tmp_path / "tiger.pomdp").write_text(TIGER)
    return tmp_path / "tiger.pomdp"


@pytest.fixture
def compilations():
    """A context whose list gains an entry for each program that XLA compiles."""

    @contextmanager
    def counted():
        compiled = []

        def listen(event, _, **details):
            if event.endswith("backend_compile_duration"):
                compiled.append(details)

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            jax.jit(lambda x: x + 1)(0)
            assert compiled.pop() is not None, "JAX no longer reports compilations"
            yield compiled
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return counted
