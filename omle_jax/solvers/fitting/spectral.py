"""The spectral estimate: a model from counts of observation triples by linear algebra, with no search."""

import math

import equinox as eqx
import numpy as np
import scipy
from jaxtyping import Float

from omle_jax.core.episodes import Episodes, check_episodes
from omle_jax.core.errors import InputError, refuse_traced
from omle_jax.core.matching import matched
from omle_jax.core.types import AnyArray
from omle_jax.inference.tables import Distributions, Tables, tables_of
from omle_jax.models.form import Form
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families import templates
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.families.rows import pack
from omle_jax.solvers.fitting.problem import Problem
from omle_jax.solvers.fitting.triples import Triples, counted_triples, obstacle, triples_shape

_LEAST_SHARE = 1e-4  # noise can make an estimate negative
_QUICK_CELLS = 2**22


def spectral_estimate(data: Episodes, states: int, *, stationary: bool = True) -> POMDP:
    """A model by the method of moments, from episodes whose actions did not depend on the latest observation.

    It follows Hsu, Kakade and Zhang (2012), *A spectral algorithm for learning hidden Markov models*. Of the
    rewards it keeps those that come with observations.

    Args:
        data: the episodes, with a first observation.
        states: the number of hidden states, at most that of the observations.
        stationary: False estimates separate tables for each step.
    """
    refuse_traced("the spectral estimate", data := check_episodes(data).padded())
    template = templates.for_data(data, Form(states, stationary=stationary))
    tables = tables_of(template)
    if (lacking := _obstacle(tables)) is not None:
        raise InputError(f"the spectral estimate needs {lacking}")
    triples = counted_triples(tables, matched(data, tables))
    if not triples.later[:, :-1].any():
        raise InputError("the spectral estimate needs episodes with three observations in a row")
    return template.with_rewards(template.reward).with_probs(_estimated(triples, tables))


def spectral_start(problem: Problem) -> Params | None:
    """The estimate as a start for the fit, where there is one and it is quick."""
    if (family := problem.family.plain) is None:
        return None
    tables = tables_of(family.template)
    if _obstacle(tables) or math.prod(triples_shape(tables)) > _QUICK_CELLS:
        return None
    estimate = _estimated(counted_triples(tables, problem.largest_group), tables)
    return eqx.filter_jit(family.member)(pack(estimate._replace(reward=family.template.probs.reward)))


def _obstacle(tables: Tables) -> str | None:
    return "episodes that do not terminate" if tables.termination.has_end else obstacle(tables)


def _estimated(triples: Triples, tables: Tables) -> Distributions:
    emissions = [_emission(later, tables.states) for later in triples.later]
    if len(emissions) > 1:
        with_next_state = triples.later[0].sum((0, 2)) @ np.linalg.pinv(emissions[1])
        emissions[0] = _extremes(with_next_state.swapaxes(1, 2), tables.states)
    # P(s_t, o_{t+1}) for each action.
    onward = np.linalg.pinv(emissions).swapaxes(1, 2)[:, None] @ triples.later.sum((1, 3))
    after = emissions if tables.horizon is None else [*emissions[1:], _extremes(onward[-1], tables.states)]
    probs = Distributions(
        start=triples.first @ np.linalg.pinv(emissions[0]),
        transition=np.squeeze(onward @ np.linalg.pinv(after)[:, None], () if tables.horizon else 0),
        emission=np.array([emissions[0], *after]) if tables.horizon else emissions[0],
        first_emission=None,
        reward=None,
    )
    return Distributions(*(p if p is None else _distributions(p).astype(tables.dtype) for p in probs))


def _emission(later: Float[np.ndarray, "A+1 A O O O"], states: int) -> Float[np.ndarray, "S O"]:
    """Each observation's operator, with the transition divided out, has its probabilities as eigenvalues."""
    _, actions, observations, _, _ = later.shape
    by_past = later.transpose(1, 3, 4, 0, 2).reshape(actions, observations, observations, -1)
    pairs = by_past.sum(2)
    basis = np.linalg.svd(pairs.sum(0), full_matrices=False)[0][:, :states]
    operators = (
        (by_past @ np.linalg.pinv(basis.T @ pairs)[:, None]).swapaxes(0, 1).reshape(observations, -1, states)
    )
    diagonals = np.linalg.pinv(operators.sum(0)) @ operators
    # Noise turns the eigenvectors least in the blend whose eigenvalues lie furthest apart.
    blends = np.tensordot(np.random.default_rng(0).normal(size=(32, observations)), diagonals, 1)
    values, vectors = np.linalg.eig(blends)
    apart = np.diff(np.sort(values.real), append=np.inf).min(1) / (np.ptp(values.real, axis=1) + 1)
    vectors = vectors[apart.argmax()]
    return _distributions(np.diagonal(np.linalg.pinv(vectors) @ diagonals @ vectors, axis1=1, axis2=2).real.T)


def _extremes(joint: Float[AnyArray, "A S O"], states: int) -> Float[np.ndarray, "S O"]:
    """The first and last observations have one neighbour. Their states are its most distinct forecasts."""
    forecasts = _distributions(joint.reshape(-1, joint.shape[-1]))
    return forecasts[scipy.linalg.qr(forecasts.T, mode="r", pivoting=True)[1][:states]]


def _distributions(mass: AnyArray) -> np.ndarray:
    kept = np.maximum(mass, 0)
    kept = kept + _LEAST_SHARE * kept.sum(-1, keepdims=True) + np.finfo(float).tiny
    return kept / kept.sum(-1, keepdims=True)
