"""What `omle-jax fit` does."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import jax

from omle_jax.cli import descriptions, options, reports
from omle_jax.cli.options import Columns
from omle_jax.core.defaults import AUTO
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, check_count
from omle_jax.core.labels import Names
from omle_jax.core.ragged import in_pieces
from omle_jax.core.variables import Variables, measurements
from omle_jax.inference.effects import features_at, not_given
from omle_jax.inference.tables import Model, system_of, tables_of
from omle_jax.io.formats import check_destination, is_export, read_model, write_any
from omle_jax.io.logs import read_log
from omle_jax.io.logs.numbers import NUMBER
from omle_jax.io.logs.options import keywords_for
from omle_jax.io.pomdp_writer import check_holds, check_tables
from omle_jax.io.report.page import write_report
from omle_jax.models.kraus import KrausPSR
from omle_jax.solvers.fitting.comparison import compare_states
from omle_jax.solvers.fitting.fit import fit


class Outputs(NamedTuple):
    models: list[Path]
    fit: Path | None
    report: Path | None


def fit_log(
    log: Path,
    columns: Columns,
    states: str | None,
    init: Path | None,
    by: options.Criterion,
    seed: int,
    settings: dict[str, Any],
    outputs: Outputs,
    at: list[str],
    as_json: bool,
) -> None:
    (out, save_fit, report), comparison = outputs, None
    with reports.plain_messages():
        sizes = _state_counts(states, init)
        if sizes == [AUTO] and by is not options.Criterion.bic:
            raise InputError("--by picks from a range of states, and --states auto has a score of its own")
        for path in out:
            check_destination("model", path, log)
        if save_fit in out:
            raise InputError(f"{save_fit}: --out and --save-fit need a file each")
        if save_fit is not None:
            check_destination("fit", save_fit, log)
        if report is not None:
            check_destination("report", report, log)
        key = jax.random.key(check_count("seed", seed, 0, 2**32 - 1))
        settings = settings | {"key": key, "init": init and read_model(init)}
        for path in filter(None, [*filter(is_export, out), report]):
            if isinstance(settings["init"], KrausPSR):
                raise InputError(f"{path}: a PSR has no tables to export: save it as .safetensors")
        data, compared = log_for(settings["init"], log, columns), {}
        values = covariate_values(at, data.names.covariates)
        for path in (path for path in out if path.suffix.lower() == ".pomdp"):
            if data.names.covariates and not values:
                raise not_given(f"{path}: a .pomdp file", data.names.covariates)
            _check_pomdp_holds(path, data, sizes, settings)
        with reports.progress(f"fitting {log.name}", len(sizes), "sizes") as advance:
            if len(sizes) == 1:
                found = fit(data, sizes[0], **settings)
                advance(1, "")
            else:
                comparison = compare_states(data, sizes, on_fit=lambda _: advance(1, ""), **settings)
                chosen = comparison.by_bic if by is options.Criterion.bic else comparison.by_held_out
                if chosen is None:
                    raise InputError(f"{log} has one episode, so none can be held out: use --by bic")
                found, compared = comparison.fits[chosen], descriptions.of_comparison(comparison)
        for note in comparison.notes if comparison else ():
            reports.warn(note)
        found = placed_at(found, values)
        if save_fit is not None:
            write_any(found, save_fit)
        for path in sorted(out, key=is_export):  # an export may be refused, and then the fit is not lost
            write_any(found.model, path)
        if report is not None:
            write_report(found, data, report, comparison=comparison, title=log.name)
    facts = (
        descriptions.of_fit(found)
        | compared
        | {"out": [str(path) for path in (*out, save_fit, report) if path]}
    )
    reports.show_json(facts) if as_json else reports.show_fit(facts, found.model)


def _check_pomdp_holds(path: Path, data: Episodes, sizes: Any, settings: dict[str, Any]) -> None:
    """Refuse before the fit what `write_pomdp` would refuse after it."""
    if settings["init"] is not None:
        return check_tables(path, tables_of(settings["init"]))
    has_stakes = in_pieces(data).rewards is not None and len(data.names.actions or ()) > 1 and sizes[-1] != 1
    sees_first = bool((in_pieces(data).symbols[:, 0] >= 0).any())
    check_holds(path, data.dimensions is not None, settings["stationary"] is False, has_stakes and sees_first)


def _state_counts(text: str | None, init: Path | None) -> Any:
    if text is None and init is not None:
        return [None]
    if text == AUTO:
        return [AUTO]
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", text or "", re.ASCII)
    if match is None or not (counts := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise InputError(
            "give --states as a number, a rising range such as 1-6, or auto; or give --init MODEL"
        )
    return counts


def log_for(model: Model | None, path: Path, columns: Columns) -> Episodes:
    """A model may name the columns that it observes, and its covariates."""
    names, known = Names() if model is None else system_of(model).names, {}
    if names.columns and not {"observation", "labels", "numeric", "counts"} & set(columns):
        known = keywords_for(names.variables or measurements(names.columns))
    if names.covariates:
        known["covariates"] = list(names.covariates.names)
    return read_log(path, **known | columns)


def covariate_values(pairs: list[str], covariates: Variables | None) -> dict[str, Any]:
    """Those of --at, checked."""
    if pairs and covariates is None:
        raise InputError("--at gives values to covariates, and there are none")
    values: dict[str, Any] = {}
    for name, equals, text in (pair.partition("=") for pair in pairs):
        if not equals or covariates is None or any(f",{other}=" in text for other in covariates.names):
            raise InputError(f"--at takes one NAME=VALUE, and may be repeated; not {name + equals + text!r}")
        kinds = dict(zip(map(str.casefold, covariates.names), covariates.kinds, strict=True))
        is_number = isinstance(kinds.get(name.casefold()), str) and re.match(NUMBER, text)
        values[name] = float(text) if is_number else text
    if values and covariates:
        features_at(covariates, values)
    return values


def placed_at(found: Any, values: dict[str, Any]) -> Any:
    """A model or a fit at those values, if it has effects of any."""
    names = system_of(getattr(found, "model", found)).names.covariates if values else None
    if names is None:
        return found
    return found.at(
        {name: x for name, x in values.items() if name.casefold() in map(str.casefold, names.names)}
    )
