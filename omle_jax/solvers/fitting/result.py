"""The model that a fit hands over: with its states in order, and with notes on what the data left open."""

import jax
import numpy as np

from omle_jax.core.ragged import groups_of, in_pieces
from omle_jax.core.types import AnyArray
from omle_jax.inference.tables import Distributions, Model, built, system_of
from omle_jax.models.alignment import canonical_order, in_order, matching_order, reordered
from omle_jax.solvers.families.covaried import Covaried
from omle_jax.solvers.families.measured import Measured
from omle_jax.solvers.families.rows import pack
from omle_jax.solvers.families.tabular import Tabular
from omle_jax.solvers.fitting.notes import floored_variances, unsupported_rows
from omle_jax.solvers.fitting.problem import Candidate, Problem


def presented(problem: Problem, best: Candidate, keeps_order: bool) -> tuple[Model, tuple[str, ...]]:
    """With `keeps_order`, the states match the template's."""
    family = problem.family
    if not isinstance(family, Tabular | Measured | Covaried):
        built(own := family.model(best.params))  # on the host, its probabilities are checked
        return own, ()
    tabular, model = family.tabular, family.model(np.asarray(family.reported(best.params)))
    prior = np.zeros_like(best.counts) if problem.prior is None else np.asarray(problem.prior)
    evidence, prior = map(family.rows_in, (best.counts - prior, prior))
    counts, free = (tabular.unpack(np.asarray(rows)) for rows in (tabular.pooled(evidence), tabular.free))
    order = matching_order(model, tabular.template) if keeps_order else canonical_order(model, counts)
    if not model.termination.closing:  # those follow their own states
        ended = model.termination.has_ended(len(order))
        order[~ended], order[ended] = order[~ended[order]], np.flatnonzero(ended)
    # Rewards that the likelihood does not read stay where the template has them, whatever the search did.
    moves_rewards = (
        system_of(tabular.template).rewards.is_evidence and groups_of(problem.data)[0].rewards is not None
    )
    if _is_symmetry(order, tabular, prior, moves_rewards):
        model, counts = in_order(model, order, moves_rewards), reordered(counts, order)
    base = family.base if isinstance(family, Covaried) else family
    floored = floored_variances(model, base, in_pieces(problem.data)) if isinstance(base, Measured) else ()
    return model, unsupported_rows(model, counts, free) + floored


def _is_symmetry(order: np.ndarray, family: Tabular, prior: np.ndarray, moves_rewards: bool) -> bool:
    """Whether a model stays in the family, and as likely, with its states in this order."""

    def moved(rows: AnyArray) -> np.ndarray:
        tables: Distributions = family.unpack(np.asarray(rows))
        return np.asarray(pack(reordered(tables, order, family.template.density_is_by_state, moves_rewards)))

    zeros = (np.asarray(leaf) for leaf in jax.tree.leaves(family.template.density) if leaf.dtype == bool)
    if family.template.density_is_by_state and any(np.any(own[order[: len(own)]] != own) for own in zeros):
        return False
    held = (rows for rows in (family.free, family.pinned, prior) if rows is not None)
    if family.ties is not None:
        groups = moved(np.broadcast_to(np.asarray(family.ties)[:, None], family.free.shape))[:, 0]
        if np.any(groups != groups[np.asarray(family.ties)]):
            return False
    return all(np.array_equal(moved(rows), rows) for rows in held)
