"""The public `plan`, `value` and `simulate`, which take a model of one agent or a game."""

from typing import Any, overload

import numpy as np
from jaxtyping import Array, PRNGKeyArray

from omle_jax.core.defaults import PLANNING_SECONDS
from omle_jax.core.draws import generator
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, check_count, explaining_tracers
from omle_jax.core.rollout import Actor
from omle_jax.games.forms.game import Game
from omle_jax.games.forms.play import Paths, Plays, paths_of, plays_of
from omle_jax.games.forms.policies import Policies, as_joint
from omle_jax.games.forms.pomg import POMG
from omle_jax.games.forms.tree import GameTree
from omle_jax.games.known import GamePlan, game_plan, game_values
from omle_jax.inference.tables import Model
from omle_jax.models import sampling
from omle_jax.planning import plan as planner
from omle_jax.planning import value as valuer
from omle_jax.planning.budget import OnProgress
from omle_jax.planning.result import Plan


@overload
def plan(  # type: ignore[overload-overlap]
    model: Game,
    horizon: int | None = ...,
    discount: float | None = ...,
    *,
    seconds: float | None = ...,
    equilibrium: str | None = ...,
) -> GamePlan: ...
@overload
def plan(
    model: Model,
    horizon: int | None = ...,
    discount: float | None = ...,
    *,
    seconds: float | None = ...,
    sweeps: int | None = ...,
    regions: int | None = ...,
    beliefs: int | None = ...,
    precision: float | None = ...,
    on_progress: OnProgress | None = ...,
) -> Plan: ...
def plan(
    model: Model | Game,
    horizon: int | None = None,
    discount: float | None = None,
    *,
    seconds: float | None = PLANNING_SECONDS,
    sweeps: int | None = None,
    regions: int | None = None,
    beliefs: int | None = None,
    equilibrium: str | None = None,
    precision: float | None = None,
    on_progress: OnProgress | None = None,
) -> Plan | GamePlan:
    """The best policy found for a known model, as a `Plan`; or for a game an equilibrium, as a `GamePlan`.

    By default it is heuristic search value iteration on the host (HSVI; Smith and Simmons 2004), which Ctrl-C
    ends with the best plan so far. With `beliefs` it is point-based value iteration (PBVI; Pineau, Gordon and
    Thrun 2003), which traces, and its upper bound is the fast informed bound (Hauskrecht 2000).

    Args:
        model: a POMDP, a PSR, a model class or a game.
        horizon: the number of actions. Without one, a model with tied tables and a discount below 1 is
            played for ever. A model with per-step tables has its own, and a game tree takes none.
        discount: the weight of each reward relative to the one before; by default the model's.
        seconds: about how long HSVI may search, if its bounds do not meet. With None, results repeat.
        sweeps: the most rounds of trials and backups; for PBVI, 4 by default.
        regions: for vector observations, how many the policy branches on; by default 16 to 64. The upper
            bound is then that of a policy which is told each vector's component.
        beliefs: a fixed budget of this many beliefs a step, in place of `seconds`.
        equilibrium: for a game, "nash" (the default), "ce" or "cce".
        precision: the gap between the bounds at which the search stops. Without a horizon it is 0.001, or
            less for small rewards. With one, the bounds must meet.
        on_progress: called now and then with the lower and the upper bound.
    """
    if not isinstance(model, Game):
        if equilibrium is not None:
            raise InputError("equilibrium is for games, and this model has one agent")
        budget: dict[str, Any] = {
            "seconds": seconds,
            "sweeps": sweeps,
            "precision": precision,
            "beliefs": beliefs,
        }
        return planner.plan(
            model,
            horizon,
            discount,
            **budget,
            regions=regions,
            on_progress=on_progress,
            keeps_best_on_ctrl_c=True,
        )
    if any(each is not None for each in (sweeps, regions, beliefs, precision)):
        raise InputError("sweeps, precision, regions and beliefs are for one agent, and this is a game")
    with explaining_tracers("plan for a game runs on the host: call it outside jit, grad and vmap"):
        return game_plan(model, horizon, discount, seconds, equilibrium or "nash")


def value(model: Model | Game, policy: Any) -> Array | np.ndarray:
    """The expected return of `policy`, over its own horizon and with its own discount or the model's.

    It is exact, by a backward recursion over nodes and states or without a horizon a linear solve, except
    that regions' probabilities are sampled unless one normal number is seen. For one agent it traces in both
    arguments, and has derivatives of every order in both modes.

    Args:
        model: a POMDP, a PSR, a model class or a game.
        policy: a `Policy` or a `Controller`; for a game a joint policy, or a list with one for each player.

    Returns:
        A scalar, or for a game [P].
    """
    return game_values(model, policy) if isinstance(model, Game) else valuer.value(model, policy)


@overload
def simulate(model: POMG, policy: Policies, episodes: int, key: PRNGKeyArray) -> Plays: ...
@overload
def simulate(model: GameTree, policy: Policies, episodes: int, key: PRNGKeyArray) -> Paths: ...
@overload
def simulate(
    model: Model,
    policy: Actor,
    episodes: int,
    key: PRNGKeyArray,
    keep_states: bool = ...,
    horizon: int | None = ...,
) -> Episodes: ...
def simulate(
    model: Model | Game,
    policy: Any,
    episodes: int,
    key: PRNGKeyArray,
    keep_states: bool = False,
    horizon: int | None = None,
) -> Episodes | Plays | Paths:
    """Sample episodes. One that shows `(end)` or an outcome terminates there.

    A step's reward is that of its state and action plus that of the observation that follows, undiscounted.
    The reward of o_0 belongs to no step, so it counts in `value` but not in the episodes' rewards.

    Args:
        model: a model of one agent, for which the call traces; or a game.
        policy: a `Policy`, or any object whose `start(observation)` or `start(observation, *, key)`,
            `act(memory)` and `update(memory, observation)` trace. A game takes a joint policy.
        episodes: N, how many.
        key: a JAX key.
        keep_states: whether to give the hidden states as `states` [N, H + 1], -1 past an episode's end.
        horizon: H, the number of actions; by default the policy's `horizon`, or else the model's.

    Returns:
        `Episodes`; for a POMG `Plays`, and for a game tree `Paths`.
    """
    if not isinstance(model, Game):
        return sampling.simulate(model, policy, episodes, key, keep_states, horizon)
    if keep_states or horizon is not None:
        raise InputError("keep_states and horizon are for models of one agent, and this is a game")
    with explaining_tracers("simulate for a game runs on the host: call it outside jit, grad and vmap"):
        arguments = as_joint(policy), check_count("episodes", episodes), generator(key)
        return plays_of(model, *arguments) if isinstance(model, POMG) else paths_of(model, *arguments)
