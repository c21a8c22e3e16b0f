"""`learn`: hide a world behind the environment interface, and run the loop in it."""

from collections.abc import Callable, Sequence
from typing import Any

from jaxtyping import PRNGKeyArray, PyTree

from omle_jax.agents.algorithms import Algorithm
from omle_jax.agents.lanes import Lanes
from omle_jax.agents.settings import Settings
from omle_jax.core.defaults import LEARNER
from omle_jax.core.types import Label, Scalar
from omle_jax.experiments.training import Pace, Training
from omle_jax.games.envs.hidden import Opponent
from omle_jax.inference.tables import Model


def learn(
    env: object,
    *,
    episodes: int,
    key: PRNGKeyArray,
    states: int | str | None = None,
    horizon: int | None = None,
    init: Model | None = None,
    learner: str | Algorithm = LEARNER,
    alpha: float = 0.0,
    m: int = 1,
    stationary: bool | None = None,
    emits_by_action: bool | None = None,
    components: int | None = None,
    covariance: str | None = None,
    normal_rewards: bool | None = None,
    core_actions: Sequence[Sequence[Label]] | None = None,
    reward_range: tuple[float, float] | None = None,
    discount: float | None = None,
    beta: float | str | None = None,
    delta: Scalar = Settings.delta,
    operator_radius: Scalar = Settings.operator_radius,
    epsilon: Scalar = Settings.epsilon,
    growth: Scalar = Settings.growth,
    equilibrium: str = "nash",
    player: int = 0,
    opponent: str | Opponent = "best_response",
    env_params: PyTree = None,
    on_round: Callable[[Any], None] | None = None,
) -> Any:
    """Learn to act in `env` from play alone. Gives a `Run`, or for a game a `GameRun`.

    It runs the loop of `train` a few rounds at a time, with checks and records on the host between them.

    Args:
        env: a model, or a Gymnasium or gymnax-style environment with discrete actions. Of a model the learner
            sees the sizes, the rewards on observations and the range of the others, and no probability.
            Or a game: a POMG, a game tree, or a PettingZoo parallel environment.
        episodes: how many to play, exploration included.
        key: the source of all randomness.
        states: of the learner's models, or "auto" to find them. By default a model's own, or for a simulator
            "auto". With a setting that needs a number, it is then one for each observation.
        horizon: the most actions in an episode. By default a model's own, or a simulator's time limit.
            With neither and a discount below 1, episodes are cut off after `run.settings.horizon` actions,
            and `run.policy` has no horizon.
        init: a model whose form to learn, as in `fit`: a POMDP with zeros, a `KrausPSR`, or your own module.
        learner: "information_directed", "omle", "oom_ucb", "posterior_sampling", "minimax_regret", "greedy",
            "epsilon_greedy", "uniform", "reward_free", or an `Algorithm` of your own. For a game "omle_eq",
            which the first two then stand for, "omle_adversary", "greedy" or "uniform".
        alpha: the least σ_S that a model may have.
        m: the number of observations within which σ_S is measured. Past 1, the first two explore with
            uniform actions after each prefix of its policy.
        stationary: whether the steps share their tables. By default they do, unless a model's do not.
        emits_by_action: whether an observation may depend on the action. By default only if a model's does.
        components: as in `fit`, for vector observations. By default a model's own, as are the next two.
        covariance: as in `fit`.
        normal_rewards: as in `fit`.
        core_actions: the action sequences of a PSR's core tests, with None for any action. Those two
            explore with them. By default a `KrausPSR` has every sequence of m actions; [] turns that off.
        reward_range: the least and the most that a step may pay; (0, 1) for a simulator. It widens with
            what is seen.
        discount: the weight of each reward relative to the one before. By default a model's own, or for a
            simulator that of `init`, or else 1.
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
    settings = {name: given for name, given in locals().items() if name not in ("env", "on_round")}
    training, pace = Training.of(env, **settings), Pace() if on_round is None else Pace(seconds=0, rounds=1)
    while training.run is None:
        reported = len(training.learner.history)
        training.go_on(pace, Lanes())
        if on_round:
            for record in training.learner.history[reported:]:
                on_round(record)
    return training.run
