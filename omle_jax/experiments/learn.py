"""`learn`: hide a world behind the environment interface, and run the loop in it."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
from jaxtyping import PRNGKeyArray

from omle_jax.agents import loop
from omle_jax.agents.learner import Learner
from omle_jax.agents.settings import Settings
from omle_jax.core.calls import alone
from omle_jax.core.errors import InputError, check_key
from omle_jax.core.spec import Spec, check_range
from omle_jax.envs.adapters import environment
from omle_jax.envs.games import Opponent, Opposed, game_environment, is_game
from omle_jax.games.learning.learner import OF_GAMES_ALONE, GameLearner
from omle_jax.inference.tables import Model


def learn(
    env: Any,
    *,
    episodes: int,
    key: PRNGKeyArray,
    states: int | None = None,
    horizon: int | None = None,
    init: Model | None = None,
    learner: str = "omle",
    alpha: float = 0.0,
    m: int = 1,
    stationary: bool | None = None,
    emits_by_action: bool | None = None,
    components: int | None = None,
    covariance: str | None = None,
    normal_rewards: bool | None = None,
    core_actions: Sequence[Sequence[Any]] | None = None,
    reward_range: tuple[float, float] | None = None,
    discount: float = 1.0,
    beta: float | str | None = None,
    delta: float = Settings.delta,
    operator_radius: float = Settings.operator_radius,
    epsilon: float = Settings.epsilon,
    growth: float = Settings.growth,
    equilibrium: str = "nash",
    player: int = 0,
    opponent: str | Opponent = "best_response",
    env_params: Any = None,
    on_round: Callable[[Any], None] | None = None,
) -> Any:
    """Learn to act in `env` from play alone. Gives a `Run`, or for a game a `GameRun`.

    Args:
        env: a model, or a Gymnasium or gymnax-style environment with discrete actions. Of a model the learner
            sees the sizes, the rewards on observations and the range of the others, and no probability.
            Or a game: a POMG, a game tree, or a PettingZoo parallel environment.
        episodes: how many to play, exploration included.
        key: the source of all randomness.
        states: of the learner's models. By default a model's own, or one for each observation of a simulator.
        horizon: the most actions in an episode. By default a model's own, or a simulator's time limit.
        init: a model whose form to learn, as in `fit`: a POMDP with zeros, a `KrausPSR`, or your own module.
        learner: "omle", "oom_ucb", "posterior_sampling", "minimax_regret", "greedy", "epsilon_greedy",
            "uniform" or "reward_free". For a game "omle_eq", which "omle" then stands for, "omle_adversary",
            "greedy" or "uniform".
        alpha: the least σ_S that a model may have.
        m: the number of observations within which σ_S is measured. Past 1, "omle" explores with
            uniform actions after each prefix of its policy.
        stationary: whether the steps share their tables. By default they do, unless a model's do not.
        emits_by_action: whether an observation may depend on the action. By default only if a model's does.
        components: as in `fit`, for vector observations. By default a model's own, as are the next two.
        covariance: as in `fit`.
        normal_rewards: as in `fit`.
        core_actions: the action sequences of a PSR's core tests, with None for any action. "omle" explores
            with them. By default a `KrausPSR` has every sequence of m actions; [] turns that off.
        reward_range: the least and the most that a step may pay; (0, 1) for a simulator. It widens with
            what is seen.
        discount: the weight of each reward relative to the one before.
        beta: the radius of the confidence set, in nats, or a rule for it: "theorem", "wilks" or
            "sequential". By default it grows with the log of the episodes, and is 1 for "minimax_regret".
        delta: the probability of losing the true model that those rules allow.
        operator_radius: the γ in the radius γ √(k log k) of "oom_ucb".
        epsilon: each step's probability of a random action for "epsilon_greedy".
        growth: each round's episodes, as a share of those so far. 0 plays one a round, as in the papers.
        equilibrium: what a game's players seek: "nash", "ce" or "cce".
        player: the one that "omle_adversary" controls, counted from 0.
        opponent: how the others answer its mixed policy in each round: "best_response", "worst_case",
            "uniform", or a function from that policy to a list of theirs.
        env_params: for a gymnax-style environment, in place of its `default_params`.
        on_round: called with each round's record as soon as it ends.
    """
    world, newest, play_key = newcomer(
        env,
        key,
        init,
        env_params=env_params,
        equilibrium=equilibrium,
        player=player,
        opponent=opponent,
        emits_by_action=emits_by_action,
        components=components,
        covariance=covariance,
        normal_rewards=normal_rewards,
        core_actions=core_actions,
        reward_range=reward_range,
        states=states,
        horizon=horizon,
        stationary=stationary,
        learner=learner,
        alpha=alpha,
        m=m,
        discount=discount,
        beta=beta,
        delta=delta,
        operator_radius=operator_radius,
        epsilon=epsilon,
        growth=growth,
    )
    return alone(loop.run(world, newest, episodes, play_key, on_round))


def newcomer(
    env: Any,
    key: PRNGKeyArray,
    init: Model | None,
    *,
    env_params: Any = None,
    equilibrium: str = "nash",
    player: int = 0,
    opponent: str | Opponent = "best_response",
    **settings: Any,
) -> tuple[Any, loop.Loop, PRNGKeyArray]:
    """The world behind its interface, a learner that knows what it declares, and the key for their play."""
    learner_key, play_key = jax.random.split(check_key(key))
    if not is_game(env):
        if settings.get("learner") in OF_GAMES_ALONE or (equilibrium, player, opponent) != (
            "nash",
            0,
            "best_response",
        ):
            raise InputError(
                f"{', '.join(OF_GAMES_ALONE)}, equilibrium, player and opponent are for games,"
                " and this world has one agent"
            )
        world = environment(env, env_params)
        return world, _of_one_agent(world.spec, learner_key, init, **settings), play_key
    game = game_environment(env)
    aim: dict[str, Any] = {"equilibrium": equilibrium, "player": player, "env_params": env_params}
    learner = GameLearner.facing(game.spec, learner_key, init=init, **aim, **settings)
    if learner.settings.player is not None:
        return Opposed(game, learner.settings.player, opponent), learner, play_key
    if (player, opponent) != (0, "best_response"):
        warnings.warn(f"player and opponent have no effect on {learner.settings.learner}", stacklevel=1)
    return game, learner, play_key


def _of_one_agent(
    declared: Spec,
    key: PRNGKeyArray,
    init: Model | None,
    *,
    reward_range: tuple[float, float] | None,
    horizon: int | None,
    **settings: Any,
) -> Learner:
    if reward_range is not None:
        declared = replace(declared, reward_range=check_range(reward_range))
    if not declared.stationary and isinstance(horizon, int) and horizon > (declared.horizon or horizon):
        raise InputError(f"an episode has {horizon} actions, but the model has tables for {declared.horizon}")
    return Learner.facing(declared, key, init, horizon=horizon, **settings)
