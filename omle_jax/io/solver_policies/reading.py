"""A solver's file as a policy that runs in a model, with its value there."""

import math
from pathlib import Path

import numpy as np

from omle_jax.core.errors import InputError, check_number, refuse_traced
from omle_jax.core.limits import MAX_SPARSE_ENTRIES
from omle_jax.inference.tables import Model, state_system_of
from omle_jax.io.files import read_text
from omle_jax.io.solver_policies.fields import LineError, Sizes
from omle_jax.io.solver_policies.pomdp_solve import NO_EDGE, looks_like_alpha, parse_alpha, parse_pg
from omle_jax.io.solver_policies.sarsop_braces import parse_braces
from omle_jax.io.solver_policies.sarsop_xml import parse_xml
from omle_jax.planning.backup import Graph
from omle_jax.planning.beliefs import Beliefs, summed, weighted
from omle_jax.planning.dynamics import Dynamics, Step
from omle_jax.planning.endless.graphs import occupancy
from omle_jax.planning.endless.greedy import Started, greedy_graph
from omle_jax.planning.endless.vectors import Vectors
from omle_jax.planning.endless.wiring import Wiring
from omle_jax.planning.result import Plan


def read_solver_policy(path: str | Path, model: Model, discount: float | None) -> Plan:
    refuse_traced("read_policy", system := state_system_of(model))
    discount = system.discount if discount is None else check_number("discount", discount, 0, 1)
    if system.dimensions is not None or system.horizon is not None:
        has = "shows vectors" if system.horizon is None else "has tables for each step"
        raise InputError(f"{path}: a solver's policy is for tied tables and symbols, and the model {has}")
    if discount == 1:
        raise InputError(
            f"{path}: this policy has no horizon, so it needs a discount below 1, and the model's is 1"
        )
    text, dynamics = read_text(path), Dynamics.of(system, 1, discount)
    step, (roots, probs) = dynamics.steps[0], dynamics.roots()
    sizes, roots = Sizes(system.states, system.actions, system.observations), step.in_best_form(roots)
    try:
        if vectors := _vectors(text, Path(path).suffix.lower(), sizes):
            started = greedy_graph(step, vectors, roots, probs)
        else:
            started = _at_best_nodes(step, *parse_pg(text, sizes), roots, probs)
        policy = started.wiring.policy(dynamics, started.firsts).named(system.names)
    except InputError as error:
        raise InputError(f"{path}{',' if isinstance(error, LineError) else ':'} {error}") from None
    value = dynamics.first_reward + started.value
    if not vectors or len(vectors.actions) * sizes.states > max(MAX_SPARSE_ENTRIES, vectors.values.size):
        return Plan(policy, value, math.inf)
    return Plan(policy, value, math.inf, vectors.over(sizes.states), vectors.actions)


def _vectors(text: str, suffix: str, sizes: Sizes) -> Vectors | None:
    """By what the file holds, or else by its name. None for a graph."""
    if text[:1024].lstrip().startswith("<"):
        return parse_xml(text, sizes)
    if "policyType" in text[: 2**16] or suffix == ".policy":
        return parse_braces(text, sizes)
    return parse_alpha(text, sizes) if looks_like_alpha(text) or suffix == ".alpha" else None


def _at_best_nodes(
    step: Step, given: Wiring, lines: np.ndarray, roots: Beliefs, probs: np.ndarray
) -> Started:
    """A .pg file names no start."""
    nodes, is_marked = np.arange(len(lines)), given.successors == NO_EDGE
    wiring = given._replace(successors=np.where(is_marked, nodes[:, None], given.successors))
    firsts = (values := wiring.values_at(step, nodes, roots)).argmax(0)
    if is_marked.any():
        visited, mass = occupancy(step, Graph(*wiring, np.empty(0)), summed(weighted(roots, probs), firsts))
        branches = step.branches(mass, wiring.actions[visited])
        edges = visited[branches.parent], branches.observation
        for at in np.flatnonzero(is_marked[edges] & (branches.probability > 1e-6)):
            raise LineError(
                lines[edges[0][at]], f"observation {edges[1][at]} has no edge, but the model shows it here"
            )
    return Started(wiring, firsts, float(probs @ values.max(0)))
