"""Heuristic search value iteration over a horizon (Smith and Simmons 2004), a step's beliefs at a time."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from omle_jax.planning.backup import LEAST_GAIN
from omle_jax.planning.beliefs import distinct
from omle_jax.planning.budget import Budget
from omle_jax.planning.dynamics import Dynamics
from omle_jax.planning.extraction import extract_policy
from omle_jax.planning.lower import Nodes
from omle_jax.planning.point_based import OTHER_ACTION_WEIGHT
from omle_jax.planning.result import Plan
from omle_jax.planning.upper import UpperBound

_RELATIVE_GAP = 1e-7  # at which the search stops
_FIRST_WIDTH, _WIDTH_GROWTH = 8, 1.25
_MOST_BRANCH_ENTRIES = 2**23  # beliefs × A × O × S of one step


def within_horizon(dynamics: Dynamics, budget: Budget) -> Plan:
    search = _Search(dynamics, budget.has_time)
    widest = max(_FIRST_WIDTH, _MOST_BRANCH_ENTRIES // dynamics.steps[0].emission.size)
    width = float(_FIRST_WIDTH)
    for sweep in budget.each_sweep():
        budget.report(*search.bounds())
        if search.is_settled(budget.precision):
            break
        search.sweep(int(width), optimistic=sweep % 2 == 0)
        width = min(width * _WIDTH_GROWTH, widest)
    lower, upper = search.bounds()
    budget.report(lower, upper)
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
        self.roots, self.root_probs = dynamics.roots()
        self.rng = np.random.default_rng(0)
        self.first_gap = np.ptp(self.bounds())

    def bounds(self) -> tuple[float, float]:
        at_roots = np.array([self.lower[0].best(self.roots)[1], self.upper[0].at(self.roots)])
        lower, upper = self.dynamics.first_reward + at_roots @ self.root_probs
        return float(lower), float(upper)

    def is_settled(self, precision: float | None) -> bool:
        lower, upper = self.bounds()
        # An offset in the rewards inflates the value, and a penalty the first gap.
        wanted = precision or _RELATIVE_GAP * min(abs(upper), self.first_gap)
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
