"""What `omle-jax fit` does."""

import re
from pathlib import Path
from typing import Any

import jax

from omle_jax.cli import descriptions, options, reports
from omle_jax.cli.options import Columns
from omle_jax.core.defaults import AUTO
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, check_count
from omle_jax.inference.tables import Model, system_of, tables_of
from omle_jax.io.formats import check_destination, is_export, read_model, write_any
from omle_jax.io.logs import read_log
from omle_jax.io.pomdp_writer import check_holds, check_tables
from omle_jax.models.kraus import KrausPSR
from omle_jax.solvers.fitting.comparison import compare_states
from omle_jax.solvers.fitting.fit import fit


def fit_log(
    log: Path,
    columns: Columns,
    states: str | None,
    init: Path | None,
    by: options.Criterion,
    seed: int,
    settings: dict[str, Any],
    out: list[Path],
    save_fit: Path | None,
    as_json: bool,
) -> None:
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
        key = jax.random.key(check_count("seed", seed, 0, 2**32 - 1))
        settings = settings | {"key": key, "init": init and read_model(init)}
        for path in filter(is_export, out):
            if isinstance(settings["init"], KrausPSR):
                raise InputError(f"{path}: a PSR has no tables to export: save it as .safetensors")
        data, compared = log_for(settings["init"], log, columns), {}
        for path in (path for path in out if path.suffix.lower() == ".pomdp"):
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
        if save_fit is not None:
            write_any(found, save_fit)
        for path in sorted(out, key=is_export):  # an export may be refused, and then the fit is not lost
            write_any(found.model, path)
    facts = descriptions.of_fit(found) | compared | {"out": [str(path) for path in (*out, save_fit) if path]}
    reports.show_json(facts) if as_json else reports.show_fit(facts, found.model)


def _check_pomdp_holds(path: Path, data: Episodes, sizes: Any, settings: dict[str, Any]) -> None:
    """Refuse before the fit what `write_pomdp` would refuse after it."""
    if settings["init"] is not None:
        return check_tables(path, tables_of(settings["init"]))
    has_stakes = data.rewards is not None and len(data.names.actions or ()) > 1 and sizes[-1] != 1
    sees_first = bool((data.symbols[:, 0] >= 0).any())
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
    """A model of vectors may name their columns itself."""
    known = (
        model is not None and not {"observation", "labels"} & set(columns) and system_of(model).names.columns
    )
    return read_log(path, **({"numeric": known} if known else {}) | columns)
