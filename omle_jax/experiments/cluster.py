"""A sweep's cells as jobs of Slurm, or as processes of this machine, through submitit."""

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from omle_jax.core.errors import InputError, imported
from omle_jax.experiments.fingerprints import digests
from omle_jax.experiments.process import configure_jax
from omle_jax.experiments.results import Results
from omle_jax.experiments.runs import Advance, Followers, run_missing

_MINUTES = 24 * 60  # submitit's own default is five
_CPUS, _GIGABYTES = 4, 16  # submitit asks for none, and Slurm then gives one core
_GPUS = "CUDA_VISIBLE_DEVICES"


def run_as_jobs(
    studies: Sequence[Results],
    cluster: str,
    options: dict[str, Any],
    logs: Path,
    advance: Advance,
    followers: Followers,
) -> None:
    """Submit a job for each folder that lacks a seed, and wait for them all."""
    lacking = [results for results in studies if results.unfinished()]
    executor = _executor(cluster, options, logs)
    advance(sum(results.config.total_episodes for results in studies if results not in lacking), "submitting")
    run_missing(
        [results for results in studies if results not in lacking], followers=followers
    )  # to tell them
    for results in lacking:
        for seed in results.unfinished():
            results.forget_error(seed)
    chooses_gpus = cluster == "slurm" or any("gpus" in name for name in options)
    work = _CellJob({} if chooses_gpus else {_GPUS: os.environ.get(_GPUS)}, followers)
    # The local executor would start them all at once, and each can use every core.
    for batch in [lacking] if cluster == "slurm" and lacking else [[results] for results in lacking]:
        try:
            jobs = executor.map_array(work, batch)
        except _submitit().core.utils.FailedJobError as error:
            raise InputError(f"{cluster} refused the jobs: {str(error).strip()[-300:]}") from None
        try:
            for results, job in zip(batch, jobs, strict=True):
                if (failure := job.exception()) is not None:
                    _record(results, f"its job failed, with logs in {logs}: {str(failure).strip()[-300:]}")
                advance(results.config.total_episodes, "waiting for jobs")
        except KeyboardInterrupt:  # or the same command would start a second job on each folder
            for job in jobs:
                job.cancel(check=False)
            raise


@dataclass(frozen=True)
class _CellJob:
    restored: dict[str, str | None]  # the variables with which submitit's local executor hides every GPU
    followers: Followers = ()

    def __call__(self, results: Results) -> None:
        for name, value in self.restored.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        configure_jax()
        results.check_unchanged(digests(results.config))
        run_missing([results], keep_going=True, followers=self.followers)

    def checkpoint(self, results: Results) -> object:
        """submitit asks what to queue again when a job is preempted or out of time."""
        return _submitit().helpers.DelayedSubmission(self, results)


def _executor(cluster: str, options: dict[str, Any], logs: Path) -> Any:
    defaults: dict[str, Any] = {"name": "omle-jax", "timeout_min": _MINUTES}
    for kind, name, amount in (("cpus", "cpus_per_task", _CPUS), ("mem", "mem_gb", _GIGABYTES)):
        if cluster == "slurm" and not any(kind in given for given in options):  # Slurm refuses two of a kind
            defaults[name] = amount
    try:
        executor = _submitit().AutoExecutor(logs, cluster=cluster)
        executor.update_parameters(**defaults | options)
    except (RuntimeError, NameError, ValueError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"submitit cannot use '{cluster}' with the options {options}: {cause}") from None
    return executor


def _record(results: Results, message: str) -> None:
    for seed in results.config.seed_list:
        if not results.is_settled(seed):
            results.fail(seed, message)


def _submitit() -> ModuleType:
    with redirect_stdout(sys.stderr):  # its log would keep standard output, which is for the report
        return imported("submitit", "slurm")
