"""What `omle-jax plan` and `omle-jax evaluate` do."""

from pathlib import Path
from typing import Any

import jax

from omle_jax.cli import descriptions, reports
from omle_jax.cli.fitting import covariate_values, log_for, placed_at
from omle_jax.cli.options import Columns
from omle_jax.core.devices import double_precision
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, check_count
from omle_jax.games.dispatch import plan, value
from omle_jax.games.forms.game import Game
from omle_jax.inference.tables import Model, system_of
from omle_jax.io.formats import (
    check_destination,
    is_export,
    read_fit,
    read_joint_policy,
    read_world,
    write_any,
)
from omle_jax.io.policies import read_policy
from omle_jax.io.solver_policies.writing import SOLVER_SUFFIXES, check_horizon_fits
from omle_jax.planning.endless.compression import compress
from omle_jax.planning.outline import Outline
from omle_jax.solvers.confidence.intervals import value_interval
from omle_jax.solvers.confidence.pessimism import plan_pessimistic
from omle_jax.solvers.families.rewards import pays_nothing
from omle_jax.solvers.fitting.fit import Fit, fit


def plan_model(
    model: Path,
    at: list[str],
    horizon: int | None,
    discount: float | None,
    search: dict[str, Any],
    nodes: int | None,
    log: Path | None,
    columns: Columns,
    level: float,
    out: list[Path],
    as_json: bool,
) -> None:
    with reports.plain_messages(), double_precision():
        known, values = _paying(model, log, at)
        discount = getattr(known, "discount", 1.0) if discount is None else discount  # a tree has none
        for path in out:
            kind = "joint policy" if isinstance(known, Game) else "policy" if log else "plan"
            check_destination(kind, path, model, log)
            check_horizon_fits(path, horizon or getattr(known, "horizon", None))
        data = None if log is None else log_for(known, log, columns)
        if nodes is not None and (horizon or log or isinstance(known, Game)):
            raise InputError("--nodes is for one agent's plan, with no --horizon and no --log")
        with reports.closing_gap(search["seconds"]) as on_progress:
            best: Any = plan(known, horizon, discount, **search, on_progress=on_progress)
        policy = best.policy
        facts: descriptions.Facts = {"value": best.value, "upper_bound": best.upper_bound}
        if isinstance(known, Game):
            facts = descriptions.of_plan(best, search["equilibrium"] or "nash")
        elif nodes is not None:
            small = compress(known, best, check_count("--nodes", nodes))
            best, policy = small.plan, small.policy
            facts |= {"value": small.value, "loss": small.loss, "nodes": policy.action_probs.shape[1]}
        elif data is not None:
            found = placed_at(_fitted(model, known, data), values)
            safest = plan_pessimistic(found, data, policy.horizon, discount, level=level)
            policy = safest.policy
            facts |= {"value": float(value(known, policy)), "worst_value": safest.worst_value, "level": level}
            facts["notes"] = list(found.notes)
        for path in sorted(out, key=is_export):  # a picture may be refused, and then the plan is not lost
            write_any(best if path.suffix.lower() in SOLVER_SUFFIXES and not log else policy, path)
    reports.show(
        facts | {"horizon": horizon, "discount": discount, "out": [str(path) for path in out]}, as_json
    )
    if nodes is not None and not as_json:
        reports.show_text(Outline.of(policy).text())


def evaluate_policy(
    policy: Path,
    model: Path,
    at: list[str],
    discount: float | None,
    log: Path | None,
    columns: Columns,
    level: float,
    as_json: bool,
) -> None:
    with reports.plain_messages(), double_precision():
        known, values = _paying(model, log, at)
        if isinstance(known, Game):
            return reports.show(descriptions.of_policy(known, read_joint_policy(policy)), as_json)
        rule = (read := read_policy(policy, known, discount)).policy
        facts: descriptions.Facts = {"value": read.value}
        if log is not None:
            data = log_for(known, log, columns)
            found = placed_at(_fitted(model, known, data), values)
            low, high = value_interval(found, data, rule, level)
            fitted_value = float(value(found.model, rule))
            facts |= {"fitted_value": fitted_value, "low": low, "high": high, "level": level}
            facts["notes"] = list(found.notes)
    reports.show(facts | {"horizon": rule.horizon, "discount": rule.discount_or(known.discount)}, as_json)


def _paying(path: Path, log: Path | None, at: list[str]) -> tuple[Any, dict[str, Any]]:
    """The model at the covariates' values, and those."""
    if isinstance(model := read_world(path), Game):
        if log is not None:
            raise InputError(f"--log is for models of one agent, and {path} is a game")
    elif pays_nothing(model):
        reports.warn(
            f"{path} has no rewards, so every policy is worth 0 in it. Is a --reward column unnamed?"
        )
    values = covariate_values(at, None if isinstance(model, Game) else system_of(model).names.covariates)
    return placed_at(model, values), values


def _fitted(path: Path, model: Model, data: Episodes) -> Fit:
    """A saved fit, whose pins, ties, prior and α then hold; or else the model's form fitted to the log."""
    return read_fit(path) or fit(data, init=model, key=jax.random.key(0))
