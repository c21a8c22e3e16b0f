"""`replay`: one seed of a results folder, learned again to the same numbers."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import jax
import msgspec

from omle_jax.agents.lanes import Lanes
from omle_jax.core.errors import InputError, check_count
from omle_jax.experiments import folders
from omle_jax.experiments.fingerprints import digests
from omle_jax.experiments.process import configure_jax, xla_flags
from omle_jax.experiments.provenance import Compiler, Platform, Provenance
from omle_jax.experiments.results import Stored
from omle_jax.experiments.runs import keys_of, training_for
from omle_jax.experiments.sweep import is_sweep
from omle_jax.experiments.training import Pace
from omle_jax.io.saved import SUFFIX, load, save

_CHILD = f"import sys; from {__name__} import _as_child; _as_child(*sys.argv[1:])"
_REFUSED = 2  # the child's exit status


def replay(folder: str | Path, seed: int = 0) -> Any:
    """Learn one seed of a results folder again, and give its `Run` or `GameRun`. The folder is only read.

    XLA's flags change the rounding, and are fixed once JAX has started. So if this process has other flags
    or another precision than the seed had, a new process does the work. It warns if the numbers still differ.

    Args:
        folder: of `omle-jax run`, or a cell of `omle-jax sweep`, such as "results/cell-3".
        seed: one of that folder's, which need not have finished.
    """
    if is_sweep(folder := Path(folder)):
        raise InputError(f"{folder} holds a sweep: give one of its cells, which results.csv lists")
    stored, seed = Stored.whole(folder), check_count("seed", seed, 0)
    if seed not in (seeds := stored.config.seed_list):
        raise InputError(f"{folder} has no seed {seed}; it has {str(seeds)[1:-1]:.200}")
    held = folders.text_in(folder) or ""
    for what in folders.changed_files(folders.digests_in(held), digests(stored.config)):
        raise InputError(f"the {what} has changed since {folder} was run, so its seeds cannot be replayed")
    record = stored.provenance(seed)
    compiler = record.platform.compiler if record else _as_the_command(folders.FLOAT64 in held)
    run = _learned(stored, seed) if compiler == Compiler.here() else _in_child(stored, seed, compiler)
    # By their text, in which NaN equals NaN.
    if stored.outcome(seed) and repr(run.history) != repr(stored.run(seed).history):
        warnings.warn(f"the replay's rounds differ from those in {folder}{_causes(record)}", stacklevel=2)
    return run


def _causes(record: Provenance | None) -> str:
    if record is None:
        return ", which are of an earlier release"
    replayed = msgspec.structs.replace(Platform.here(), compiler=record.platform.compiler)
    causes = (cause for each in (*record.begun_on, record.platform) for cause in replayed.differences(each))
    return "".join(f"; {cause}" for cause in dict.fromkeys(causes))


def _as_the_command(is_float64: bool) -> Compiler:
    here = Compiler.here()
    flags = here.xla_flags if "XLA_FLAGS" in os.environ else xla_flags()
    return msgspec.structs.replace(
        here, xla_flags=flags, options=here.options | {"jax_enable_x64": is_float64}
    )


def _learned(stored: Stored, seed: int) -> Any:
    (world_key, learner_key, _), record = keys_of(seed), stored.provenance(seed)
    training, pace = training_for(stored.config, stored.world(world_key), learner_key), Pace()
    while training.run is None:
        training.go_on(pace, Lanes(width=record.lanes if record else 1))
    return training.run


def _in_child(stored: Stored, seed: int, compiler: Compiler) -> Any:
    variables = os.environ | compiler.as_variables()
    variables |= {"PYTHONPATH": os.pathsep.join(sys.path), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, f"run{SUFFIX}")
        words = [sys.executable, "-c", _CHILD, str(stored.folder), str(seed), str(out)]
        if (status := subprocess.run(words, env=variables, check=False).returncode) == _REFUSED:
            raise InputError(out.read_text(encoding="utf-8"))
        if status:
            raise RuntimeError(f"the replay's process ended with status {status}, as standard error explains")
        return load(out, stored.world(jax.random.key(0)).init)


def _as_child(folder: str, seed: str, out: str) -> None:
    configure_jax()  # for the command's compilation cache
    try:
        save(_learned(Stored.whole(Path(folder)), int(seed)), out)
    except InputError as error:
        Path(out).write_text(str(error), encoding="utf-8")
        sys.exit(_REFUSED)
