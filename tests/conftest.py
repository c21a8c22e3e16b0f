import gc
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import jax
import pytest
from typer.testing import CliRunner

from omle_jax.cli.app import app
from omle_jax.experiments.process import xla_flags
from tests.oracles import SHAPES, TIGER, Reference, shape_id

# Compilation is most of the suite's time. Loops that stay rolled run a little slower, so users go without.
os.environ.setdefault(
    "XLA_FLAGS", f"{xla_flags()} --xla_backend_extra_options=xla_cpu_disable_loop_unrolling"
)
jax.config.update("jax_traceback_in_locations_limit", 0)  # which only a profiler of XLA reads
gc.set_threshold(100_000)  # tracing makes millions of objects, and little garbage
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores Ctrl-C


@pytest.fixture(scope="session", autouse=True)
def children(tmp_path_factory):
    """Processes that tests start share compiled programs, and keep them out of the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "true")
        yield


@pytest.fixture(autouse=True)
def optimisation(request):
    """Unoptimised programs compile three times as fast, and most tests run them only once."""
    jax.config.update("jax_disable_most_optimizations", not request.node.get_closest_marker("optimised"))


@pytest.fixture(autouse=True)
def mappings():
    """Linux kills a process with 65,530 memory mappings, which the suite's compiled programs would reach."""
    if (held := Path("/proc/self/maps")).exists() and held.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def coordinator(monkeypatch):
    """A free loopback address, which is also the only one that a coordinator will listen on."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", address)
    return address


@pytest.fixture
def started():
    """Starts Python with these arguments. What is still running when the test ends is killed."""
    processes = []

    def start(*words):
        processes.append(subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.PIPE))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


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
