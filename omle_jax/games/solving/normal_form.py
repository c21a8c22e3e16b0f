"""Equilibria of a normal-form game. Each takes payoffs [P, k1, ..., kP], and weighs the profiles."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from omle_jax.games.solving.effort import ROUNDING
from omle_jax.planning.matrix_game import saddle_point

_NEGLIGIBLE = 1e-9
_MOST_BRANCHES = 20_000
_STARTS = 8

Solver = Callable[[np.ndarray], np.ndarray | None]  # None if a search gave up


def nash(payoffs: np.ndarray) -> np.ndarray | None:
    """Exact for two players, and the nearest found for more. A pure one with the best total comes first."""
    payoffs = _scaled(payoffs)
    stable = np.all(
        [own >= own.max(player, keepdims=True) - _NEGLIGIBLE for player, own in enumerate(payoffs)], 0
    )
    if stable.any():
        best = np.where(stable, payoffs.sum(0), -np.inf).argmax()
        return 1.0 * (np.arange(stable.size) == best).reshape(stable.shape)
    mixtures = _by_supports(*payoffs) if len(payoffs) == 2 else _by_descent(payoffs)
    return None if mixtures is None else reduce(np.multiply.outer, map(_cleaned, mixtures))


def correlated(payoffs: np.ndarray) -> np.ndarray | None:
    """The one with the best total, as is the coarse one."""
    return _best_without_gains(_scaled(payoffs), is_told=True)


def coarse_correlated(payoffs: np.ndarray) -> np.ndarray | None:
    return _best_without_gains(_scaled(payoffs), is_told=False)


def maximin(payoffs: np.ndarray, player: int) -> np.ndarray | None:
    """The player's safest mixture, against the mixture of the others' profiles that holds it lowest."""
    own = np.moveaxis(_scaled(payoffs)[player], player, 0)
    if (mixtures := saddle_point(own.reshape(len(own), -1))) is None:
        return None
    weights = np.outer(*map(_cleaned, mixtures))
    return np.moveaxis(weights.reshape(own.shape), 0, player)


SOLVERS: dict[str, Solver] = {"nash": nash, "ce": correlated, "cce": coarse_correlated}


def _scaled(payoffs: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each player, which changes no equilibrium and suits the solvers' tolerances."""
    axes = tuple(range(1, payoffs.ndim))
    spread = np.ptp(payoffs, axes, keepdims=True)
    is_flat = spread <= ROUNDING * np.abs(payoffs).max(axes, keepdims=True)
    return (payoffs - payoffs.min(axes, keepdims=True)) / np.where(is_flat, np.inf, spread)


def _cleaned(weights: np.ndarray) -> np.ndarray:
    kept = np.where(weights > _NEGLIGIBLE, weights, 0)
    return kept / kept.sum()


def _best_without_gains(payoffs: np.ndarray, is_told: bool) -> np.ndarray | None:
    shape, size, blocks = payoffs.shape[1:], payoffs[0].size, []
    for player, own in enumerate(payoffs):
        gains = np.array([(own.take([other], player) - own).ravel() for other in range(shape[player])])
        other, profile = np.indices(gains.shape).reshape(2, -1)
        told = np.unravel_index(profile, shape)[player] * is_told
        blocks.append(sparse.coo_array((gains.ravel(), (told * shape[player] + other, profile))))
    gains = sparse.vstack(blocks)
    solved = scipy.optimize.linprog(
        -payoffs.sum(0).ravel(), gains, np.zeros(gains.shape[0]), np.ones((1, size)), [1]
    )
    return _cleaned(solved.x).reshape(shape) if solved.success else None


def _by_supports(first: np.ndarray, second: np.ndarray) -> list[np.ndarray] | None:
    """A mixed-integer program (Sandholm, Gilpin and Conitzer, 2005): a strategy is unused or has no regret.

    The variables are the two mixtures, a flag for each strategy that may be used, and the two values.
    """
    rows, columns = first.shape
    count, owner = rows + columns, np.repeat(np.eye(2), first.shape, axis=0)
    earned = np.block([[np.zeros((rows, rows)), first], [second.T, np.zeros((columns, columns))]])
    none, each = np.zeros((count, count)), np.eye(count)
    constraints = [
        scipy.optimize.LinearConstraint(np.hstack([owner.T, np.zeros((2, count + 2))]), 1, 1),
        scipy.optimize.LinearConstraint(np.hstack([each, -each, 0 * owner]), ub=0),
        scipy.optimize.LinearConstraint(np.hstack([-earned, none, owner]), lb=0),
        scipy.optimize.LinearConstraint(np.hstack([-earned, each, owner]), ub=1),
    ]
    is_flag = np.repeat([0, 1, 0], [count, count, 2])
    # With presolve, HiGHS can print to standard output, which a JSON report must have to itself.
    options = {"node_limit": _MOST_BRANCHES, "presolve": False}
    solved = scipy.optimize.milp(
        0 * is_flag,
        integrality=is_flag,
        bounds=scipy.optimize.Bounds(0, 1),
        constraints=constraints,
        options=options,
    )
    return None if solved.x is None else np.split(solved.x[:count], [rows])


def _by_descent(payoffs: np.ndarray) -> list[np.ndarray]:
    """Local searches for the least gap. The variables are the mixtures, and a bound for each player."""
    shape, players = payoffs.shape[1:], len(payoffs)
    edges, rng = np.cumsum(shape), np.random.default_rng(0)

    def earnings(point: np.ndarray) -> np.ndarray:
        mixtures = np.split(point, edges)[:-1]

        def of(player: int) -> np.ndarray:
            others = [each for at, each in enumerate(mixtures) if at != player]
            return reduce(np.matmul, others[::-1], np.moveaxis(payoffs[player], player, 0))

        return np.concatenate(list(map(of, range(players))))

    def gap(point: np.ndarray) -> float:
        earned = earnings(point)
        return np.maximum.reduceat(earned, edges - shape).sum() - earned @ point[:-players]

    constraints: list[Any] = [
        {"type": "eq", "fun": lambda point: np.add.reduceat(point[:-players], edges - shape) - 1},
        {"type": "ineq", "fun": lambda point: np.repeat(point[-players:], shape) - earnings(point)},
    ]
    found = []
    for _ in range(_STARTS):
        point = scipy.optimize.minimize(
            lambda point: point[-players:].sum() - earnings(point) @ point[:-players],
            np.concatenate([*(rng.dirichlet(np.ones(size)) for size in shape), np.ones(players)]),
            method="SLSQP",
            bounds=scipy.optimize.Bounds(0, 1),
            constraints=constraints,
            tol=1e-12,
        ).x
        *mixtures, upper_bounds = np.split(point, edges)
        cleaned = (_cleaned(each + 2 * _NEGLIGIBLE * (each == each.max())) for each in mixtures)
        found.append(np.concatenate([*cleaned, upper_bounds]))
        if gap(found[-1]) < 100 * _NEGLIGIBLE:
            break
    return np.split(min(found, key=gap), edges)[:-1]
