"""What jobs ask for and inherit. None is submitted."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from submitit.core.utils import UncompletedJobError

from omle_jax.experiments import cluster, runs
from omle_jax.experiments.config.schema import Config
from omle_jax.experiments.config.worlds import Lock
from omle_jax.experiments.results import Results


@pytest.mark.parametrize(
    ("options", "asked"),
    [({}, {"cpus_per_task", "mem"}), ({"slurm_mem_per_cpu": "2G"}, {"cpus_per_task", "mem_per_cpu"})],
)
def test_a_slurm_job_asks_for_cpus_and_memory_once(options, asked, tmp_path, monkeypatch):
    (tmp_path / "srun").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    parameters = cluster._executor("slurm", options, tmp_path)._executor.parameters
    assert {name for name in parameters if name.startswith(("cpus", "mem"))} == asked


def test_the_last_time_out_ends_the_job():
    with pytest.raises(UncompletedJobError), runs._failing([SimpleNamespace(keeps_going=True)]):
        raise UncompletedJobError("timed-out too many times")


@pytest.mark.parametrize("visible", ["2,3", None])
def test_a_local_job_sees_the_gpus_of_its_parent(visible, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(cluster, "configure_jax", lambda: None)
    monkeypatch.setattr(cluster, "run_missing", lambda *_, **__: None)
    cluster._CellJob({"CUDA_VISIBLE_DEVICES": visible})(Results(Config(Lock()), tmp_path))
    assert os.environ.get("CUDA_VISIBLE_DEVICES") == visible


PARENT = """
import os, pathlib
from omle_jax.experiments import process
process.configure_jax()
import jax
from omle_jax.cli.reports import plain_messages
process.leave_devices_to_jobs()
assert jax.config.jax_platforms == "cpu" and "JAX_NUM_CPU_DEVICES" not in os.environ

jax.jit(jax.lax.sin)(1.0)
(entry,) = pathlib.Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).iterdir()
entry.write_bytes(entry.read_bytes()[:9])
jax.clear_caches()
with plain_messages():
    jax.jit(jax.lax.sin)(1.0)
assert entry.stat().st_size > 9
"""


def test_the_command_leaves_its_settings_behind_and_repairs_its_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    for name in ("JAX_NUM_CPU_DEVICES", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"):
        monkeypatch.delenv(name, raising=False)
    subprocess.run([sys.executable, "-c", PARENT], check=True)
