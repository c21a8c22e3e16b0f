"""The anytime search between two bounds, for a discounted model with no horizon."""

import time
from collections import deque
from dataclasses import replace

import numpy as np
from scipy import sparse

from omle_jax.planning.backup import Graph
from omle_jax.planning.beliefs import Beliefs, stacked, weighted
from omle_jax.planning.budget import Budget
from omle_jax.planning.dynamics import Dynamics
from omle_jax.planning.endless.extraction import plan_of
from omle_jax.planning.endless.graphs import entering, part_of, reachable, value_of
from omle_jax.planning.endless.lower import LowerBound
from omle_jax.planning.endless.trials import Trials
from omle_jax.planning.endless.upper import UpperBound
from omle_jax.planning.result import Plan

_PRECISION = 1e-3  # or this share of the first gap, if that is less
_FIRST_WIDTH, _WIDTH_STEP, _MOST_WIDTH = 8, 4, 48  # trials side by side
_BUSY_POINTS = 8  # of the upper bound's, which are backed up for each trial
_REMEMBERED = 4000  # beliefs, at which nodes must be best to stay
_REMEMBERED_ENTRIES = 2**24
_REFINEMENTS = 4  # of the upper bound in a sweep
_FEWEST_NEW_POINTS, _POINT_GROWTH = 16, 0.08
_STALLED = 100  # sweeps without any gain, as when both bounds have run out of memory
_UPPER_SHARE = 0.4  # of the time, once that is short
_FEWEST_SWEEPS, _MOST_SWEEPS = 12, 1000  # of the upper bound's value iteration
_CHEAP_CHAIN, _LARGEST_CHAIN = 2**19, 2**23  # entries of the Markov chain that closing cycles solves


def without_horizon(dynamics: Dynamics, budget: Budget) -> Plan:
    # What every step pays anyway is set aside, since over an endless episode it would take most digits.
    step = dynamics.steps[0]
    offset = float(np.clip(0, step.reward.min(), step.reward.max()))
    in_all = offset / (1 - step.discount)
    dynamics = dynamics._replace(
        steps=[replace(step, reward=step.reward - offset)], first_reward=dynamics.first_reward + in_all
    )
    search, gaps = _Search(dynamics, budget), deque[float](maxlen=_STALLED)
    for sweep in budget.each_sweep():
        if search.is_settled() or gaps.count(search.gap()) == _STALLED:
            break
        gaps.append(search.gap())
        search.raise_lower(min(_FIRST_WIDTH + _WIDTH_STEP * sweep, _MOST_WIDTH))
        for _ in range(_REFINEMENTS):
            if not search.is_settled() and search.may_refine():
                search.tighten_upper()
    found = plan_of(dynamics, graph := search.graph(), search.bounds()[1])
    np.add(graph.values, in_all, out=graph.values)
    budget.report(found.value, found.upper_bound)
    return found


