"""`plan`: HSVI on the host, a whole step's beliefs at a time, or PBVI with a fixed budget on the device."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from omle_jax.core.defaults import PLANNING_SECONDS
from omle_jax.core.errors import InputError, check_count, check_number, refuse_traced
from omle_jax.core.limits import MAX_HORIZON, MAX_LABELS, check_size
from omle_jax.core.policy import Policy
from omle_jax.inference.operators import Operators
from omle_jax.inference.tables import Model, System, system_of
from omle_jax.models.quantising import FINE, quantised, regions_for
from omle_jax.planning.dynamics import Dynamics
from omle_jax.planning.extraction import extract_policy
from omle_jax.planning.informed import informed_bound
from omle_jax.planning.lower import LEAST_GAIN, Nodes
from omle_jax.planning.point_based import OTHER_ACTION_WEIGHT, plan_graph
from omle_jax.planning.predictive import policy_and_upper_bound
from omle_jax.planning.upper import UpperBound, distinct
from omle_jax.planning.value import graph_value

_RELATIVE_GAP = 1e-7  # at which the search stops
_FIRST_WIDTH, _WIDTH_GROWTH = 8, 1.25
_MOST_BRANCH_ENTRIES = 2**23  # beliefs × A × O × S of one step
_FIXED_SWEEPS = 4


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """A policy, its exact value, and a value that no policy can exceed. It is a pytree.

    The two numbers are floats, or with `beliefs=` JAX scalars.
    """

    policy: Policy = field(repr=False)
    value: float
    upper_bound: float


def plan(
    model: Model,
    horizon: int,
    discount: float | None = None,
    *,
    seconds: float | None = PLANNING_SECONDS,
    sweeps: int | None = None,
    regions: int | None = None,
    beliefs: int | None = None,
) -> Plan:
    """The best policy found for a known model of one agent. `omle_jax.plan` describes the arguments."""
    seconds = math.inf if seconds is None else check_number("seconds", seconds)
    system = system_of(model)
    discount = system.discount if discount is None else check_number("discount", discount, 0, 1)
    system.check_horizon("the plan", check_count("horizon", horizon, 1, MAX_HORIZON))
    if regions is not None and system.dimensions is None:
        raise InputError("regions are for vector observations, and this model shows symbols")
    regions = None if regions is None else check_count("regions", regions, 1, MAX_LABELS)
    if beliefs is not None:
        width = check_count("beliefs", beliefs)
        passes = check_count("sweeps", _FIXED_SWEEPS if sweeps is None else sweeps)
        branches = system.actions, (regions or system.observations) + 1
        check_size("the planner's tables", max(horizon, width, system.states), width, *branches)
        return _with_fixed_budget(system, int(horizon), discount, width, passes, regions)
    refuse_traced("plan without beliefs=", system, advice=", or give it a fixed budget such as beliefs=64")
    if isinstance(system, Operators):
        policy, upper_bound = policy_and_upper_bound(system, horizon, discount)
        worth = float(graph_value(system, policy))
        return Plan(policy.named(system.names), worth, max(worth, upper_bound))
    areas = regions_for(system, regions)
    found = between_bounds(Dynamics.of(quantised(system, areas, FINE), horizon, discount), seconds, sweeps)
    if areas is None:
        return replace(found, policy=found.policy.named(system.names))
    told = between_bounds(Dynamics.of(quantised(system, None), horizon, discount), seconds / 4, sweeps)
    return Plan(
        found.policy.within(areas).named(system.names), found.value, max(found.value, told.upper_bound)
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


def between_bounds(dynamics: Dynamics, seconds: float, sweeps: int | None) -> Plan:
    deadline = time.monotonic() + seconds  # from here, so that compiling does not count
    search = _Search(dynamics, lambda: time.monotonic() < deadline)
    widest = max(_FIRST_WIDTH, _MOST_BRANCH_ENTRIES // dynamics.steps[0].emission.size)
    width = float(_FIRST_WIDTH)
    for sweep in itertools.count() if sweeps is None else range(check_count("sweeps", sweeps, 0)):
        if search.is_settled() or not search.has_time():
            break
        search.sweep(int(width), optimistic=sweep % 2 == 0)
        width = min(width * _WIDTH_GROWTH, widest)
    lower, upper = search.bounds()
    return Plan(extract_policy(dynamics, search.lower), lower, max(lower, upper))


class _Search:
    def __init__(self, dynamics: Dynamics, has_time: Callable[[], bool]) -> None:
        self.dynamics, self.has_time = dynamics, has_time
        self.lower = Nodes.blind(dynamics.steps)
        self.upper = UpperBound.informed_bounds(dynamics.steps, has_time)
        # Only gains can cancel losses to a small value, so a huge penalty must not set this scale.
        self.rounding = 1e-13 * (
            abs(dynamics.first_reward) + sum(step.reward.max(initial=0) for step in dynamics.steps)
        )
        first = dynamics.first_outcomes[dynamics.first_outcomes.any(1)]
        self.roots, self.root_probs = first / first.sum(1, keepdims=True), first.sum(1)
        self.rng = np.random.default_rng(0)
        self.first_gap = np.ptp(self.bounds())

    def bounds(self) -> tuple[float, float]:
        at_roots = np.array([self.lower[0].best(self.roots)[1], self.upper[0].at(self.roots)])
        lower, upper = self.dynamics.first_reward + at_roots @ self.root_probs
        return float(lower), float(upper)

    def is_settled(self) -> bool:
        lower, upper = self.bounds()
        # An offset in the rewards inflates the value, and a penalty the first gap.
        wanted = _RELATIVE_GAP * min(abs(upper), self.first_gap)
        return upper - lower <= wanted + self.rounding + LEAST_GAIN * len(self.lower) * abs(upper)

    def sweep(self, width: int, optimistic: bool) -> None:
        """Go forward through at most `width` beliefs a step, and back them up on the way home."""
        beliefs, reach, visited = self.roots, self.root_probs, []
        for t in range(len(self.dynamics.steps)):
            visited.append(beliefs)
            if not self.has_time():
                break
            beliefs, reach = self._descend(t, beliefs, reach, width, optimistic)
            if len(beliefs) == 0:
                break
        for t, beliefs in reversed(list(enumerate(visited))):
            step = self.dynamics.steps[t]
            branches = step.branches(beliefs)
            self.lower[t].back_up(step, beliefs, branches, self.lower[t + 1])
            if optimistic and self.has_time():
                self.upper[t].back_up(step, beliefs, branches, self.upper[t + 1])

    def _descend(
        self,
        t: int,
        beliefs: Float[np.ndarray, "N S"],
        reach: Float[np.ndarray, " N"],
        width: int,
        optimistic: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sample the next beliefs by how much of the gap they hold.

        An optimistic sweep follows the actions with the best upper bound, which is what closes the gap. The
        others mostly follow the best policy so far, which refines it long before the gap closes.
        """
        step = self.dynamics.steps[t]
        branches = step.branches(beliefs)
        lower = self.lower[t + 1].best(branches.belief)[1]
        upper = (self.upper[t + 1].at if optimistic else self.upper[t + 1].informed_at)(branches.belief)
        assured, at_most = (step.action_values(beliefs, branches, bound) for bound in (lower, upper))
        may_be_better = at_most > assured.max(1, keepdims=True)
        favour = np.zeros_like(at_most) if optimistic else OTHER_ACTION_WEIGHT * may_be_better
        favour[np.arange(len(beliefs)), (at_most if optimistic else assured).argmax(1)] = 1

        first, group = distinct(branches.belief)
        reach = np.bincount(
            group, reach[branches.parent] * favour[branches.parent, branches.action] * branches.probability
        )
        gaps = (upper - lower)[first]
        stake = reach * np.where(gaps > self.rounding, gaps, 0)
        chosen = np.argsort(-stake / self.rng.exponential(size=len(stake)))[
            : min(width, np.count_nonzero(stake))
        ]
        return branches.belief[first[chosen]], reach[chosen] / reach[chosen].sum()
