"""`plan`: a search between two bounds on the host, or PBVI with a fixed budget on the device."""

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from omle_jax.core.defaults import PLANNING_SECONDS
from omle_jax.core.errors import InputError, check_count, check_number, refuse_traced
from omle_jax.core.limits import MAX_HORIZON, MAX_LABELS, check_size
from omle_jax.inference.operators import Operators
from omle_jax.inference.tables import Model, System, system_of
from omle_jax.models.quantising import FINE, quantised, regions_for
from omle_jax.planning.budget import Budget, OnProgress
from omle_jax.planning.dynamics import Dynamics
from omle_jax.planning.endless.search import without_horizon
from omle_jax.planning.hsvi import within_horizon
from omle_jax.planning.informed import informed_bound
from omle_jax.planning.point_based import plan_graph
from omle_jax.planning.predictive import policy_and_upper_bound
from omle_jax.planning.result import Plan
from omle_jax.planning.value import graph_value

_FIXED_SWEEPS = 4


def plan(
    model: Model,
    horizon: int | None = None,
    discount: float | None = None,
    *,
    seconds: float | None = PLANNING_SECONDS,
    sweeps: int | None = None,
    precision: float | None = None,
    regions: int | None = None,
    beliefs: int | None = None,
    on_progress: OnProgress | None = None,
    keeps_best_on_ctrl_c: bool = False,
) -> Plan:
    """The best policy found for a known model of one agent. `omle_jax.plan` describes the arguments."""
    seconds = math.inf if seconds is None else check_number("seconds", seconds)
    precision = None if precision is None else check_number("precision", precision) or 1e-300
    system = system_of(model)
    system.check_given("a plan")
    discount = system.discount if discount is None else check_number("discount", discount, 0, 1)
    if (horizon := system.horizon if horizon is None else horizon) is None:
        _check_needs_no_horizon(system, discount, beliefs)
    else:
        system.check_horizon("the plan", horizon := check_count("horizon", horizon, 1, MAX_HORIZON))
    if regions is not None and system.dimensions is None:
        raise InputError("regions are for vector observations, and this model shows symbols")
    regions = None if regions is None else check_count("regions", regions, 1, MAX_LABELS)
    if beliefs is not None and horizon is not None:
        width = check_count("beliefs", beliefs)
        passes = check_count("sweeps", _FIXED_SWEEPS if sweeps is None else sweeps)
        branches = system.actions, (regions or system.observations) + 1
        check_size("the planner's tables", max(horizon, width, system.states), width, *branches)
        return _with_fixed_budget(system, int(horizon), discount, width, passes, regions)
    refuse_traced("plan without beliefs=", system, advice=", or give it a fixed budget such as beliefs=64")
    if isinstance(system, Operators) and horizon is not None:
        policy, upper_bound = policy_and_upper_bound(system, horizon, discount)
        worth = float(graph_value(system, policy))
        return Plan(policy.named(system.names), worth, max(worth, upper_bound))
    areas, sweeps = regions_for(system, regions), None if sweeps is None else check_count("sweeps", sweeps, 0)

    def searched(finite: Any, seconds: float, on_progress: OnProgress | None) -> tuple[Plan, bool]:
        dynamics = Dynamics.of(finite, horizon or 1, discount)
        budget = Budget(seconds, sweeps, precision, on_progress)  # it begins once all is compiled
        with budget.ended_by_ctrl_c() if keeps_best_on_ctrl_c else nullcontext():
            return (within_horizon if horizon else without_horizon)(dynamics, budget), budget.is_interrupted

    if areas is None:
        found = searched(system, seconds, on_progress)[0]
        return replace(found, policy=found.policy.named(system.names))
    told, was_interrupted = searched(quantised(system, None), seconds / 4, None)
    reported = on_progress and (lambda lower, _: on_progress(lower, max(lower, told.upper_bound)))
    found = searched(quantised(system, areas, FINE), 0 if was_interrupted else seconds, reported)[0]
    policy = found.policy.within(areas).named(system.names)
    return replace(found, policy=policy, upper_bound=max(found.value, told.upper_bound))


def _check_needs_no_horizon(system: System, discount: float, beliefs: int | None) -> None:
    if discount == 1:
        raise InputError(
            "at a discount of 1 the rewards of an endless episode have no sum: give a horizon, the number of"
            " actions, or a discount below 1"
        )
    if beliefs is not None or isinstance(system, Operators):
        raise InputError(
            f"{'a PSR' if beliefs is None else 'beliefs='} needs a horizon, the number of actions"
        )


@jax.jit(static_argnums=(1, 2, 3, 4, 5))
def _with_fixed_budget(
    system: System, horizon: int, discount: float, width: int, passes: int, regions: int | None
) -> Plan:
    fixed = jax.lax.stop_gradient(system)  # the value's gradient is that of the policy found
    areas = regions_for(fixed, regions)
    policy = plan_graph(quantised(fixed, areas, FINE), horizon, discount, width, passes).policy
    policy = policy.within(areas).named(system.names)
    worth: Any = graph_value(system, policy, FINE)
    bound: Any = jnp.maximum(worth, informed_bound(system, horizon, discount))
    return Plan(policy, worth, bound)
