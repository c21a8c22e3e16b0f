"""`write_report`: a fit, its errors and its checks as one page that needs no other file."""

import itertools
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jinja2
import numpy as np

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, on_host
from omle_jax.core.labels import or_numbers
from omle_jax.core.version import VERSION
from omle_jax.inference.tables import Tables, tables_of
from omle_jax.io.decoded import Decoded
from omle_jax.io.files import write_whole
from omle_jax.io.formats import check_destination
from omle_jax.io.ownership import SIGNATURE
from omle_jax.io.report.checks import checks, sample_paths
from omle_jax.io.report.grids import grids, without_errors
from omle_jax.models.panels import MOST_PANELS
from omle_jax.models.quantities import quantities
from omle_jax.models.sampling import simulate
from omle_jax.planning.plan import plan
from omle_jax.planning.rules import rules_of
from omle_jax.solvers.confidence.profile import checked_fit
from omle_jax.solvers.confidence.standard_errors import UNIDENTIFIED, Estimate, standard_errors
from omle_jax.solvers.families.rewards import pays_nothing
from omle_jax.solvers.fitting.comparison import Comparison
from omle_jax.solvers.fitting.fit import Fit
from omle_jax.solvers.fitting.notes import UNCONVERGED

_LONGEST_PLAN, _PLANNING_SECONDS, _DECISIONS = 20, 3.0, 20_000


@on_host
def write_report(
    fit: Fit,
    data: Episodes,
    path: str | Path,
    *,
    comparison: Comparison | None = None,
    title: str = "Fitted model",
) -> None:
    """Write an HTML page with the tables and their errors, observed against expected, and sample paths.

    Args:
        fit: the result of `fit`. If it has rewards and several actions, the page has a policy too.
        data: the episodes that it was fitted to. The page shows the ids and the rows of a few.
        path: a file that ends in .html.
        comparison: from `compare_states`, if that chose the number of states.
        title: of the page.
    """
    check_destination("report", Path(path))
    tables, notes = tables_of(checked_fit(fit).model), [*fit.notes, *(comparison.notes if comparison else ())]
    decoded = Decoded.of(fit.model, data)
    try:
        estimates = standard_errors(fit, data).estimates
    except InputError as error:
        estimates, notes = (
            tuple(map(without_errors, quantities(fit.model))),
            [*notes, f"no standard errors: {error}"],
        )
    if loose := _unidentified_terms(estimates):
        notes.append(
            f"these data do not bound some effects of {', '.join(loose)}, as when a label is rare. A table"
            " at the covariates' means may then have no errors, where one at given values has"
        )
    if not fit.converged:
        notes.append(UNCONVERGED)
    shown = list(itertools.islice(grids(estimates), MOST_PANELS + 1))
    weights = np.asarray(data.weights, float)
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(
        template, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    ).render(
        signature=SIGNATURE,
        version=VERSION,
        title=title,
        fit=fit,
        states=tables.states - len(tables.termination.states),
        episodes=len(data),
        weight=weights.sum(),
        rows=len(decoded.path),
        notes=notes,
        comparison=comparison,
        covariates=_covariates(tables),
        grids=shown[:MOST_PANELS],
        has_more_grids=len(shown) > MOST_PANELS,
        checks=list(checks(decoded, weights)),
        paths=list(sample_paths(decoded, data)),
        policy=_policy(fit, tables, data),
    )
    write_whole(path, page.encode())


def _unidentified_terms(estimates: tuple[Estimate, ...]) -> list[str]:
    effects = (each for each in estimates if each.quantity.table.endswith("_effects"))
    return sorted({str(each.quantity.key) for each in effects if np.any(each.mark == UNIDENTIFIED)})


def _covariates(tables: Tables) -> dict[str, Any] | None:
    """Where the tables hold."""
    if tables.effects is None or tables.names.covariates is None:
        return None
    values = zip(tables.names.covariates.features, np.asarray(tables.effects.centre).tolist(), strict=True)
    return {"are_given": tables.effects.given is not None, "features": list(values)}


def _policy(fit: Fit, tables: Tables, data: Episodes) -> dict[str, Any] | None:
    """For episodes as long as the log's usual one. Covariates without given values are at their mean."""
    if tables.actions == 1 or pays_nothing(fit.model):
        return None
    model = _Laid(replace(tables, effects=None))
    horizon = int(
        np.clip(np.median(np.asarray(data.lengths)), 1, min(tables.horizon or _LONGEST_PLAN, _LONGEST_PLAN))
    )
    found = plan(model, horizon, seconds=_PLANNING_SECONDS)
    played = simulate(model, found.policy, _DECISIONS // horizon, jax.random.key(0))
    rules = rules_of(played, or_numbers(tables.names.actions, tables.actions))
    agreement = sum(rule.share * rule.agreement for rule in rules)
    return {"horizon": horizon, "value": found.value, "rules": rules, "agreement": agreement}


class _Laid(eqx.Module):
    """Tables as a model."""

    own: Tables

    def tables(self) -> Tables:
        return self.own