class _Search:
    def __init__(self, dynamics: Dynamics, budget: Budget) -> None:
        self.step, self.budget, self.first_reward = dynamics.steps[0], budget, dynamics.first_reward
        roots, self.root_probs = dynamics.roots()
        self.roots = self.step.in_best_form(roots)
        self.lower, self.upper = LowerBound(self.step), UpperBound(self.step, self.roots, self.root_probs)
        self.first = weighted(self.roots, self.root_probs)
        self.closed: Graph | None = None  # the best graph that closing cycles has given
        self.trials = Trials(self.step, self.roots, self.root_probs)
        self.recent: deque[tuple[Beliefs, np.ndarray]] = deque()
        self.credit, self.sweeps, self.upper_seconds, self.last_refinement = 0, _FEWEST_SWEEPS, 0.0, 0.0
        self.upper.solve(
            1e-6 * min(self.gap(), 100),
            _MOST_SWEEPS,
            lambda: budget.has_time() and budget.elapsed < budget.seconds / 3,
        )
        self.precision = budget.precision or _PRECISION * min(self.gap(), 1)

    def bounds(self) -> tuple[float, float]:
        lower = float(self.root_probs @ self.lower.best(self.roots)[1])
        return self.first_reward + lower, self.first_reward + self.upper.value

    def gap(self) -> float:
        lower, upper = self.bounds()
        return upper - lower

    def is_settled(self) -> bool:
        lower, upper = self.bounds()
        self.budget.report(lower, upper)
        return upper - lower <= max(
            self.precision, 1e-11 * abs(upper - self.first_reward) / (1 - self.step.discount)
        )

    def raise_lower(self, width: int) -> None:
        """Back up the upper bound's busiest points, and then the beliefs of some trials, the last first."""
        lower, discount, has_time = self.lower, self.step.discount, self.budget.has_time
        visited = self.trials(width, lower, self.upper.informed, self.precision, has_time)
        points, visits = self.upper.busiest(_BUSY_POINTS * width)
        if sparse.issparse(points) and not sparse.issparse(self.roots):
            points, visits = points[:width].toarray(), visits[:width]
        busiest = points, visits
        for beliefs in (busiest[0], *visited[::-1]):
            lower.back_up(beliefs, self.precision * (1 - discount) / 20, has_time)
        self.recent.extend(
            (each, np.full(each.shape[0], discount**t + 1e-9)) for t, each in enumerate(visited)
        )
        while (
            sum(len(weights) for _, weights in self.recent) > _REMEMBERED + lower.size // 8
            or sum(each.size for each, _ in self.recent) > _REMEMBERED_ENTRIES
        ):
            self.recent.popleft()
        if not has_time():
            return
        parts, weights = zip((self.roots, self.root_probs), busiest, *self.recent, strict=True)
        lower.prune(beliefs := stacked(parts))

        # Closing is dear for a large graph, which must then wait some sweeps unless the last time paid.
        entries = len(lower.envelope.nodes) * max(each.nnz for each in self.step.shown)
        self.credit += _CHEAP_CHAIN
        if entries <= min(self.credit, _LARGEST_CHAIN):
            before = self.bounds()[0]
            closed = lower.close_cycles(
                beliefs, np.concatenate(weights), self.first, self.precision / 20, has_time
            )
            self.closed = max(
                filter(None, (closed, self.closed)), key=lambda each: value_of(each, self.first), default=None
            )
            lower.prune(beliefs)
            self.credit = _LARGEST_CHAIN if self.bounds()[0] > before + self.precision else 0

    def graph(self) -> Graph:
        """A closed graph is far smaller than all that the best nodes lead to, so it wins a near tie."""
        gap, best = self.gap(), self.bounds()[0] - self.first_reward
        spare = min(self.precision - gap, self.precision / 10) if gap <= self.precision else gap / 2000
        if self.closed is None or value_of(self.closed, self.first) < best - spare:
            return self.lower.finished(self.roots)
        return part_of(self.closed, reachable(self.closed.successors, entering(self.closed, self.first)[0]))

    def may_refine(self) -> bool:
        """Only the clock's first second is spent by a fixed rule, so that small plans repeat."""
        elapsed, left = self.budget.elapsed, self.budget.seconds - self.budget.elapsed
        is_due = elapsed < 1 or left == np.inf or self.upper_seconds < _UPPER_SHARE * elapsed
        return is_due and self.budget.has_time() and left > self.last_refinement

    def tighten_upper(self) -> None:
        began, upper, points = time.monotonic(), self.upper, self.upper.further_points
        upper.refine(
            lambda beliefs: self.lower.best(beliefs)[1], _FEWEST_NEW_POINTS + int(_POINT_GROWTH * points)
        )
        # Where few points are missing, what is left of the gap is value iteration's.
        is_growing = upper.further_points >= points + _FEWEST_NEW_POINTS
        self.sweeps = _FEWEST_SWEEPS if is_growing else min(2 * self.sweeps, _MOST_SWEEPS)
        upper.solve(max(self.precision / 20, self.gap() / 300), self.sweeps, self.budget.has_time)
        self.last_refinement = time.monotonic() - began
        self.upper_seconds += self.last_refinement
