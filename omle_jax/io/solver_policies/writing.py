"""A plan or a policy as a solver's file, if it is one that such a file can hold."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from omle_jax.core.errors import InputError
from omle_jax.core.policy import Policy, as_policy
from omle_jax.core.stochastic import StochasticGraph
from omle_jax.io.solver_policies.pomdp_solve import alpha_lines, pg_lines
from omle_jax.io.solver_policies.sarsop_xml import xml_lines
from omle_jax.planning.controller import Controller
from omle_jax.planning.endless.wiring import Wiring
from omle_jax.planning.result import Plan

SOLVER_SUFFIXES = (".alpha", ".pg", ".policy")
_CERTAIN = 1 - 1e-6


def check_horizon_fits(path: str | Path, horizon: int | None) -> None:
    if horizon is not None and (suffix := Path(path).suffix.lower()) in SOLVER_SUFFIXES:
        raise InputError(
            f"{path}: {suffix} files hold policies without a horizon, and this one's is {horizon}:"
            " plan without one, or export it as .json"
        )


def solver_lines(obj: Plan | Policy | Controller, path: str | Path) -> Iterator[bytes]:
    policy, suffix = as_policy(obj.policy if isinstance(obj, Plan) else obj), Path(path).suffix.lower()
    check_horizon_fits(path, policy.horizon)
    if suffix == ".pg":
        return pg_lines(_wiring(policy, path))
    if not isinstance(obj, Plan) or obj.alpha_vectors is None or obj.alpha_actions is None:
        raise InputError(
            f"{path}: {suffix} files hold alpha vectors, and this {type(obj).__name__} has none: export the"
            " whole result of plan(model), or the graph as .pg"
        )
    if not np.isfinite(obj.alpha_vectors).all():
        raise InputError(f"{path}: these vectors are not defined in every state: export the graph as .pg")
    return (alpha_lines if suffix == ".alpha" else xml_lines)(obj.alpha_actions, obj.alpha_vectors)


def _wiring(policy: Policy, path: str | Path) -> Wiring:
    if policy.observations is None or policy.regions is not None:
        does = "ignores observations" if policy.regions is None else "sees vectors"
        raise InputError(f"{path}: a .pg file has an edge for each symbol, and this policy {does}: use .json")
    probs, draws = np.asarray(policy.action_probs)[0], {"its start": np.asarray(policy.entry_probs)}
    edges = np.asarray(policy.successors)[0, np.arange(len(probs)), actions := probs.argmax(1), :-1]
    draws["its actions"] = probs
    if isinstance(policy, StochasticGraph):
        node_probs = np.asarray(policy.node_probs)
        draws["its nodes"] = node_probs[np.union1d(edges, policy.entries)]
        edges = node_probs.argmax(1)[edges]
    for what, shares in draws.items():
        if shares.max(-1).min() < _CERTAIN:
            raise InputError(f"{path}: a .pg file is deterministic, and this policy draws {what}: use .json")
    if policy.order_is_arbitrary:
        order = "; ".join(", ".join(labels[:8]) for labels in policy.names[1:3] if labels)
        warnings.warn(
            f"a .pg file has no labels, so its numbers are in the policy's order: {order}", stacklevel=4
        )
    return Wiring(actions, edges)
